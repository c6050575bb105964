"""Single files outside a grid: inputs to write reports for, and reports to learn words from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drg.data import names, rows
from drg.data.formats import gaiic
from drg.data.parsing import FileOptions, read_table
from drg.data.rows import Row
from drg.data.samples import BOTH, TEXT, Reads, Sample
from drg.data.tables import Kind, TableFile
from drg.errors import InputError


@dataclass(frozen=True)
class Inputs:
    samples: tuple[Sample, ...]
    kind: Kind
    summary: str  # what was read, for the user


@rows.in_bulk()
def read_inputs(
    path: Path,
    options: FileOptions,
    *,
    reads: Reads = TEXT,
    source_columns: Sequence[str] = (),
    image_columns: Sequence[str] = (),
    id_column: str | None = None,
    images: Path | None = None,
    grid: Mapping[str, Any] | None = None,
) -> Inputs:
    """Every input of a file, in order. The columns default to those of `grid`, a `data` section."""
    grid = grid or {}
    own = _listed(grid.get("source")) if reads.text else []
    own_views = _listed(grid.get("image")) if reads.images else []
    own_id = _listed(grid.get("id"))
    asked = [*(source_columns or own), *(image_columns or own_views)]
    asked += _listed(id_column) or own_id
    table = read_table(path, options, split="test", named=asked, tabs=reads.images)
    if reads == BOTH and table.kind == "lines":
        raise InputError(f"this model reads {reads}, so {path} must be a table with a header")
    is_gaiic = grid.get("format") == "gaiic"
    if not reads.images and gaiic.recognises(table, headed=is_gaiic):
        table, is_gaiic = gaiic.with_names(table, "description"), True
        own = [name for name in own if name.lower() in gaiic.SOURCES] or ["description"]
    source = _choose(table, names.SOURCE, source_columns, own) if reads.text else []
    views = _choose(table, names.IMAGE, image_columns, own_views) if reads.images else []
    ids = None if id_column else table.find(*own_id)
    ids = table.choose_id(id_column) if ids is None else ids
    files = None
    if views:
        files = rows.image_files(table, views, images or _image_folder(table, views[0]))
    between = gaiic.BETWEEN if is_gaiic else " "
    found = rows.table_rows(table, ids=ids, source=source, images=files, between=between)
    found = rows.numbered(trimmed(found, path))
    rows.check(found, path)
    for row in found:
        if not (row.images if reads.images else row.source):
            raise table.error(row.place, "has no input; fill it in or delete it")
    summary = f"Read {len(found):,} inputs of {path}: {origin(table, [*views, *source])}, "
    summary += "numbered from 1." if ids is None else f"with the ids in {table.names[ids]}."
    return Inputs(rows.to_samples(found), table.kind, summary)


@rows.in_bulk()
def read_reports(
    path: Path, options: FileOptions, split: str, column: str | None = None
) -> tuple[list[str], str]:
    """A file's reports, or those of one split of an annotation.json; and what was read."""
    table, chosen = open_texts(path, options, names.REFERENCE, split, column, lenient=True)
    texts = [row.target for row in trimmed(rows.table_rows(table, target=[chosen]), path)]
    return texts, f"Read {len(texts):,} {split} reports of {path}: {origin(table, [chosen])}."


def open_texts(
    path: Path,
    options: FileOptions,
    role: names.Role,
    split: str,
    column: str | None,
    *others: str | None,
    lenient: bool = False,
) -> tuple[TableFile, int]:
    """A file of outputs or reports, and its column of them. `others` are also to be read.

    A `lenient` file may lack `column`, which was named for another file.
    """
    asked = [name for name in (column, *others) if name]
    table = read_table(path, options, split=split, named=asked)
    if gaiic.recognises(table):
        table, column = gaiic.with_names(table, "diagnosis"), column or "diagnosis"
    if lenient and column and table.find(column) is None:
        column = None
    (chosen,) = table.choose(role, _listed(column))
    return table, chosen


def origin(table: TableFile, columns: Sequence[int]) -> str:
    if table.kind == "lines":
        return f"each {table.unit}"
    return f"column {' + '.join(table.names[i] for i in columns)}"


def trimmed(found: list[Row], path: Path, keep: int = 1) -> list[Row]:
    """Blank lines at the end of a file are no samples."""
    while len(found) > keep and found[-1] == Row(place=found[-1].place):
        found.pop()
    if not found:
        raise InputError(f"{path} has no rows")
    return found


def _choose(
    table: TableFile, role: names.Role, named: Sequence[str], own: Sequence[str]
) -> list[int]:
    return table.choose(role, named or _inherited(table, role, own))


def _inherited(table: TableFile, role: names.Role, own: Sequence[str]) -> Sequence[str]:
    """The grid's columns, unless the file holds the same input under a usual name."""
    if table.kind == "lines":
        return ()
    if lacking := [name for name in own if table.find(name) is None]:
        usual = len(own) == 1 and names.among(own[0], (*role.usual, "description"))
        if usual or table.find(*(role.usual if role is names.IMAGE else [role.key])) is not None:
            return ()
        raise table.must_name(role.key, f"lacks {lacking[0]}, which this trial's grid reads")
    return own


def _image_folder(table: TableFile, column: int) -> Path:
    """The file's own, or else `images` beside it, where R2Gen keeps them."""
    folder = table.path.parent
    first = table.rows[0][column].partition("\n")[0] if table.rows else ""
    moved = not rows.exists(folder / first) and rows.exists(folder / "images" / first)
    return folder / "images" if moved else folder


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
