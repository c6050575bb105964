"""From the rows that a reader yields to checked samples."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from drg.data.files import text_fault
from drg.data.formats import Row
from drg.data.samples import Sample
from drg.errors import InputError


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
            fault = "has no group; fill it in, so that no patient is in two splits"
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
            str(row.id), row.source, row.target, row.group, (*map(images.__getitem__, row.images),)
        )
        for row in rows
    )
