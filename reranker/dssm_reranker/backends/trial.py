"""Has a node serve the team's whole search by a model that isn't deployed, so that a refused one never is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dssm_encoder.arrays import Floats
from dssm_encoder.clicks.table import Clicks
from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_reranker.backends.client.additions import MAX_NEIGHBOURS
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.backends.client.ranker import ClientRanker
from dssm_reranker.backends.client.scoring import Nearest, Scoring
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.connection import Json
from dssm_reranker.cluster.documents import rekeyed
from dssm_reranker.cluster.schema import Layout, Schema
from dssm_reranker.deployment.record import Deployment

_LEEWAY = 0.02
"""For rounding. The ranker checks each cosine again."""


@dataclass(frozen=True)
class Trial:
    """Ranks queries with a deployment's settings and overrides, by client mode's two searches."""

    runner: QueryRunner
    deployment: Deployment
    documents: Callable[[Sequence[str]], Mapping[str, Sequence[str]]]
    """Gives the text of some fields, by key, for the documents among which neighbours are sought."""
    _caches: Caches = field(default_factory=Caches)
    _nearest: dict[str, Nearest] = field(default_factory=dict)

    def rank(
        self, encoder: Encoder, clicks: Clicks, weight: float, bodies: Sequence[Json], depth: int, *, expand: bool
    ) -> list[list[str]]:
        """Lists the keys that each of the runner's searches gets."""
        runner = self.runner
        ranking = self.deployment.ranking
        nearest = self._nearest_by(encoder) if expand else None
        scoring = Scoring.of(self.deployment, runner.target.indexes, encoder, clicks, nearest)
        scoring = replace(scoring, place=runner.template.place(layout=self.layout_of(encoder.manifest.fields)))
        ranker = ClientRanker(
            encoder.manifest.id,
            weight,
            ranking.every_match,
            expand,
            scoring,
            runner.cluster,
            runner.target.name,
            runner.unranked,
            self._caches,
        )
        step = f"Searching with model {encoder.manifest.id}{', expanded' if expand else ''}"
        return [[hit.id for hit in hits] for hits in runner.search(bodies, ranker, depth, step)]

    def layout_of(self, fields: Sequence[str]) -> Layout:
        """Says how the index holds a model's fields, as `deploy` would record it."""
        return Schema.read(self.runner.cluster, self.runner.target.indexes).layout(fields)

    def _nearest_by(self, encoder: Encoder) -> Nearest:
        """Models with one vector field have one document tower, so a refresh encodes nothing again."""
        manifest = encoder.manifest
        if manifest.vector_field not in self._nearest:
            documents = self.documents(manifest.fields)
            target = self.runner.target
            ids = (
                rekeyed(self.runner.cluster, target, documents, None)
                if target.id_field
                else {id: id for id in documents}
            )
            vectors = encoder.encode_fields("document", [documents[key] for key in ids])
            self._nearest[manifest.vector_field] = _among(list(ids.values()), vectors)
        return self._nearest[manifest.vector_field]


def _among(ids: Sequence[str], vectors: Floats) -> Nearest:
    def nearest(query: EncodedQuery) -> list[str]:
        cosines = vectors @ query.vector
        near = np.flatnonzero(cosines >= query.min_cosine - _LEEWAY)
        return [ids[row] for row in near[np.argsort(-cosines[near])[:MAX_NEIGHBOURS]]]

    return nearest
