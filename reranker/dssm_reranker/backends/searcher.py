"""Runs the team's query for many users' words, with or without reranking."""

import functools
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster.connection import BUSY, Cluster, Json, back_off, reason
from dssm_reranker.deployment.target import Target
from dssm_reranker.errors import DssmError, EngineError
from dssm_reranker.query.template import QueryTemplate

_BATCH = 50
_THREADS = 2
_NOT_FOR_RANKING = (
    *("aggs", "aggregations", "suggest", "highlight", "explain", "profile", "from", "search_after"),
    *("fields", "docvalue_fields", "script_fields", "stored_fields"),
)
_ANSWER = ",".join(
    f"responses.{part}" for part in ("status", "error", "timed_out", "_shards", "hits.hits._id", "hits.hits._score")
)


class Hit(NamedTuple):
    id: str
    score: float


@dataclass(frozen=True)
class Ranker(ABC):
    """A deployed model, whether or not it is enabled. Each backend has its own kind."""

    model: str
    weight: float
    every_match: bool

    @abstractmethod
    def reranked(self, body: Json, options: Json) -> Json:
        """The search that this model ranks. `options` are those that it had in `ext.dssm`."""


@dataclass(frozen=True)
class Searcher:
    """With no ranker, a search gives the baseline: the team's own search pipeline, with reranking off."""

    cluster: Cluster
    target: Target
    template: QueryTemplate
    progress: Progress = field(default=SILENT)

    def body(self, words: str, ranker: Ranker | None) -> Json:
        body = {key: value for key, value in self.template.fill(words).items() if key not in _NOT_FOR_RANKING}
        ext = body.pop("ext", {})
        # Its ext.ubi would log these searches as if users had made them.
        options, _ = ext.pop("dssm", {}), ext.pop("ubi", None)
        if ranker is None and self._has_plugin:
            ext["dssm"] = {"enabled": False}
        if ext:
            body["ext"] = ext
        return ranker.reranked(body, options) if ranker else body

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

    def rank(
        self, queries: Sequence[str], ranker: Ranker | None, depth: int, step: str = "Searching"
    ) -> list[list[Hit]]:
        """The top `depth` for each query. One that the engine rejects has no hits, unless it rejects all."""
        batches = [queries[start : start + _BATCH] for start in range(0, len(queries), _BATCH)]
        rankings: list[list[Hit]] = []
        rejected = []
        pool = ThreadPoolExecutor(_THREADS)
        try:
            for answers in pool.map(lambda batch: self._search(batch, ranker, depth), batches):
                rejected += [reason(answer) for answer in answers if "error" in answer]
                rankings += map(_hits, answers)
                if len(rejected) == len(rankings):
                    raise DssmError(f"The engine rejects {self.template.name}: {rejected[0]}. Mend that file.")
                self.progress.advance(step, len(rankings), len(queries))
        finally:
            pool.shutdown(cancel_futures=True)
        if rejected:
            self.progress.note(
                f"The engine rejected {len(rejected):,} queries, which have no hits: {rejected[0][:200]}"
            )
        return rankings

    def _search(self, queries: Sequence[str], ranker: Ranker | None, depth: int) -> list[Json]:
        # The team's own response processors may read the source.
        lean = {} if any(index.search_pipeline for index in self.target.indexes) else {"_source": False}
        bodies = [self.body(words, ranker) | lean | {"size": depth, "track_total_hits": False} for words in queries]
        lines = list(map(json.dumps, bodies))
        answers: list[Json] = [{} for _ in queries]
        unanswered = list(range(len(queries)))
        for _ in back_off():
            request = "".join(f"{{}}\n{lines[position]}\n" for position in unanswered)
            response = self.cluster.request(
                "POST", self.target.name, "_msearch", body=request, filter_path=_ANSWER, max_concurrent_searches=1
            )
            for position, answer in zip(unanswered, response["responses"], strict=True):
                answers[position] = answer
            if not (unanswered := [position for position in unanswered if _is_incomplete(answers[position])]):
                return answers
        failed = answers[unanswered[0]]
        cause = reason(failed.get("error") or failed["_shards"].get("failures", ["some shards did not answer"])[0])
        raise DssmError(f"Searches of {self.target.name!r} keep failing: {cause}. Check GET _cluster/health.")


def _is_incomplete(answer: Json) -> bool:
    if "error" in answer:
        return answer["status"] in BUSY
    return bool(answer["timed_out"] or answer["_shards"]["successful"] < answer["_shards"]["total"])


def _hits(answer: Json) -> list[Hit]:
    """Behind an alias, an id can come from two indexes. The better hit stands for both."""
    best: dict[str, float] = {}
    for hit in answer.get("hits", {}).get("hits", []):
        best.setdefault(hit["_id"], hit["_score"] or 0.0)
    return [Hit(*hit) for hit in best.items()]
