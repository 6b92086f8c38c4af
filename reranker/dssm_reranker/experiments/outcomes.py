"""Each client's metrics, from a log that `read_logs` has read."""

import math
from collections.abc import Sequence
from datetime import date, datetime

import numpy as np

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.period import log_times
from dssm_reranker.data.database import Database, count_rows, delete_rows, read_column, sql_string
from dssm_reranker.errors import InvalidInput
from dssm_reranker.experiments.analysis import MIN_CLIENTS, ArmOutcomes, Outcomes
from dssm_reranker.experiments.definition import INTERLEAVED, METRIC_NAMES, Experiment, Metric
from dssm_reranker.experiments.sample_size import Traffic

_SHORT_TEST_DAYS = (1, 3, 7, 14, 28, 56)


def read_outcomes(
    db: Database, experiment: Experiment, since: datetime | None, progress: Progress
) -> tuple[Outcomes, dict[str, int]]:
    """Returns the outcomes of each arm's clients, and how many searches were left out for each reason.

    `since` is when the experiment before it stopped. Raises `InvalidInput` if the log has no search of this one, or
    lacks a column that it needs.
    """
    _check_log_can_measure(db, experiment.metric)
    db.execute("UPDATE searches SET arm = lower(arm)")
    if not count_rows(db, "searches WHERE arm IS NOT NULL"):
        _derive_arms(db, experiment, progress)
    left_out = _keep_only_the_experiment(db, experiment, since)

    without_a_click = "searches ANTI JOIN (FROM results WHERE clicks > 0) USING (search) WHERE NOT loose_click"
    if not count_rows(db, without_a_click):
        progress.note("Every search in the log has a click. Log the others too, or click-through can't differ.")

    if experiment.interleaved and not count_rows(db, "results WHERE team IS NOT NULL"):
        raise InvalidInput(
            "An interleaved experiment needs each hit's team. Log its fields.dssm_arm, as the column team."
        )
    metrics = _metrics_in_log(db, experiment.metric)
    outcomes = {}
    for arm in experiment.arms:
        of_every_metric = _per_client(db, _searches_of(experiment, arm.name))
        outcomes[arm.name] = {metric: of_every_metric[metric] for metric in metrics}
    return outcomes, left_out


def read_days(db: Database, experiment: Experiment) -> dict[str, dict[date, float]]:
    """Returns each arm's primary metric on each day, once `read_outcomes` has dropped all other searches."""
    by_arm = {}
    for arm in experiment.arms:
        by_day = db.execute(f"""
            WITH per_client AS (
                SELECT time::DATE AS day, avg({experiment.metric}) AS value FROM ({_searches_of(experiment, arm.name)})
                WHERE time IS NOT NULL GROUP BY day, client
            )
            SELECT day, avg(value) FROM per_client GROUP BY day ORDER BY day
        """)
        by_arm[arm.name] = dict(by_day.fetchall())
    return by_arm


def busiest_queries(db: Database, count: int) -> dict[str, int]:
    """Returns the query texts that most clients searched for, each with its number of searches."""
    select = "SELECT query, count(*) FROM searches WHERE query <> '' GROUP BY query"
    return dict(db.execute(f"{select} ORDER BY count(DISTINCT client) DESC, query LIMIT {count}").fetchall())


