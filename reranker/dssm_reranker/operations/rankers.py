"""Readies a deployed model for an operation's own searches."""

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.backends.selection import backend_for
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.target import Target
from dssm_reranker.query.template import QueryTemplate


def ready_ranker(
    cluster: Cluster,
    target: Target,
    template: QueryTemplate,
    model: DeployedModel,
    *,
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Ranker:
    """Returns a ranker by which searches from `template` really get the model.

    Reranking fails open. So this raises wherever a search would quietly give BM25 under the model's name.
    """
    deployment = target.require().deployment
    every_match = every_match or deployment.ranking.every_match
    template.check_rerankable(model.fields)
    return backend_for(cluster, deployment.mode).ranker(target, model, every_match, progress)
