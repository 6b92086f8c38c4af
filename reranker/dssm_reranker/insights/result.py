"""What `insights` finds."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from dssm_encoder.formats.manifest import Period

Help = Literal["reranking", "expansion", "override", "synonym", "missing product", "nothing"]

LISTS = {
    "no_results": "Queries that find nothing",
    "no_clicks": "Queries with results and no clicks",
    "buried": "Queries whose clicked result is buried",
    "reformulations": "Common reformulations",
    "rising": "Rising queries",
}
"""The heading of each list."""


@dataclass(frozen=True)
class Finding:
    """One query, with what would help it."""

    query: str
    searches: int
    """In a reformulation, the clients who made it. For a rising query, its recent searches."""
    help: Help
    mended: bool
    """Whether the serving ranking has put it right already."""
    wanted: str | None
    """The key of the document that most clients chose, at once or after rewording the query."""
    title: str | None
    """None if the index doesn't have that document."""
    rank: int | None
    """Its rank in the team's own search, if that is 100 or better."""
    served_rank: int | None
    reworded: str | None
    """What clients typed next, with success."""
    usual: float | None = None
    """The searches that a rising query would have had at its earlier share of the traffic."""


@dataclass(frozen=True)
class Share:
    """Sums up one kind of failure, over all the queries that were replayed."""

    queries: int
    searches: int
    mended_searches: int


@dataclass(frozen=True)
class Insights:
    """Lists the queries that a search gets wrong, each list by its traffic."""

    log: Period | None
    context: str | None
    searches: int
    replayed_queries: int
    replayed_searches: int
    serving: str | None
    """The name of the model that serves."""
    has_only_clicks: bool
    """Whether the log lacks the searches that got no click."""
    recent_days: float
    """The end of the log, in which a query may be rising."""
    by_day: dict[date, int]
    totals: dict[str, Share]
    """For each of the next three lists."""
    no_results: list[Finding]
    no_clicks: list[Finding]
    buried: list[Finding]
    reformulations: list[Finding]
    rising: list[Finding]
    synonyms: int | None = None
    """How many rules were written, if a file was asked for."""
