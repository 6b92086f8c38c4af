"""Finds when a log starts and ends, though some of its clocks are wrong."""

from dssm_reranker.data.database import Database

# A stretch is a run of days with no long gap. One that never gets busy is made of wrong clocks, and so are lone times.
_LOG_TIMES = """
WITH seconds AS (SELECT epoch(time) AS second FROM {searches}),
days AS (SELECT second // 86400 AS day, count(*) AS searches, min(second) AS low, max(second) AS high
    FROM (SELECT second::BIGINT AS second FROM seconds WHERE second >= 0) GROUP BY day),
gaps AS (SELECT *, coalesce(day - lag(day) OVER (ORDER BY day) > 3, true) AS starts FROM days),
stretches AS (
    SELECT min(low) AS low, max(high) AS high, max(searches) AS busiest,
        median(searches) AS usual, sum(searches) AS size
    FROM (SELECT *, sum(starts::INTEGER) OVER (ORDER BY day) AS stretch FROM gaps) GROUP BY stretch
),
busy AS (SELECT min(low) AS low, max(high) AS high FROM stretches
    WHERE busiest >= 0.1 * (SELECT arg_max(usual, size) FROM stretches)),
bulk AS (SELECT quantile_disc(second, 0.001) - 86400 AS low, quantile_disc(second, 0.999) + 86400 AS high FROM seconds)
SELECT floor(min(second)), ceil(max(second)) FROM seconds, busy, bulk
WHERE second BETWEEN greatest(busy.low - 1, bulk.low, 0) AND least(busy.high + 1, bulk.high)
"""


def log_times(db: Database, searches: str = "searches") -> tuple[int, int] | None:
    """Finds when some searches start and end, in seconds since 1970. A few wrong clocks change neither."""
    [(first, last)] = db.execute(_LOG_TIMES.format(searches=searches)).fetchall()
    return None if first is None else (int(first), int(last))
