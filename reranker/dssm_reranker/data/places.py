"""Finds the files that a name stands for: a file, a folder, a pattern, objects in a bucket, or standard input."""

import functools
import glob
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec

from dssm_reranker.errors import InvalidInput

STANDARD_INPUT = ("-", "/dev/stdin")
INDEX_PREFIX = "index:"

_SCHEMES = ("s3", "gs")
"""Each is also the name of the extra that has its library."""
_PIPE_BYTES = 2**16
_EMPTY_BYTES = {".gz": 20}
"""The size of an empty log once logrotate has compressed it."""


@dataclass(frozen=True)
class RemoteFile:
    """A file that has no path on this machine. It has as much of `Path` as the readers need."""

    label: str
    url: str = field(default="", compare=False)
    """Where fsspec opens it."""
    stamp: tuple[int, int] = field(default=(0, 0), compare=False)
    """Its size, and the time of its last change in nanoseconds, when it was listed."""
    has_ended: bool = field(default=False, compare=False)
    """Whether it is known to grow no more."""

    def __str__(self) -> str:
        return self.label

    @property
    def parts(self) -> tuple[str, ...]:
        return PurePosixPath(self.label).parts

    @property
    def name(self) -> str:
        return self.parts[-1]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.label).suffix

    def open(self, mode: str) -> IO[bytes]:
        filesystem, path = _filesystem(self.url)
        file: IO[bytes] = filesystem.open(path, mode)
        return file


File = Path | RemoteFile


def is_local(name: str) -> bool:
    """Tells whether a name is a path or a pattern of paths, and so may be relative."""
    return not (name in STANDARD_INPUT or name.startswith(INDEX_PREFIX) or "://" in name)


def find_files(name: str, *, waits: bool = True) -> list[File]:
    """Lists the files that a name stands for now. Unless it `waits` for its end, standard input goes on growing.

    Raises `InvalidInput` if a bucket can't be listed.
    """
    if name in STANDARD_INPUT:
        return [_spool(sys.stdin, waits).file]
    return [*files_matching([name])] if is_local(name) else [*_objects(name)]


def changed_at(file: File) -> int:
    """Gives the time of a file's last change, in nanoseconds."""
    return file.stat().st_mtime_ns if isinstance(file, Path) else file.stamp[1]


def files_matching(patterns: Iterable[str]) -> list[Path]:
    """Lists the files that some patterns match, and those in a folder that one names.

    An empty one, as a rotation leaves it, is left out.
    """
    matches: set[Path] = set()
    for pattern in patterns:
        for match in map(Path, glob.glob(pattern, recursive=True)):  # noqa: PTH207
            is_named_folder = match.is_dir() and not glob.has_magic(Path(pattern).name.replace("[[]", ""))
            matches.update(_in_folder(match) if is_named_folder else [match])
    return sorted(filter(_has_content, matches))


def _in_folder(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if not _is_bookkeeping(path.relative_to(folder).parts)]


def _is_bookkeeping(parts: Iterable[str]) -> bool:
    """Spark and Hive leave such files as _SUCCESS beside their data, and rsync hides one until it is whole."""
    return any(part.startswith((".", "_")) for part in parts)


def _has_content(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size > _EMPTY_BYTES.get(path.suffix, 0)
    except FileNotFoundError:  # It was rotated away just now.
        return False


def _objects(url: str) -> list[RemoteFile]:
    scheme = url.partition("://")[0]
    if scheme not in _SCHEMES:
        raise InvalidInput(f"A log can't be read from {scheme}://. Give a path, or a URL with s3:// or gs://.")
    try:
        filesystem, path = _filesystem(url)
        listed = filesystem.glob(path, detail=True) if glob.has_magic(path) else filesystem.find(path, detail=True)
    except ImportError as error:
        raise InvalidInput(f"To read {url}, run: pip install 'dssm-rerank[{scheme}]'") from error
    except Exception as error:  # Each store's library has errors of its own.
        raise InvalidInput(f"{url} can't be listed: {error}. Check its name, and your credentials.") from error

    objects = []
    for key, info in sorted(listed.items()):
        is_bookkeeping = not glob.has_magic(path) and _is_bookkeeping(key.removeprefix(path).split("/"))
        if info["type"] == "file" and info["size"] and not is_bookkeeping:
            changed = info.get("LastModified") or info["mtime"]
            stamp = (info["size"], int(changed.timestamp() * 1e9))
            objects.append(RemoteFile(f"{scheme}://{key}", f"{scheme}://{key}", stamp))
    return objects


def _filesystem(url: str) -> tuple[Any, str]:
    # A watcher must see the objects that have come since it last looked.
    filesystem, path = fsspec.url_to_fs(url, use_listings_cache=False)
    return filesystem, path


class _Spool:
    """Keeps standard input in a temporary file, since a log is read more than once."""

    def __init__(self, stream: Any, waits: bool) -> None:
        self._copy = tempfile.NamedTemporaryFile(prefix="dssm-", buffering=0)  # noqa: SIM115
        self._has_ended = waits
        if waits:
            shutil.copyfileobj(stream.buffer, self._copy)
        else:
            threading.Thread(target=self._keep_copying, args=[stream.fileno()], daemon=True).start()

    @property
    def file(self) -> RemoteFile:
        has_ended, status = self._has_ended, os.fstat(self._copy.fileno())
        return RemoteFile("standard input", self._copy.name, (status.st_size, status.st_mtime_ns), has_ended)

    def _keep_copying(self, descriptor: int) -> None:
        # A buffered read holds a lock, which Python would wait for as it exits.
        while block := os.read(descriptor, _PIPE_BYTES):
            self._copy.write(block)
        self._has_ended = True


_spool = functools.cache(_Spool)
