"""Has the node rank some queries, and finds where each one's favourite document comes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from dssm_encoder.clicks.table import Keying
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.documents import LEAST_FOUND, check_names_match, find_keys
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.insights.demand import Sought
from dssm_reranker.operations.rankers import ready_ranker

DEPTH = 100


class Outcome(NamedTuple):
    """What one ranking gives for one query."""

    has_hits: bool
    rank: int | None
    """That of its favourite, if that is among the first hits."""


class Replay:
    """Searches in one context: by the team's own search, as the deployment serves it, or expanded."""

    def __init__(self, runner: QueryRunner, queries: Sequence[Sought], context: str | None) -> None:
        self._runner, self._context = runner, context
        cluster, target = runner.cluster, runner.target
        self._deployment = deployment = target.saved.deployment if target.saved else Deployment(name="")
        self._keying = next((table.keying for table in deployment.tables[-1:]), Keying())

        favourites = {one.favourite for one in queries if one.favourite}
        self.keys = find_keys(cluster, target, favourites)
        """The key of each favourite that the index has."""
        if len(favourites) * LEAST_FOUND > max(len(self.keys), 1):  # So many are not missing, but named otherwise.
            check_names_match(cluster, target, favourites, "the log", runner.progress)
        self._ranker = None
        if deployment.serving:
            self._ranker = ready_ranker(cluster, target, runner.template, deployment.serving, progress=runner.progress)

    def own(self, queries: Sequence[Sought]) -> dict[str, Outcome]:
        """Searches with no reranking."""
        return self._outcomes(queries, None, "Replaying the commonest queries")

    def served(self, queries: Sequence[Sought], own: dict[str, Outcome]) -> dict[str, Outcome]:
        """Searches as users do. A rescue adds what expansion does, to a search that has no hits of its `own`."""
        if self._ranker is None:
            return own
        outcomes = self._outcomes(queries, self._ranker, "Replaying them as they are served")
        if self._deployment.ranking.rescue:
            outcomes |= self.expanded([one for one in queries if not outcomes[one.query].has_hits])
        return outcomes

    def expanded(self, queries: Sequence[Sought]) -> dict[str, Outcome]:
        """Searches with expansion. That gives nothing if no model serves."""
        if self._ranker is None:
            return {}
        return self._outcomes(queries, replace(self._ranker, expand=True), "Trying expansion")

    def _outcomes(self, queries: Sequence[Sought], ranker: Ranker | None, step: str) -> dict[str, Outcome]:
        runner = self._runner
        bodies = [runner.body_in(one.query, self._context, self._keying) for one in queries]
        rankings = runner.search(bodies, ranker, min(DEPTH, runner.target.max_hits), step)
        groups = runner.groups(chain(self.keys.values(), (hit.id for hits in rankings for hit in hits)))
        outcomes = {}
        for one, hits in zip(queries, rankings, strict=True):
            order = [groups[hit.id] for hit in hits]
            group = groups.get(self.keys.get(one.favourite or "", ""))
            outcomes[one.query] = Outcome(bool(hits), order.index(group) + 1 if group in order else None)
        return outcomes
