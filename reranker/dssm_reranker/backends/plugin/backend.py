"""The plugin encodes and rescores. It needs nothing on an index."""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.progress import Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.hidden_text import check_masks_can_be_noticed
from dssm_reranker.backends.interface import Health, Ranker, VectorCounts
from dssm_reranker.backends.plugin import nodes
from dssm_reranker.backends.plugin.rewriter import outdated
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment import store
from dssm_reranker.deployment.parts import DeployedModel, Members
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.table_version import TableVersion
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class PluginRanker(Ranker):
    """Asks the plugin for a model, in the search's `ext.dssm`."""

    def reranked(self, bodies: Sequence[Json], options: Sequence[Json]) -> list[Json]:
        """Names the model, its weight and its reach. Of the other options, a search's own come first."""
        fixed = {"model": self.model, "weight": self.weight, "expand": self.expand, "rescue": False}
        return [
            body | {"ext": body.get("ext", {}) | {"dssm": {"every_match": self.every_match} | own | fixed}}
            for body, own in zip(bodies, options, strict=True)
        ]


@dataclass(frozen=True)
class PluginBackend:
    """Implements `Backend` for a cluster whose every node has the plugin."""

    cluster: Cluster

    def check_cluster(self) -> None:
        """Raises `Unsupported` unless every node has this release's plugin."""
        nodes.require_plugin(self.cluster)

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        """Raises unless the shards can read the model's text, and can tell who may not see it."""
        preflight.check_fields(self.cluster, indexes, model.fields)
        preflight.check_source_is_stored(self.cluster, indexes)
        check_masks_can_be_noticed(self.cluster, indexes, model.fields)

    def fitted_to(self, indexes: Sequence[Index], deployment: Deployment) -> Deployment:
        """Changes nothing, since the shards know their own documents."""
        return deployment

    def instructions(self, deployment: Deployment) -> Json:
        """Tells the nodes which indexes to rerank, by which models, and how. Deployment.java reads these."""
        options = deployment.ranking.model_dump(exclude_none=True)
        options["places"] = {model.id: model.place.model_dump() for model in deployment.models}
        options["overrides"] = [{"query": key, **one.model_dump()} for key, one in deployment.overrides.items()]
        options["deployment"] = deployment.name
        options["id_field"] = deployment.id_field
        if deployment.tables:
            options["table"] = _for_nodes(deployment.tables[-1])
            options["table_readers"] = [model.id for model in deployment.models if deployment.table_of(model)]
        serving = deployment.serving
        if serving:
            options |= {"model": serving.id, "weight": serving.weight}
        if deployment.experiment:
            options["experiment"] = deployment.experiment.for_plugin()
        instructions = deployment.members.model_dump() | {
            "mark": deployment.mark,
            "models": deployment.ids,
            "tables": [_for_nodes(version) for version in _tables_to_hold(deployment)],
            "warm": _likely_to_serve(deployment),
            "options": options,
        }
        return {"plugin": instructions}

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        """Waits until every node has loaded the model, and has had some time to warm its cache."""
        self.check_cluster()
        deployment = saved.deployment
        if deployment.mode != "plugin":  # The nodes get its models now, and its indexes when it moves.
            without_indexes = deployment.but(members=Members())
            store.publish(self.cluster, deployment, self.instructions(without_indexes))
        nodes.wait_until_loaded(self.cluster, model.id)
        latest = store.read_all(self.cluster).get(deployment.name, saved)  # A watcher may have refreshed it since.
        if table := latest.deployment.table_of(model):
            self.load_clicks(table)
        nodes.wait_until_warm(self.cluster, progress)

    def load_clicks(self, version: TableVersion) -> None:
        """Waits until every node has loaded a version of the click table."""
        self.check_cluster()
        nodes.wait_until_loaded(self.cluster, version.id, "clicks")

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        """Returns a ranker, once the nodes have loaded its model."""
        self.load(target.require(), model, progress)
        return PluginRanker(model.id, model.weight, every_match, target.require().deployment.ranking.expand)

    def health(self, target: Target, deployment: Deployment) -> Health:
        """Asks each node which models it has loaded, and what it has done."""
        try:
            self.check_cluster()
        except DssmError as error:
            return Health([str(error)], unusable=deployment.ids)
        stats = nodes.node_stats(self.cluster)
        problems = []
        loaded_on_nodes = dict.fromkeys(deployment.ids, 0)
        for node in stats:
            for id in deployment.ids:
                state = node["models"].get(id, {})
                if state.get("loaded"):
                    loaded_on_nodes[id] += 1
                else:
                    problems.append(f"Node {node['name']} has not loaded model {id}: {nodes.why_not_loaded(state)}.")
            for table in deployment.tables[-1:]:
                state = node["clicks"].get(table.id, {})
                if not state.get("loaded"):
                    problems.append(f"Node {node['name']} has not loaded the clicks: {nodes.why_not_loaded(state)}.")
        if deployment.serving:
            try:
                self.check_indexes(target.indexes, deployment, deployment.serving)
            except DssmError as error:
                problems.append(str(error))
        unusable = [id for id, count in loaded_on_nodes.items() if not count]
        return Health(problems, unusable, len(stats), loaded_on_nodes, nodes.activity(stats))

    def count_vectors(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, *, verify: bool
    ) -> VectorCounts:
        """Has the shards count the missing and stale vectors, so no document leaves the cluster."""
        has_vector = counting.has(model.vector_field)
        stored = counting.count(self.cluster, indexes, has_vector)
        if not verify:
            return VectorCounts(stored)
        missing, stale = (
            counting.count(self.cluster, indexes, {"bool": {"filter": [among, outdated(model)]}})
            for among in (counting.lacks(model.vector_field), has_vector)
        )
        return VectorCounts(stored, missing, stale)


def _for_nodes(version: TableVersion) -> Json:
    return version.model_dump(include={"id", "keying", "speeds", "parts"})


def _tables_to_hold(deployment: Deployment) -> list[TableVersion]:
    """Lists the version that serves, and the next or else the one before: for searches under way, and a rollback."""
    return list(filter(None, (*deployment.tables, deployment.next_table)))[-2:]


def _likely_to_serve(deployment: Deployment) -> list[str]:
    """Lists the model that was enabled last, then those of the experiment's arms, then the new ones."""
    ids = deployment.history[-1:]
    if deployment.experiment:
        ids += [arm.model for arm in deployment.experiment.arms if arm.model]
    ids += [model.id for model in deployment.waiting]
    return list(dict.fromkeys(ids))
