"""Turns the table in an Excel workbook into a CSV file."""

import csv
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from dssm_reranker.data.headers import HEAD_LINES, Roles, match_roles
from dssm_reranker.errors import InvalidInput

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How a workbook starts: as a zip archive, or as the older Excel's file."""
MAX_UNPACKED_BYTES = 500_000_000
ERRORS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!", "#ERROR!")
"""What a cell holds if its formula failed."""

_MAX_CELLS = 100_000_000

_Row = dict[int, str]
"""The cells that are filled, by column."""


def copy_as_csv(path: Path, out: Path, roles: Roles) -> None:
    """Copies a workbook's table. If several sheets are filled, it is the one whose header has some of the `roles`.

    Raises `InvalidInput` if the workbook is damaged, too large or not .xlsx, or if several sheets could be meant.
    """
    try:
        _check_size(path)
        rows = _read_table(path, roles)
    except InvalidInput:
        raise
    except Exception as error:  # The library has no class of its own for a damaged file.
        raise InvalidInput(
            f"{path} can't be read as a workbook. It may be damaged, have a password, or be .xls, .ods or a zip "
            "archive. Save its table as .xlsx or CSV."
        ) from error

    # A column that is empty as far down as a header can be has no name. One stray cell could make thousands of those.
    columns = sorted({column for row in rows[:HEAD_LINES] for column in row})
    with out.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([row.get(column, "") for column in columns] for row in rows)


def _read_table(path: Path, roles: Roles) -> list[_Row]:
    # It is slow to import. The quicker calamine won't do, since it gives a failed formula as an empty cell.
    import openpyxl

    # The library warns of each style and extension that it doesn't know.
    with path.open("rb") as content, warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
        return list(_rows(_sheet_with_the_table(workbook.worksheets, roles, path), path))


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InvalidInput(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Save its table as CSV.")


def _sheet_with_the_table(sheets: list[Any], roles: Roles, path: Path) -> Any:
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and any(_rows(sheet, path))]
    with_a_header = [sheet for sheet in filled if _has_header(_rows(sheet, path), roles)]
    candidates = with_a_header or filled
    if not candidates:
        raise InvalidInput(f"{path} has no sheet with a table. Save its table as CSV.")
    if len(candidates) > 1:
        names = ", ".join(sheet.title for sheet in candidates)
        raise InvalidInput(f"{path} has a table on several sheets: {names}. Save each as a file of its own.")
    return candidates[0]


def _has_header(rows: Iterator[_Row], roles: Roles) -> bool:
    return any(len(match_roles(row.values(), roles)) >= 2 for row in islice(rows, HEAD_LINES))


def _rows(sheet: Any, path: Path) -> Iterator[_Row]:
    # Some programs state a sheet's size wrongly, and the library would stop there.
    sheet.reset_dimensions()
    cells = 0
    for row in sheet.iter_rows(values_only=True):
        cells += len(row) + 1
        if cells > _MAX_CELLS:
            raise InvalidInput(f"{path} has over {_MAX_CELLS:,} cells on a sheet. Save its table as CSV.")
        yield {column: _cell_text(value) for column, value in enumerate(row) if value not in (None, "")}


def _cell_text(value: object) -> str:
    # A spreadsheet keeps every number as a float, and so would make the id 7 into 7.0.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
