"""Finds a table's header, and matches its names to the roles that a reader knows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

Roles = Mapping[str, Sequence[str]]
"""For each column that a reader knows, such as `doc_id`, the headers that it goes by. The first is preferred."""

HEAD_LINES = 50
"""A header is looked for in so many lines."""

_SEPARATORS = "\t,;|"
_MAX_CHARACTERS = 100_000
"""Python's CSV parser refuses a value that is much longer."""


@dataclass(frozen=True)
class HeaderLine:
    """A line of a delimited file, taken as its header."""

    number: int
    """From 1."""
    separator: str
    headers: list[str]


def header_key(header: str) -> str:
    """Reduces a header to the form in which it is compared, so that letter case and punctuation don't matter.

    >>> header_key(" Doc-ID ") == header_key("doc_id")
    True
    """
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\W_]+", "", folded)


def header_words(header: str) -> str:
    """Gives a header as words in lower case, without its digits and punctuation.

    >>> header_words("deviceType_2")
    'device type'
    """
    return " ".join(re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", header).lower().split())


def match_roles(headers: Iterable[str], roles: Roles) -> dict[str, str]:
    """Returns the header of each role that the table has."""
    by_key: dict[str, str] = {}
    for header in headers:
        by_key.setdefault(header_key(header), header)

    matched = {}
    for role, names in roles.items():
        present = [key for key in map(header_key, names) if key in by_key]
        if present:
            matched[role] = by_key[present[0]]
    return matched


def find_header_line(head: Sequence[str], roles: Roles) -> HeaderLine:
    """Finds the header among a delimited file's first lines, which may start with a title.

    It is the first line that has the most `roles`, split by the separator that gives the most columns.
    """

    def merit(line: HeaderLine) -> tuple[int, int, int]:
        return len(match_roles(line.headers, roles)), -line.number, len(line.headers)

    return max(_possible_header_lines(head), key=merit)


def guess_headers(head: Sequence[str]) -> list[str]:
    """Finds a delimited file's headers for a reader that knows no names.

    They are the names in the first row that has as many columns as most rows do.
    """
    sample = "\n".join(head)[:_MAX_CHARACTERS]
    sample_lines = [f"{line}\n" for line in sample.split("\n")]

    # If no separator splits the lines, the table has one column.
    best_headers = [next(line for line in head if line.strip())]
    best_share = 0.0
    for separator in _SEPARATORS:
        rows = [row for row in csv.reader(sample_lines, delimiter=separator) if _filled_cells(row)]
        split_rows = [row for row in rows if len(_filled_cells(row)) > 1]
        if not split_rows:
            continue
        [(usual_width, count)] = Counter(map(len, split_rows)).most_common(1)
        share = count / len(rows)
        if share > best_share:
            header_row = next(row for row in split_rows if len(row) == usual_width)
            best_headers = _filled_cells(header_row)
            best_share = share
    return best_headers


def _possible_header_lines(head: Sequence[str]) -> Iterator[HeaderLine]:
    for number, line in enumerate(head, 1):
        if not line.strip():
            continue
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:_MAX_CHARACTERS]], delimiter=separator))
            yield HeaderLine(number, separator, cells)


def _filled_cells(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]
