"""Chooses the backend that a deployment uses."""

from dssm_reranker.backends.client.backend import ClientBackend
from dssm_reranker.backends.interface import Backend
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.plugin.backend import PluginBackend
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import InvalidInput


def backend_for(cluster: Cluster, mode: Mode) -> Backend:
    """Returns the backend that does the work of one mode."""
    return PluginBackend(cluster) if mode == "plugin" else ClientBackend(cluster)


def in_best_mode(cluster: Cluster, deployment: Deployment) -> Deployment:
    """Puts a deployment in plugin mode once every node has the plugin, and in client mode while none has.

    One that has asked for `knn` stays in client mode, since only that has a k-NN index.
    """
    has_plugin = [format is not None for _, format in nodes.plugin_formats(cluster)]
    stays_in_client = deployment.mode == "script" and (deployment.knn or not all(has_plugin))
    if stays_in_client or not any(has_plugin):
        return deployment.but(mode="script")
    nodes.require_plugin(cluster)
    if deployment.knn:
        raise InvalidInput("`knn` is for clusters without the plugin, and this one has it. Leave it out.")
    return deployment.but(mode="plugin")
