"""Reads the requests in a web server's log: in the combined format, in the W3C's, or in a table.

Each form gives SQL for the same columns, all of them text: `address`, `forwarded_for`, `user_agent`, `timestamp`,
`method`, `status`, `url` and `referrer`.
"""

import contextlib
import io
import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import fsspec.compression
import fsspec.utils

from dssm_reranker.clicks.logs.names import REQUEST_ROLES, match_request_columns
from dssm_reranker.data.database import Database, scratch_folder
from dssm_reranker.data.files import Source, lines_sql
from dssm_reranker.data.headers import HEAD_LINES, header_key
from dssm_reranker.data.places import File
from dssm_reranker.data.tables import Layout, copy_table
from dssm_reranker.errors import InvalidInput

FIELDS_DIRECTIVE = "#Fields:"

_HEAD_CHARACTERS = 2**16
_COMBINED_LINE = re.compile(r'[^"]* \[[^\]]*\d\d:\d\d:\d\d[^\]]*\][^"]* "([A-Z]+ |[^"]*" \d{3} )')
_ERROR_LINE = re.compile(r"[\d/]{10} [\d:]{8} \[[a-z]+\] |\[\w{3} \w{3} [^\]]+\] \[\w*:?\w+\] ")
"""The error log of nginx or Apache is in the same folder as its requests, or in the same stream."""

# Splitting is several times as fast as a regular expression. Apache writes a quote as \", and a byte as \xC3.
_COMBINED = r"""
SELECT split_part(string_split(replace(split_part(part[1], ' [', 1), ', ', ','), ' ')[-3:][1], ',', 1) AS address,
    part[8] AS forwarded_for, part[6] AS user_agent, split_part(split_part(part[1], ' [', 2), ']', 1) AS timestamp,
    split_part(part[2], ' ', 1) AS method, split_part(part[3], ' ', 2) AS status,
    split_part(part[2], ' ', 2) AS url, if(len(part) > 4, part[4], NULL) AS referrer, len(part) < 7 AS is_broken
FROM (
    SELECT string_split(
        if(contains(line, '\'), replace(replace(replace(line, '\\', '%5C'), '\"', '%22'), '\x', '%'), line), '"'
    ) AS part FROM ({lines})
)
"""

_W3C_VALUES = """
SELECT CASE
    WHEN contains(line, chr(9)) THEN string_split(replace(line, '"', ''), chr(9))
    WHEN contains(line, ' "') THEN [trim(one, '"') FOR one IN regexp_extract_all(line, '"[^"]*"|[^ ]+')]
    ELSE string_split(line, ' ')
END AS value FROM ({lines})
"""


@dataclass(frozen=True)
class Requests:
    """Some of a log's requests, all in one form."""

    sql: str
    """It selects the module's columns, and `is_broken`."""
    columns: Mapping[str, str]
    """For each role that the log has, its name there."""


def is_access_log(file: Path) -> bool:
    """Tells from its first lines whether a file is a server's: in the combined format, in the W3C's, or of errors."""
    with contextlib.suppress(InvalidInput, FileNotFoundError, IsADirectoryError), _open_text(file, file) as text:
        head = list(islice(iter(lambda: text.readline(_HEAD_CHARACTERS), ""), HEAD_LINES))
        return any(
            line.startswith(FIELDS_DIRECTIVE) or _COMBINED_LINE.match(line) or _ERROR_LINE.match(line) for line in head
        )
    return False


def sift_lines(
    db: Database, files: Mapping[File, Path], literal: str, own_headers: Mapping[str, str]
) -> tuple[list[Requests], dict[File, int]]:
    """Copies the lines that have a `literal`, from where each file's content is. Also gives each one's number of lines.

    Files of one form are read together, since a CDN writes thousands of small ones.
    """
    copies: dict[tuple[str, ...], Path] = {}
    lengths = {}
    for name, content in files.items():
        lengths[name] = 0
        with _open_text(name, content) as text:
            fields: tuple[str, ...] | None = ()
            while fields is not None:
                copy = copies.setdefault(fields, scratch_folder(db) / uuid.uuid4().hex)
                with copy.open("a", encoding="utf-8") as out:
                    fields, lines = _copy_until_new_fields(text, out, literal)
                lengths[name] += lines

    forms = []
    for fields, copy in copies.items():
        lines_of_copy = lines_sql(Source(copy, copy))
        if fields:
            forms.append(_w3c(lines_of_copy, fields, own_headers))
        elif copy.stat().st_size:
            forms.append(Requests(_COMBINED.format(lines=lines_of_copy), {}))
    return forms, lengths


