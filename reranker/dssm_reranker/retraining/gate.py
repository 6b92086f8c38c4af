"""Compares a candidate with what serves, on the latest clicks, which neither of them is given."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np

from dssm_encoder.clicks.table import UNFADED, Clicks, ClickTable, Keying
from dssm_encoder.encoder import Encoder
from dssm_reranker.backends.query_runner import QueryRunner
from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.deployment.target import Target
from dssm_reranker.evaluation.difference import Difference, Sample
from dssm_reranker.learning.batch import moment
from dssm_reranker.learning.counting import count_clicks
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.scoreboard import Click, Scoreboard

_MOST_DRAWN = 1500
_FEWEST_DRAWN = 30

# Users click what is shown first, which would favour the serving order for ever. So a click has its position's worth.
_DRAW = f"""
SELECT text, context_name, doc, sum(($worths)[least(coalesce(position, 1), len($worths))])::DOUBLE
FROM (
    FROM batch ANTI JOIN state.held USING (query, tenant, key, day)
    WHERE day >= $day AND NOT reformulated ORDER BY id LIMIT {_MOST_DRAWN}
)
GROUP BY ALL ORDER BY ALL
"""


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


class Ranked(NamedTuple):
    """A model, with the clicks that it reads and its weight."""

    encoder: Encoder
    clicks: Clicks
    weight: float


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
        rows = db.execute(_DRAW, {"day": day, "worths": list(ledger.calibration.worths)}).fetchall()
        speeds = ledger.calibration.speeds
        part = count_clicks(db, speeds, day * DAY_SECONDS - 1)
        earlier = ClickTable([(part, UNFADED)], keying, "earlier", speeds)
        return cls(moment(day * DAY_SECONDS), [Click(*row) for row in rows], earlier)

    def compare(self, job: Job, target: Target, serving: Ranked | None, candidate: Ranked) -> Comparison:
        """Has the node rank the clicks' searches. With nothing `serving`, that is BM25."""
        board = Scoreboard(QueryRunner(job.cluster, target, job.template, job.progress), self.clicks, job.config.keying)
        sample = Sample.weighted(np.array([click.worth for click in self.clicks], np.float64))
        bm25 = board.bm25_scores()
        before = board.scores(*serving) if serving else bm25
        after = board.scores(*candidate)
        return Comparison(
            clicks=len(self.clicks),
            bm25=sample.mean(bm25),
            serving=sample.mean(before),
            candidate=sample.mean(after),
            change=Difference.between(before, after, sample),
            gain=Difference.between(bm25, after, sample),
        )


def objection(latest: Comparison | None) -> str | None:
    """Says why the candidate must not serve, if it mustn't."""
    if latest and latest.gain.mean < 0:
        return f"On the latest clicks the new ranking scores {latest.candidate:.3f}, below BM25's {latest.bm25:.3f}."
    if latest and latest.change.high < 0:
        scores = f"{latest.candidate:.3f}, below the serving {latest.serving:.3f}"
        return f"On the latest clicks the new ranking scores {scores}."
    return None
