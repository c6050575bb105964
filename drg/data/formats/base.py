"""What a data format is."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

from drg.data.parsing import FileOptions
from drg.data.rows import Columns, Row, named
from drg.data.samples import SPLITS
from drg.data.settings import DataSettings
from drg.errors import suggest


class Contents(NamedTuple):
    rows: Iterable[Row]
    columns: Columns = {}  # noqa: RUF012
    notes: Sequence[str] = ()  # for the plan


class Format(DataSettings):
    """Turns files into rows. Checks, splits, limits and ids follow from the rows."""

    metrics: ClassVar[tuple[str, ...]] = ()  # that its reports are scored with, unasked

    def read(self, path: Path) -> Iterable[Row]:
        """`path` is that of the data or of one split; without either, the grid's folder."""
        raise NotImplementedError

    def contents(self, path: Path) -> Contents:
        """The rows, with the columns that they came from."""
        return Contents(self.read(path))

    def exists(self, path: Path) -> bool:
        return path.exists()

    @property
    def image_folder(self) -> Path | None:
        return Path(self.images) if self.images else None

    @property
    def file_options(self) -> FileOptions:
        keys = vars(self).keys() & vars(FileOptions())
        return FileOptions(**{key: getattr(self, key) for key in keys})


class SectionFormat(Format):
    """A collection of whole reports, whose sections are the source and the target."""

    without: ClassVar[tuple[str, ...]] = SPLITS
    sections: ClassVar[Sequence[str]]

    source: tuple[str, ...] = ()
    target: tuple[str, ...] = ()

    @cached_property
    def chosen(self) -> Columns:
        defaults = ((), ["findings"]) if self.has_images else (["findings"], ["impression"])
        chosen = {}
        for key, default in zip(("source", "target"), defaults, strict=True):
            chosen[key] = [name.lower() for name in getattr(self, key) or default]
            for name in set(chosen[key]).difference(self.sections):
                raise self.error(key, f"cannot be {name}; {suggest(name, self.sections)}")
        if shared := set(chosen["source"]) & set(chosen["target"]):
            problem = f"cannot be {min(shared)}, which is the source; change it or data.source"
            raise self.error("target", problem)
        return chosen

    def contents(self, path: Path) -> Contents:
        columns = {key: names for key, names in self.chosen.items() if names}
        return Contents(self.read(path), columns)

    def filled(self, row: Row, texts: Mapping[str, str]) -> Row:
        """The row with its source and target, from a report's sections by name."""
        source, target = (" ".join(filter(None, map(texts.get, n))) for n in self.chosen.values())
        columns = named(self.chosen["source"], (texts.get(n, "") for n in self.chosen["source"]))
        return row._replace(source=source, target=target, columns=columns)


def frontal_first(views: Sequence[tuple[bool, Path]]) -> tuple[Path, ...]:
    """One frontal view, then the other kinds, then further frontal ones."""
    frontal = [path for is_frontal, path in views if is_frontal]
    return (*frontal[:1], *(path for is_frontal, path in views if not is_frontal), *frontal[1:])