def read_traffic(db: Database, metric: Metric) -> Traffic:
    """Measures what an experiment's size depends on: how much clients differ in `metric`, and how fast they come.

    Raises `InvalidInput` if the log has fewer than two clients, or can't show the metric.
    """
    _check_log_can_measure(db, metric)
    values = _per_client(db, _scored_searches("client IS NOT NULL"))[metric]
    if len(values) < 2:
        raise InvalidInput("The log has fewer than two clients. Give one with a client_id on each search.")

    _forget_wrong_times(db)
    new_clients = _new_clients_by_day(db)
    early_deviations = _early_deviations(db, metric, new_clients)
    if new_clients:
        # Clients return, so fewer are new each day. The last third of the log shows the rate that lasts.
        last_third = new_clients[len(new_clients) * 2 // 3 :]
        new_clients.append(float(np.mean(last_third)))
    highest = math.inf if metric == "revenue" else 1
    return Traffic(float(values.mean()), float(values.std(ddof=1)), new_clients, early_deviations, highest)


def _check_log_can_measure(db: Database, metric: Metric) -> None:
    if count_rows(db, "searches WHERE counted"):
        raise InvalidInput(
            "The log has counts, which don't say what each client did. Give one with a row for each result."
        )
    if metric == "rr" and count_rows(db, "results") and not count_rows(db, "results WHERE position IS NOT NULL"):
        raise InvalidInput("The log has no position, which the reciprocal rank needs. Add that column.")


def _metrics_in_log(db: Database, primary: Metric) -> list[Metric]:
    """Many logs have no carts or revenue, and those are then no guardrails."""
    lacking = set()
    if not count_rows(db, "results WHERE carts > 0") and not count_rows(db, "searches WHERE loose_cart"):
        lacking.add("cart")
    if not count_rows(db, "results WHERE revenue > 0") and not count_rows(db, "searches WHERE loose_revenue > 0"):
        lacking.add("revenue")
    return [metric for metric in METRIC_NAMES if metric == primary or metric not in lacking]


def _derive_arms(db: Database, experiment: Experiment, progress: Progress) -> None:
    """Fills in the `arm` of each search that was made while the experiment ran."""
    progress.note("The log names no arm, so each client's is worked out from its id, as the plugin does.")
    clients = read_column(db, "SELECT DISTINCT client FROM searches WHERE client IS NOT NULL")
    if experiment.interleaved:
        arms = [INTERLEAVED] * len(clients)
    else:
        arms = [experiment.assign(client).name for client in clients]
    outside_dates = f"time < {_timestamp_sql(experiment.started)} OR time > {_timestamp_sql(experiment.stopped)}"
    db.execute(
        "UPDATE searches SET arm = assigned FROM (SELECT unnest(?) AS id, unnest(?) AS assigned) "
        f"WHERE client = id AND NOT coalesce({outside_dates}, false)",
        [clients, arms],
    )


def _keep_only_the_experiment(db: Database, experiment: Experiment, since: datetime | None) -> dict[str, int]:
    """Deletes the searches that can't be counted, and returns how many there were for each reason."""
    arm_names = [INTERLEAVED] if experiment.interleaved else [arm.name for arm in experiment.arms]
    arms = ", ".join(map(sql_string, arm_names))
    outside_dates = f"time < {_timestamp_sql(since)} OR time > {_timestamp_sql(experiment.stopped)} + INTERVAL 1 MINUTE"
    # The order matters: a client is in two arms only if the searches that are left say so.
    conditions = {
        "with no client id": "client IS NULL",
        "of another experiment": f"lower(experiment) <> {sql_string(experiment.name)}",
        "in no arm, or before its start": f"arm IS NULL OR arm NOT IN ({arms})",
        "from outside its dates": f"experiment IS NULL AND ({outside_dates})",
        "by clients seen in two arms": "client IN (SELECT client FROM searches GROUP BY 1 HAVING min(arm) <> max(arm))",
    }
    left_out = {}
    for reason, condition in conditions.items():
        left_out[reason] = delete_rows(db, "searches", condition)

    if not count_rows(db, "searches"):
        causes = ", ".join(f"{searches:,} {reason}" for reason, searches in left_out.items() if searches)
        raise InvalidInput(
            f"The log has no search of {experiment.name!r} ({causes or 'none at all'}). A search needs a client_id, "
            f"and one of these as its arm: {', '.join(arm_names)}."
        )
    return left_out


def _searches_of(experiment: Experiment, arm: str) -> str:
    if experiment.interleaved:
        return _scored_searches("true", team=arm)
    return _scored_searches(f"arm = {sql_string(arm)}")


def _scored_searches(condition: str, team: str | None = None) -> str:
    """Returns the SQL for each metric of each search for which `condition` holds.

    Given a `team`, only its results count.
    """
    credited = f"lower(team) = {sql_string(team)}" if team else "true"
    # An event that names no result belongs to no team.
    loose_counts = "false" if team else "true"
    return f"""
        WITH clicked AS (
            SELECT *, coalesce({credited}, false) AS credited FROM results WHERE clicks > 0 OR revenue > 0
        ),
        outcomes AS (
            SELECT search,
                bool_or(credited) AS ctr,
                bool_or(credited AND purchases > 0) AS conversion,
                bool_or(credited AND carts > 0) AS cart,
                sum(if(credited, revenue, 0)) AS revenue,
                arg_min(credited, position)::INTEGER / min(position) AS rr
            FROM clicked GROUP BY search
        )
        SELECT client, time,
            (coalesce(ctr, false) OR ({loose_counts} AND loose_click))::DOUBLE AS ctr,
            coalesce(rr, 0) AS rr,
            (coalesce(conversion, false) OR ({loose_counts} AND loose_purchase))::DOUBLE AS conversion,
            (coalesce(cart, false) OR ({loose_counts} AND loose_cart))::DOUBLE AS cart,
            -- An order's total includes its items.
            greatest(coalesce(revenue, 0), if({loose_counts}, loose_revenue, 0)) AS revenue
        FROM searches LEFT JOIN outcomes USING (search) WHERE {condition}
    """


def _per_client(db: Database, scored_searches: str) -> ArmOutcomes:
    """Averages each metric over each client's searches."""
    means = ", ".join(f"avg({metric}) AS {metric}" for metric in METRIC_NAMES)
    columns = db.execute(f"SELECT {means} FROM ({scored_searches}) GROUP BY client ORDER BY client").fetchnumpy()
    return {metric: np.asarray(columns[metric], np.float64) for metric in METRIC_NAMES}


def _forget_wrong_times(db: Database) -> None:
    """One search from a wrong clock would add years of days on which no client came."""
    times = log_times(db)
    if times:
        db.execute("UPDATE searches SET time = NULL WHERE epoch(time) NOT BETWEEN ? AND ?", times)


def _new_clients_by_day(db: Database) -> list[float]:
    """Counts the clients who first searched on each day of the log. A log with no times has no days."""
    arrivals = "SELECT min(time) AS time FROM searches WHERE client IS NOT NULL AND time IS NOT NULL GROUP BY client"
    days = db.execute(f"SELECT floor(epoch(time - min(time) OVER ()) / 86400)::INTEGER AS day FROM ({arrivals})")
    return list(np.bincount(days.fetchnumpy()["day"]).tolist())


def _early_deviations(db: Database, metric: Metric, new_clients: Sequence[float]) -> dict[int, float]:
    """Measures the deviation between clients that a test would have seen if it had ended after so many days."""
    start = "(SELECT min(time) FROM searches WHERE client IS NOT NULL)"
    deviations = {}
    for days in _SHORT_TEST_DAYS:
        if days < len(new_clients) and sum(new_clients[:days]) >= MIN_CLIENTS:
            searches = _scored_searches(f"client IS NOT NULL AND time < {start} + INTERVAL {days} DAYS")
            values = _per_client(db, searches)[metric]
            deviations[days] = float(values.std(ddof=1))
    return deviations


def _timestamp_sql(time: datetime | None) -> str:
    """Returns the SQL for a time in UTC. None gives NULL, with which no comparison holds."""
    if time is None:
        return "NULL::TIMESTAMP"
    return f"{sql_string(time.replace(tzinfo=None))}::TIMESTAMP"
