"""The OpenSearch plugin encodes and rescores. It needs nothing on an index."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.progress import Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.interface import Health
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.plugin.rewriter import PluginRewriter, outdated
from dssm_reranker.backends.rewriting import Rewriter
from dssm_reranker.backends.searcher import Ranker
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment import store
from dssm_reranker.deployment.record import DeployedModel, Deployment, Members
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class PluginRanker(Ranker):
    def reranked(self, body: Json, options: Json) -> Json:
        ours = {"every_match": self.every_match} | options | {"model": self.model, "weight": self.weight}
        return body | {"ext": body.get("ext", {}) | {"dssm": ours}}


@dataclass(frozen=True)
class PluginBackend:
    cluster: Cluster

    def check_cluster(self) -> None:
        nodes.require_plugin(self.cluster)

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        preflight.check_text_is_stored(self.cluster, indexes, model.fields)

    def install(self, deployment: Deployment, indexes: Sequence[Index]) -> None:
        """The published deployment is all that the nodes need."""

    def instructions(self, deployment: Deployment) -> Json:
        """Deployment.java reads these."""
        options = deployment.ranking.model_dump(exclude_none=True, exclude={"rescue"})
        if serving := deployment.serving:
            options |= {"model": serving.id, "weight": serving.weight}
        if deployment.experiment:
            options["experiment"] = deployment.experiment.for_plugin()
        arms = deployment.experiment.arms if deployment.experiment else ()
        likely_to_serve = [
            *deployment.history[-1:],
            *(arm.model for arm in arms if arm.model),
            *(model.id for model in deployment.waiting),
        ]
        instructions = deployment.members.model_dump() | {
            "mark": deployment.mark,
            "models": deployment.ids,
            "warm": list(dict.fromkeys(likely_to_serve)),
            "options": options,
        }
        return {"plugin": instructions}

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        self.check_cluster()
        deployment = saved.deployment
        if deployment.mode != "plugin":  # The nodes get its models now, and its indexes when it moves.
            store.publish(self.cluster, deployment, self.instructions(deployment.but(members=Members())))
        nodes.wait_until_loaded(self.cluster, model.id)
        nodes.wait_until_warm(self.cluster, progress)

    def check_can_serve(self, target: Target, deployment: Deployment, model: DeployedModel) -> None:
        self.check_indexes(target.indexes, deployment, model)

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        self.load(target.require(), model, progress)
        return PluginRanker(model.id, model.weight, every_match)

    def health(self, target: Target, deployment: Deployment) -> Health:
        try:
            self.check_cluster()
        except DssmError as error:
            return Health([str(error)], unusable=deployment.ids)
        stats = nodes.node_stats(self.cluster)
        problems, loaded_on_nodes = [], dict.fromkeys(deployment.ids, 0)
        for node in stats:
            for id in deployment.ids:
                state = node["models"].get(id, {})
                if state.get("loaded"):
                    loaded_on_nodes[id] += 1
                else:
                    problems.append(f"Node {node['name']} has not loaded model {id}: {nodes.why_not_loaded(state)}.")
        if deployment.serving:
            try:
                self.check_indexes(target.indexes, deployment, deployment.serving)
            except DssmError as error:
                problems.append(str(error))
        unusable = [id for id, count in loaded_on_nodes.items() if not count]
        return Health(problems, unusable, len(stats), loaded_on_nodes, nodes.activity(stats))

    def count_outdated(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, among: Json
    ) -> int:
        return counting.count(self.cluster, indexes, {"bool": {"filter": [among, outdated(model)]}})

    def rewriter(
        self, indexes: Sequence[Index], deployment: Deployment, retired: Sequence[str], rerun_final_pipeline: bool
    ) -> Rewriter:
        return PluginRewriter(self.cluster, deployment, retired)
