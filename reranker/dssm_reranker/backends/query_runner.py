"""Runs the query template for many query texts, with or without reranking."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from dssm_encoder.clicks.table import Keying
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.cluster.connection import Cluster, Json, reason
from dssm_reranker.cluster.documents import read_values
from dssm_reranker.cluster.keys import key_of, showing_keys
from dssm_reranker.cluster.lean_ids import LeanIds
from dssm_reranker.cluster.multi_search import multi_search
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import EngineError, InvalidInput
from dssm_reranker.query.hybrid import has_fixed_vector, has_hybrid_query, is_hybrid
from dssm_reranker.query.processors import WITH_A_TOTAL
from dssm_reranker.query.template import QueryTemplate

_BATCH = 50
_THREADS = 2
_NOT_FOR_RANKING = (
    "aggs",
    "aggregations",
    "suggest",
    "highlight",
    "explain",
    "profile",
    "from",
    "search_after",
    "fields",
    "docvalue_fields",
    "script_fields",
    "stored_fields",
)


class Hit(NamedTuple):
    """One document in a ranking."""

    id: str
    """Its key, by the target's id field."""
    score: float
    document: str = ""
    """Its `_id`."""


@dataclass(frozen=True)
class QueryRunner:
    """Gets rankings from the engine, for training and evaluation.

    With no ranker, a search gives the baseline: the user-defined search pipeline, with reranking off.
    """

    cluster: Cluster
    target: Target
    template: QueryTemplate
    progress: Progress = field(default=SILENT)

    def __post_init__(self) -> None:
        """Raises `InvalidInput` for a hybrid search whose replay would not rank as the application's does."""
        body, name = self.template.body, self.template.name
        if is_hybrid(body) and has_fixed_vector(body):
            raise InvalidInput(
                f"{name} has one vector for every query text, so it can't be replayed. Keep only the text's query in "
                "that file. Your hybrid searches are reranked all the same."
            )
        if has_hybrid_query(body) and not self.has_pipeline:
            raise InvalidInput(
                f'{name} has a hybrid query, and no search pipeline to combine its lists. Add "search_pipeline": '
                '"NAME" to that file.'
            )

    @property
    def has_pipeline(self) -> bool:
        """Whether its searches run through a search pipeline."""
        return "search_pipeline" in self.template.body or any(index.search_pipeline for index in self.target.indexes)

    def body(self, query_text: str, context: str | None = None) -> Json:
        """Builds the search for one query text, without the parts of the template that a ranking has no use for."""
        filled = self.template.fill(query_text)
        body = {key: value for key, value in filled.items() if key not in _NOT_FOR_RANKING}
        if "collapse" in body:
            body["collapse"] = {"field": body["collapse"]["field"]}
        # UBI would log these searches as if users had made them.
        ext = {key: value for key, value in body.pop("ext", {}).items() if key != "ubi"}
        if context is not None:
            ext["dssm"] = ext.get("dssm", {}) | {"context": context}
        return body | {"ext": ext} if ext else body

    def body_in(self, query_text: str, context: str | None, keying: Keying) -> Json:
        """Builds the search of a user in one context. A tenant's users search only its own documents."""
        body = self.body(query_text, context)
        if keying.is_shared or not keying.context_field:
            return body
        return body | {"post_filter": {"term": {keying.context_field: context}}}

    def rank(
        self, queries: Sequence[str], ranker: Ranker | None, depth: int, step: str = "Searching"
    ) -> list[list[Hit]]:
        """Returns the top `depth` hits for each query. One that the engine rejects has no hits.

        Raises `InvalidInput` if the engine rejects them all, and `Unavailable` if searches keep failing.
        """
        return self.search([self.body(query_text) for query_text in queries], ranker, depth, step)

    def search(
        self, bodies: Sequence[Json], ranker: Ranker | None, depth: int, step: str = "Searching"
    ) -> list[list[Hit]]:
        """Does the same for searches that are built already."""
        batches = [bodies[start : start + _BATCH] for start in range(0, len(bodies), _BATCH)]
        rankings: list[list[Hit]] = []
        rejections = []
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for answers in pool.map(lambda batch: self._search(batch, ranker, depth), batches):
                rejections += [reason(answer) for answer in answers if "error" in answer]
                rankings += [_hits(answer, self.target.id_field) for answer in answers]
                if len(rejections) == len(rankings):
                    raise InvalidInput(f"The engine rejects {self.template.name}: {rejections[0]}. Repair that file.")
                self.progress.advance(step, len(rankings), len(bodies))
        finally:
            pool.shutdown(cancel_futures=True)
        if rejections:
            self.progress.note(
                f"The engine rejected {len(rejections):,} queries, which have no hits: {rejections[0][:200]}"
            )
        return rankings

    def groups(self, ids: Iterable[str]) -> dict[str, str]:
        """Gives each document what the search collapses it by, since any hit of a group stands for the others.

        That is its own id if the search doesn't collapse, or the document has no value.
        """
        wanted = set(ids)
        field = self.template.body.get("collapse", {}).get("field")
        if field and field != self.target.id_field:
            values = read_values(self.cluster, self.target, wanted - self._groups.keys(), field)
            self._groups.update({id: f"{field}={value}" for id, value in values.items()})
        return {id: self._groups.setdefault(id, id) for id in wanted}

    def as_judged(self, rankings: Sequence[Sequence[str]], grades: Sequence[Mapping[str, float]]) -> list[list[str]]:
        """Replaces each hit of a collapsed search by the best judged document of its group, if that has one."""
        groups = self.groups(chain.from_iterable([*rankings, *grades]))
        judged_rankings = []
        for ids, of_query in zip(rankings, grades, strict=True):
            best = {groups[id]: id for id in sorted(of_query, key=of_query.__getitem__)}
            judged_rankings.append([best.get(groups[id], id) for id in ids])
        return judged_rankings

    @property
    def unranked(self) -> Json:
        """What a search's `ext` needs, so that no plugin reranks it."""
        return {"dssm": {"enabled": False}} if self._has_plugin else {}

    @functools.cached_property
    def _groups(self) -> dict[str, str]:
        return {}

    @functools.cached_property
    def _lean_ids(self) -> LeanIds:
        return LeanIds(self.cluster, self.target)

    @functools.cached_property
    def _has_plugin(self) -> bool:
        """Only the plugin takes `ext.dssm`. A user who may only search can find that out in no other way."""
        if self.target.saved:
            return self.target.saved.deployment.mode == "plugin"
        probe = {"size": 0, "terminate_after": 1, "ext": {"dssm": {"enabled": False}}}
        try:
            return not self.cluster.plain_search(self.target.name, probe)["_shards"]["failed"]
        except EngineError as error:
            if error.status != 400:
                raise
            return False

    def _search(self, bodies: Sequence[Json], ranker: Ranker | None, depth: int) -> list[Json]:
        # User-defined response processors may read the source.
        lean: Json = WITH_A_TOTAL if self.has_pipeline else {"_source": False, "track_total_hits": False}
        overrides = lean | {"size": depth, **showing_keys(self.target.id_field)}
        options = [body.get("ext", {}).get("dssm", {}) for body in bodies]
        searches = [_with_own_ext(body | overrides, {} if ranker else self.unranked) for body in bodies]
        searches = ranker.reranked(searches, options) if ranker else searches
        if self.has_pipeline:
            return multi_search(self.cluster, self.target.name, searches)
        return self._lean_ids.search(searches)


def _with_own_ext(body: Json, own: Json) -> Json:
    """Puts `own` in the place of the search's `ext.dssm`."""
    ext = {key: value for key, value in body.get("ext", {}).items() if key != "dssm"} | own
    others = {key: value for key, value in body.items() if key != "ext"}
    return others | {"ext": ext} if ext else others


def _hits(answer: Json, id_field: str | None) -> list[Hit]:
    """Variants share a key, and behind an alias an id can come from two indexes. The best hit stands for all."""
    best: dict[str, Hit] = {}
    for hit in answer.get("hits", {}).get("hits", []):
        key = key_of(hit, id_field)
        best.setdefault(key, Hit(key, hit["_score"] or 0.0, hit["_id"]))
    return list(best.values())
