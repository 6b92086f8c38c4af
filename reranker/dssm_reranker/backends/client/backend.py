"""Python reranks, with plain searches. It needs no plugin, and changes nothing in the team's indexes."""

import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.progress import Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.filling import Filler
from dssm_reranker.backends.client.key_field import find_key_field
from dssm_reranker.backends.client.ranker import ClientRanker
from dssm_reranker.backends.client.scoring import Nearest, Scoring
from dssm_reranker.backends.interface import Health, Ranker, VectorCounts
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import DeployedModel
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.store import Saved
from dssm_reranker.deployment.table_version import TableVersion
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import NotPermitted, Unsupported

NO_KNN = "This cluster has no k-NN plugin, so expansion adds the clicked documents, and no neighbours."
_log = logging.getLogger("dssm")


@dataclass(frozen=True)
class ClientBackend:
    """Implements `Backend` for a cluster without the plugin."""

    cluster: Cluster

    def check_cluster(self) -> None:
        """Does nothing, since any supported engine will do."""

    def check_indexes(self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel) -> None:
        """Raises unless a search can read the model's text, and the cluster has k-NN if that is asked for."""
        preflight.check_fields(self.cluster, indexes, model.fields)
        if deployment.knn and not self.has_knn():
            raise Unsupported(f"{NO_KNN} Leave out `knn`.")

    def fitted_to(self, indexes: Sequence[Index], deployment: Deployment) -> Deployment:
        """Notes the field by which a pre-query can tell the documents apart."""
        return deployment.but(key_field=find_key_field(self.cluster, indexes))

    def instructions(self, deployment: Deployment) -> Json:
        """Tells the nodes nothing, since clients and gateways read the record itself."""
        return {}

    def load(self, saved: Saved, model: DeployedModel, progress: Progress) -> None:
        """Checks that the model can be loaded, since no node will say that it is damaged."""
        registry.load(self.cluster, model.id)

    def load_clicks(self, version: TableVersion) -> None:
        """Does nothing, since a client or gateway goes on with one version until it has loaded the next."""

    def ranker(self, target: Target, model: DeployedModel, every_match: bool, progress: Progress) -> Ranker:
        """Downloads the model, and returns its ranker."""
        deployment = target.require().deployment
        encoder = registry.load(self.cluster, model.id)
        clicks = registry.read_clicks(self.cluster, deployment, model)
        scoring = Scoring.of(deployment, target.indexes, encoder, clicks, self._nearest(deployment, model))
        expand = deployment.ranking.expand
        return ClientRanker(model.id, model.weight, every_match, expand, scoring, self.cluster, target.name)

    def health(self, target: Target, deployment: Deployment) -> Health:
        """Says so if searches are expanded, and get no neighbours."""
        serving = deployment.serving
        if not (serving and deployment.ranking.adds_documents) or self.neighbours_of(deployment, serving):
            return Health([])
        if not self.has_knn():
            return Health([], notes=[NO_KNN])
        return Health(
            [], notes=["Expansion adds the clicked documents, and no neighbours. For those, run `backfill()`."]
        )

    def count_vectors(
        self, indexes: Sequence[Index], deployment: Deployment, model: DeployedModel, *, verify: bool
    ) -> VectorCounts:
        """Counts the vectors in the model's k-NN index. To verify them, it reads every document."""
        neighbours = self.neighbours_of(deployment, model)
        stored = neighbour_index.size_of(self.cluster, neighbours) if neighbours else 0
        if not verify:
            return VectorCounts(stored)
        filler = Filler(self.cluster, registry.load(self.cluster, model.id), model.place.layout, neighbours)
        are_missing = [document.is_missing for document in filler.outdated(indexes)]
        return VectorCounts(stored, missing=sum(are_missing), stale=are_missing.count(False))

    def neighbours_of(self, deployment: Deployment, model: DeployedModel) -> Index | None:
        """Finds a model's k-NN index, if a backfill has made one."""
        name = neighbour_index.name_of(deployment, model.vector_field)
        return neighbour_index.existing(self.cluster, deployment).get(name)

    def _nearest(self, deployment: Deployment, model: DeployedModel) -> Nearest | None:
        """A user who may not read vectors gets no neighbours, as that user's own client would."""
        neighbours = self.neighbours_of(deployment, model)
        if neighbours is None:
            return None
        try:
            self.cluster.plain_search(neighbours.name, {"size": 0})
        except NotPermitted:
            _log.warning("Expansion is shown with no neighbours, since your user may not read %s.", neighbours.name)
            return None
        return functools.partial(neighbour_index.nearest, self.cluster, neighbours.name)

    def has_knn(self) -> bool:
        """Tells whether the cluster can make a k-NN index."""
        needed = self.cluster.engine.knn_plugin
        if needed is None:
            return True
        nodes = self.cluster.request("GET", "_nodes", "_all", "plugins")["nodes"].values()
        return all(any(plugin["name"] == needed for plugin in node.get("plugins", ())) for node in nodes)
