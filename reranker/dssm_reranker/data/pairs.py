"""Two columns of a table as pairs of texts, shuffled on disk and read a slice at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from dssm_encoder.progress import Progress
from dssm_encoder.text.word_hashing import MAX_CHARACTERS
from dssm_encoder.training.example import Pair
from dssm_reranker.data import tables
from dssm_reranker.errors import DssmError


@dataclass(frozen=True)
class PairTable:
    db: tables.Database
    columns: tuple[str, str]
    first: int
    end: int

    def __len__(self) -> int:
        return self.end - self.first

    def read(self, start: int, stop: int) -> list[Pair]:
        bounds = [self.first + start, min(self.first + stop, self.end)]
        return self.db.execute("SELECT query, document FROM pairs WHERE rowid >= ? AND rowid < ?", bounds).fetchall()

    def after(self, count: int) -> Self:
        return replace(self, first=self.first + count)


@contextlib.contextmanager
def open_pairs(path: Path, columns: Sequence[str], seed: int, progress: Progress) -> Iterator[PairTable]:
    """With no `columns`, the table must have just two."""
    progress.advance("Reading pairs", 0, None)
    with tables.database() as db:
        query, document = _two(columns or tables.headers(db, path), path)
        if not columns and max(len(name.split()) for name in (query, document)) > 3:
            progress.note(f"The first row of {path} is taken for a header: {query[:60]!r}, {document[:60]!r}.")
        db.execute("SET memory_limit = '400MB'; SET threads = 2")
        try:
            table = tables.read_table(
                db, path, {"query": [query], "document": [document]}, ("query", "document"), prose=True
            )
        except tables.MissingColumn as error:
            lacking, found = query if error.role == "query" else document, ", ".join(tables.headers(db, path)[:12])
            raise DssmError(f"{path} has no column {lacking!r}. Give --columns two of: {found[:300]}.") from error
        db.execute(
            f"CREATE TABLE pairs AS SELECT query[:{MAX_CHARACTERS}] AS query, document[:{MAX_CHARACTERS}] AS document "
            f"FROM {table.name} WHERE query IS NOT NULL AND document IS NOT NULL ORDER BY hash(row, {seed}), row"
        )
        [(rows, whole)] = db.execute(f"SELECT (SELECT count(*) FROM {table.name}), count(*) FROM pairs").fetchall()
        db.execute(f"DROP TABLE {table.name}; CHECKPOINT; SET memory_limit = '64MB'")
        if whole < 2:
            raise DssmError(
                f"{path} has {whole} rows with both {query!r} and {document!r}. Training needs two or more."
            )
        if rows > whole:
            progress.note(f"{rows - whole:,} rows of {path} have only one of the two texts, and are left out.")
        progress.advance("Reading pairs", whole, whole)
        yield PairTable(db, (query, document), 0, whole)


def _two(names: Sequence[str], path: Path) -> tuple[str, str]:
    if len(names) != 2 or tables.key(names[0]) == tables.key(names[1]):
        raise DssmError(
            f"Pairs need two different columns of {path}, not: {', '.join(names[:12])[:300]}. "
            "Give the file a header, and --columns two of its names: the query's, then the document's."
        )
    return names[0], names[1]
