"""GAIIC 2023: id, description, diagnosis and clinical note, as integer tokens."""

import re
from pathlib import Path

from drg.data.formats.base import Contents, Format
from drg.data.names import is_usual
from drg.data.parsing import read_table
from drg.data.rows import column_names, table_rows
from drg.data.settings import IMAGES
from drg.data.tables import TableFile
from drg.errors import suggest

SOURCES = ("description", "note")
BETWEEN = " 0 "  # the competition's tokens start at 9

_NAMES = ["id", "description", "diagnosis", "note"]
_TOKENS = re.compile(r"[0-9\s]*")
_TOP_ROWS = 20


class Gaiic(Format, name="gaiic"):
    without = IMAGES

    source: tuple[str, ...] = ()
    encoding: str = "utf-8"
    delimiter: str | None = None
    sheet: str | None = None

    def contents(self, path: Path) -> Contents:
        names = [name.lower() for name in self.source] or ["description"]
        for name in set(names).difference(SOURCES):
            raise self.error("source", f"cannot be {name}; {suggest(name, SOURCES)}")
        table = with_names(read_table(path, self.file_options), "description", "diagnosis")
        source = list(map(_NAMES.index, names))
        rows = table_rows(table, ids=0, source=source, target=[2], between=BETWEEN)
        return Contents(rows, column_names(table, source=source, target=2))


def recognises(table: TableFile, *, headed: bool = False) -> bool:
    """`headed` allows a first line of names that say nothing of their columns."""
    skipped = headed and not any(is_usual(name) or name in SOURCES for name in table.names[1:])
    # One row would not do: a title followed by empty cells passes for GAIIC's.
    return len(table.names) > 1 and all(
        _is_tokens(cells) for _, cells in table.numbered[skipped:_TOP_ROWS]
    )


def with_names(table: TableFile, *needed: str) -> TableFile:
    """The rows under the competition's names, which its files do not state."""
    # The paper's authors' files have a header.
    headed = len(table.names) > 1 and all(cell[:1].isalpha() for cell in table.names[1:3])
    # A submission has the diagnosis straight after the id.
    names = ["id", "diagnosis"] if needed == ("diagnosis",) and len(table.names) == 2 else _NAMES
    least = 1 + max(map(names.index, needed))
    numbered = [(0, names)]
    for line, cells in table.numbered[headed:]:
        title = "description" in needed and not any(cells[1:])
        if title or not _is_tokens(cells) or len(cells) < least or any(cells[len(names) :]):
            raise table.error(
                f"line {line}",
                "is not a GAIIC row: id, description, diagnosis and an optional note, in integer "
                "tokens; delete any title, or use the table format",
            )
        texts = [" ".join(cell.split()) for cell in cells[1:]]
        numbered.append((line, [cells[0], *texts, "", ""][: len(names)]))
    return TableFile(table.path, table.kind, numbered)


def _is_tokens(cells: list[str]) -> bool:
    """Whether all that follows a row's id is integer tokens."""
    return len(cells) > 1 and bool(_TOKENS.fullmatch(" ".join(cells[1:])))
