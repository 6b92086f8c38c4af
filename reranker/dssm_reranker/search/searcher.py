"""Runs the team's query for many users' words, with or without reranking."""

import contextlib
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

from dssm_encoder.encoder import Encoder
from dssm_encoder.errors import DssmError
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker import registry, score_script
from dssm_reranker.cluster import BUSY, Cluster, Json, back_off, reason
from dssm_reranker.deployment import DeployedModel
from dssm_reranker.deployment_store import Target
from dssm_reranker.nodes import require_plugin, wait_until_loaded
from dssm_reranker.search.query_template import QueryTemplate
from dssm_reranker.search.rescoring import Scoring, rescored
from dssm_reranker.search.skip import Skip
from dssm_reranker.search_pipelines import is_hooked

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
class Ranker:
    """A deployed model, whether or not it is enabled."""

    model: str
    weight: float
    every_match: bool = False
    encoder: Encoder | None = None
    """In script mode."""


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
        ours, _ = ext.pop("dssm", {}), ext.pop("ubi", None)
        if ranker and ranker.encoder:
            settings = {"every_match": ranker.every_match} | ours
            ranking = self.target.require().deployment.ranking.but(**settings)
            with contextlib.suppress(Skip):
                scoring = Scoring(self.target.indexes, ranker.encoder, ranker.weight, ranking)
                body = rescored(body, [scoring], ours.get("words"), {"size": 1})
        elif ranker:
            ext["dssm"] = {"every_match": ranker.every_match} | ours | {"model": ranker.model, "weight": ranker.weight}
        elif any(index.deployment and not index.scripted for index in self.target.indexes):
            ext["dssm"] = {"enabled": False}
        return body | {"ext": ext} if ext else body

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
        lean = {} if any(index.own_search_pipeline for index in self.target.indexes) else {"_source": False}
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


def ready_ranker(
    cluster: Cluster, target: Target, template: QueryTemplate, model: DeployedModel, *, every_match: bool = False
) -> Ranker:
    """The plugin fails open. So this raises wherever a search would quietly give BM25 under the model's name."""
    every_match = every_match or target.require().deployment.ranking.every_match
    template.check_rerankable(model.fields, every_match=every_match)
    if target.require().deployment.scripted:
        if not score_script.is_stored(cluster):
            raise DssmError(
                f"The stored script {score_script.ID} is gone. Run again: dssm deploy MODEL --index {target.name}"
            )
        return Ranker(model.id, model.weight, every_match, registry.load(cluster, model.id))
    require_plugin(cluster)
    wait_until_loaded(cluster, model.id)
    pipelines = {index.search_pipeline for index in target.indexes}
    if len(pipelines) > 1 or not is_hooked(cluster, target.indexes[0]):
        raise DssmError(
            f"Searches of {target.name!r} don't pass through dssm_rerank, because a default search pipeline was "
            f"changed. Run again: dssm deploy MODEL --index {target.name}"
        )
    return Ranker(model.id, model.weight, every_match)
