"""Follows log files as they grow and rotate, and copies out the lines that are new.

A file is known by its content, so it may be renamed or compressed. To read a line twice does no harm, since batch.py
knows each event by its own content.
"""

import contextlib
import glob
import gzip
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, cast

from pydantic import BaseModel

from dssm_reranker.clicks.logs.requests import FIELDS_DIRECTIVE
from dssm_reranker.data.places import File, RemoteFile
from dssm_reranker.errors import InvalidInput

_SAMPLE_LINES = 200
"""A copy starts with these of the file's first lines, by which its header and its spellings are told."""
_MARK_BYTES = 1024
_OVERLAP_BYTES = 2**18
"""Rows that have no id are told from their twins by counting them, so those of one time must be read together."""
_SETTLED_SECONDS = 600
"""If a file has not changed for this long, a last line with no end is taken to be whole."""
_BLOCK_BYTES = 2**20


class Cursor(BaseModel):
    """Says how far one file has been read."""

    path: File
    stamp: tuple[int, int]
    """Its size, and the time of its last change in nanoseconds."""
    offset: int = 0
    """In its uncompressed bytes. It is 0 for a file that must be read whole each time."""
    head: int = 0
    tail: int = 0
    """The checksums of its first bytes, and of those before the offset."""
    is_waiting: bool = False
    """Whether its last line has been left for later."""
    roles: tuple[str, ...] = ()
    """Those of its columns."""
    is_rotated: bool = False
    """Whether it is followed under a name that `logs` doesn't match."""
    fields: str = ""
    """In a W3C log, the last line that named the fields. It holds for those that follow."""


@dataclass
class Followed:
    """The files to read, and the cursors to keep if that goes well."""

    cursors: dict[File, Cursor] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)
    copies: dict[File, Path] = field(default_factory=dict)
    """A file that has no lines, such as a workbook, is read in place."""

    def put_off_young_files(self) -> bool:
        """Leaves for later the files that have few lines and may still grow. Tells whether there were any."""
        young = [
            path
            for path in self.files
            if path in self.copies and not _has_settled(self.cursors[path]) and _is_short(self.copies[path])
        ]
        for path in young:
            self.files.remove(path)
            del self.cursors[path]
        return bool(young)


def follow(files: Sequence[File], cursors: Sequence[Cursor], scratch: Path, *, whole: bool = False) -> Followed:
    """Finds what is new in some files. With `whole`, each that has changed is taken from its start."""
    # A remote file has the stamp of its listing, so a cursor needs the one that was listed just now.
    matched = {path: path for path in files}
    cursors = [one for one in cursors if one.path in matched or isinstance(one.path, Path)]
    cursors = [one.model_copy(update={"path": matched.get(one.path, one.path)}) for one in cursors]
    unchanged = {one.path: one for one in cursors if (one.path in matched or one.is_rotated) and _is_unchanged(one)}
    moved_on = [one for one in cursors if one.path not in unchanged and one.offset]
    grown = [one for one in moved_on if not _may_be_mended(one)]
    followed = Followed(cursors=dict(unchanged))
    for path in files:
        if path not in unchanged:
            _take(followed, path, grown, scratch, whole=whole)
    for cursor in moved_on:
        _take_rotated(followed, cursor, scratch, whole=whole)

    # Searches and their clicks may be in files of two kinds, neither of which can be read without the other.
    kinds = {followed.cursors[path].roles for path in followed.files}
    others = {cursor.roles: cursor for cursor in unchanged.values() if _may_need_another(cursor)}
    for roles, cursor in others.items():
        if kinds and roles not in kinds:
            _take(followed, cursor.path, [cursor], scratch, whole=False)
    return followed


def _may_need_another(cursor: Cursor) -> bool:
    return "query_id" in cursor.roles or ("query" in cursor.roles) != ("doc_id" in cursor.roles)


def _is_unchanged(cursor: Cursor) -> bool:
    return _stamp(cursor.path) == cursor.stamp and not (cursor.is_waiting and _has_settled(cursor))


def _may_be_mended(cursor: Cursor) -> bool:
    """A file that has changed and kept its size may differ only in the middle, which no checksum covers."""
    size, changed = _stamp(cursor.path)
    return size == cursor.stamp[0] and changed != cursor.stamp[1]


def _has_settled(cursor: Cursor) -> bool:
    has_ended = isinstance(cursor.path, RemoteFile) and cursor.path.has_ended
    return has_ended or time.time() - cursor.stamp[1] / 1e9 > _SETTLED_SECONDS


def _is_short(path: Path) -> bool:
    with path.open("rb") as file:
        return len(list(islice(file, _SAMPLE_LINES))) < _SAMPLE_LINES


def _stamp(path: File) -> tuple[int, int]:
    if isinstance(path, RemoteFile):
        return path.stamp
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _take_rotated(followed: Followed, cursor: Cursor, scratch: Path, *, whole: bool) -> None:
    """A file may get its last lines, and then a name that `logs` doesn't match, such as clicks.csv.1."""
    if isinstance(cursor.path, RemoteFile):
        return
    # Little more than a header would be found in other logs too.
    prefix = cursor.path.name.partition(".")[0] if cursor.offset > _MARK_BYTES else cursor.path.name
    for sibling in sorted(cursor.path.parent.glob(f"{glob.escape(prefix)}*")):
        is_dropped = sibling == cursor.path and not cursor.is_rotated
        if sibling in followed.cursors or is_dropped or not sibling.is_file() or _stamp(sibling)[1] < cursor.stamp[1]:
            continue
        with contextlib.suppress(OSError, zlib.error), _open(sibling) as file:
            if _goes_on_from(file, cursor):
                _take(followed, sibling, [cursor], scratch, whole=whole)
        if sibling in followed.cursors:
            followed.cursors[sibling].is_rotated = True


