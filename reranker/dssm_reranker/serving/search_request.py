"""One search on its way to the engine: its target, its options, and what its URL adds."""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from dssm_reranker.cluster.connection import Json
from dssm_reranker.serving.hiding import is_asked_for

Steps = Generator["Search", Json, Json]
"""Yields searches, is given each one's answer, and returns the caller's. A failed answer has `error` and `status`."""

_PAGING = ("from", "size")


@dataclass(frozen=True, slots=True)
class Search:
    target: str
    params: Json
    """Of its URL; or, in `_msearch`, its header."""
    body: Json
    trimmed: bool = False
    """Whether a `filter_path` may leave out any part of its answer."""

    @property
    def asks_for_vectors(self) -> bool:
        names = ("_source", "_source_includes", "fields", "docvalue_fields")
        return is_asked_for(*(part[name] for part in (self.body, self.params) for name in names if name in part))

    @property
    def from_url(self) -> Json:
        """The parameters that override the body, as a body would say them."""
        params = self.params
        said = {name: params[name] for name in (*_PAGING, "stored_fields") if name in params}
        if "q" in params:
            said["query"] = {"query_string": {"query": params["q"]}}
        if "sort" in params:
            keys = (key.partition(":") for key in params["sort"].split(","))
            said["sort"] = [{field: order} if order else field for field, _, order in keys]
        return said

    @property
    def whole(self) -> Json:
        return self.body | self.from_url

    def with_body(self, body: Json) -> Self:
        return replace(self, body=body)

    def keeping(self, names: tuple[str, ...]) -> Self:
        return replace(self, params={name: value for name, value in self.params.items() if name in names})

    def without(self, *names: str) -> Self:
        return replace(self, params={name: value for name, value in self.params.items() if name not in names})

    def with_ext(self, ext: Mapping[str, object]) -> Self:
        body = {key: value for key, value in self.body.items() if key != "ext"}
        return self.with_body(body | {"ext": ext} if ext else body)

    def first_hits(self, count: int) -> Self:
        return self.without(*_PAGING).with_body(self.body | {"from": 0, "size": count})


def failures(answer: Json) -> float:
    """How many shards failed."""
    return float("inf") if "error" in answer else answer.get("_shards", {}).get("failed", 0)


def hits_of(answer: Json) -> list[Json]:
    return list(answer.get("hits", {}).get("hits", ()))


def note(answer: Json, **facts: object) -> None:
    """Adds to the response's `ext.dssm`."""
    answer.setdefault("ext", {}).setdefault("dssm", {}).update(facts)
