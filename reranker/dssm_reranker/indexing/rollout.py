"""Carries out a change to a deployment: the record first, then the cluster.

The record names the command until the cluster agrees with it, so an interrupted command can tell when it is repeated.
"""

from collections.abc import Sequence

from dssm_reranker import deployment_store, registry
from dssm_reranker.cluster import Cluster
from dssm_reranker.deployment import Deployment
from dssm_reranker.deployment_store import Overtaken, Saved
from dssm_reranker.indexes import Index
from dssm_reranker.indexing import wiring
from dssm_reranker.nodes import wait_until_loaded


def roll_out(
    cluster: Cluster,
    command: str,
    deployment: Deployment,
    over: Saved | None,
    *,
    joining: Sequence[Index] = (),
    loading: str | None = None,
) -> Deployment:
    """`joining` become part of the deployment. No index is touched until every node has loaded the model `loading`."""
    indexes = list({index.name: index for index in (*wiring.members(cluster, deployment.name), *joining)}.values())
    deployment = deployment.but(unfinished=command, indexes=[index.name for index in indexes])
    saved = deployment_store.write(cluster, deployment, over)
    if not loading:  # A way back comes first, in case a later step can't be done.
        wiring.put_ranking(cluster, deployment)
    wiring.put_ingest_pipelines(cluster, deployment, indexes)
    if loading:
        if not deployment.scripted:
            wait_until_loaded(cluster, loading)
        wiring.put_ranking(cluster, deployment)
    wiring.attach(cluster, deployment, indexes)
    _delete_unused(cluster, deployment.name, deployment.retired)
    try:
        return deployment_store.write(cluster, deployment.but(unfinished=None, retired=()), saved).deployment
    except Overtaken:
        # Our writes may have landed on top of the winner's.
        if winner := deployment_store.read(cluster, deployment.name):
            wiring.put_ranking(cluster, winner.deployment)
            wiring.put_ingest_pipelines(cluster, winner.deployment, indexes)
        raise


def tear_down(cluster: Cluster, saved: Saved) -> list[str]:
    """Returns the names of the indexes that were part of the deployment."""
    deployment = saved.deployment
    names = [index.name for index in wiring.members(cluster, deployment.name)] or list(deployment.indexes)
    deployment_store.write(
        cluster, deployment.but(unfinished="remove --all", enabled=False, indexes=names).stopping(), saved
    )
    wiring.dismantle(cluster, deployment)
    _delete_unused(cluster, deployment.name, (*deployment.ids, *deployment.retired))
    deployment_store.delete(cluster, deployment.name)
    return names


def _delete_unused(cluster: Cluster, name: str, models: Sequence[str]) -> None:
    if models:
        others = [saved.deployment for saved in deployment_store.read_all(cluster) if saved.deployment.name != name]
        for model in set(models).difference(*(other.ids for other in others)):
            registry.delete(cluster, model)
