"""Turns logs into a judgments file."""

import datetime
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dssm_encoder.progress import SILENT, Progress
from dssm_reranker.clicks.cleaning import Cleaned, check_clicks_remain, clean
from dssm_reranker.clicks.grading import grade
from dssm_reranker.clicks.judged_keys import keys_of_log
from dssm_reranker.clicks.logs.options import Logs, Read
from dssm_reranker.clicks.logs.reading import read_logs
from dssm_reranker.clicks.period import log_times
from dssm_reranker.clicks.position_bias import PositionBias
from dssm_reranker.clicks.usage import mark_recent, measure_usage
from dssm_reranker.cluster.connection import Cluster
from dssm_reranker.cluster.indexes import Selection, resolve
from dssm_reranker.data.database import (
    Database,
    count_rows,
    create_table,
    delete_rows,
    read_column,
    sql_string,
    temporary_database,
)
from dssm_reranker.data.files import COMPRESSIONS
from dssm_reranker.data.formulas import escape_formula_sql
from dssm_reranker.data.judgment_files import Usage
from dssm_reranker.data.outputs import check_not_inputs
from dssm_reranker.errors import InvalidInput

_FORMATS = {".csv": "FORMAT csv, HEADER", ".parquet": "FORMAT parquet", ".jsonl": "FORMAT json"}
"""DuckDB's options for a file with each suffix."""
_TSV = "FORMAT csv, HEADER, DELIMITER '\t'"

# This is `priority_sample`, by how often each query was searched for. Its draw depends on the query alone.
_DRAW_QUERIES = """
CREATE OR REPLACE TABLE judgments AS
WITH priorities AS (
    SELECT topic, max(frequency) / ((hash(topic) + 1.0) / 2 ** 64) AS priority FROM judgments GROUP BY topic
),
least AS (
    SELECT coalesce(max(priority), 0) AS threshold FROM (FROM priorities ORDER BY priority DESC LIMIT 1 OFFSET {most})
)
SELECT judgments.* REPLACE (
    greatest(frequency, ceil(threshold))::BIGINT AS frequency,
    recent_clicks * greatest(1, threshold / frequency) AS recent_clicks
)
FROM judgments JOIN priorities USING (topic), least WHERE priority > threshold
"""

_USE_KEYS = "UPDATE results SET doc = key FROM keys WHERE doc = name AND key <> name"


@dataclass(frozen=True)
class Written:
    """A judgments file that was written, and how much it holds."""

    path: str
    queries: int
    judgments: int


@dataclass(frozen=True)
class Judged:
    """What `judge_clicks` read, left out and wrote."""

    read: list[Read]
    searches: int
    """In the logs, before any were dropped."""
    dropped: dict[str, int]
    """Searches or rows, by reason."""
    clicks: int
    """In the searches that were kept."""
    reworded: int
    """The searches that were paired with a click on their reformulation."""
    bias: PositionBias
    documents: int
    """How many got a grade."""
    in_index: int | None
    """How many of those the index has, if one was given."""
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
    """Grades the results in click logs, and writes them to `out` as judgments.

    Searches from `split` on go to a second file, with `.later` in its name. Given an `index`, only its documents are
    written, by their keys: their values in `id_field`, or else their `_id`s.

    Raises `InvalidInput` if a log is malformed, has no usable click, or doesn't match the index.
    """
    outputs = [out, later_path(out)] if split else [out]
    _prepare_outputs(outputs, logs)
    target = Selection(index, resolve(cluster, index), id_field=id_field) if index else None

    with temporary_database() as db:
        read = read_logs(db, replace(logs, with_revenue=False), cluster, ("query", "doc_id"), progress)
        cleaned = clean(db, read, keep_bots=keep_bots)
        check_clicks_remain(db, cleaned)
        return judge(db, cleaned, cluster, target, out, split=split, progress=progress)


