"""One pass of `_update_by_query`, a task for each slice: started, watched, and cancelled if we stop first."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_reranker.cluster import Cluster, EngineError, Json, reason
from dssm_reranker.indexes import Index, joined

_BATCH = 500
_HEADER = "X-Opaque-Id"


@dataclass(frozen=True)
class Pace:
    slices: int
    rate: float | None
    """Documents a second, over all slices."""


@dataclass(frozen=True)
class Outcome:
    matched: int
    written: int
    conflicts: int
    """Documents that the application changed or deleted first. They were left as it made them."""
    refused: dict[str, str]
    """Why the engine refused each of these ids, as it would again."""
    setback: str | None
    """A reason for stopping early that may pass: a lost node, a full queue."""


def rewrite(
    cluster: Cluster, indexes: Sequence[Index], body: Json, pace: Pace, on_progress: Callable[[int, int], None]
) -> Outcome:
    """Each document is written back only if it hasn't changed since it was read, so no edit or delete is undone."""
    tag = "dssm-backfill-" + hashlib.sha256(joined(indexes).encode()).hexdigest()[:12]
    rate = pace.rate and pace.rate / pace.slices
    try:
        _cancel(cluster, tag)  # The tasks of a killed run are still going, at their own rate.
        # The engine's own `slices` lose search_pipeline, and a default pipeline's filter would then hide documents.
        tasks = [
            cluster.request(
                "POST",
                joined(indexes),
                "_update_by_query",
                body=body | ({"slice": {"id": slice, "max": pace.slices}} if pace.slices > 1 else {}),
                headers={_HEADER: tag},
                wait_for_completion=False,
                conflicts="proceed",
                pipeline="_none",  # Skips the team's default pipeline. Ours is final, and runs all the same.
                search_pipeline="_none",
                requests_per_second=rate or -1,
                # The engine pauses between batches, so small ones keep a low rate even.
                scroll_size=min(_BATCH, max(1, int(rate))) if rate else _BATCH,
            )["task"]
            for slice in range(pace.slices)
        ]
        return _watch(cluster, tasks, on_progress)
    except BaseException:
        with contextlib.suppress(DssmError):
            _cancel(cluster, tag)
        raise


def _watch(cluster: Cluster, tasks: Sequence[str], on_progress: Callable[[int, int], None]) -> Outcome:
    running, pause = set(tasks), 0.05
    statuses: Json = {}
    refused: dict[str, str] = {}
    setback = None
    while True:
        for task in sorted(running):
            try:
                state = cluster.request("GET", "_tasks", task)
            except EngineError as error:
                if error.status not in (404, 500):
                    raise
                running.remove(task)
                setback = "the node that ran the task has left"
                continue
            statuses[task] = state["task"]["status"]
            if state["completed"]:
                running.remove(task)
                setback = _ending(state, refused) or setback
        matched, written, conflicts = (
            sum(status[key] for status in statuses.values()) for key in ("total", "updated", "version_conflicts")
        )
        on_progress(written + conflicts, matched)
        if not running:
            return Outcome(matched, written, conflicts, refused, setback)
        time.sleep(pause := min(1, pause * 1.5))


def _ending(state: Json, refused: dict[str, str]) -> str | None:
    """Adds to `refused`, and returns the task's setback, if it had one."""
    response = state.get("response", {})
    if state["task"].get("cancelled") or response.get("canceled"):
        raise DssmError("The backfill's task was cancelled, by an operator or by another backfill. Run it to resume.")
    setback = reason(state["error"]) if "error" in state else "the task timed out" if response["timed_out"] else None
    for failure in response.get("failures", []):
        if failure.get("cause", {}).get("type") == "cluster_block_exception":
            raise DssmError(f"The index takes no writes: {reason(failure)} Lift the block, and run this again.")
        if failure.get("status") == 403:
            raise DssmError(f"{reason(failure)}. docs/operations.md lists each command's privileges.")
        if "id" in failure and failure["status"] == 400:
            refused[failure["id"]] = reason(failure)
        else:
            setback = reason(failure)
    return setback


def _cancel(cluster: Cluster, tag: str) -> None:
    for node in cluster.find("_tasks", actions="indices:data/write/update/byquery")["nodes"].values():
        for task, details in node["tasks"].items():
            if details.get("headers", {}).get(_HEADER) == tag:
                with contextlib.suppress(EngineError):  # It may have ended since it was listed.
                    cluster.request("POST", "_tasks", task, "_cancel", wait_for_completion=True)
