"""The one reader of users' files: CSV, TSV, JSON, Parquet, xlsx and plain lines."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from drg.data.cells import to_cells, unguard
from drg.data.files import check_size, read_text, reading
from drg.data.json_tables import json_table
from drg.data.names import among, is_usual
from drg.data.tables import Kind, Numbered, TableFile
from drg.errors import InputError, SettingError

MAX_CELLS = 20_000_000  # in a sheet, empty ones included

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".parquet": "parquet",
}
_DELIMITERS = ",;\t|"
_NARROW = 16  # a sheet's first columns keep their places, even when empty


@dataclass(frozen=True)
class FileOptions:
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None

    def refuse_unused(self, kinds: Collection[Kind]) -> None:
        """Each option must apply to one of the files that are read."""
        for key, applies, what in (
            ("encoding", {"delimited", "json", "lines"}, "a text file"),
            ("delimiter", {"delimited"}, "a table in a text file, such as CSV"),
            ("sheet", {"workbook"}, "an xlsx workbook"),
        ):
            if getattr(self, key) != getattr(FileOptions, key) and applies.isdisjoint(kinds):
                raise SettingError(f"data.{key}", f"has no effect: no file is {what}")


def kind_of(path: Path) -> Kind | None:
    """What the file's name says that it is."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} cannot be read; save it as .xlsx or .csv")
    return _KINDS.get(suffix)


def read_table(
    path: Path,
    options: FileOptions,
    *,
    split: str | None = None,
    named: Sequence[str] | None = None,
    tabs: bool = False,
) -> TableFile:
    """With `named`, the columns that were asked for, a text file may also be plain lines.

    `tabs` says that such lines may hold tabs, as between a study's image files.
    """
    kind = kind_of(path)
    if kind == "workbook":
        return _tidy(TableFile(path, kind, _workbook(path, options.sheet)))
    if kind == "parquet":
        return _tidy(TableFile(path, kind, list(_parquet(path))))
    text = read_text(path, options.encoding)
    if kind == "json" or (kind is None and re.match(r'\s*(\[\s*)?\{\s*"', text)):
        return _tidy(json_table(path, text, split))
    delimiter = options.delimiter and options.delimiter.replace(r"\t", "\t")  # as a shell passes it
    if kind is None and named is not None:
        lines = plain_lines(path, text)
        header = next(filter(str.strip, lines), "")
        if among(header, (*named,)) or is_usual(header):
            rows = list(enumerate(([line.strip()] for line in lines), 1))
            return _tidy(TableFile(path, "delimited", rows))
        if is_tabbed(lines) and not tabs:
            delimiter = delimiter or "\t"
        elif not _starts_table(header, delimiter or _DELIMITERS, (*named,)):
            numbered = enumerate(([line.strip()] for line in lines), 1)
            return TableFile(path, "lines", [(0, ["text"]), *numbered])
    return _tidy(TableFile(path, "delimited", list(_delimited(path, text, delimiter))))


def plain_lines(path: Path, text: str) -> list[str]:
    if re.match(r"(\w+  +\w.*\n-+  -|\| .*\n\| -|\\begin\{tabular)", text):
        raise InputError(f"{path} is a table laid out for people; write it with --format csv")
    return text.removesuffix("\n").split("\n") if text else []


def is_tabbed(lines: Iterable[str]) -> bool:
    """Whether tabs part the lines into cells. A report may hold a stray one."""
    filled = [line for line in lines if line.strip()]
    inner = sum("\t" in line.strip() for line in filled)
    return 2 * inner > len(filled) or (inner > 0 and all("\t" in line for line in filled))


def _starts_table(line: str, delimiters: str, named: tuple[str, ...]) -> bool:
    if re.fullmatch(r"\d+,\d+ \d[\d ,]*", line):  # GAIIC's rows have no header
        return True
    cells = [cell.strip('" ') for cell in re.split(f"[{re.escape(delimiters)}]", line)]
    known = [is_usual(cell) or among(cell, named) for cell in cells]
    # "FINDINGS; the lungs are clear." is a report.
    return any(known) and all(len(c.split()) <= 3 and not c.endswith(".") for c in cells)


def _tidy(table: TableFile) -> TableFile:
    numbered: list[Numbered] = []
    for line, cells in table.numbered:
        # In a table of one column, an empty cell is an empty text and not a blank row.
        if any(cells) or (numbered and len(cells) == len(numbered[0][1]) == 1):
            numbered.append((line, cells))
    if not numbered:
        raise InputError(f"{table.path} is empty")
    return TableFile(table.path, table.kind, numbered, table.unit)


def _delimited(path: Path, text: str, delimiter: str | None) -> Iterator[Numbered]:
    if stated := re.match(r"sep=(.)(?=\n)", text):  # a first line that Excel reads
        text, delimiter = text[stated.end() :], delimiter or stated[1]
    if delimiter is None:
        try:
            # Only the first line: reports are full of commas and semicolons.
            first = text[:10_000].lstrip("\n").partition("\n")[0]
            delimiter = csv.Sniffer().sniff(first, _DELIMITERS).delimiter
        except csv.Error:
            delimiter = "\t" if ".tsv" in path.name.lower() else ","
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise SettingError("data.delimiter", 'must be one character, such as ";" or "\\t"')
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [(unguard(cell) if cell[:1] == "'" else cell).strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line} has a stray quote or an overlong cell ({error}); "
            "a quote inside a quoted cell is written twice"
        ) from None


def _parquet(path: Path) -> Iterator[Numbered]:
    import pyarrow
    from pyarrow import parquet

    with reading(path, "a Parquet file", pyarrow.ArrowException), path.open("rb") as file:
        source = parquet.ParquetFile(file)
        groups = map(source.metadata.row_group, range(source.num_row_groups))
        check_size(path, sum(group.total_byte_size for group in groups))
        table = source.read().flatten()
    columns = [to_cells(column.to_pylist()) for column in table.columns]
    yield 1, table.column_names
    yield from enumerate(map(list, zip(*columns, strict=True)), 2)


def _workbook(path: Path, sheet: str | None) -> list[Numbered]:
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