def judge(
    db: Database,
    cleaned: Cleaned,
    cluster: Cluster,
    target: Selection | None,
    out: Path,
    *,
    split: datetime.datetime | None = None,
    most_queries: int | None = None,
    progress: Progress,
) -> Judged:
    """Grades what `clean` has left in the database, and writes the judgments.

    Past `most_queries` it writes a sample, which has the busiest for sure. The others count for those that it leaves.
    """
    progress.advance("Grading", 0, None)
    _note_missing_columns(db, progress)
    _mark_later(db, split)
    if target:
        _use_keys(db, cluster, target)
    mark_recent(db)
    bias, reformulated = grade(db)
    measure_usage(db)
    progress.advance("Grading", 1, 1)

    documents = count_rows(db, "(SELECT DISTINCT doc FROM judgments)")
    if target:
        delete_rows(db, "judgments", "doc NOT IN (SELECT key FROM keys)")
        in_index = count_rows(db, "(SELECT DISTINCT doc FROM judgments)")
    else:
        in_index = None
        progress.note("Without `index`, the log's ids are not checked against your documents.")

    if most_queries and count_rows(db, "(SELECT DISTINCT topic FROM judgments)") > most_queries:
        db.execute(_DRAW_QUERIES.format(most=most_queries))
    [(clicks,)] = db.execute("SELECT sum(clicks) FROM results SEMI JOIN searches USING (search)").fetchall()
    id_field = target.id_field if target else None
    written = [_write_judgments(db, out, id_field, later=False)]
    if split:
        written.append(_write_judgments(db, later_path(out), id_field, later=True))
    return Judged(
        read=cleaned.read,
        searches=cleaned.searches,
        dropped=cleaned.dropped,
        clicks=clicks,
        reworded=reformulated,
        bias=bias,
        documents=documents,
        in_index=in_index,
        written=written,
    )


def later_path(out: Path) -> Path:
    """Names the file that the searches after a split go to.

    >>> later_path(Path("judgments.tsv.gz")).name
    'judgments.later.tsv.gz'
    """
    stem, dot, suffixes = out.name.partition(".")
    return out.with_name(f"{stem}.later{dot}{suffixes}")


def _prepare_outputs(outputs: Sequence[Path], logs: Logs) -> None:
    check_not_inputs(outputs, logs.files)
    for output in outputs:
        if output.is_dir():
            raise InvalidInput(f"{output} is a folder. Give `out` a new file.")
        output.parent.mkdir(parents=True, exist_ok=True)


def _note_missing_columns(db: Database, progress: Progress) -> None:
    if not count_rows(db, "searches WHERE time IS NOT NULL AND client IS NOT NULL"):
        progress.note("The log has no timestamp, or no client_id, so reworded queries are not mined.")


def _mark_later(db: Database, split: datetime.datetime | None) -> None:
    """Fills the column `later` of `searches`, which is true from `split` on."""
    if split is None:
        return
    [(first, last)] = db.execute("SELECT min(time), max(time) FROM searches").fetchall()
    if first is None:
        raise InvalidInput("The log has no timestamp, so it can't be split. Leave out `split`.")
    if not first < split <= last:
        raise InvalidInput(
            f"The log runs from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M}. Give `split` a time within."
        )
    db.execute("UPDATE searches SET later = true WHERE time >= ?", [split])


def _use_keys(db: Database, cluster: Cluster, target: Selection) -> None:
    """Renames the results by their keys, so that variants share their clicks. It lists those in the table `keys`."""
    names = read_column(db, "SELECT DISTINCT doc FROM results SEMI JOIN searches USING (search)")
    keys = keys_of_log(cluster, target, names)
    create_table(db, "keys", name=("VARCHAR", list(keys)), key=("VARCHAR", list(keys.values())))
    db.execute(_USE_KEYS)


def _format_options(out: Path) -> str:
    """Chooses the format by the last suffix, apart from that of a compression."""
    compression = COMPRESSIONS.get(out.suffix.lower())
    suffix = out.with_suffix("").suffix if compression else out.suffix
    options = _FORMATS.get(suffix.lower(), _TSV)
    return f"{options}, COMPRESSION {compression}" if compression else options


def _write_judgments(db: Database, out: Path, id_field: str | None, *, later: bool) -> Written:
    """Writes the grades from one side of the split. The file appears whole, or not at all."""
    rows = f"judgments WHERE later = {later}"
    start, end = log_times(db, f"searches WHERE later = {later}") or ("NULL", "NULL")
    usage = ", ".join(f"round({column}, 3) AS {column}" for column in Usage._fields)
    keyed_by = f", {escape_formula_sql(sql_string(id_field))} AS id_field" if id_field else ""
    judgments = f"""
        SELECT {escape_formula_sql("query")} AS query, {escape_formula_sql("doc")} AS doc_id,
            grade, frequency, round(examinations, 2) AS looks, {usage},
            {start}::BIGINT AS log_start, {end}::BIGINT AS log_end{keyed_by}
        FROM {rows} ORDER BY 1, 3 DESC, 2
    """
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        unfinished = Path(scratch, out.name)
        db.execute(f"COPY ({judgments}) TO {sql_string(unfinished)} ({_format_options(out)})")
        unfinished.replace(out)
    queries = count_rows(db, f"(SELECT DISTINCT query FROM {rows})")
    return Written(str(out), queries, count_rows(db, rows))
