"""Two columns of a table as pairs of texts, shuffled on disk and read a slice at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from dssm_encoder.progress import Progress
from dssm_encoder.text.word_hashing import MAX_CHARACTERS
from dssm_encoder.training.example import Pair
from dssm_reranker.data.database import Database, count_rows, temporary_database
from dssm_reranker.data.files import Source, open_source
from dssm_reranker.data.headers import header_key
from dssm_reranker.data.tables import MissingColumn, Table, list_headers, read_headers, read_table
from dssm_reranker.errors import InvalidInput

_MAX_HEADER_WORDS = 3
"""A longer header is more likely the first pair of a file that has none."""


@dataclass(frozen=True)
class PairTable:
    """The shuffled pairs from row `first` up to row `end`."""

    db: Database
    columns: tuple[str, str]
    """The headers of the queries and of the documents."""
    first: int
    end: int

    def __len__(self) -> int:
        return self.end - self.first

    def read(self, start: int, stop: int) -> list[Pair]:
        """Returns the pairs from `start` up to `stop`, as a slice of a list would."""
        start_row = self.first + start
        stop_row = min(self.first + stop, self.end)
        select = "SELECT query, document FROM pairs WHERE rowid >= ? AND rowid < ?"
        return self.db.execute(select, [start_row, stop_row]).fetchall()

    def after(self, count: int) -> Self:
        """Returns the same table without its first `count` pairs."""
        return replace(self, first=self.first + count)


@contextlib.contextmanager
def open_pairs(path: Path, columns: Sequence[str], seed: int, progress: Progress) -> Iterator[PairTable]:
    """Opens a table as pairs of a query and a document, in an order that `seed` decides.

    `columns` names the queries' column and then the documents'. With no `columns`, the table must have just two.
    Raises `InvalidInput` if it lacks those columns, or has fewer than two whole pairs.
    """
    progress.advance("Reading pairs", 0, None)
    with temporary_database() as db:
        source = open_source(db, path, {header: [header] for header in columns})
        query, document = _two_headers(columns or read_headers(db, source), path)
        longest_header = max(len(query.split()), len(document.split()))
        if not columns and longest_header > _MAX_HEADER_WORDS:
            progress.note(f"The first row of {path} is taken for a header: {query[:60]!r}, {document[:60]!r}.")

        db.execute("SET memory_limit = '400MB'; SET threads = 2")
        table = _read_columns(db, source, query, document)
        db.execute(
            f"CREATE TABLE pairs AS SELECT query[:{MAX_CHARACTERS}] AS query, document[:{MAX_CHARACTERS}] AS document "
            f"FROM {table.name} WHERE query IS NOT NULL AND document IS NOT NULL ORDER BY hash(row, {seed}), row"
        )
        rows = count_rows(db, table.name)
        pairs = count_rows(db, "pairs")
        # From here on only slices are read, and training needs the memory.
        db.execute(f"DROP TABLE {table.name}; CHECKPOINT; SET memory_limit = '64MB'")

        if pairs < 2:
            raise InvalidInput(
                f"{path} has {pairs} rows with both {query!r} and {document!r}. Training needs two or more."
            )
        if rows > pairs:
            progress.note(f"{rows - pairs:,} rows of {path} have only one of the two texts, and are left out.")
        progress.advance("Reading pairs", pairs, pairs)
        yield PairTable(db, (query, document), 0, pairs)


def _two_headers(headers: Sequence[str], path: Path) -> tuple[str, str]:
    if len(headers) != 2 or header_key(headers[0]) == header_key(headers[1]):
        raise InvalidInput(
            f"Pairs need two different columns of {path}, not: {list_headers(headers)}. "
            "Give the file a header, and `columns` two of its names: the query's, then the document's."
        )
    return headers[0], headers[1]


def _read_columns(db: Database, source: Source, query: str, document: str) -> Table:
    roles = {"query": [query], "document": [document]}
    try:
        return read_table(db, source, roles, required=tuple(roles), prose=True)
    except MissingColumn as error:
        [lacking] = roles[error.role]
        found = list_headers(read_headers(db, source))
        raise InvalidInput(f"{source.path} has no column {lacking!r}. Give `columns` two of: {found}.") from error
