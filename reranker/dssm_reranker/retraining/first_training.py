"""Makes an index's first model, if the logs pass their checks.

There is no earlier traffic to hold them against, so each day is held against the log's own typical days.
"""

from collections.abc import Sequence
from dataclasses import replace

from dssm_encoder.formats.manifest import Period
from dssm_encoder.text.alphabet import current_alphabet
from dssm_reranker.data.database import Database, temporary_database
from dssm_reranker.deployment.parts import UsualTraffic
from dssm_reranker.retraining.days import Day, draw_clicks, earlier_documents, leave_out, read_days
from dssm_reranker.retraining.floods import find_crowds
from dssm_reranker.retraining.gate import Gate, objection
from dssm_reranker.retraining.job import Job
from dssm_reranker.retraining.result import IF_REAL, Candidate, Retrained, no_use
from dssm_reranker.retraining.screening import Screening, by_date, periods_of

_MEASURED_DAYS = 21
"""Clicks from before these are more and more on documents that the index no longer has."""


def train_first(job: Job, *, force: bool) -> Candidate | Retrained:
    """Returns the candidate to promote, or else why there is none."""
    with temporary_database() as db:
        cleaned, log = job.read(db, ())
        screening = _screening(db, job, log)
        typical = UsualTraffic() if force else screening.typical_traffic()
        broken = {} if force else screening.broken_days_of_every_week(typical)
        flaw = broken.get(screening.days[-1]) or screening.shortage(typical, broken)
        if flaw:
            return Retrained(log=log).refusing(f"{flaw} {IF_REAL}")
        leave_out(db, periods_of(broken))
        judged, counted = job.judge(db, cleaned, "judgments", current_alphabet())

    trained, model = job.train(judged, None)
    result = Retrained(kind="training", log=log, left_out=by_date(broken), judged=judged, trained=trained)
    if not trained.weight:
        return result.refusing(no_use(trained))

    reranked = replace(screening, served=screening.board.orders(model, counted.table("new"), trained.weight))
    sound_days = [day for day in screening.days if day not in broken]
    latest_clicks = screening.clicks_of([day for day in sound_days if day.is_new])
    latest = Gate(screening.board, screening.served, judged.bias).on_latest(reranked.served, latest_clicks)
    result = replace(result, latest=latest)
    reason = objection(latest, None)
    if reason:
        return result.refusing(reason)
    usual = _usual_from_now_on(reranked, sound_days, force=force)
    usual = usual.but(left_out=periods_of(broken), read_until=log.last, numeric_fields=job.config.numeric_fields)
    return Candidate(result, counted, usual, model)


def _screening(db: Database, job: Job, log: Period) -> Screening:
    days = read_days(db, log, None)
    clicks = draw_clicks(db, days, earlier_days=len(days))
    # Only regulars can tell bots here. That many people click a result far down is no surprise under BM25.
    crowds = [crowd for crowd in find_crowds(db) if crowd.regulars is not None]
    board = job.scoreboard([*clicks, *crowds])
    newcomers = board.keys.keys() - earlier_documents(db)
    return Screening(days, clicks, crowds, board, board.bm25, newcomers)


def _usual_from_now_on(screening: Screening, sound_days: Sequence[Day], *, force: bool) -> UsualTraffic:
    """If the logs were forced in, their last week is the usual, or the next run would refuse the same change."""
    if not force:
        return screening.measured(sound_days, sound_days[-_MEASURED_DAYS:], was_learnt=True)
    last_week = screening.new_days
    usual = screening.measured(last_week, last_week, was_learnt=True)
    return usual.but(searches=sum(day.searches for day in sound_days), changed_at=last_week[0].period.first)
