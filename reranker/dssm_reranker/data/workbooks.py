"""Turns the table in a spreadsheet's workbook into a CSV file."""

import csv
import zipfile
from pathlib import Path

import python_calamine as calamine

from dssm_reranker.data.headers import HEAD_LINES, Roles, match_roles
from dssm_reranker.errors import InvalidInput

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
"""How a workbook starts: as a zip archive, or as the older Excel's file."""
MAX_UNPACKED_BYTES = 500_000_000


def copy_as_csv(path: Path, out: Path, roles: Roles) -> None:
    """Copies a workbook's table. If several sheets are filled, it is the one whose header has some of the `roles`.

    Raises `InvalidInput` if the workbook is damaged or too large, or if several sheets could be meant.
    """
    try:
        _check_size(path)
        with path.open("rb") as content, calamine.load_workbook(content) as workbook:
            sheets = _sheets_with_a_table(workbook, roles)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise InvalidInput(f"{path} can't be read as a workbook ({error}). Save its table as CSV.") from error
    if not sheets:
        raise InvalidInput(f"{path} is empty.")
    if len(sheets) > 1:
        names = ", ".join(sheet.name for sheet in sheets)
        raise InvalidInput(f"{path} has a table on several sheets: {names}. Save each as a file of its own.")

    with out.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_cell_text, row) for row in sheets[0].iter_rows())


def _check_size(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InvalidInput(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**6} MB. Save its table as CSV.")


def _sheets_with_a_table(workbook: calamine.CalamineWorkbook, roles: Roles) -> list[calamine.CalamineSheet]:
    visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, visible) if sheet.height]
    with_a_header = [sheet for sheet in filled if _has_header(sheet, roles)]
    return with_a_header or filled


def _has_header(sheet: calamine.CalamineSheet, roles: Roles) -> bool:
    return any(len(match_roles(map(str, row), roles)) >= 2 for row in sheet.to_python(nrows=HEAD_LINES))


def _cell_text(value: object) -> str:
    # A spreadsheet keeps every number as a float, and so would make the id 7 into 7.0.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
