"""Tells which queries fail, what would help each, and whether the serving ranking has done so."""

from collections.abc import Sequence

from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.insights.demand import Demand, Sought
from dssm_reranker.insights.replay import Outcome, Replay
from dssm_reranker.insights.result import Finding, Help
from dssm_reranker.insights.synonyms import is_synonym
from dssm_reranker.operations.side_by_side import title

_FIRST = 3
"""A result that comes after these is buried."""
_LEAST_CLICKED = 0.05
"""A busy query gets a stray click now and then."""


class Diagnosis:
    """Replays a log's queries. Only those that are listed are replayed more than once."""

    def __init__(self, runner: QueryRunner, demand: Demand, context: str | None, fields: Sequence[str]) -> None:
        replay = Replay(runner, demand.queries, context)
        self._has_clicks = demand.clicked > 0
        self._keys = replay.keys
        self._own = replay.own(demand.queries)
        self._reworded = {one.query: one for one in reversed(demand.rewordings)}

        named = demand.usual.keys() | self._reworded.keys()
        listed = [one for one in demand.queries if self.failure_of(one) or one.query in named]
        self._served = replay.served(listed, self._own)
        missed = [one for one in listed if self._own[one.query].rank is None and not self._is_mended(one)]
        self._expanded = replay.expanded(missed)
        wanted = {self._keys[one.favourite] for one in listed if one.favourite in self._keys}
        self._texts = read_texts(runner.cluster, runner.target, wanted, fields)

    def failure_of(self, sought: Sought) -> str | None:
        """Names the list that a query belongs in, by what the team's own search gives."""
        own = self._own[sought.query]
        if not own.has_hits:
            return "no_results"
        if self._has_clicks and sought.clicked < _LEAST_CLICKED * sought.searches:
            return "no_clicks"
        return "buried" if sought.choosers > 1 and not _is_first(own) else None

    def finding(self, sought: Sought) -> Finding:
        """Describes a query that fails, is reworded or is rising."""
        key = self._keys.get(sought.favourite or "")
        rewording = self._reworded.get(sought.query)
        return Finding(
            query=sought.query,
            searches=sought.searches,
            help=self._help(sought),
            mended=self._is_mended(sought),
            wanted=key or sought.favourite,
            title=title(self._texts[key]) if key in self._texts else None,
            rank=self._own[sought.query].rank,
            served_rank=self._served[sought.query].rank,
            reworded=rewording and rewording.reworded,
        )

    def _is_mended(self, sought: Sought) -> bool:
        """That a query now has hits is enough only where the log doesn't say what was wanted."""
        own, served = self._own[sought.query], self._served[sought.query]
        if sought.favourite is None:
            return served.has_hits and not own.has_hits
        return _is_first(served) and not _is_first(own)

    def _help(self, sought: Sought) -> Help:
        own, served = self._own[sought.query], self._served[sought.query]
        rewording = self._reworded.get(sought.query)
        if _is_first(own) or not (self.failure_of(sought) or rewording):
            return "nothing"
        if sought.favourite not in self._keys:
            return "expansion" if self._is_mended(sought) else "missing product"
        if own.rank is None and rewording and is_synonym(rewording):
            return "synonym"
        if own.rank is None:  # Expansion adds a query's favourite, unless one of the team's filters keeps it out.
            expanded = self._expanded.get(sought.query)
            return "expansion" if expanded is None or _is_first(expanded) else "override"
        return "reranking" if self._served is self._own or _is_first(served) else "override"


def _is_first(outcome: Outcome) -> bool:
    return outcome.rank is not None and outcome.rank <= _FIRST
