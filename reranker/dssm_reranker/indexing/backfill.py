"""Gives every document the vectors that it should have, and no others, beside live writes.

It keeps no state: what is left to do is a query. So it resumes from anywhere, and a second run writes nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dssm_encoder.errors import DssmError
from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.cluster import Cluster, Json, back_off
from dssm_reranker.deployment import DeployedModel
from dssm_reranker.deployment_store import locate
from dssm_reranker.indexes import Index
from dssm_reranker.indexing import coverage, preflight, side_effects
from dssm_reranker.indexing.rewrite_task import Pace, rewrite
from dssm_reranker.nodes import require_plugin, wait_until_loaded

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
    mapped = set().union(*map(preflight.vector_fields, preflight.mappings(cluster, indexes).values()))
    # After `remove --all` only the mapping is left, and the vectors are still to go.
    orphaned = mapped and not any(index.deployment for index in indexes)
    models = () if orphaned else target.require_whole().deployment.models
    if models:
        require_plugin(cluster)
    preflight.check_rewritable(cluster, indexes)
    work = _work(models, mapped)
    coverage.refresh(cluster, indexes)
    documents = coverage.count(cluster, indexes, coverage.EVERYTHING)

    effects = [
        None if rerun_final_pipeline else side_effects.final_pipeline_effect(indexes),
        None if bump_external_versions else side_effects.external_version_effect(cluster, indexes),
    ]
    if not bump_external_versions and not any(effects):
        progress.note(side_effects.UNSEEN_VERSIONS)
    if dry_run or any(effects):
        remaining = coverage.count(cluster, indexes, work)
        if remaining and any(effects):
            raise DssmError(
                f"Nothing was written. {' '.join(filter(None, effects))} Otherwise reindex into a new index: "
                "see 'Reindex instead of a backfill' in docs/operations.md."
            )
        return Backfilled(documents, 0, 0, remaining, dry_run)

    pace = Pace(slices or min(max(2, *(index.shards for index in indexes)), _MAX_SLICES), rate)
    run = _Run(cluster, indexes, models, work, pace, progress)
    remaining = run.until_done()
    return Backfilled(documents, run.written, run.conflicts, remaining)


def _work(models: Sequence[DeployedModel], mapped: set[str]) -> Json:
    towers = {model.vector_field: model for model in models}
    clauses = [*map(coverage.outdated, towers.values()), *map(coverage.has, sorted(mapped - towers.keys()))]
    return {"bool": {"should": clauses}} if clauses else {"match_none": {}}


@dataclass
class _Run:
    cluster: Cluster
    indexes: Sequence[Index]
    models: Sequence[DeployedModel]
    work: Json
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
        if lost := sum(coverage.count(self.cluster, self.indexes, coverage.missing(model)) for model in self.models):
            raise DssmError(f"{lost:,} vectors are still missing after {_MAX_PASSES} passes. See dssm status for why.")
        return coverage.count(self.cluster, self.indexes, self.work)

    def _pass(self, refused: dict[str, str]) -> int:
        """Get to the end of the index once, resuming after setbacks. Returns how many documents needed writing."""
        attempts = back_off()
        next(attempts)
        while len(refused) < _MAX_REFUSED:
            for model in self.models:
                wait_until_loaded(self.cluster, model.id)
            outcome = rewrite(self.cluster, self.indexes, self._body(refused), self.pace, self._show)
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

    def _body(self, refused: dict[str, str]) -> Json:
        # One refused document ends a whole task, so the next goes round it.
        body: Json = {"query": {"bool": {"filter": self.work, "must_not": {"ids": {"values": list(refused)}}}}}
        if not self.models:
            body["script"] = {"source": f"ctx._source.remove('{preflight.VECTORS}')"}
        return body

    def _show(self, done: int, total: int) -> None:
        if total:
            earlier = self.written + self.conflicts
            self.progress.advance("Backfilling", earlier + done, earlier + total)
