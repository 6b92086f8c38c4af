"""Chooses the backend that a deployment uses."""

from dssm_reranker.backends.interface import Backend
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.plugin.backend import PluginBackend
from dssm_reranker.backends.script.backend import ScriptBackend
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment.record import Deployment, Mode
from dssm_reranker.errors import InvalidInput


def backend_for(cluster: Cluster, mode: Mode) -> Backend:
    """Returns the backend that does the work of one mode."""
    return PluginBackend(cluster) if mode == "plugin" else ScriptBackend(cluster)


def in_best_mode(cluster: Cluster, deployment: Deployment) -> Deployment:
    """Puts a deployment in plugin mode once every node has the plugin, and in script mode while none has.

    A deployment that uses what only script mode has stays there.
    """
    has_plugin = [format is not None for _, format in nodes.plugin_formats(cluster)]
    needs_script = deployment.knn or deployment.ranking.rescue
    stays_scripted = deployment.mode == "script" and (needs_script or not all(has_plugin))
    if stays_scripted or not any(has_plugin):
        return deployment.but(mode="script")
    nodes.require_plugin(cluster)
    if needs_script:
        raise InvalidInput(
            "`knn` and `rescue` are for clusters without the plugin, and this one has it. Leave them out."
        )
    # The plugin can't rescue, so no rollback may bring that back.
    steps = [step.but(ranking=step.ranking.but(rescue=False)) for step in deployment.steps]
    return deployment.but(mode="plugin", steps=steps)
