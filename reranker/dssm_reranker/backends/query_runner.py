"""Runs the query template for many query texts, with or without reranking."""

import functools
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends.interface import Ranker
from dssm_reranker.cluster.connection import BUSY, Cluster, Json, back_off, cause_of, reason
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import EngineError, InvalidInput, Unavailable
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
_FILTER_PATH = ",".join(
    f"responses.{part}" for part in ("status", "error", "timed_out", "_shards", "hits.hits._id", "hits.hits._score")
)


class Hit(NamedTuple):
    """One document in a ranking."""

    id: str
    score: float


@dataclass(frozen=True)
class QueryRunner:
    """Gets rankings from the engine, for training and evaluation.

    With no ranker, a search gives the baseline: the user-defined search pipeline, with reranking off.
    """

    cluster: Cluster
    target: Target
    template: QueryTemplate
    progress: Progress = field(default=SILENT)

    def body(self, query_text: str, ranker: Ranker | None) -> Json:
        """Builds the search for one query text, without the parts of the template that a ranking has no use for."""
        filled = self.template.fill(query_text)
        body = {key: value for key, value in filled.items() if key not in _NOT_FOR_RANKING}
        ext = body.pop("ext", {})
        options = ext.pop("dssm", {})
        ext.pop("ubi", None)  # It would log these searches as if users had made them.
        if ranker is None and self._has_plugin:
            ext["dssm"] = {"enabled": False}
        if ext:
            body["ext"] = ext
        return ranker.reranked(body, options) if ranker else body

    def rank(
        self, queries: Sequence[str], ranker: Ranker | None, depth: int, step: str = "Searching"
    ) -> list[list[Hit]]:
        """Returns the top `depth` hits for each query. One that the engine rejects has no hits.

        Raises `InvalidInput` if the engine rejects them all, and `Unavailable` if searches keep failing.
        """
        batches = [queries[start : start + _BATCH] for start in range(0, len(queries), _BATCH)]
        rankings: list[list[Hit]] = []
        rejections = []
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for answers in pool.map(lambda batch: self._search(batch, ranker, depth), batches):
                rejections += [reason(answer) for answer in answers if "error" in answer]
                rankings += map(_hits, answers)
                if len(rejections) == len(rankings):
                    raise InvalidInput(f"The engine rejects {self.template.name}: {rejections[0]}. Repair that file.")
                self.progress.advance(step, len(rankings), len(queries))
        finally:
            pool.shutdown(cancel_futures=True)
        if rejections:
            self.progress.note(
                f"The engine rejected {len(rejections):,} queries, which have no hits: {rejections[0][:200]}"
            )
        return rankings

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

    def _search(self, queries: Sequence[str], ranker: Ranker | None, depth: int) -> list[Json]:
        """Sends one batch, and then again those of its searches that got an incomplete answer."""
        # User-defined response processors may read the source.
        needs_source = any(index.search_pipeline for index in self.target.indexes)
        overrides: Json = {} if needs_source else {"_source": False}
        overrides |= {"size": depth, "track_total_hits": False}
        lines = [json.dumps(self.body(query_text, ranker) | overrides) for query_text in queries]
        answers: list[Json] = [{} for _ in queries]
        unanswered = list(range(len(queries)))
        for _ in back_off():
            request = "".join(f"{{}}\n{lines[position]}\n" for position in unanswered)
            response = self.cluster.request(
                "POST", self.target.name, "_msearch", body=request, filter_path=_FILTER_PATH, max_concurrent_searches=1
            )
            for position, answer in zip(unanswered, response["responses"], strict=True):
                answers[position] = answer
            unanswered = [position for position in unanswered if _is_incomplete(answers[position])]
            if not unanswered:
                return answers
        cause = cause_of(answers[unanswered[0]])
        raise Unavailable(f"Searches of {self.target.name!r} keep failing: {cause}. Check GET _cluster/health.")


def _is_incomplete(answer: Json) -> bool:
    if "error" in answer:
        return answer["status"] in BUSY
    return bool(answer["timed_out"] or answer["_shards"]["successful"] < answer["_shards"]["total"])


def _hits(answer: Json) -> list[Hit]:
    """Behind an alias, an id can come from two indexes. The better hit stands for both."""
    best: dict[str, float] = {}
    for hit in answer.get("hits", {}).get("hits", []):
        best.setdefault(hit["_id"], hit["_score"] or 0.0)
    return [Hit(id, score) for id, score in best.items()]
