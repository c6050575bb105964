"""From the rows that a format yields to checked samples."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from drg.data.files import looks_like_file_name, text_fault
from drg.data.samples import Named, Sample
from drg.data.tables import TableFile
from drg.errors import InputError

type Columns = Mapping[str, Sequence[str]]  # the names that were read, by setting


class Row(NamedTuple):
    """A sample as a format reads it, before it is checked."""

    id: str | None = None  # rows without one are numbered
    source: str = ""
    target: str = ""
    group: str | None = None  # the patient
    images: tuple[Path, ...] = ()  # frontal view first
    split: str | None = None  # if the data fixes it: train, val or test
    place: str = ""  # within the file, for messages
    key: str | None = None  # what tells a row without an id from those of other files
    columns: Named = ()  # those that the source joins, for a prompt that names them
    slices: Named = ()  # its value in each column that scores are broken down by


@contextmanager
def in_bulk() -> Iterator[None]:
    """Pause the cycle collector, whose passes over millions of new rows double a read's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def table_rows(
    table: TableFile,
    *,
    ids: int | None = None,
    source: Sequence[int] = (),
    target: Sequence[int] = (),
    group: int | None = None,
    images: Iterable[tuple[Path, ...]] | None = None,
    between: str = " ",
) -> list[Row]:
    def texts(columns: Sequence[int]) -> Iterable[str]:
        if len(columns) < 2:
            return table.values(columns[0]) if columns else repeat("")
        parts = zip(*map(table.values, columns), strict=True)
        return [between.join(each).strip() if any(each) else "" for each in parts]

    names, groups = (repeat(None) if i is None else table.values(i) for i in (ids, group))
    views = repeat(()) if images is None else images
    fields = names, texts(source), texts(target), groups, views, repeat(None), table.places
    headings = [table.names[column] for column in source]
    cells = zip(*map(table.values, source), strict=True) if source[1:] else repeat(())
    return list(map(Row, *fields, repeat(None), map(named, repeat(headings), cells)))


def named(names: Sequence[str], texts: Iterable[str]) -> Named:
    """A source's columns. A single one is the source itself, and is not kept twice."""
    return tuple(zip(names, texts, strict=True)) if len(names) > 1 else ()


def with_slices(rows: list[Row], table: TableFile, names: Sequence[str]) -> list[Row]:
    if not names:
        return rows
    names = list(dict.fromkeys(names))
    columns = [table.values(table.require("slices", name)) for name in names]
    return [
        row._replace(slices=tuple(zip(names, cells, strict=True)))
        for row, *cells in zip(rows, *columns, strict=True)
    ]


def column_names(table: TableFile, **chosen: Sequence[int] | int | None) -> dict[str, list[str]]:
    listed = {key: [i] if isinstance(i, int) else i for key, i in chosen.items()}
    return {key: [table.names[i] for i in columns] for key, columns in listed.items() if columns}


def image_files(
    table: TableFile, columns: Sequence[int], folder: Path, *, optional: bool = False
) -> Iterator[tuple[Path, ...]]:
    """Each row's files. A cell may list several. `optional` ones are never named in an error."""
    # ReXrank names the frontal view apart from its list of all.
    frontal = table.find("key_image_path") if table.kind == "json" else None
    between = "\t" if table.kind == "lines" else "\n"
    for place, cells in zip(table.places, table.rows, strict=True):
        names = [name.strip() for i in columns for name in cells[i].split(between) if name.strip()]
        if frontal is not None:
            names.sort(key=cells[frontal].__ne__)
        paths = tuple(folder / name.replace("\\", "/") for name in names)
        for name, path in zip(names, paths, strict=True):
            if not (optional or looks_like_file_name(name) or exists(path)):
                if table.kind == "lines":
                    raise table.error(place, "is no file's name, and this model reads images")
                raise table.must_name("image", f"holds no file's name at {place}")
        yield paths


def exists(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's own raises an error that quotes the name)


def numbered(rows: Iterable[Row]) -> list[Row]:
    """Rows without ids are numbered from 1."""
    return [
        row._replace(id=str(number)) if row.id is None else row
        for number, row in enumerate(rows, 1)
    ]


def check(rows: Sequence[Row], path: Path | None) -> None:
    places: dict[tuple[str | None, str | None], str] = {}
    for row in rows:
        fault = (
            text_fault(row.source) or text_fault(row.target) or text_fault(f"{row.id}{row.group}")
        )
        if not row.id:
            fault = "has no id; fill it in"
        elif row.group == "":
            fault = "has no patient; fill it in, or set the group to none"
        elif (row.split, row.id) in places:
            fault = f"has the id of {places[row.split, row.id]}; give each row its own"
        if fault:
            raise InputError(f"{path}, {row.place} {fault}")
        places[row.split, row.id] = row.place


def to_samples(rows: Sequence[Row]) -> tuple[Sample, ...]:
    """This reads every image, so that a bad one is named before any work starts."""
    paths = [path for row in rows for path in row.images]
    images = {}
    if paths:
        from drg.data.images import inspect_all

        images = dict(zip(paths, inspect_all(paths), strict=True))
    return tuple(
        Sample(
            str(row.id),
            row.source,
            row.target,
            row.group,
            (*map(images.__getitem__, row.images),),
            row.columns,
        )
        for row in rows
    )
