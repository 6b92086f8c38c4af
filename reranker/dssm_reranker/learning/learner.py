"""Takes one batch from the logs into the state."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import Progress
from dssm_encoder.text.alphabet import Alphabet
from dssm_reranker.clicks.cleaning import Cleaned, check_clicks_remain, clean
from dssm_reranker.clicks.judged_keys import keys_of_log
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import find_keys
from dssm_reranker.cluster.indexes import Selection
from dssm_reranker.data.database import Database, count_rows, delete_rows
from dssm_reranker.data.time_ranges import seconds_outside
from dssm_reranker.learning import screening, state
from dssm_reranker.learning.arrivals import keep_arrivals, read_arrivals
from dssm_reranker.learning.batch import date_searches, list_new_clicks, moment
from dssm_reranker.learning.bursts import hold_bursts
from dssm_reranker.learning.calibration import calibrate
from dssm_reranker.learning.findings import DAY_SECONDS, Agreement, Burst
from dssm_reranker.learning.state import Ledger
from dssm_reranker.learning.sums import add_to_sums, prepare_sums

_NOTED = 20
"""How many of the latest bursts, and of the latest broken periods, the ledger lists."""
_GAP_DAYS = 3
_CLICKS_OF_A_BUSY_DAY = 20

_REMEMBER = """
INSERT INTO state.seen SELECT id, second, NULL FROM batch UNION ALL SELECT id, second, NULL FROM observed
"""


@dataclass(frozen=True)
class Learnt:
    """Says what one batch held."""

    cleaned: Cleaned | None = None
    clicks: int = 0
    left_out: Mapping[Period, str] = field(default_factory=dict)
    bursts: Sequence[Burst] = ()
    agreement: Agreement | None = None


@dataclass(frozen=True)
class Learner:
    """Holds how some logs are read and counted."""

    cluster: Cluster
    target: Selection
    logs: Logs
    alphabet: Callable[[], Alphabet]
    is_shared: bool
    keep_bots: bool
    accepted: Period | None
    """A change that an operator has said is real."""
    progress: Progress

    def learn(self, db: Database, ledger: Ledger, *, force: bool = False) -> Learnt:
        """Learns what is new, in a database that has the state attached. With `force`, it takes all as it is.

        Raises `InvalidInput` if a log can't be read. The state is then as it was.
        """
        before = ledger.model_copy(deep=True)
        found = read_arrivals(db, self.cluster, self.logs, ledger, self.progress)
        if found is None:
            if ledger != before:
                with state.changing(db, ledger):
                    pass
            return Learnt()

        part, reads = found
        cleaned = clean(db, reads, keep_bots=self.keep_bots, share_clicks=self.is_shared)
        date_searches(db, part, ledger, self.progress)
        is_whole_log = ledger.log is None
        if is_whole_log:
            check_clicks_remain(db, cleaned)
        log = list_new_clicks(db, ledger, self.alphabet, self._keys(is_whole_log), is_shared=self.is_shared)
        if log is None:
            return self._without_clicks(db, ledger, cleaned)
        return self._with_clicks(db, ledger, cleaned, log, force=force)

    def _without_clicks(self, db: Database, ledger: Ledger, cleaned: Cleaned) -> Learnt:
        with state.changing(db, ledger):
            keep_arrivals(db, ledger.clock)
            ledger.flaw = ledger.flaw or screening.missing_clicks(db, ledger.clock)
        return Learnt(cleaned)

    def _with_clicks(self, db: Database, ledger: Ledger, cleaned: Cleaned, log: Period, *, force: bool) -> Learnt:
        accepted = log if force else self.accepted
        broken, agreement = screening.screen(
            db, ledger, log, accepted, lambda keys: find_keys(self.cluster, self.target, keys)
        )
        if not (ledger.log or accepted) and (shifted := screening.shifted_clicks(db)):
            broken[log] = ledger.flaw = shifted
        self._note_gaps(db, ledger)
        _leave_out(db, [*ledger.left_out, *broken])

        if ledger.log is None:
            ledger.calibration = calibrate(db, is_shared=self.is_shared)
        prepare_sums(db, ledger.calibration)

        clock = int(log.last.timestamp())
        with state.changing(db, ledger):
            keep_arrivals(db, clock)
            if not force:
                ledger.flaw = ledger.flaw or screening.missing_clicks(db, clock)
            db.execute(_REMEMBER)
            add_to_sums(db, ledger, clock)
            bursts = hold_bursts(db, int(accepted.last.timestamp()) // DAY_SECONDS if accepted else 0)
            ledger.log = log
            ledger.bursts = [*ledger.bursts, *bursts][-_NOTED:]
            ledger.left_out = ledger.left_out[-_NOTED:]
        return Learnt(cleaned, count_rows(db, "batch"), broken, bursts, agreement)

    def _keys(self, is_whole_log: bool) -> Callable[[Sequence[str]], Mapping[str, str]]:
        """A document that the index doesn't have keeps its name, since it may be about to be indexed."""
        if is_whole_log:
            return lambda names: keys_of_log(self.cluster, self.target, names)
        return lambda names: find_keys(self.cluster, self.target, names) if self.target.id_field else {}

    def _note_gaps(self, db: Database, ledger: Ledger) -> None:
        """A file may have been rotated away before it was read."""
        clicks_by_day = dict(db.execute("SELECT day, count(*) FROM batch GROUP BY day").fetchall())
        earlier = [ledger.clock // DAY_SECONDS] if ledger.log else []
        for day, following in pairwise(sorted({*earlier, *clicks_by_day})):
            start, end = moment(day * DAY_SECONDS), moment(following * DAY_SECONDS)
            is_gap = seconds_outside(self.logs.exclude, start, end) > _GAP_DAYS * DAY_SECONDS
            if is_gap and clicks_by_day.get(following, 0) >= _CLICKS_OF_A_BUSY_DAY:
                between = f"{start.date()} and {end.date()}"
                self.progress.note(f"The logs have no click between {between}. A file may be missing.")


def _leave_out(db: Database, periods: Sequence[Period]) -> None:
    """The state keeps nothing of their events, so a file that is mended is read as if it were new."""
    if periods:
        delete_rows(db, "batch", screening.within_sql(periods))
        delete_rows(db, "arrivals", screening.within_sql(periods, "epoch(time)"))
