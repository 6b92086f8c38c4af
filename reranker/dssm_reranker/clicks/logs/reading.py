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
from dssm_reranker.clicks.logs.events import count, create_events
from dssm_reranker.clicks.logs.plain import read_plain
from dssm_reranker.clicks.logs.times import DateOrder
from dssm_reranker.clicks.logs.ubi import OBJECT_ID_ADVICE, export_ubi, is_ubi, read_ubi
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.data import tables
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class Logs:
    files: Sequence[Path] = ()
    ubi_indexes: str | None = None
    """Comma-separated."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a role such as `doc_id`, the header that a table has for it."""
    dates: DateOrder | None = None


@dataclass(frozen=True)
class Read:
    source: str
    records: dict[str, int]
    """How many there were of each kind."""


_GROUP = r"""
-- An event may leave out the words, and an application may keep one query_id while the user types on.
CREATE TABLE latest AS
SELECT id, arg_max(query, coalesce(time, 'epoch')) AS query FROM events
WHERE id IN (SELECT id FROM events WHERE query IS NULL) GROUP BY id;

-- UBI leaves the first ordinal open. A stray 0 doesn't make it 0.
CREATE TABLE bases AS
SELECT origin, (10 * count(*) FILTER (position = 0) > count(*) FILTER (position = 1))::INTEGER AS shift
FROM events WHERE position < 2 AND NOT listed GROUP BY origin;

CREATE VIEW resolved AS
SELECT events.* EXCLUDE (query, position), coalesce(events.query, latest.query) AS words,
    hash(id, lower(words)) AS search,
    CASE WHEN listed THEN position WHEN position >= 0 THEN greatest(position + coalesce(shift, 0), 1) END AS position
FROM events LEFT JOIN latest USING (id) LEFT JOIN bases USING (origin);

CREATE TABLE searches AS
SELECT search, trim(regexp_replace(nfc_normalize(lower(min(words))), '[\pZ\pC]+', ' ', 'g')) AS query,
    coalesce(min(client) FILTER (doc IS NULL), min(client)) AS client, min(time) AS time, bool_or(counted) AS counted,
    bool_or(robot) AS robot, min(experiment) AS experiment, min(arm) AS arm,
    bool_or(doc IS NULL AND clicks > 0) AS loose_click, bool_or(doc IS NULL AND purchases > 0) AS loose_purchase
FROM resolved GROUP BY search;

-- Whoever buys has clicked, and whoever clicks beside a shown result was shown that one too.
CREATE TABLE results AS
SELECT search, doc, coalesce(min(position) FILTER (listed), min(position)) AS position, max(shown) AS shown,
    max(if(counted, greatest(clicks, carts, purchases), least(clicks + carts + purchases, 1))) AS clicks,
    max(if(counted, carts, least(carts, 1))) AS carts, max(if(counted, purchases, least(purchases, 1))) AS purchases,
    min(team) AS team
FROM resolved WHERE doc IS NOT NULL GROUP BY search, doc;

DROP VIEW resolved; DROP TABLE events;
"""


def read_logs(
    db: tables.Database, logs: Logs, cluster: Cluster, required: tuple[str, ...], progress: Progress
) -> list[Read]:
    """A table must have the `required` columns. `cluster` is used only for `logs.ubi_indexes`."""
    if not logs.files and not logs.ubi_indexes:
        raise DssmError("Give log files, or --ubi to read the cluster's UBI indexes.")
    create_events(db)
    reads = []
    for path in dict.fromkeys(logs.files):
        progress.advance(f"Reading {path}", 0, None)
        if is_ubi(lines := tables.head(db, path)) and "doc_id" not in logs.columns:
            reads.append(Read(str(path), read_ubi(db, path, lines, logs.dates, progress)))
        else:
            rows, shape = read_plain(db, path, required, logs.columns, logs.dates, progress)
            reads.append(Read(str(path), {f"rows of {shape}": rows}))
        progress.advance(f"Reading {path}", 1, 1)
    if logs.ubi_indexes:
        with tempfile.TemporaryDirectory(prefix="dssm-") as scratch:
            export_ubi(cluster, logs.ubi_indexes, path := Path(scratch, "ubi.jsonl"), progress)
            reads.append(Read(logs.ubi_indexes, read_ubi(db, path, tables.head(db, path), logs.dates, progress)))
    _drop_foreign_hit_lists(db, progress)
    progress.advance("Joining events", 0, None)
    db.execute(_GROUP)
    progress.advance("Joining events", 1, 1)
    return reads


def _drop_foreign_hit_lists(db: tables.Database, progress: Progress) -> None:
    lists = "SELECT id, doc FROM events WHERE listed"
    clicks = f"events WHERE clicks > 0 AND id IN (SELECT id FROM ({lists}))"
    if (total := count(db, clicks)) >= 10 and (found := count(db, f"{clicks} AND (id, doc) IN ({lists})")) < total / 10:
        progress.note(
            f"Only {found:,} of {total:,} clicks are on a hit that their query lists, so those lists are left out. "
            f"By itself, the UBI plugin logs Lucene's internal numbers. {OBJECT_ID_ADVICE}"
        )
        db.execute("DELETE FROM events WHERE listed")
