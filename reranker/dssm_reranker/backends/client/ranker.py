"""Ranks an operation's own searches as client mode does, by any model, whether or not it is deployed."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dssm_reranker.backends.client.additions import Additions
from dssm_reranker.backends.client.caches import Caches
from dssm_reranker.backends.client.reranking import reranked
from dssm_reranker.backends.client.scoring import Caller, Scoring
from dssm_reranker.backends.client.steps import Lookup, Steps
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.cluster.connection import Cluster, Json
from dssm_reranker.cluster.multi_search import multi_search
from dssm_reranker.query.shape import allows_widening
from dssm_reranker.query.skip import Skip


@dataclass(frozen=True)
class ClientRanker(Ranker):
    """Makes each search's pre-query, and writes the new scores into it."""

    scoring: Scoring
    cluster: Cluster
    target: str
    unranked: Json = field(default_factory=dict)
    """What a search's `ext` needs, so that no plugin reranks it too."""
    caches: Caches = field(default_factory=Caches)

    def reranked(self, bodies: Sequence[Json], options: Sequence[Json]) -> list[Json]:
        """Returns the searches with their new scores. One that can't be reranked, or is rejected, stays as it is."""
        has_pipeline = "search_pipeline" in bodies[0] or any(index.search_pipeline for index in self.scoring.indexes)
        caller = Caller(self.caches).with_pipeline(bodies[0]) if has_pipeline else Caller(self.caches)
        running = [self._steps(body, own, caller) for body, own in zip(bodies, options, strict=True)]
        results = list(bodies)
        hits: dict[int, Any] = dict.fromkeys(range(len(bodies)))
        while hits:
            lookups = {}
            for position, found in hits.items():
                step = _next_lookup(running[position], found)
                if isinstance(step, Lookup):
                    lookups[position] = self._unranked(caller.body_of(step, bodies[position]))
                else:
                    results[position] = step
            answers = zip(lookups, multi_search(self.cluster, self.target, list(lookups.values())), strict=True)
            hits = {position: answer["hits"]["hits"] for position, answer in answers if "error" not in answer}
        return [self._unranked(body) for body in results]

    def _steps(self, body: Json, options: Json, caller: Caller) -> Steps[Json]:
        own = {name: options[name] for name in ("window", "every_match") if name in options}
        ranking = self.scoring.ranking.but(**{"every_match": self.every_match} | own, expand=self.expand)
        scoring = replace(self.scoring, weight=self.weight, ranking=ranking).for_search(body, options.get("context"))
        words = options.get("words")
        if scoring.encoder and self.weight and (self.expand or scoring.overrides) and allows_widening(body):
            with contextlib.suppress(Skip):
                additions = Additions.of(body, scoring, scoring.encoder, words)
                body = additions.expanded((yield from additions.neighbours(caller)) if self.expand else None)
        with contextlib.suppress(Skip):
            body = yield from reranked(body, [scoring], caller, words)
        return body

    def _unranked(self, body: Json) -> Json:
        return body | {"ext": body.get("ext", {}) | self.unranked} if self.unranked else body


def _next_lookup(steps: Steps[Json], result: Any) -> Lookup | Json:
    """Runs steps up to their next lookup, or else to their end."""
    while True:
        try:
            step = steps.send(result)
        except StopIteration as end:
            return dict(end.value)
        if isinstance(step, Lookup):
            return step
        result = step()
