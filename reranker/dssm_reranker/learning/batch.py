"""Lists the clicks among some searches that the state has never met, in the table `batch`.

Its columns are `id`, `search`, `query`, `tenant` and `context` (hashes), `text`, `context_name`, `doc`, `key`,
`chooser`, `second`, `day`, `position`, `earned` and `reformulated`. A *chooser* is a client, or what stands for one.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from dssm_encoder.clicks.hashes import context_hash, query_hash
from dssm_encoder.formats.manifest import Period
from dssm_encoder.progress import Progress
from dssm_encoder.text.alphabet import Alphabet
from dssm_encoder.text.word_hashing import MAX_CHARACTERS
from dssm_reranker.clicks.logs.options import Logs
from dssm_reranker.clicks.period import log_times
from dssm_reranker.clicks.reformulations import find_reformulations
from dssm_reranker.clicks.usage import MAX_UNITS
from dssm_reranker.data.database import Database, count_rows, create_table, delete_rows, read_column
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.state import Ledger

_WITNESSES = 5
_LEEWAY_SECONDS = 3600
"""The clock goes no further than this beyond the time that several clients have reached."""

_MOSTLY_UNTIMED = "SELECT origin FROM searches GROUP BY origin HAVING 2 * count(time) <= count(*)"

_UNSEEN = f"""
CREATE TABLE unseen AS
WITH chosen AS (
    SELECT search, doc, position, unnest(range(least(clicks, {MAX_UNITS}))) AS unit,
        earned / least(clicks, {MAX_UNITS}) AS earned, false AS reformulated
    FROM results WHERE clicks > 0
    UNION ALL
    SELECT search, doc, NULL, 0, 1, true FROM reformulations
),
with_choosers AS (
    SELECT search, query AS text, context AS context_name, doc, position, earned, reformulated,
        epoch(logged)::BIGINT AS second,
        -- Rows with no id are told apart by their time and their file, and then by counting them.
        if(time <> time::DATE, 0, origin) AS file,
        CASE WHEN client IS NOT NULL THEN hash(client) WHEN NOT alone THEN search
            ELSE hash(time, file, row_number() OVER (PARTITION BY alone, text, context_name, doc, time, file))
        END AS chooser
    FROM chosen JOIN searches USING (search)
)
FROM (SELECT *, hash(concat_ws(chr(1), text, context_name, doc, chooser, second, earned)) AS id FROM with_choosers)
ANTI JOIN state.seen USING (id)
"""

_LATEST = f"""
SELECT max(second) AS second FROM unseen WHERE second <= $limit GROUP BY chooser ORDER BY 1 DESC LIMIT {_WITNESSES}
"""

_BATCH = f"""
CREATE TABLE batch AS
SELECT DISTINCT ON (id) id, search, query, if($is_shared, 0, coalesce(context, 0)) AS tenant,
    coalesce(context, 0) AS context, text, context_name, doc, coalesce(key, doc) AS key, chooser,
    least(second, $clock) AS second, (least(second, $clock) // {DAY_SECONDS})::INTEGER AS day,
    position, earned, reformulated
FROM unseen JOIN texts USING (text) LEFT JOIN contexts USING (context_name) LEFT JOIN named USING (doc)
WHERE words <> '' AND second >= $first
"""


def date_searches(db: Database, logs: Logs, ledger: Ledger, progress: Progress) -> None:
    """Adds the column `logged` to `searches`: each one's own time or, if most in its file have none, the file's."""
    db.execute("ALTER TABLE searches ADD COLUMN logged TIMESTAMP; UPDATE searches SET logged = time")
    if not count_rows(db, "searches WHERE time IS NULL"):
        return
    db.execute(f"UPDATE searches SET logged = now() WHERE origin IN ({_MOSTLY_UNTIMED})")
    for cursor in ledger.cursors:
        if cursor.path in logs.files:
            of_file = f"origin = {logs.origin_sql(cursor.path)} AND origin IN ({_MOSTLY_UNTIMED})"
            db.execute(f"UPDATE searches SET logged = to_timestamp({cursor.stamp[1] // 10**9}) WHERE {of_file}")
    untimed = delete_rows(db, "searches", "logged IS NULL")
    if untimed and not ledger.log:
        progress.note(f"{untimed:,} searches have no time, and are left out.")


def list_new_clicks(
    db: Database,
    ledger: Ledger,
    alphabet: Callable[[], Alphabet],
    keys_of: Callable[[Sequence[str]], Mapping[str, str]],
    *,
    is_shared: bool,
) -> Period | None:
    """Makes the table `batch`, and returns the log's period with it. Returns None if it would be empty."""
    find_reformulations(db)
    db.execute(_UNSEEN)
    if not count_rows(db, "unseen"):
        return None

    texts = read_column(db, "SELECT DISTINCT text FROM unseen")
    rules = alphabet()
    create_table(
        db,
        "texts",
        text=("VARCHAR", texts),
        query=("BIGINT", [query_hash(text, rules) for text in texts]),
        words=("VARCHAR", [" ".join(rules.words(text[:MAX_CHARACTERS])) for text in texts]),
    )
    contexts = read_column(db, "SELECT DISTINCT context_name FROM unseen WHERE context_name IS NOT NULL")
    hashes = [context_hash(context, is_shared=is_shared) for context in contexts]
    create_table(db, "contexts", context_name=("VARCHAR", contexts), context=("BIGINT", hashes))
    keys = keys_of(read_column(db, "SELECT DISTINCT doc FROM results"))
    create_table(db, "named", doc=("VARCHAR", list(keys)), key=("VARCHAR", list(keys.values())))

    first, clock = _span(db, ledger)
    # A file may come late, even from before the log's start.
    db.execute(_BATCH, {"is_shared": is_shared, "clock": clock, "first": 0 if ledger.log else first})
    return Period(first=moment(first), last=moment(clock))


def moment(second: float) -> datetime:
    """Turns seconds since 1970 into a time."""
    return datetime.fromtimestamp(second, UTC)


def _span(db: Database, ledger: Ledger) -> tuple[int, int]:
    """Finds the log's start, and its clock. A click that is stamped later than that counts as made at that time."""
    now = int(time.time())
    if ledger.log:
        first, clock, limit = int(ledger.log.first.timestamp()), ledger.clock, now + DAY_SECONDS
    else:
        first, last = log_times(db, "(SELECT logged AS time FROM searches)") or (0, 0)
        clock, limit = min(first, now), min(last, now + DAY_SECONDS)

    found = [second for (second,) in db.execute(_LATEST, {"limit": limit}).fetchall()]
    ledger.latest = sorted(ledger.latest + found)[-_WITNESSES:]
    reached = [min(second, now) for second in ledger.latest if second <= ledger.latest[0] + _LEEWAY_SECONDS]
    return min(first, now), max([clock, *reached])
