"""Compares a candidate with what serves, on the latest clicks, which neither of them is given."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from dssm_encoder.clicks.table import ClickTable, Keying
from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.deployment.target import Target
from dssm_reranker.evaluation.difference import Difference
from dssm_reranker.learning.batch import moment
from dssm_reranker.learning.counting import whole_table
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger
from dssm_reranker.retraining.checks import Check
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.scoreboard import Click, Ranked, draw_clicks

_FEWEST_DRAWN = 30


@dataclass(frozen=True)
class Comparison:
    """The mean reciprocal rank of some clicks' documents, under each ranking."""

    clicks: int
    bm25: float
    serving: float
    candidate: float
    change: Difference
    """From the serving model to the candidate."""
    gain: Difference
    """From BM25 to the candidate."""


@dataclass(frozen=True)
class HeldOut:
    """Holds some of a log's latest clicks, and the click table as it was before them."""

    start: datetime
    clicks: list[Click]
    earlier: ClickTable

    @classmethod
    def of(cls, db: Database, ledger: Ledger, keying: Keying, start: float) -> Self | None:
        """Splits a whole log that has just been learnt, at the midnight before `start`. None if a side is too small."""
        day = int(start // DAY_SECONDS)
        if min(count_rows(db, f"batch WHERE day {side} {day}") for side in ("<", ">=")) < _FEWEST_DRAWN:
            return None
        midnight = day * DAY_SECONDS
        earlier = whole_table(db, keying, ledger.calibration.speeds, midnight - 1)
        return cls(moment(midnight), draw_clicks(db, ledger.calibration, midnight), earlier)

    def compare(self, job: Job, target: Target, serving: Ranked | None, candidate: Ranked) -> Comparison:
        """Has the node rank the clicks' searches. With nothing `serving`, that is BM25."""
        board = job.scoreboard(target, self.clicks)
        sample = board.sample
        bm25 = board.scores(None)
        before = board.scores(serving) if serving else bm25
        after = board.scores(candidate)
        return Comparison(
            clicks=sum(click.times for click in self.clicks),
            bm25=sample.mean(bm25),
            serving=sample.mean(before),
            candidate=sample.mean(after),
            change=Difference.between(before, after, sample),
            gain=Difference.between(bm25, after, sample),
        )


def checks_of(latest: Comparison | None) -> list[Check]:
    """Holds a candidate against the team's own search, and against what serves."""
    if latest is None:
        return []
    scores = f"On the latest clicks the new ranking scores {latest.candidate:.3f}"
    beats_bm25, keeps_up = latest.gain.mean >= 0, latest.change.high >= 0
    checks = [
        Check(
            "It is no worse than your own search",
            beats_bm25,
            f"{scores}, {'against' if beats_bm25 else 'below'} BM25's {latest.bm25:.3f}.",
        )
    ]
    if latest.serving != latest.bm25:
        finding = f"{scores}, {'against' if keeps_up else 'below'} the serving {latest.serving:.3f}."
        checks.append(Check("It is not clearly worse than what serves", keeps_up, finding))
    return checks
