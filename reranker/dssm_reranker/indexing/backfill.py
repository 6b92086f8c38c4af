"""Gives every document the vectors that it should have, and no others, beside live writes.

It keeps no state: what is left to do is a query. So it resumes from anywhere, and a second run writes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster import Cluster, back_off
from dssm_reranker.deployment import Deployment, Mode
from dssm_reranker.deployment_store import locate
from dssm_reranker.indexes import Index
from dssm_reranker.indexing import coverage, preflight, side_effects
from dssm_reranker.indexing.rewrite_scroll import ScrollRewriter
from dssm_reranker.indexing.rewrite_task import TaskRewriter
from dssm_reranker.indexing.rewriting import Pace, Rewriter
from dssm_reranker.nodes import require_plugin

_MAX_PASSES = 5
"""Of those that run to their end. Partial updates can make vectors stale as fast as they are mended."""
_MAX_REFUSED = 1000
_MAX_SLICES = 8


@dataclass(frozen=True)
class Backfilled:
    documents: int
    written: int
    conflicts: int
    """Documents that the application changed or deleted first."""
    remaining: int
    """Documents still to write: all of them in a dry run; otherwise those that the application has just outdated."""
    dry_run: bool = False
    mode: Mode | None = None
    """None where only vectors are left of a deployment."""


def backfill(
    cluster: Cluster,
    index: str,
    *,
    slices: int | None = None,
    rate: float | None = None,
    dry_run: bool = False,
    rerun_final_pipeline: bool = False,
    bump_external_versions: bool = False,
    progress: Progress = SILENT,
) -> Backfilled:
    """`rate` is in documents a second. There is a slice for each shard, from 2 to 8, unless `slices` is given."""
    target = locate(cluster, index)
    indexes = target.indexes
    mapped = preflight.mapped_vectors(cluster, indexes)
    # After `remove --all` only the mapping is left, and the vectors are still to go.
    orphaned = mapped and not any(index.deployment for index in indexes)
    deployment = Deployment(name="", mode="script") if orphaned else target.require_whole().deployment
    mode = None if orphaned else deployment.mode
    if deployment.models and not deployment.scripted:
        require_plugin(cluster)
    preflight.check_rewritable(cluster, indexes)
    rewriter = (ScrollRewriter if deployment.scripted else TaskRewriter)(cluster, indexes, deployment, mapped)
    coverage.refresh(cluster, indexes)
    documents = coverage.count(cluster, indexes, coverage.EVERYTHING)

    effects = [
        None if rerun_final_pipeline or deployment.scripted else side_effects.final_pipeline_effect(indexes),
        None if bump_external_versions else side_effects.external_version_effect(cluster, indexes),
    ]
    if not bump_external_versions and not any(effects) and _is_first(cluster, indexes, mapped, documents):
        progress.note(side_effects.UNSEEN_VERSIONS)
    if dry_run or any(effects):
        remaining = rewriter.count()
        if remaining and any(effects):
            raise DssmError(
                f"Nothing was written. {' '.join(filter(None, effects))} Otherwise reindex into a new index: "
                "see 'Reindex instead of a backfill' in docs/operations.md."
            )
        return Backfilled(documents, 0, 0, remaining, dry_run, mode)

    pace = Pace(slices or min(max(2, *(index.shards for index in indexes)), _MAX_SLICES), rate)
    run = _Run(cluster, indexes, deployment, rewriter, pace, progress)
    remaining = run.until_done()
    return Backfilled(documents, run.written, run.conflicts, remaining, mode=mode)


def _is_first(cluster: Cluster, indexes: Sequence[Index], mapped: set[str], documents: int) -> bool:
    """Whether most documents have no vector of any model, as they have until one backfill has run."""
    return 2 * coverage.count(cluster, indexes, {"bool": {"should": [*map(coverage.has, mapped)]}}) < documents


@dataclass
class _Run:
    cluster: Cluster
    indexes: Sequence[Index]
    deployment: Deployment
    rewriter: Rewriter
    pace: Pace
    progress: Progress
    written: int = 0
    conflicts: int = 0

    def until_done(self) -> int:
        """Pass over the index until a pass finds nothing. Returns how many documents are outdated at the end."""
        refused: dict[str, str] = {}
        done = any(self._pass(refused) == 0 for _ in range(_MAX_PASSES))
        if refused:
            id, cause = next(iter(refused.items()))
            raise DssmError(
                f"The engine refused to write {len(refused):,} documents back, and they are unchanged. "
                f"For {id!r} it said: {cause}. Mend those documents, and run this again."
            )
        if done:
            return 0
        # Without the plugin, an application that writes straight to the engine adds such documents all the time.
        models = () if self.deployment.scripted else self.deployment.models
        if lost := sum(coverage.missing(self.cluster, self.indexes, self.deployment, model) for model in models):
            raise DssmError(f"{lost:,} vectors are still missing after {_MAX_PASSES} passes. See dssm status for why.")
        return self.rewriter.count()

    def _pass(self, refused: dict[str, str]) -> int:
        """Get to the end of the index once, resuming after setbacks. Returns how many documents needed writing."""
        attempts = back_off()
        next(attempts)
        while len(refused) < _MAX_REFUSED:
            # One refused document ends a whole task, so the next goes round it.
            outcome = self.rewriter.rewrite(self.pace, refused, self._show)
            self.written += outcome.written
            self.conflicts += outcome.conflicts
            refused |= outcome.refused
            coverage.refresh(self.cluster, self.indexes)
            if not outcome.setback and not outcome.refused:
                return outcome.matched
            if outcome.setback:
                self.progress.note(f"The pass stopped early ({outcome.setback}), and will resume.")
                attempts = back_off() if outcome.written else attempts
                if next(attempts, "spent"):
                    raise DssmError(f"The backfill gave up: {outcome.setback}. Run it again to resume.")
        return 0

    def _show(self, done: int, total: int) -> None:
        if total:
            earlier = self.written + self.conflicts
            self.progress.advance("Backfilling", earlier + done, earlier + total)
