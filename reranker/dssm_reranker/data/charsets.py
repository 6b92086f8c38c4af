"""Turns text that Windows or a spreadsheet saved into UTF-8, which is all that DuckDB reads."""

import codecs
import json
import re
from pathlib import Path

from dssm_reranker.data.places import File
from dssm_reranker.errors import InvalidInput

MAX_BYTES = 200_000_000
"""A file is converted in memory, so a larger one must be in UTF-8 already."""

_NOT_TEXT = re.compile(r"[\0\ufffd]")
_NOT_WESTERN = re.compile(
    r"""
    [\0\ufffd]
    | [À-ÿ]{3}                               # Another alphabet.
    | [ýþðÝÞÐ] | õ(?!e) | º[a-z]{2}          # Turkish, Czech, Baltic, Hungarian and Romanian letters.
    | è[aouáíëk] | [ìù][a-zšž] | ø[áéíì]     # Czech and Croatian: čaj, kůže and dříví are read as èaj, kùže and døíví.
    | [aeiou]æ[aeiu] | [dgklmnprtv]ë[a-z]    # Croatian and Lithuanian: kuća and kėdė are read as kuæa and këdë.
    | [¹³¯¨¦¤¶¬¸ƒ†‡ˆ‰˜][^\W\d] | [^\W\d][¿‚„§Ÿ][^\W\d] | [a-z][ŠŽ]  # Polish, East Asian, and old Mac or DOS letters.
    | [ÂÃÄÅ][¡-¿] | Ã[‰Ÿœ–] | â[€‚„]         # UTF-8 that is damaged.
    """,
    re.VERBOSE,
)
"""Nearly any bytes are valid Windows-1252. This is what text in other code pages turns into."""


def is_utf_8(path: Path) -> bool:
    """Tells whether a file is valid UTF-8."""
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(2**20), b"")
        try:
            return all("\0" not in text for text in codecs.iterdecode(chunks, "utf-8"))
        except UnicodeError:
            return False


def copy_as_utf_8(path: Path, out: Path, name: File) -> None:
    """Copies a file that is not valid UTF-8. Raises `InvalidInput` unless it is in UTF-16 or Windows-1252."""
    content = path.read_bytes()
    # JSON's rule goes by the first bytes alone. Libraries that guess from the letters are often wrong about a table.
    encoding = json.detect_encoding(content)
    is_windows = encoding == "utf-8"
    text = content.decode("cp1252" if is_windows else encoding, errors="replace")

    misread = (_NOT_WESTERN if is_windows else _NOT_TEXT).search(text)
    if misread:
        line = text.count("\n", 0, misread.start()) + 1
        raise InvalidInput(
            f"{name} is not wholly text in UTF-8, UTF-16 or Windows-1252. Line {line:,} seems to be in another code "
            "page, such as Windows-1250 or 1251, or damaged. Save the file as UTF-8."
        )
    out.write_text(text, encoding="utf-8", newline="")
