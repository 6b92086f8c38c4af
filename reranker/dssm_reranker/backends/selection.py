"""The ways in which a cluster can rerank. Commands ask a `Backend` for all that differs between them."""

from dssm_reranker.backends.interface import Backend
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.plugin.backend import PluginBackend
from dssm_reranker.backends.script.backend import ScriptBackend
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.deployment.record import Deployment, Mode
from dssm_reranker.errors import DssmError


def backend_for(cluster: Cluster, mode: Mode) -> Backend:
    return PluginBackend(cluster) if mode == "plugin" else ScriptBackend(cluster)


def in_best_mode(cluster: Cluster, deployment: Deployment) -> Deployment:
    """With the plugin once every node has it, and with the script while none has.

    A deployment that uses what only script mode has stays there.
    """
    having = [format is not None for _, format in nodes.plugin_formats(cluster)]
    needs_script = deployment.knn or deployment.ranking.rescue
    if not any(having) or (deployment.mode == "script" and (needs_script or not all(having))):
        return deployment.but(mode="script")
    nodes.require_plugin(cluster)
    if needs_script:
        raise DssmError("--knn and --rescue are for clusters without the plugin, and this one has it. Leave them out.")
    steps = [step.but(ranking=step.ranking.but(rescue=False)) for step in deployment.steps]
    return deployment.but(mode="plugin", steps=steps)
