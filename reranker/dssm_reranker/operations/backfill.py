"""Stores a vector for each document of an index.

With the plugin, a backfill first maps the vector fields, so that new writes get vectors, and then writes the existing
documents again. Without it, it fills a k-NN index of our own, and only reads the team's.

It saves no progress, because an index itself shows which documents still need writing. So an interrupted backfill can
simply be run again, and one that has nothing to do writes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.backends import preflight
from dssm_reranker.backends.client import neighbour_index
from dssm_reranker.backends.client.backend import NO_KNN, ClientBackend
from dssm_reranker.backends.client.filling import Filler
from dssm_reranker.backends.hidden_text import check_roles_hide_neighbours
from dssm_reranker.backends.plugin.nodes import require_plugin
from dssm_reranker.backends.plugin.rewriter import PluginRewriter
from dssm_reranker.backends.respelling import check_terms_survive
from dssm_reranker.backends.selection import in_best_mode
from dssm_reranker.cluster import counting
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Index
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.parts import Mode
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.deployment.target import Target, fields_of_others, members
from dssm_reranker.deployment.vector_mapping import KNN, REMOVED, fields_of, map_vectors, mapped_fields, read_marks
from dssm_reranker.errors import NotPermitted, NotReady, WouldHarm
from dssm_reranker.operations.backfill_passes import Passes, Throttle
from dssm_reranker.operations.locating import locate_to_change

_MIN_SLICES = 2
_MAX_SLICES = 8


@dataclass(frozen=True)
class Backfilled:
    """What a backfill wrote, and what it left."""

    documents: int
    """All the documents of the indexes that take writes, counted at the start."""
    written: int
    conflicts: int
    """Documents that the application changed or deleted before the backfill could write them."""
    remaining: int
    """Documents that still need writing. In a dry run, these are the ones that a real run would write."""
    dry_run: bool = False
    mode: Mode | None = None
    """None if the deployment had been removed, so that the backfill only dropped its vectors."""
    not_filled: str | None = None
    """Why client mode has no k-NN index, if it has none."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The indexes that were skipped because they take no writes, each with the reason."""


def backfill(
    cluster: Cluster,
    index: str,
    *,
    slices: int | None = None,
    rate: float | None = None,
    dry_run: bool = False,
    progress: Progress = SILENT,
) -> Backfilled:
    """Stores each deployed model's vector of every document, and drops the vectors of removed models.

    `slices` is the number of threads that write. The default is one for each shard, but at least 2 and at most 8.
    `rate` limits them to so many documents a second in all.
    Raises `WouldHarm`, having written nothing, if a rewrite could change a document, or a vector give its text away.
    """
    # `locate_to_change` may migrate an old deployment, which a dry run must not do.
    target = Target.find(cluster, index) if dry_run else locate_to_change(cluster, index)
    if _was_removed(cluster, target):
        # A stand-in deployment with no models makes the rewriter drop every vector.
        deployment = in_best_mode(cluster, Deployment(name=""))
        mode = None
    else:
        deployment = target.require_whole().deployment
        mode = deployment.mode
    throttle = Throttle(slices or _default_slices(target.indexes), rate)
    if deployment.mode == "script":
        return _fill_neighbours(cluster, target, deployment, throttle, progress, dry_run=dry_run)
    skipped = {member.name: f"it has {member.write_block}" for member in target.indexes if member.write_block}
    indexes = [member for member in target.indexes if member.name not in skipped]
    _check_some_take_writes(target, skipped)
    shared = fields_of_others(cluster, deployment, indexes)
    rewriter = _checked_rewriter(cluster, indexes, deployment, shared | fields_of(deployment))
    counting.refresh(cluster, indexes)
    documents = counting.count(cluster, indexes, counting.EVERYTHING)
    if dry_run:
        remaining = rewriter.count(indexes)
        return Backfilled(
            documents, written=0, conflicts=0, remaining=remaining, dry_run=True, mode=mode, skipped=skipped
        )

    map_vectors(cluster, deployment, indexes, shared)
    passes = Passes(cluster, rewriter, throttle, progress, skipped)
    remaining = passes.until_done(indexes)
    # The passes add to `skipped` any index that was blocked while they ran.
    _check_some_take_writes(target, skipped)
    return Backfilled(documents, passes.written, passes.conflicts, remaining, dry_run, mode, skipped=skipped)


