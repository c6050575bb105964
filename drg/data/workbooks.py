"""A sheet of an xlsx workbook, as rows of text."""

import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from drg.data.cells import to_cells, unguard
from drg.data.files import check_size, reading
from drg.data.names import is_usual
from drg.data.tables import Numbered
from drg.errors import InputError, SettingError

MAX_CELLS = 20_000_000  # in a sheet, empty ones included
_NARROW = 16  # a sheet's first columns keep their places, even when empty


def read_sheet(path: Path, sheet: str | None) -> list[Numbered]:
    from openpyxl import load_workbook

    with reading(path, "an xlsx workbook", zipfile.BadZipFile, KeyError, SyntaxError, ValueError):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(member.file_size for member in archive.infolist()))
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            pages = {page.title: page for page in book.worksheets}
            wanted = [sheet] if sheet in pages else pages
            filled = {name: cells for name in wanted if (cells := _filled(path, pages[name]))}
    # A sheet of remarks has one column, and no header.
    tables = {name: rows for name, rows in filled.items() if _has_header(rows)}
    filled = filled if sheet or not tables else tables
    if sheet not in filled and (sheet is not None or len(filled) > 1):
        choices = ", ".join(map(str, filled or pages))
        raise SettingError("data.sheet", f"must name a sheet of {path}; choose from {choices}")
    rows = next(iter(filled.values()), {})
    used = {column for cells in rows.values() for column in cells}
    if len(used) == 1:  # where an empty row is an empty text
        rows = {line: rows.get(line, {}) for line in range(min(rows), max(rows) + 1)}
    else:
        used.update(range(min(max(used, default=0), _NARROW)))
    columns = sorted(used)
    return [(line, [cells.get(i, "") for i in columns]) for line, cells in rows.items()]


def _has_header(rows: dict[int, dict[int, str]]) -> bool:
    top = list(islice(rows.values(), 20))
    return any(len(cells) > 1 for cells in top) or any(map(is_usual, top[0].values()))


def _filled(path: Path, page: Any) -> dict[int, dict[int, str]]:
    """Only the cells that hold something, since one stray space can span a sheet's whole area."""
    from openpyxl.utils.escape import unescape

    page.reset_dimensions()  # many writers state a wrong size
    rows, area = {}, 0
    for line, row in enumerate(page.iter_rows(values_only=True), 1):
        if (area := area + len(row) + 1) > MAX_CELLS:
            raise InputError(f"{path} spans over {MAX_CELLS:,} cells; save it as CSV")
        if values := {i: value for i, value in enumerate(row) if value is not None}:
            # Excel saves a carriage return as _x000D_.
            texts = to_cells(unguard(unescape(v)) if type(v) is str else v for v in values.values())
            if any(texts):
                rows[line] = {i: text for i, text in zip(values, texts, strict=True) if text}
    return rows
