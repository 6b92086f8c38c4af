"""Readies a deployed model for a command's own searches."""

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends import backend_for
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import DeployedModel
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.search.searcher import Ranker
from dssm_reranker.target import Target


def ready_ranker(
    cluster: Cluster,
    target: Target,
    template: QueryTemplate,
    model: DeployedModel,
    *,
    every_match: bool = False,
    progress: Progress = SILENT,
) -> Ranker:
    """Reranking fails open. So this raises wherever a search would quietly give BM25 under the model's name."""
    deployment = target.require().deployment
    every_match = every_match or deployment.ranking.every_match
    template.check_rerankable(model.fields, every_match=every_match)
    return backend_for(cluster, deployment.mode).ranker(target, model, every_match, progress)
