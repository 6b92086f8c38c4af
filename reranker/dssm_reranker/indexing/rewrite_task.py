"""A backfill's pass with the plugin: an `_update_by_query` for each slice, watched, and cancelled if we stop first."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, EngineError, Json, reason
from dssm_reranker.deployment import Deployment
from dssm_reranker.embedding import VECTORS
from dssm_reranker.indexes import Index, joined
from dssm_reranker.indexing import coverage
from dssm_reranker.indexing.rewriting import Outcome, Pace
from dssm_reranker.nodes import wait_until_loaded

_BATCH = 1000
_HEADER = "X-Opaque-Id"


@dataclass(frozen=True)
class TaskRewriter:
    cluster: Cluster
    indexes: Sequence[Index]
    deployment: Deployment
    mapped: set[str]

    def count(self) -> int:
        return coverage.count(self.cluster, self.indexes, self._work())

    def rewrite(self, pace: Pace, leaving: Collection[str], on_progress: Callable[[int, int], None]) -> Outcome:
        for model in self.deployment.ids:
            wait_until_loaded(self.cluster, model)
        body: Json = {"query": {"bool": {"filter": self._work(), "must_not": {"ids": {"values": list(leaving)}}}}}
        if not self.deployment.models:
            body["script"] = {"source": f"ctx._source.remove('{VECTORS}')"}
        tag = "dssm-backfill-" + hashlib.sha256(joined(self.indexes).encode()).hexdigest()[:12]
        try:
            _cancel(self.cluster, tag)  # The tasks of a killed run are still going, at their own rate.
            return _watch(self.cluster, [self._start(body, n, pace, tag) for n in range(pace.slices)], on_progress)
        except BaseException:
            with contextlib.suppress(DssmError):
                _cancel(self.cluster, tag)
            raise

    def _work(self) -> Json:
        towers = {model.vector_field: model for model in self.deployment.models}
        clauses = [*map(coverage.outdated, towers.values()), *map(coverage.has, sorted(self.mapped - towers.keys()))]
        return {"bool": {"should": clauses}} if clauses else {"match_none": {}}

    def _start(self, body: Json, slice: int, pace: Pace, tag: str) -> str:
        # The engine's own `slices` lose search_pipeline, and a default pipeline's filter would then hide documents.
        started = self.cluster.request(
            "POST",
            joined(self.indexes),
            "_update_by_query",
            body=body | ({"slice": {"id": slice, "max": pace.slices}} if pace.slices > 1 else {}),
            headers={_HEADER: tag},
            wait_for_completion=False,
            conflicts="proceed",
            pipeline="_none",  # Skips the team's default pipeline. Ours is final, and runs all the same.
            search_pipeline="_none",
            requests_per_second=pace.slice_rate or -1,
            scroll_size=pace.batch(_BATCH),
        )
        return str(started["task"])


def _watch(cluster: Cluster, tasks: Sequence[str], on_progress: Callable[[int, int], None]) -> Outcome:
    running, pause, outcome = set(tasks), 0.05, Outcome()
    statuses: Json = {}
    while True:
        for task in sorted(running):
            try:
                state = cluster.request("GET", "_tasks", task)
            except EngineError as error:
                if error.status not in (404, 500):
                    raise
                running.remove(task)
                outcome.setback = "the node that ran the task has left"
                continue
            statuses[task] = state["task"]["status"]
            if state["completed"]:
                running.remove(task)
                _add_ending(state, outcome)
        outcome.matched, outcome.written, outcome.conflicts = (
            sum(status[key] for status in statuses.values()) for key in ("total", "updated", "version_conflicts")
        )
        on_progress(outcome.written + outcome.conflicts, outcome.matched)
        if not running:
            return outcome
        time.sleep(pause := min(0.5, pause * 1.5))


def _add_ending(state: Json, outcome: Outcome) -> None:
    response = state.get("response", {})
    if state["task"].get("cancelled") or response.get("canceled"):
        raise DssmError("The backfill's task was cancelled, by an operator or by another backfill. Run it to resume.")
    if "error" in state or response["timed_out"]:
        outcome.setback = reason(state.get("error", "the task timed out"))
    for failure in response.get("failures", []):
        outcome.add_failure(failure.get("id"), failure.get("status"), failure.get("cause", failure))


def _cancel(cluster: Cluster, tag: str) -> None:
    for node in cluster.find("_tasks", actions="indices:data/write/update/byquery")["nodes"].values():
        for task, details in node["tasks"].items():
            if details.get("headers", {}).get(_HEADER) == tag:
                with contextlib.suppress(EngineError):  # It may have ended since it was listed.
                    cluster.request("POST", "_tasks", task, "_cancel", wait_for_completion=True)
