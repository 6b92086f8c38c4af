"""Shows what a retraining changes for searches, or what it would."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from dssm_encoder.clicks.table import NO_CLICKS
from dssm_reranker.cluster.documents import read_texts
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.deployment import registry
from dssm_reranker.deployment.record import Deployment
from dssm_reranker.errors import DamagedModel
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.operations.side_by_side import title
from dssm_reranker.reports.examples import Example, Shown
from dssm_reranker.reports.pages import check_page_path, write_page
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.proposal import Proposal
from dssm_reranker.retraining.refresh import LOCK_SECONDS
from dssm_reranker.retraining.result import Preview, Retrained
from dssm_reranker.retraining.run import retrain
from dssm_reranker.retraining.scoreboard import Click, Ranked

_FIRST = 3
_SHOWN = 5
_EXAMPLES = 20
_FEWEST_TO_SCORE = 10


def retrain_with_preview(job: Job, *, full: bool | None, force: bool, html: Path | None) -> Retrained:
    """Runs a job, which may be a dry run, and compares the busy queries' results before and after it."""
    check_page_path(html)
    check_not_inputs([html], [job.config.query, *job.config.log_files])
    proposal = Proposal()
    before = _serving(job, job.locate()[1])
    with _on_a_copy(job) if job.is_dry_run else contextlib.nullcontext(job) as running:
        result = retrain(replace(running, proposal=proposal), full=full, force=force)

    after = _proposed(proposal, before, result)
    if after:
        result = replace(result, preview=_compare(job, proposal, before, after))
    if job.is_dry_run:
        result = replace(result, dry_run=True, promoted=False, would_promote=result.promoted)
    if html:
        write_page(html, "retraining.html", index=job.config.index, result=result)
    return result


@contextlib.contextmanager
def _on_a_copy(job: Job) -> Iterator[Job]:
    """Gives the job a copy of its state, so that the next run still finds the same clicks new."""
    with tempfile.TemporaryDirectory(prefix="dssm-dry-run-") as scratch:
        if job.locate()[1].tables:
            with job.lock("refresh", LOCK_SECONDS):
                for file in job.state_file.parent.glob(f"{job.state_file.name}*"):
                    shutil.copy(file, scratch)
        yield replace(job, config=job.config.model_copy(update={"state": Path(scratch)}))


def _serving(job: Job, deployment: Deployment) -> Ranked | None:
    model = deployment.serving
    with contextlib.suppress(DamagedModel):  # Searches get BM25 then, and this run may mend that.
        if model:
            clicks = registry.read_clicks(job.cluster, deployment, model)
            return Ranked(registry.load(job.cluster, model.id), clicks, model.weight)
    return None


def _proposed(proposal: Proposal, before: Ranked | None, result: Retrained) -> Ranked | None:
    if result.kind == "training":
        towers = proposal.towers
        return Ranked(towers, proposal.clicks or NO_CLICKS, towers.manifest.weight) if towers else None
    return before._replace(clicks=proposal.clicks) if before and proposal.clicks else None


def _compare(job: Job, proposal: Proposal, before: Ranked | None, after: Ranked) -> Preview:
    target, _ = job.locate()
    board = job.scoreboard(target, proposal.busy)
    compared = zip(proposal.busy, board.rankings(before), board.rankings(after), strict=True)
    changed = [(click, old, new) for click, old, new in compared if old[:_FIRST] != new[:_FIRST]]
    with_another_first = sorted(changed, key=lambda one: one[1][:1] == one[2][:1])
    shown = [(click, old[:_SHOWN], new[:_SHOWN]) for click, old, new in with_another_first[:_EXAMPLES]]

    keys = chain.from_iterable(old + new for _, old, new in shown)
    texts = read_texts(job.cluster, target, keys, after.encoder.manifest.fields)
    examples = []
    for click, old, new in shown:
        risen = {key for rank, key in enumerate(new) if key not in old[: rank + 1]}
        lists = {
            "before": [Shown(key, title(texts.get(key, []))) for key in old],
            "after": [Shown(key, title(texts.get(key, [])), stands_out=key in risen) for key in new],
        }
        examples.append(Example(click.query, click.worth, lists, click.context))
    return Preview(len(proposal.busy), len(changed), examples, _served_gain(job, proposal.unlearnt, before))


def _served_gain(job: Job, clicks: list[Click], serving: Ranked | None) -> Difference | None:
    if serving is None or len(clicks) < _FEWEST_TO_SCORE:
        return None
    board = job.scoreboard(job.locate()[0], clicks)
    return Difference.between(board.scores(None), board.scores(serving), board.sample)
