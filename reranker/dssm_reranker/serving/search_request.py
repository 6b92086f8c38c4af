"""One search on its way to the engine: its target, its options, and what its URL adds."""

from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from dssm_reranker.backends.client.scoring import Caller
from dssm_reranker.backends.client.steps import Lookup
from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import listed
from dssm_reranker.serving.hiding import is_asked_for

_Result = TypeVar("_Result")
Part = Generator["SearchRequest | Callable[[], Any]", Json, _Result]
"""Yields searches, and is given each one's answer; or yields a function that may block, and is given its result."""
Steps = Part[Json]
"""Returns the caller's answer. A failed answer has `error` and `status`."""
_NOT_DUE_TO_RERANKING = (401, 429)
_LOOKUP = "dssm-lookup"
"""The plugin leaves this group of searches alone, so a deployment that has just moved to it is reranked once."""
_PAGING = ("from", "size")
_SCOPE_PARAMS = (
    "index",
    "indices",
    "routing",
    "preference",
    "search_pipeline",
    "search_type",
    "searchType",
    "timeout",
    "ignore_unavailable",
    "allow_no_indices",
    "expand_wildcards",
)
_OPTIONS_OF_Q = {"df": "default_field"} | {
    name: name for name in ("default_operator", "analyzer", "analyze_wildcard", "lenient")
}
_SELECTIONS = ("_source", "_source_includes", "fields", "docvalue_fields")


@dataclass(frozen=True, slots=True)
class SearchRequest:
    """One parsed search, whether it came alone or in an `_msearch`. A change makes a new one."""

    target: str
    params: Json
    """The parameters of its URL; or, in `_msearch`, its header."""
    body: Json
    user: Hashable = None
    stats_group: str | None = None
    is_preliminary: bool = False
    """Whether its hits are only a step towards those that the caller asked for."""
    is_lookup: bool = False
    """Whether the caller gets none of its hits, so that the caller's way of showing them must not apply."""

    @property
    def asks_for_vectors(self) -> bool:
        """Whether it names the vectors among the fields to return, so that they must not be hidden."""
        selections = []
        for name in _SELECTIONS:
            if name in self.body:
                selections.append(self.body[name])
            if name in self.params:
                selections.append(self.params[name])
        return is_asked_for(*selections)

    @property
    def from_url(self) -> Json:
        """The parameters that override the body, as a body would say them."""
        params = self.params
        overrides = {name: params[name] for name in (*_PAGING, "stored_fields", "explain") if name in params}
        if "q" in params:
            options = {option: params[name] for name, option in _OPTIONS_OF_Q.items() if name in params}
            overrides["query"] = {"query_string": {"query": params["q"], **options}}
        if "sort" in params:
            # The engine adds these keys to the body's.
            in_url = [_sort_key(key) for key in params["sort"].split(",")]
            overrides["sort"] = [*listed(self.body.get("sort")), *in_url]
        return overrides

    @property
    def whole(self) -> Json:
        """The body, with what the URL overrides."""
        return self.body | self.from_url

    @property
    def fetches_nothing(self) -> bool:
        """Whether its hits come with no id and no field, as `stored_fields: _none_` asks."""
        return "_none_" in str(self.whole.get("stored_fields"))

    def with_body(self, body: Json) -> Self:
        """Returns the search with another body."""
        return replace(self, body=body)

    @property
    def scope(self) -> Json:
        """The parameters that decide which documents it sees, and how they score."""
        return {name: value for name, value in self.params.items() if name in _SCOPE_PARAMS}

    def with_query_in_body(self) -> Self:
        """Returns the same search, with any query from its URL in its body."""
        if "q" not in self.params:
            return self
        return self.without("q", *_OPTIONS_OF_Q).with_body(self.body | {"query": self.from_url["query"]})

    def for_lookup(self, lookup: Lookup, caller: Caller) -> Self:
        """Returns another search, which may see the same documents as this one and scores them alike."""
        params = self.scope
        body = caller.body_of(lookup, self.body)
        if "search_pipeline" in body:
            params.pop("search_pipeline", None)
        if self.body.get("knn"):  # Elasticsearch then scores the query by the statistics of all shards.
            params["search_type"] = "dfs_query_then_fetch"
        return replace(self, params=params, body=body, stats_group=_LOOKUP, is_preliminary=True, is_lookup=True)

    def counted_as(self, group: str) -> Self:
        """Returns the search in a group of the index's stats, unless the caller has put it into one."""
        has_its_own = "stats" in self.body or "stats" in self.params
        return self if has_its_own else replace(self, stats_group=group)

    def without(self, *names: str) -> Self:
        """Returns the search without these parameters."""
        return replace(self, params={name: value for name, value in self.params.items() if name not in names})

    def with_ext(self, ext: Mapping[str, object]) -> Self:
        """Returns the search with another `ext`, or with none if that is empty."""
        body = {key: value for key, value in self.body.items() if key != "ext"}
        if ext:
            body["ext"] = ext
        return self.with_body(body)

    def without_options(self) -> Self:
        """Returns the search without `ext.dssm`, which an engine with no plugin would refuse."""
        ext = self.body.get("ext")
        if not isinstance(ext, dict):
            return self
        return self.with_ext({key: value for key, value in ext.items() if key != "dssm"})

    def first_hits(self, count: int) -> Self:
        """Returns the search for its top `count` hits, whichever page it asked for."""
        return replace(self.without(*_PAGING), body=self.body | {"from": 0, "size": count}, is_preliminary=True)


def failures(answer: Json) -> float:
    """Counts the shards that failed. An error is worse than any number of them."""
    return float("inf") if "error" in answer else answer.get("_shards", {}).get("failed", 0)


def failed_by_our_fault(answer: Json) -> bool:
    """Tells whether a search failed in a way that a change to it could have caused."""
    return bool(failures(answer)) and answer.get("status") not in _NOT_DUE_TO_RERANKING


def found_nothing(search: SearchRequest, answer: Json) -> bool:
    """Tells whether a search matched no document.

    An empty page after the last is not that. Nor is an answer that may be incomplete.
    """
    hits = answer.get("hits", {})
    if answer.get("timed_out") or answer.get("terminated_early") or hits.get("hits") != []:
        return False
    total = hits.get("total", -1)
    if total != -1:
        return total in (0, {"value": 0, "relation": "eq"})
    whole = search.whole
    is_first_page = str(whole.get("from", 0)) == "0" and "search_after" not in whole
    asks_for_hits = str(whole.get("size")) != "0"
    return is_first_page and asks_for_hits


def hits_of(answer: Json) -> list[Json]:
    """Lists an answer's hits. An error has none."""
    return list(answer.get("hits", {}).get("hits", ()))


def note(answer: Json, **facts: object) -> None:
    """Adds to the response's `ext.dssm`."""
    answer.setdefault("ext", {}).setdefault("dssm", {}).update(facts)


def _sort_key(key: str) -> str | Json:
    field, _, order = key.partition(":")
    return {field: order} if order else field
