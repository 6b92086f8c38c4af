"""Reads logs into two tables, in which duplicate events count once.

`searches` has search, query, client, time, counted, robot, experiment and arm; and loose_click and loose_purchase,
for events that name no result, such as a whole order.
`results` has search, doc, position (from 1), shown, clicks, carts, purchases and team.
"""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dssm_encoder.progress import Progress
from dssm_reranker.clicks.logs.events import create_events
from dssm_reranker.clicks.logs.plain import read_plain
from dssm_reranker.clicks.logs.times import DateOrder
from dssm_reranker.clicks.logs.ubi import OBJECT_ID_ADVICE, export_ubi, is_ubi, read_ubi
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data.database import Database, count_rows
from dssm_reranker.data.files import read_head
from dssm_reranker.errors import InvalidInput


@dataclass(frozen=True)
class Logs:
    """Where the click logs are, and how to read them."""

    files: Sequence[Path] = ()
    """UBI exports, or tables."""
    ubi_indexes: str | None = None
    """The cluster's indexes to read UBI from, comma-separated."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a role such as `doc_id`, the header that a table has for it."""
    dates: DateOrder | None = None
    """Needed only where the dates can be read both ways."""

    def __post_init__(self) -> None:
        if not self.files and not self.ubi_indexes:
            raise InvalidInput("Give log files, or `ubi=True` to read the cluster's UBI indexes.")


@dataclass(frozen=True)
class Read:
    """What was found in one file, or in the UBI indexes."""

    source: str
    records: dict[str, int]
    """How many there were of each kind."""


_MIN_CLICKS_TO_CHECK_LISTS = 10

_JOIN_EVENTS = r"""
-- An event may leave out the query text, and an application may keep one query_id while the user types on.
CREATE TABLE latest AS
SELECT id, arg_max(query, coalesce(time, 'epoch')) AS query FROM events
WHERE id IN (SELECT id FROM events WHERE query IS NULL) GROUP BY id;

-- UBI leaves the first ordinal open. A stray 0 doesn't make it 0.
CREATE TABLE bases AS
SELECT origin, (10 * count(*) FILTER (position = 0) > count(*) FILTER (position = 1))::INTEGER AS shift
FROM events WHERE position < 2 AND NOT listed GROUP BY origin;

CREATE VIEW resolved AS
SELECT events.* EXCLUDE (query, position),
    coalesce(events.query, latest.query) AS query_text,
    hash(id, lower(query_text)) AS search,
    CASE WHEN listed THEN position WHEN position >= 0 THEN greatest(position + coalesce(shift, 0), 1) END AS position
FROM events LEFT JOIN latest USING (id) LEFT JOIN bases USING (origin);

CREATE TABLE searches AS
SELECT search,
    trim(regexp_replace(nfc_normalize(lower(min(query_text))), '[\pZ\pC]+', ' ', 'g')) AS query,
    coalesce(min(client) FILTER (doc IS NULL), min(client)) AS client,
    min(time) AS time,
    bool_or(counted) AS counted,
    bool_or(robot) AS robot,
    min(experiment) AS experiment,
    min(arm) AS arm,
    bool_or(doc IS NULL AND clicks > 0) AS loose_click,
    bool_or(doc IS NULL AND purchases > 0) AS loose_purchase
FROM resolved GROUP BY search;

-- Whoever buys has clicked, and whoever clicks beside a shown result was shown that one too.
CREATE TABLE results AS
SELECT search, doc,
    coalesce(min(position) FILTER (listed), min(position)) AS position,
    max(shown) AS shown,
    max(if(counted, greatest(clicks, carts, purchases), least(clicks + carts + purchases, 1))) AS clicks,
    max(if(counted, carts, least(carts, 1))) AS carts,
    max(if(counted, purchases, least(purchases, 1))) AS purchases,
    min(team) AS team
FROM resolved WHERE doc IS NOT NULL GROUP BY search, doc;

DROP VIEW resolved;
DROP TABLE events;
"""


def read_logs(db: Database, logs: Logs, cluster: Cluster, required: tuple[str, ...], progress: Progress) -> list[Read]:
    """Reads all the logs into the tables `searches` and `results`, and returns what each of them held.

    A table must have the `required` columns. `cluster` is used only for `logs.ubi_indexes`.
    Raises `InvalidInput` if a log is malformed.
    """
    create_events(db)

    reads = []
    distinct_files = dict.fromkeys(logs.files)
    for path in distinct_files:
        progress.advance(f"Reading {path}", 0, None)
        reads.append(_read_file(db, path, logs, required, progress))
        progress.advance(f"Reading {path}", 1, 1)
    if logs.ubi_indexes:
        reads.append(_read_indexes(db, cluster, logs.ubi_indexes, logs.dates, progress))

    _drop_foreign_hit_lists(db, progress)
    progress.advance("Joining events", 0, None)
    db.execute(_JOIN_EVENTS)
    progress.advance("Joining events", 1, 1)
    return reads


def _read_file(db: Database, path: Path, logs: Logs, required: tuple[str, ...], progress: Progress) -> Read:
    head = read_head(db, path)
    # A header for the document says that the file is a table, whatever its keys suggest.
    if is_ubi(head) and "doc_id" not in logs.columns:
        return Read(str(path), read_ubi(db, path, head, logs.dates, progress))
    rows, kind = read_plain(db, path, required, logs.columns, logs.dates, progress)
    return Read(str(path), {f"rows of {kind}": rows})


def _read_indexes(db: Database, cluster: Cluster, indexes: str, dates: DateOrder | None, progress: Progress) -> Read:
    with tempfile.TemporaryDirectory(prefix="dssm-") as scratch:
        export = Path(scratch, "ubi.jsonl")
        export_ubi(cluster, indexes, export, progress)
        return Read(indexes, read_ubi(db, export, read_head(db, export), dates, progress))


def _drop_foreign_hit_lists(db: Database, progress: Progress) -> None:
    """Deletes the UBI queries' lists of hits if hardly any click is on them, since they then hold other ids."""
    listed_hits = "SELECT id, doc FROM events WHERE listed"
    clicks_with_a_list = f"events WHERE clicks > 0 AND id IN (SELECT id FROM ({listed_hits}))"
    clicks = count_rows(db, clicks_with_a_list)
    if clicks < _MIN_CLICKS_TO_CHECK_LISTS:
        return
    on_a_listed_hit = count_rows(db, f"{clicks_with_a_list} AND (id, doc) IN ({listed_hits})")
    if on_a_listed_hit < clicks / 10:
        progress.note(
            f"Only {on_a_listed_hit:,} of {clicks:,} clicks are on a hit that their query lists, so those lists are "
            f"left out. By itself, the UBI plugin logs Lucene's internal numbers. {OBJECT_ID_ADVICE}"
        )
        db.execute("DELETE FROM events WHERE listed")
