"""Reads the events that the logs have gained, and joins them to those of the last days that belong with them.

A click may come in a later batch than its search does, and a reformulation than the search that it follows.
"""

import re
from dataclasses import replace

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.indexes import Exports, export_indexes
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.reading import join_events, read_events
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import Database, count_rows, scratch_folder
from dssm_reranker.errors import InvalidInput
from dssm_reranker.learning.findings import DAY_SECONDS
from dssm_reranker.learning.following import Followed, follow
from dssm_reranker.learning.state import Ledger

_KEPT_SECONDS = 2 * DAY_SECONDS
_MOST_READ_AGAIN = 1000
_ADDRESS = re.compile(r"(?<![/\w.])\d{1,3}(\.\d{1,3}){3}\b|\b([\da-f]{1,4}:){7}[\da-f]{1,4}|\b[\da-f:]+::[\da-f:]*")

# Some of the first positions come too, since they tell whether positions count from 0. So do some of the latest
# visits from a search, which tell whose site is whose.
_WITH_RELATED = """
CREATE TABLE related AS
SELECT * EXCLUDE (arrived) FROM state.events WHERE id IN (
    SELECT id FROM events
    UNION SELECT id FROM state.events WHERE client IN (SELECT client FROM events)
    UNION (SELECT id FROM state.events WHERE position < 2 AND NOT listed ORDER BY arrived DESC LIMIT 200)
    UNION (SELECT id FROM state.events WHERE site IS NOT NULL AND NOT robot ORDER BY time DESC LIMIT 200)
);
CREATE TABLE arrivals AS FROM events WHERE NOT alone AND time IS NOT NULL EXCEPT FROM related;
INSERT INTO events FROM related;
"""

_OF_A_WHOLE_LOG = f"""
CREATE TABLE arrivals AS FROM events WHERE NOT alone
    AND epoch(time) > (SELECT approx_quantile(epoch(time), 0.99) FROM events) - {_KEPT_SECONDS}
"""

# Rows that have no id and no exact time are told apart only by how many there are, so their file is read whole.
_UNFOLLOWABLE = """
SELECT origin FROM events GROUP BY origin
HAVING 2 * count(*) FILTER (time IS NULL OR (alone AND time = time::DATE)) > count(*)
"""


def read_arrivals(
    db: Database, cluster: Cluster, logs: Logs, ledger: Ledger, progress: Progress
) -> tuple[Logs, list[Read]] | None:
    """Makes the tables `searches` and `results`, and moves the ledger's cursors on. Returns None if nothing is new.

    Raises `InvalidInput` if a log is malformed.
    """
    try:
        return _read_arrivals(db, cluster, logs, ledger, progress)
    except InvalidInput as error:  # It may quote a line, and is recorded in the cluster.
        error.args = (_ADDRESS.sub("(an address)", str(error)),)
        raise


def _read_arrivals(
    db: Database, cluster: Cluster, logs: Logs, ledger: Ledger, progress: Progress
) -> tuple[Logs, list[Read]] | None:
    exports = _export(db, cluster, logs, ledger, progress)

    def read(followed: Followed) -> tuple[Logs, list[Read]] | None:
        if not followed.files and not exports.records:
            return None
        files, copies = [*followed.files, *exports.copies], followed.copies | exports.copies
        part = replace(logs, files=files, copies=copies, with_revenue=False, salt=ledger.salt)
        part = replace(part, is_followed=True, is_partial=ledger.log is not None)
        return part, read_events(db, part, ("query", "doc_id"), progress)

    followed = follow(logs.files, ledger.cursors, scratch_folder(db))
    try:
        found = read(followed)
    except InvalidInput:  # Some lines alone may be ambiguous. If it is their fault, this gives the right row's number.
        followed = follow(logs.files, ledger.cursors, scratch_folder(db), whole=True)
        try:
            found = read(followed)
        except InvalidInput as error:  # A file that has just been started may not yet show what its columns are.
            if not (ledger.log and followed.put_off_young_files()):
                raise
            found = read(followed)
            progress.note(f"A file that has only a few lines waits for more. {error}")

    ledger.cursors = list(followed.cursors.values())
    if found:
        _describe_files(db, followed, *found)
        db.execute(_WITH_RELATED if ledger.log else _OF_A_WHOLE_LOG)
        join_events(db, progress)
    return found


def keep_arrivals(db: Database, clock: int) -> None:
    """Adds the batch's events to those in the state, and drops those that have waited long enough."""
    db.execute("CREATE TABLE IF NOT EXISTS state.events AS SELECT *, 0::BIGINT AS arrived FROM arrivals LIMIT 0")
    db.execute(f"DELETE FROM state.events WHERE arrived < {clock - _KEPT_SECONDS}")
    db.execute(f"INSERT INTO state.events SELECT *, {clock} FROM arrivals")


def _export(db: Database, cluster: Cluster, logs: Logs, ledger: Ledger, progress: Progress) -> Exports:
    """Copies the new records of the logs that are in the cluster, and moves the ledger's marks on."""
    exports = export_indexes(cluster, logs, scratch_folder(db), ledger.safe_marks, progress)
    ledger.safe_marks = {
        shard: min(max(ledger.marks.get(shard, -1), mark - _MOST_READ_AGAIN), mark)
        for shard, mark in exports.marks.items()
    }
    ledger.marks = exports.marks
    return exports


def _describe_files(db: Database, followed: Followed, part: Logs, reads: list[Read]) -> None:
    """Notes what each file's columns are, and which must be read whole. An index can't be."""
    db.execute(f"CREATE TABLE unfollowable AS {_UNFOLLOWABLE}")
    has_unfollowable = count_rows(db, "unfollowable")
    columns = {read.source: read.columns for read in reads}
    for path in part.files:
        is_unfollowable = has_unfollowable and count_rows(db, f"unfollowable WHERE origin = {part.origin_sql(path)}")
        if cursor := followed.cursors.get(path):
            cursor.roles = tuple(sorted({*cursor.roles, *columns[str(path)]}))
            if is_unfollowable or "timestamp" not in columns[str(path)]:
                cursor.offset = 0
        elif is_unfollowable and not part.is_partial:
            raise InvalidInput(
                f"The records in {path} have no time of day, so new ones can't be told from old. Log a timestamp, or "
                'name its field, as in `headers={"timestamp": "HEADER"}`.'
            )