def _fill_neighbours(
    cluster: Cluster, target: Target, deployment: Deployment, throttle: Throttle, progress: Progress, *, dry_run: bool
) -> Backfilled:
    """Reranking needs no k-NN index. So where there can be none, this fails only if `knn` has asked for one."""
    backend = ClientBackend(cluster)
    counting.refresh(cluster, target.indexes)
    documents = counting.count(cluster, target.indexes, counting.EVERYTHING)
    result = Backfilled(documents, written=0, conflicts=0, remaining=0, dry_run=dry_run, mode="script")
    if not deployment.models:
        return replace(
            result,
            not_filled="Client mode writes no document. CHANGELOG.md says how to drop the field dssm.",
        )
    if not backend.has_knn():
        return replace(result, not_filled=NO_KNN)
    towers = {model.vector_field: model for model in deployment.models}.values()
    every_member = members(cluster, deployment) or target.indexes
    was_checked = bool(neighbour_index.existing(cluster, deployment))
    try:
        for model in towers:
            name = neighbour_index.name_of(deployment, model.vector_field)
            check_roles_hide_neighbours(cluster, every_member, model.fields, name, was_checked=was_checked)
            if not dry_run:
                neighbour_index.create(cluster, deployment, model, documents)
    except (WouldHarm, NotPermitted) as obstacle:
        message = f"No k-NN index was filled: {str(obstacle).rstrip('.')}."
        if deployment.knn or was_checked:
            raise WouldHarm(message) from obstacle
        return replace(result, not_filled=f"{message} Until then, expansion adds no neighbours.")
    for model in towers:
        encoder = registry.load(cluster, model.id)
        filler = Filler(cluster, encoder, model.place.layout, backend.neighbours_of(deployment, model))
        if dry_run:
            result = replace(result, remaining=max(result.remaining, filler.count(target.indexes)))
            continue
        blocked: dict[str, str] = {}
        passes = Passes(cluster, filler, throttle, progress, blocked)
        remaining = passes.until_done(target.indexes)
        if blocked:
            raise NotReady(f"The k-NN index takes no writes: {next(iter(blocked.values()))}.")
        filler.sweep(every_member)
        result = replace(
            result, written=max(result.written, passes.written), remaining=max(result.remaining, remaining)
        )
    return result


def _was_removed(cluster: Cluster, target: Target) -> bool:
    """Tells whether `remove_all()` removed the deployment, and left its stored vectors to be dropped.

    A missing deployment is not enough, since it may have been lost, or the index may be a copy. So every vector field
    must also have the mark that `remove_all()` puts in its mapping. k-NN fields have no mark, and are ignored.
    """
    if target.saved:
        return False
    marks_found: set[str | None] = set()
    for marks in read_marks(cluster, target.indexes).values():
        marks_found.update(mark for field, mark in marks.items() if not field.endswith(KNN))
    return marks_found == {REMOVED}


def _default_slices(indexes: Sequence[Index]) -> int:
    most_shards = max(index.shards for index in indexes)
    return min(max(most_shards, _MIN_SLICES), _MAX_SLICES)


def _checked_rewriter(
    cluster: Cluster, indexes: Sequence[Index], deployment: Deployment, in_use: set[str]
) -> PluginRewriter:
    """Returns the plugin's rewriter, or raises `WouldHarm` if writing a document again could change it."""
    require_plugin(cluster)
    retired_fields = sorted(mapped_fields(cluster, indexes) - in_use)
    try:
        preflight.check_rewritable(cluster, indexes)
        preflight.check_whole_documents_are_seen(cluster, indexes)
        check_terms_survive(cluster, indexes)
        return PluginRewriter(cluster, deployment, retired_fields)
    except WouldHarm as harm:
        raise WouldHarm(f"Nothing was written: {harm}. The plugin works without a backfill.") from harm


def _check_some_take_writes(target: Target, skipped: dict[str, str]) -> None:
    """Raises `NotReady` if every index was skipped."""
    if len(skipped) == len(target.indexes):
        cause = next(iter(skipped.values()))
        raise NotReady(f"{target.name!r} takes no writes: {cause}. The plugin works without a backfill.")
