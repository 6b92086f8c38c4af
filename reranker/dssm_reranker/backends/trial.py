"""Has a node serve the team's whole search by a model that isn't deployed, so that a refused one never is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dssm_encoder.encoder import Encoder
from dssm_encoder.scoring.query import EncodedQuery
from dssm_encoder.scoring.rule import Floats
from dssm_reranker.backends.client.additions import MAX_NEIGHBOURS
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.backends.client.ranker import ClientRanker
from dssm_reranker.backends.client.scoring import Nearest, Scoring
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.deployment.record import Deployment

_LEEWAY = 0.02
"""For rounding. The ranker checks each cosine again."""


@dataclass(frozen=True)
class Trial:
    """Ranks queries with a deployment's settings and overrides, by client mode's two searches."""

    runner: QueryRunner
    deployment: Deployment
    documents: Callable[[Sequence[str]], Mapping[str, Sequence[str]]]
    """Gives the text of some fields, by id, for the documents among which neighbours are sought."""
    _caches: Caches = field(default_factory=Caches)
    _nearest: dict[str, Nearest] = field(default_factory=dict)

    def rank(
        self, encoder: Encoder, weight: float, texts: Sequence[str], depth: int, *, expand: bool
    ) -> list[list[str]]:
        """Lists the ids that each query text gets."""
        runner = self.runner
        ranking = self.deployment.ranking
        scoring = Scoring(
            indexes=runner.target.indexes,
            encoder=encoder,
            weight=weight,
            ranking=ranking,
            place=runner.template.place(),
            overrides=self.deployment.overrides,
            key_field=self.deployment.key_field,
            nearest=self._nearest_by(encoder) if expand else None,
        )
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
        return [[hit.id for hit in hits] for hits in runner.rank(texts, ranker, depth, step)]

    def _nearest_by(self, encoder: Encoder) -> Nearest:
        """Models with one vector field have one document tower, so a refresh encodes nothing again."""
        manifest = encoder.manifest
        if manifest.vector_field not in self._nearest:
            documents = self.documents(manifest.fields)
            vectors = encoder.encode_fields("document", list(documents.values()))
            self._nearest[manifest.vector_field] = _among(list(documents), vectors)
        return self._nearest[manifest.vector_field]


def _among(ids: Sequence[str], vectors: Floats) -> Nearest:
    def nearest(query: EncodedQuery) -> list[str]:
        cosines = vectors @ query.vector
        near = np.flatnonzero(cosines >= query.min_cosine - _LEEWAY)
        return [ids[row] for row in near[np.argsort(-cosines[near])[:MAX_NEIGHBOURS]]]

    return nearest
