"""Spreadsheets for people to fill in, in which every cell is text."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from drg.data.cells import guard
from drg.errors import InputError

SUFFIXES = (".xlsx", ".csv")
_LONGEST = 32_767  # characters in a cell of Excel's


def write_sheet(
    path: Path,
    records: Sequence[Mapping[str, str]],
    *,
    choices: Mapping[str, Sequence[str]] | None = None,
    remarks: Sequence[str] = (),
) -> None:
    """A new file, for its owner alone. Only a workbook has `choices` by column, and `remarks`."""
    rows = [list(records[0]), *(list(record.values()) for record in records)]
    if path.suffix.lower() == ".csv":
        text = io.StringIO()
        csv.writer(text).writerows(map(guard, row) for row in rows)
        content = text.getvalue().encode("utf-8-sig")  # or Excel guesses another encoding
    else:
        content = _workbook(rows, choices or {}, remarks)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600, exist_ok=False)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _workbook(
    rows: list[list[str]], choices: Mapping[str, Sequence[str]], remarks: Sequence[str]
) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "cases", "B2"
    for number, texts in enumerate(zip(*rows, strict=True), 1):
        for line, text in enumerate(texts, 1):
            text = (
                ILLEGAL_CHARACTERS_RE.sub(" ", text).replace("\uffff", " ").replace("\ufffe", " ")
            )
            cell = sheet.cell(line, number)
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            cell.font = Font(name="Calibri", size=11, bold=line == 1)
            if text:
                cell.value = text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"
                # The prefix keeps it text after it has been edited, too.
                cell.data_type, cell.quotePrefix = "s", True
        letter = cell.column_letter
        sheet.column_dimensions[letter].width = 45 if max(map(len, texts)) > 12 else 14
        if options := choices.get(texts[0]):
            menu = DataValidation("list", formula1=f'"{",".join(options)}"', allow_blank=True)
            menu.add(f"{letter}2:{letter}{len(rows)}")
            sheet.add_data_validation(menu)
    if remarks:
        page = book.create_sheet("instructions")
        for remark in remarks:
            page.append([remark])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
