"""A backfill's pass without the plugin: a scroll for each slice, ONNX Runtime, and conditional updates in bulk."""

import contextlib
import functools
import json
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass

from dssm_encoder.encoder import Encoder
from dssm_reranker import registry
from dssm_reranker.cluster import Cluster, EngineError, Json, back_off
from dssm_reranker.deployment import Deployment
from dssm_reranker.embedding import VECTORS, embed, fields_of, key_of
from dssm_reranker.indexes import Index
from dssm_reranker.indexing import coverage, scan
from dssm_reranker.indexing.rewriting import Outcome, Pace
from dssm_reranker.indexing.scan import Document

_REPLACE = f"if (params.v.isEmpty()) {{ ctx._source.remove('{VECTORS}') }} else {{ ctx._source.{VECTORS} = params.v }}"


@dataclass
class _Slice(Outcome):
    read: int = 0


@dataclass(frozen=True)
class ScrollRewriter:
    """The engine runs no ingest pipeline for these updates."""

    cluster: Cluster
    indexes: Sequence[Index]
    deployment: Deployment
    mapped: set[str]

    def count(self) -> int:
        pages = scan.pages(self.cluster, self.indexes, self.deployment, coverage.EVERYTHING, retired=self._retired)
        return sum(self._needs_writing(document) for page in pages for document in page)

    def rewrite(self, pace: Pace, leaving: Collection[str], on_progress: Callable[[int, int], None]) -> Outcome:
        among = {"bool": {"must_not": {"ids": {"values": list(leaving)}}}}
        total, encoders = coverage.count(self.cluster, self.indexes, among), self._encoders
        slices, stop = [_Slice() for _ in range(pace.slices)], threading.Event()
        with ThreadPoolExecutor(pace.slices) as pool:
            try:
                running = {
                    pool.submit(self._rewrite_slice, among, number, pace, encoders, tally, stop)
                    for number, tally in enumerate(slices)
                }
                while running:
                    ended, running = wait(running, 0.2, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    if any(tally.matched for tally in slices):
                        on_progress(min(total, sum(tally.read for tally in slices)), total)
            finally:
                stop.set()
        return Outcome(
            sum(tally.matched for tally in slices),
            sum(tally.written for tally in slices),
            sum(tally.conflicts for tally in slices),
            {id: cause for tally in slices for id, cause in tally.refused.items()},
            next((tally.setback for tally in slices if tally.setback), None),
        )

    @functools.cached_property
    def _retired(self) -> list[str]:
        return sorted(self.mapped - fields_of(self.deployment))

    @functools.cached_property
    def _encoders(self) -> list[Encoder]:
        towers = {model.vector_field: model.id for model in self.deployment.models}
        return [registry.load(self.cluster, model) for model in towers.values()]

    def _needs_writing(self, document: Document) -> bool:
        return any(field in document.indexed for field in self._retired) or any(
            document.is_outdated(model, knn=self.deployment.knn) for model in self.deployment.models
        )

    def _rewrite_slice(
        self, among: Json, number: int, pace: Pace, encoders: Sequence[Encoder], tally: _Slice, stop: threading.Event
    ) -> None:
        batch, part = pace.batch(scan.PAGE), (number, pace.slices)
        # A page must be written before its scroll expires, and one of current documents must not take long.
        size = min(scan.PAGE, batch * 5)
        pages = scan.pages(
            self.cluster, self.indexes, self.deployment, among, retired=self._retired, size=size, slice=part
        )
        try:
            with contextlib.closing(pages):
                for page in pages:
                    outdated = list(filter(self._needs_writing, page))
                    tally.matched += len(outdated)
                    for start in range(0, len(outdated), batch):
                        began, documents = time.monotonic(), outdated[start : start + batch]
                        self._write(documents, encoders, tally)
                        if stop.wait(len(documents) / (pace.slice_rate or float("inf")) + began - time.monotonic()):
                            return
                    tally.read += len(page)
                    if stop.is_set() or tally.setback:
                        return
        except (scan.Incomplete, EngineError) as error:
            if isinstance(error, EngineError) and error.status not in (404, 500):  # A scroll is lost with its node.
                raise
            tally.setback = str(error)

    def _write(self, documents: Sequence[Document], encoders: Sequence[Encoder], tally: Outcome) -> None:
        made = embed([document.source for document in documents], encoders, knn=self.deployment.knn)
        updates = [_update(*pair) for pair in zip(documents, made, strict=True)]
        for _ in back_off():
            answer = self.cluster.request("POST", "_bulk", body="".join(updates).encode())
            rejected = []
            for update, item in zip(updates, (item["update"] for item in answer["items"]), strict=True):
                cause = item.get("error")
                if cause is None:
                    tally.written += 1
                elif cause["type"] in ("version_conflict_engine_exception", "document_missing_exception"):
                    tally.conflicts += 1
                elif item["status"] == 429 and cause["type"] != "cluster_block_exception":
                    rejected.append(update)
                else:
                    tally.add_failure(item["_id"], item["status"], cause)
            if not (updates := rejected):
                return
        tally.setback = "the engine keeps rejecting writes"


def _update(document: Document, vectors: Json) -> str:
    """Only our field is sent, so no other passes through Python. A partial document can't take a key away."""
    held = {*document.vectors, *map(key_of, document.indexed)}
    change: Json = {"doc": {VECTORS: vectors}, "detect_noop": False}
    if not vectors or not held <= vectors.keys():
        change = {"script": {"source": _REPLACE, "params": {"v": vectors}}}
    return f"{json.dumps({'update': document.address})}\n{json.dumps(change)}\n"
