"""Stores vectors in an index: new writes get theirs from now on, and old documents are written again.

It keeps no state: what is left to do is a query. So it resumes from anywhere, and a second run writes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.respelling import check_terms_survive
from dssm_reranker.backends.rewriting import Rewriter
from dssm_reranker.backends.selection import backend_for, in_best_mode
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment.embedding import KNN, fields_of
from dssm_reranker.deployment.record import Deployment, Mode
from dssm_reranker.deployment.target import Target
from dssm_reranker.deployment.vector_mapping import REMOVED, map_vectors, mapped_fields, read_marks
from dssm_reranker.errors import NotReady, WouldHarm
from dssm_reranker.operations.backfill_passes import Passes, Throttle
from dssm_reranker.operations.locating import locate_to_change

_MIN_SLICES = 2
_MAX_SLICES = 8


@dataclass(frozen=True)
class Backfilled:
    """What a backfill wrote, and what it left."""

    documents: int
    written: int
    conflicts: int
    """Documents that the application changed or deleted first."""
    remaining: int
    """Documents still to write: all of them in a dry run; otherwise those that were outdated as it ended."""
    dry_run: bool = False
    mode: Mode | None = None
    """None where only vectors are left of a deployment."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these indexes takes no writes."""


def backfill(
    cluster: Cluster,
    index: str,
    *,
    slices: int | None = None,
    rate: float | None = None,
    dry_run: bool = False,
    rerun_final_pipeline: bool = False,
    progress: Progress = SILENT,
) -> Backfilled:
    """Gives every document the vectors that it should have, and no others, beside live writes.

    `rate` is in documents a second. There is a slice for each shard, from 2 to 8, unless `slices` is given.
    Raises `WouldHarm`, having written nothing, if a rewrite could change a document.
    """
    target = Target.find(cluster, index) if dry_run else locate_to_change(cluster, index)
    if _was_removed(cluster, target):
        deployment = in_best_mode(cluster, Deployment(name=""))  # With no models, it drops every vector.
        mode = None
    else:
        deployment = target.require_whole().deployment
        mode = deployment.mode
    skipped = {index.name: f"it has {index.write_block}" for index in target.indexes if index.write_block}
    indexes = [index for index in target.indexes if index.name not in skipped]
    _check_some_take_writes(target, skipped)
    rewriter = _harmless_rewriter(cluster, indexes, deployment, rerun_final_pipeline)
    counting.refresh(cluster, indexes)
    documents = counting.count(cluster, indexes, counting.EVERYTHING)
    if dry_run:
        remaining = rewriter.count(indexes)
        return Backfilled(
            documents, written=0, conflicts=0, remaining=remaining, dry_run=True, mode=mode, skipped=skipped
        )

    map_vectors(cluster, deployment, indexes)
    throttle = Throttle(slices or _default_slices(indexes), rate)
    passes = Passes(cluster, rewriter, throttle, progress, skipped)
    remaining = passes.until_done(indexes)
    _check_some_take_writes(target, skipped)
    return Backfilled(documents, passes.written, passes.conflicts, remaining, dry_run, mode, skipped)


def _was_removed(cluster: Cluster, target: Target) -> bool:
    """Tells whether `remove_all()` has left only vectors. Nothing else lets a backfill drop them all."""
    if target.saved:
        return False
    found: set[str | None] = set()
    for marks in read_marks(cluster, target.indexes).values():
        found.update(mark for field, mark in marks.items() if not field.endswith(KNN))
    return found == {REMOVED}


def _default_slices(indexes: Sequence[Index]) -> int:
    most_shards = max(index.shards for index in indexes)
    return min(max(most_shards, _MIN_SLICES), _MAX_SLICES)


def _harmless_rewriter(
    cluster: Cluster, indexes: Sequence[Index], deployment: Deployment, rerun_final_pipeline: bool
) -> Rewriter:
    backend = backend_for(cluster, deployment.mode)
    backend.check_cluster()
    retired = sorted(mapped_fields(cluster, indexes) - fields_of(deployment))
    try:
        preflight.check_rewritable(cluster, indexes)
        preflight.check_whole_documents_are_seen(cluster, indexes)
        check_terms_survive(cluster, indexes)
        return backend.rewriter(indexes, deployment, retired, rerun_final_pipeline)
    except WouldHarm as harm:
        raise WouldHarm(f"Nothing was written: {harm}. The plugin works without a backfill.") from harm


def _check_some_take_writes(target: Target, skipped: dict[str, str]) -> None:
    if len(skipped) == len(target.indexes):
        cause = next(iter(skipped.values()))
        raise NotReady(f"{target.name!r} takes no writes: {cause}. The plugin works without a backfill.")
