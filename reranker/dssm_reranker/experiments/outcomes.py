"""Each client's metrics, from a log that `read_logs` has read."""

from datetime import datetime

import numpy as np

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import count
from dssm_reranker.data.tables import Database, text
from dssm_reranker.errors import DssmError
from dssm_reranker.experiments.analysis import MIN_CLIENTS, Outcomes
from dssm_reranker.experiments.definition import INTERLEAVED, METRIC_NAMES, Experiment, Metric
from dssm_reranker.experiments.sample_size import Traffic
from dssm_reranker.experiments.sequential import Doubles

_SHORT_TESTS = (1, 3, 7, 14, 28, 56)
"""In days."""


def read_outcomes(
    db: Database, experiment: Experiment, since: datetime | None, progress: Progress
) -> tuple[Outcomes, dict[str, int]]:
    """`since` is when the experiment before it stopped. Also returns how many searches were left out, by reason."""
    _check_metric(db, experiment.metric)
    names = [arm.name for arm in experiment.arms]
    served = [INTERLEAVED] if experiment.interleaved else names
    db.execute("UPDATE searches SET arm = lower(arm)")
    if not count(db, "searches WHERE arm IS NOT NULL"):
        _derive_arms(db, experiment, progress)
    arms = ", ".join(map(text, served))
    outside = f"time < {_moment(since)} OR time > {_moment(experiment.stopped)} + INTERVAL 1 MINUTE"
    reasons = {
        "with no client id": "client IS NULL",
        "of another experiment": f"lower(experiment) <> {text(experiment.name)}",
        "in no arm, or before its start": f"arm IS NULL OR arm NOT IN ({arms})",
        "from outside its dates": f"experiment IS NULL AND ({outside})",
        "by clients seen in two arms": "client IN (SELECT client FROM searches GROUP BY 1 HAVING min(arm) <> max(arm))",
    }
    left_out = {why: db.execute(f"DELETE FROM searches WHERE {test}").fetchall()[0][0] for why, test in reasons.items()}
    if not count(db, "searches"):
        causes = ", ".join(f"{searches:,} {why}" for why, searches in left_out.items() if searches) or "none at all"
        raise DssmError(
            f"The log has no search of {experiment.name!r} ({causes}). A search needs a client_id, and one of these "
            f"as its arm: {', '.join(served)}."
        )
    if not count(db, "searches ANTI JOIN (FROM results WHERE clicks > 0) USING (search) WHERE NOT loose_click"):
        progress.note("Every search in the log has a click. Log the others too, or click-through can't differ.")
    if not experiment.interleaved:
        return {name: _per_client(db, f"arm = {text(name)}") for name in names}, left_out
    if not count(db, "results WHERE team IS NOT NULL"):
        raise DssmError("An interleaved experiment needs each hit's team. Log its fields.dssm_arm, as the column team.")
    return {name: _per_client(db, "true", name) for name in names}, left_out


def read_traffic(db: Database, metric: Metric) -> Traffic:
    _check_metric(db, metric)
    values = _per_client(db, "client IS NOT NULL")[metric]
    if len(values) < 2:
        raise DssmError("The log has fewer than two clients. Give one with a client_id on each search.")
    firsts = "SELECT min(time) AS time FROM searches WHERE client IS NOT NULL AND time IS NOT NULL GROUP BY client"
    days = db.execute(f"SELECT floor(epoch(time - min(time) OVER ()) / 86400)::INTEGER AS day FROM ({firsts})")
    new = np.bincount(days.fetchnumpy()["day"]).tolist()
    # Clients return, so fewer are new each day. The last third of the log shows the rate that lasts.
    lasting = [float(np.mean(new[len(new) * 2 // 3 :]))] if new else []
    start, early = "(SELECT min(time) FROM searches WHERE client IS NOT NULL)", {}
    for day in (day for day in _SHORT_TESTS if day < len(new) and sum(new[:day]) >= MIN_CLIENTS):
        so_far = _per_client(db, f"client IS NOT NULL AND time < {start} + INTERVAL {day} DAYS")[metric]
        early[day] = float(so_far.std(ddof=1))
    return Traffic(float(values.mean()), float(values.std(ddof=1)), new + lasting, early)


def _per_client(db: Database, searches: str, team: str | None = None) -> dict[Metric, Doubles]:
    """Over the `searches` for which that SQL holds. Given a `team`, only its results count."""
    credited, loose = (f"lower(team) = {text(team)}", "false") if team else ("true", "true")
    columns = db.execute(f"""
        WITH outcomes AS (
            SELECT search, bool_or(credited) AS ctr, bool_or(credited AND purchases > 0) AS conversion,
                arg_min(credited, position)::INTEGER / min(position) AS rr
            FROM (SELECT *, coalesce({credited}, false) AS credited FROM results WHERE clicks > 0) GROUP BY search
        )
        SELECT avg((coalesce(ctr, false) OR {loose} AND loose_click)::DOUBLE) AS ctr, avg(coalesce(rr, 0)) AS rr,
            avg((coalesce(conversion, false) OR {loose} AND loose_purchase)::DOUBLE) AS conversion
        FROM searches LEFT JOIN outcomes USING (search) WHERE {searches} GROUP BY client ORDER BY client
    """).fetchnumpy()
    return {metric: np.asarray(columns[metric], np.float64) for metric in METRIC_NAMES}


def _check_metric(db: Database, metric: Metric) -> None:
    if count(db, "searches WHERE counted"):
        raise DssmError(
            "The log has counts, which don't say what each client did. Give one with a row for each result."
        )
    if metric == "rr" and count(db, "results") and not count(db, "results WHERE position IS NOT NULL"):
        raise DssmError("The log has no position, which the reciprocal rank needs. Add that column.")


def _derive_arms(db: Database, experiment: Experiment, progress: Progress) -> None:
    progress.note("The log names no arm, so each client's is worked out from its id, as the plugin does.")
    clients = [id for (id,) in db.execute("SELECT DISTINCT client FROM searches WHERE client IS NOT NULL").fetchall()]
    arms = [INTERLEAVED if experiment.interleaved else experiment.assign(id).name for id in clients]
    outside = f"time < {_moment(experiment.started)} OR time > {_moment(experiment.stopped)}"
    db.execute(
        "UPDATE searches SET arm = assigned FROM (SELECT unnest(?) AS id, unnest(?) AS assigned) "
        f"WHERE client = id AND NOT coalesce({outside}, false)",
        [clients, arms],
    )


def _moment(time: datetime | None) -> str:
    return f"{text(time.replace(tzinfo=None)) if time else 'NULL'}::TIMESTAMP"
