"""A file as rows of text, and the one rule by which its columns are chosen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from drg.data import names as naming
from drg.data.names import Role, plain
from drg.errors import InputError, SettingError

type Kind = Literal["delimited", "workbook", "parquet", "json", "lines"]
type Numbered = tuple[int, list[str]]

NONE = "none"  # in place of a column's name: take none, not even one with a usual name
_TITLE_ROWS = 20
_LISTED = 30  # names in one message


@dataclass(frozen=True)
class TableFile:
    """The first row holds the names. Cells are stripped, and blank rows are left out."""

    path: Path
    kind: Kind
    numbered: list[Numbered]
    unit: str = "line"  # what the numbers count

    @property
    def names(self) -> list[str]:
        return self.numbered[0][1]

    @cached_property
    def places(self) -> list[str]:
        return [f"{self.unit} {number}" for number, _ in self.numbered[1:]]

    @cached_property
    def rows(self) -> list[list[str]]:
        names, width = self.names, len(self.names)
        for line, cells in self.numbered[1:] if self.kind in ("delimited", "workbook") else ():
            if len(cells) < width or any(cells[width:]):
                raise self.error(
                    f"line {line}",
                    f"has {len(cells)} cells, and the header has {width}; "
                    "put quotes around a text that holds the separator or a line break",
                )
            if cells == names:
                raise self.error(f"line {line}", "repeats the header; delete it")
        return [cells for _, cells in self.numbered[1:]]

    def values(self, column: int) -> list[str]:
        return [cells[column] for cells in self.rows]

    def is_unique(self, column: int) -> bool:
        return len({*self.values(column)} - {""}) == len(self.rows)

    def is_prose(self, column: int) -> bool:
        """Whether it holds sentences, as opposed to ids, numbers, labels or file names."""
        cells = [cells[column] for cells in self.rows[:200] if cells[column]]
        return 2 * sum(map(_is_sentence, cells)) > len(cells)

    def error(self, place: str, problem: str) -> InputError:
        return InputError(f"{self.path}, {place} {problem}")

    def find(self, *candidates: str) -> int | None:
        """The column of the first candidate that is there, whatever its case and spacing."""
        for candidate in candidates:
            found = [i for i, name in enumerate(self.names) if plain(name) == plain(candidate)]
            if len(found) > 1:
                place = f"{self.unit} {self.numbered[0][0]}"
                raise self.error(place, f"has two columns {candidate}; rename one")
            if found:
                return found[0]
        return None

    def require(self, key: str, *candidates: str) -> int:
        """Like `find`, but a missing column is the fault of the setting `key`."""
        if self.kind == "lines":
            raise SettingError(f"data.{key}", f"has no effect: {self.path} has one text a line")
        if (column := self.find(*candidates)) is not None:
            return column
        wanted = set(map(plain, candidates))
        for line, cells in self.numbered[1:_TITLE_ROWS]:
            if wanted.intersection(map(plain, cells)):
                problem = "looks like the header; delete the title rows above it"
                raise self.error(f"{self.unit} {line}", problem)
        raise self.must_name(key, f"has no column {' or '.join(candidates)}")

    def must_name(self, key: str, reason: str) -> SettingError:
        problem = f"must name a column, as {self.path} {reason}; {self.choices()}"
        return SettingError(f"data.{key}", problem)

    def choices(self) -> str:
        # Any other first row may be a report, which a message must not quote.
        if self.kind in ("json", "parquet") or any(map(naming.is_usual, self.names)):
            names = [name for name in self.names if name and not _is_sentence(name, words=6)]
            return f"choose from {', '.join(names[:_LISTED])}"
        return "name one from its first line, which must be the header, with no title above"

    def choose(self, role: Role, named: Sequence[str] = ()) -> list[int]:
        """The named columns; or else the one with a usual name, which must have no rival."""
        if named:
            return [self.require(role.key, name) for name in named]
        if self.kind == "lines":
            return [0]
        for tier in (role.usual, role.general):
            if found := [i for i in map(self.find, tier) if i is not None]:
                filled = [i for i in found if any(self.values(i))] or found[:1]
                return [self._only(role.key, filled, map(self.values, filled))]
        return [self.require(role.key, *role.usual, *role.general)]

    def choose_id(self, named: str | None, usual: Sequence[str] = naming.IDS) -> int | None:
        if named:
            return None if named.lower() == NONE else self.require("id", named)
        # A table with a row for each view repeats a study's id, which is then not the row's.
        found = ((name, self.find(name)) for name in usual)
        return next(
            (
                i
                for name, i in found
                if i is not None and (name in naming.OWN_IDS or self.is_unique(i))
            ),
            None,
        )

    def choose_group(self, named: str | None) -> int | None:
        """The column of patients."""
        if named:
            return None if named.lower() == NONE else self.require("group", named)
        # `drgctl samples` exports them as group_id.
        also = () if self.find("trial_id") is None else ("group_id",)
        found = [
            i
            for i, name in enumerate(self.names)
            if (naming.is_patient(name) or naming.among(name, also)) and any(self.values(i))
        ]
        if not found:
            return None
        return self._only("group", found, (_grouping(self.values(i)) for i in found))

    def _only(self, key: str, columns: list[int], contents: Iterable[object]) -> int:
        first, *others = contents
        if any(other != first for other in others):
            rivals = " and ".join(self.names[i] for i in columns)
            raise self.must_name(key, f"has both {rivals}")
        return columns[0]


def _grouping(patients: list[str]) -> list[int]:
    """Equal for two columns that put the same rows together."""
    first: dict[str, int] = {}
    return [first.setdefault(patient, row) for row, patient in enumerate(patients)]


def _is_sentence(text: str, words: int = 3) -> bool:
    # Chinese has no spaces between its words.
    unspaced = sum(character >= "\u3000" for character in text[:50]) > 2 * words
    return unspaced or len(text.split()) >= words or text.endswith((".", "。"))
