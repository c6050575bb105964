"""The one reader of users' files: CSV, TSV, JSON, Parquet, xlsx and plain lines."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from drg.data.cells import to_cells, unguard
from drg.data.files import check_size, read_text, reading
from drg.data.json_tables import json_table
from drg.data.names import among, is_usual
from drg.data.tables import Kind, Numbered, TableFile
from drg.data.workbooks import read_sheet
from drg.errors import InputError, SettingError

_KINDS: dict[str, Kind] = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".parquet": "parquet",
}
_DELIMITERS = ",;\t|"
_ID = re.compile(r'"?(?=[\w.-]{0,64}\d)[\w.-]{1,64}"?[,;|]', re.ASCII)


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
        return _tidy(TableFile(path, kind, read_sheet(path, options.sheet)))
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
        elif not (_is_header(header, delimiter or _DELIMITERS, (*named,)) or _have_ids(lines)):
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


def _have_ids(lines: Sequence[str]) -> bool:
    """Whether each line after a possible header starts with an id of its own and a separator."""
    starts = [_ID.match(line) for line in lines[1:] if line.strip()]
    return len(starts) > 1 and len({start[0] for start in starts if start}) == len(starts)


def _is_header(line: str, delimiters: str, named: tuple[str, ...]) -> bool:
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
