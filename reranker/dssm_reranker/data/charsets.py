"""Turns text that Windows or a spreadsheet saved into UTF-8, which is all that DuckDB reads."""

import codecs
import re
from pathlib import Path

import charset_normalizer

from dssm_reranker.errors import InvalidInput

MAX_BYTES = 200_000_000
"""A file is converted in memory, so a larger one must be in UTF-8 already."""

_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "cp1252"]
"""Given every encoding to choose from, the library takes Western text for Czech."""

_UTF_8_LETTER = re.compile(rb"[\xc3\xd0\xd1][\x80-\xbf]|[\xe2\xe3][\x80-\xbf]{2}")


def is_utf_8(path: Path) -> bool:
    """Tells whether a file is valid UTF-8. The library isn't asked, since it takes some such files for Windows-1252."""
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(2**20), b"")
        try:
            return all("\0" not in text for text in codecs.iterdecode(chunks, "utf-8"))
        except UnicodeError:
            return False


def copy_as_utf_8(path: Path, out: Path) -> None:
    """Copies a file in UTF-16 or Windows-1252. Raises `InvalidInput` if it is in neither."""
    content = path.read_bytes()
    match = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    # A damaged UTF-8 file is valid Windows-1252 too, with other letters.
    if match is None or (match.encoding == "cp1252" and _UTF_8_LETTER.search(content)):
        raise InvalidInput(f"{path} is not wholly text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    out.write_text(str(match), encoding="utf-8", newline="")