def requests_of_table(db: Database, layout: Layout, own_headers: Mapping[str, str]) -> tuple[Requests, str]:
    """Copies a table that has a row for each request. Also gives the copy's name."""
    columns = match_request_columns(layout.headers, own_headers)
    table = copy_table(db, layout, columns)
    # A server may log each header as a list of its values.
    values = {role: f"({role}::JSON ->> 0)" if role in table.lists else role for role in columns}
    if header_key(columns["url"].rpartition(".")[2]) == "request":  # It may be a whole line: GET /search HTTP/1.1
        values["method"] = values.get("method", "nullif(regexp_extract(url, '^([A-Z]+) ', 1), '')")
        values["url"] = r"regexp_replace(url, '^[A-Z]+ | HTTP/[\d.]+$', '', 'g')"
    return Requests(_select(values, table.name, "false", layout.headers), columns), table.name


def _copy_until_new_fields(text: IO[str], out: IO[str], literal: str) -> tuple[tuple[str, ...] | None, int]:
    """A W3C log names its fields anew when its server restarts. Gives those, or None at the end, and the lines read."""
    lines = 0
    with contextlib.suppress(EOFError):  # A compressed stream that is still being written ends early.
        for line in text:
            if line[0] == "#":
                if line.startswith(FIELDS_DIRECTIVE):
                    return tuple(line.removeprefix(FIELDS_DIRECTIVE).split()), lines
            elif not _ERROR_LINE.match(line):
                lines += 1
                if literal in line.lower():
                    out.write(line.strip() + "\n")
    return None, lines


def _w3c(lines: str, fields: Sequence[str], own_headers: Mapping[str, str]) -> Requests:
    columns = match_request_columns(fields, own_headers)
    values = {role: f"value[{fields.index(header) + 1}]" for role, header in columns.items()}
    rows = f"({_W3C_VALUES.format(lines=lines)})"
    return Requests(_select(values, rows, f"len(value) <> {len(fields)}", fields), columns)


def _select(values: Mapping[str, str], rows: str, is_broken: str, headers: Sequence[str]) -> str:
    """Puts together a time, and a URL, that are logged in two parts."""
    parts = {role: values.get(role, "NULL::VARCHAR") for role in REQUEST_ROLES}
    date, url, parameters = parts.pop("date"), parts["url"], f"nullif({parts.pop('parameters')}, '-')"
    time = parts["timestamp"]
    parts["timestamp"] = f"if({time} LIKE '__:__%', {date} || ' ' || {time}, coalesce({time}, {date}))"
    parts["url"] = f"if(contains({url}, '?'), {url}, concat_ws('?', {url}, ltrim({parameters}, '?')))"
    if any(header.startswith("x-edge-") for header in headers):  # CloudFront encodes what is encoded already.
        for role in ("url", "referrer", "user_agent"):
            parts[role] = rf"regexp_replace({parts[role]}, '%25([0-9A-Fa-f]{{2}})', '%\1', 'g')"
    selected = ", ".join(f"{value} AS {role}" for role, value in parts.items())
    return f"SELECT {selected}, {is_broken} AS is_broken FROM {rows}"


@contextlib.contextmanager
def _open_text(name: File, content: Path) -> Iterator[IO[str]]:
    """A server logs whatever bytes it is sent, so one that is not text must stop nothing."""
    decompress = fsspec.compression.compr[fsspec.utils.infer_compression(content.name)]
    with content.open("rb") as file:
        try:
            stream = decompress(file, mode="rb")
            encoding = json.detect_encoding(stream.read(4))
            stream.seek(0)
            yield io.TextIOWrapper(stream, encoding, errors="replace")
        except Exception as error:  # Each compression has errors of its own.
            raise InvalidInput(f"{name} can't be read: {error}.") from error