def _take(followed: Followed, path: File, known: Sequence[Cursor], scratch: Path, *, whole: bool) -> None:
    cursor = Cursor(path=path, stamp=_stamp(path))
    copy = scratch / uuid.uuid4().hex
    try:
        with _open(path) as file:
            if _has_lines(path, _bytes_before(file, _MARK_BYTES)):
                earlier = None if whole else next((one for one in known if _goes_on_from(file, one)), None)
                cursor = _copy_lines(file, copy, cursor, earlier, takes_last=_has_settled(cursor) and not whole)
                followed.copies[path] = copy
    except FileNotFoundError:  # It was rotated away just now, and is followed under its new name.
        return
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InvalidInput(f"{path} is damaged: {error}. Mend that.") from error
    except PermissionError as error:
        raise InvalidInput(f"{path} can't be read: {error.strerror}.") from error
    followed.cursors[path] = cursor
    if path not in followed.copies or copy.stat().st_size:
        followed.files.append(path)


@contextlib.contextmanager
def _open(path: File) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        yield cast(IO[bytes], gzip.open(file)) if path.suffix.lower() == ".gz" else file  # noqa: SIM115


def _has_lines(path: File, start: bytes) -> bool:
    """False for Parquet, a workbook, UTF-16, zstd, and JSON that is not one record on each line."""
    first_line, line_end, _ = start.removeprefix(b"\xef\xbb\xbf").lstrip().partition(b"\n")
    is_open = first_line.startswith(b"{") and line_end and not first_line.rstrip().endswith(b"}")
    is_one_value = first_line.startswith(b"[") or is_open
    is_binary = b"\0" in start or start.startswith(b"PAR1") or path.suffix.lower() in (".zst", ".bz2", ".xz")
    return not (is_one_value or is_binary)


def _goes_on_from(file: IO[bytes], cursor: Cursor) -> bool:
    return (
        zlib.crc32(_bytes_before(file, min(cursor.offset, _MARK_BYTES))) == cursor.head
        and zlib.crc32(_bytes_before(file, cursor.offset)) == cursor.tail
    )


def _bytes_before(file: IO[bytes], offset: int) -> bytes:
    start = max(offset - _MARK_BYTES, 0)
    with contextlib.suppress(EOFError):
        file.seek(start)
        return file.read(offset - start)
    return b""


def _copy_lines(file: IO[bytes], copy: Path, cursor: Cursor, earlier: Cursor | None, *, takes_last: bool) -> Cursor:
    """Copies the whole lines that come after an `earlier` cursor, and returns one that is past them."""
    with copy.open("wb") as out:
        file.seek(0)
        if earlier:
            with contextlib.suppress(EOFError):
                out.writelines(line for line in islice(file, _SAMPLE_LINES) if line.endswith(b"\n"))
        offset = max(_start_of_rest(file, earlier) if earlier else 0, out.tell())
        file.seek(offset)
        fields = earlier.fields if earlier else ""
        out.write(fields.encode())

        unfinished = b""
        for block in _blocks(file):
            lines, line_end, unfinished = (unfinished + block).rpartition(b"\n")
            offset += out.write(lines + line_end)
            fields = _last_fields(lines) or fields
        # With no line feed at all, it is one JSON value, or has the line ends of an old Mac.
        takes_last = takes_last or (not offset and (b"\r" in unfinished or unfinished.rstrip().endswith(b"}")))
        if takes_last:
            out.write(unfinished)

    head, tail = (zlib.crc32(_bytes_before(file, end)) for end in (min(offset, _MARK_BYTES), offset))
    is_waiting = bool(unfinished) and not takes_last and not _has_settled(cursor)
    progress = {"offset": offset, "head": head, "tail": tail, "is_waiting": is_waiting, "fields": fields}
    return cursor.model_copy(update=progress | {"roles": earlier.roles if earlier else ()})


def _last_fields(lines: bytes) -> str:
    start = lines.rfind(FIELDS_DIRECTIVE.encode())
    starts_a_line = start == 0 or (start > 0 and lines[start - 1 : start] == b"\n")
    return lines[start:].partition(b"\n")[0].decode(errors="replace") + "\n" if starts_a_line else ""


def _start_of_rest(file: IO[bytes], earlier: Cursor) -> int:
    if not {"query_id", "client_id"}.isdisjoint(earlier.roles):
        return earlier.offset
    file.seek(max(earlier.offset - _OVERLAP_BYTES, 0))
    return file.tell() + len(file.readline()) if file.tell() else 0


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """A gzip stream that is still being written ends early."""
    read = file.read1 if isinstance(file, gzip.GzipFile) else file.read
    with contextlib.suppress(EOFError):
        while block := read(_BLOCK_BYTES):
            yield block
