"""Turns logs into a judgments file."""

import datetime
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.clicks.cleaning import clean
from dssm_reranker.clicks.grading import grade
from dssm_reranker.clicks.logs.events import count
from dssm_reranker.clicks.logs.reading import Logs, Read, read_logs
from dssm_reranker.clicks.logs.ubi import OBJECT_ID_ADVICE
from dssm_reranker.clicks.position_bias import PositionBias
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.documents import check_ids_match, ids_by_field
from dssm_reranker.cluster.indexes import Selection, resolve
from dssm_reranker.data import tables
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class Written:
    path: str
    queries: int
    judgments: int


@dataclass(frozen=True)
class Judged:
    read: list[Read]
    searches: int
    dropped: dict[str, int]
    """Searches, by reason."""
    clicks: int
    reworded: int
    bias: PositionBias
    documents: int
    in_index: int | None
    written: list[Written]


def judge_clicks(
    cluster: Cluster,
    logs: Logs,
    out: Path,
    *,
    index: str | None = None,
    id_field: str | None = None,
    split: datetime.datetime | None = None,
    keep_bots: bool = False,
    progress: Progress = SILENT,
) -> Judged:
    """Searches from `split` on go to a second file, with `.later` in its name.

    The log's ids are the `_id`s of `index`, or the values of its `id_field`.
    """
    outs = [out, later_path(out)] if split else [out]
    _check_destinations(outs, logs)
    target = Selection(index, resolve(cluster, index)) if index else None
    with tables.database() as db:
        read = read_logs(db, logs, cluster, ("query", "doc_id"), progress)
        searches = count(db, "searches")
        progress.advance("Grading", 0, None)
        dropped = clean(db, keep_bots=keep_bots)
        _mark_later(db, split, progress)
        bias, reworded = grade(db)
        progress.advance("Grading", 1, 1)
        documents = count(db, "(SELECT DISTINCT doc FROM grades)")
        if target:
            logged = [id for (id,) in db.execute("SELECT DISTINCT doc FROM grades").fetchall()]
            if id_field:
                ids = ids_by_field(cluster, target, id_field, logged)
            else:
                advice = f"Give --id-field the field that holds the log's ids. {OBJECT_ID_ADVICE}"
                ids = {id: id for id in check_ids_match(cluster, target, logged, "the log", SILENT, advice)}
            db.execute(_JOIN, [list(ids), list(ids.values())])
        else:
            progress.note("Without --index, the log's ids are not checked against your documents.")
        clicks = db.execute("SELECT sum(clicks) FROM results SEMI JOIN searches USING (search)").fetchall()[0][0]
        written = _write(db, outs)
    return Judged(read, searches, dropped, clicks, reworded, bias, documents, len(ids) if target else None, written)


_JOIN = """
CREATE OR REPLACE TABLE grades AS
SELECT grades.* REPLACE (id AS doc) FROM grades JOIN (SELECT unnest(?) AS doc, unnest(?) AS id) USING (doc)
"""


def later_path(out: Path) -> Path:
    """Where the searches after a split go.

    >>> later_path(Path("judgments.tsv.gz")).name
    'judgments.later.tsv.gz'
    """
    stem, dot, suffixes = out.name.partition(".")
    return out.with_name(f"{stem}.later{dot}{suffixes}")


def _check_destinations(outs: list[Path], logs: Logs) -> None:
    check_not_inputs(outs, logs.files)
    for out in outs:
        if out.is_dir():
            raise DssmError(f"{out} is a folder. Give --out a new file.")
        out.parent.mkdir(parents=True, exist_ok=True)


def _mark_later(db: tables.Database, split: datetime.datetime | None, progress: Progress) -> None:
    if not count(db, "searches WHERE time IS NOT NULL AND client IS NOT NULL"):
        progress.note("The log has no timestamp, or no client_id, so reworded queries are not mined.")
    if not count(db, "results WHERE position IS NOT NULL"):
        progress.note("The log has no position, so position bias is not removed.")
    db.execute("ALTER TABLE searches ADD COLUMN later BOOLEAN DEFAULT false")
    if split is None:
        return
    [(first, last)] = db.execute("SELECT min(time), max(time) FROM searches").fetchall()
    if first is None:
        raise DssmError("The log has no timestamp, so it can't be split. Leave out --split.")
    if not first < split <= last:
        raise DssmError(
            f"The log runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}. Give --split a time within."
        )
    db.execute("UPDATE searches SET later = true WHERE time >= ?", [split])


def _write(db: tables.Database, outs: list[Path]) -> list[Written]:
    """Each file appears whole, or not at all."""
    written = []
    for later, out in enumerate(outs):
        rows = f"grades WHERE later = {bool(later)}"
        columns = f"{tables.defused('query')} AS query, {tables.defused('doc')} AS doc_id, grade, frequency, looks"
        with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
            part = Path(scratch, out.name)
            separator = "" if {".csv", ".parquet", ".jsonl"} & {*out.suffixes} else "(HEADER, DELIMITER '\t')"
            db.execute(f"COPY (SELECT {columns} FROM {rows} ORDER BY 1, 3 DESC, 2) TO {tables.text(part)} {separator}")
            part.replace(out)
        written.append(Written(str(out), count(db, f"(SELECT DISTINCT query FROM {rows})"), count(db, rows)))
    return written
