"""One search on its way to the engine: its target, its options, and what its URL adds."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.query.clause import listed
from dssm_reranker.serving.hiding import is_asked_for

Steps = Generator["SearchRequest", Json, Json]
"""Yields searches, is given each one's answer, and returns the caller's. A failed answer has `error` and `status`."""

_NOT_DUE_TO_RERANKING = (401, 429)
_LARGEST_FLOAT = 3.4028235e38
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
_SELECTIONS = ("_source", "_source_includes", "fields", "docvalue_fields")


@dataclass(frozen=True, slots=True)
class SearchRequest:
    """One parsed search, whether it came alone or in an `_msearch`. A change makes a new one."""

    target: str
    params: Json
    """The parameters of its URL; or, in `_msearch`, its header."""
    body: Json
    trimmed: bool = False
    """Whether a `filter_path` may leave out any part of its answer."""
    stats_group: str | None = None
    is_preliminary: bool = False
    """Whether its hits are only a step towards those that the caller asked for."""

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
            overrides["query"] = {"query_string": {"query": params["q"]}}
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

    def in_its_scope(self, body: Json) -> Self:
        """Returns another search, which may see the same documents as this one and scores them alike."""
        scope = {name: value for name, value in self.params.items() if name in _SCOPE_PARAMS}
        return replace(self, params=scope, body=body, is_preliminary=True)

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


def cap_scores(answer: Json) -> None:
    """Gives a score that has overflowed the largest float, as the plugin does."""
    if answer.get("hits", {}).get("max_score") == "Infinity":
        answer["hits"]["max_score"] = _LARGEST_FLOAT
    for hit in hits_of(answer):
        if hit.get("_score") == "Infinity":
            hit["_score"] = _LARGEST_FLOAT


def note(answer: Json, **facts: object) -> None:
    """Adds to the response's `ext.dssm`."""
    answer.setdefault("ext", {}).setdefault("dssm", {}).update(facts)


def _sort_key(key: str) -> str | Json:
    field, _, order = key.partition(":")
    return {field: order} if order else field
