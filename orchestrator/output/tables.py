"""The five formats. Results go to stdout, and notes to stderr."""

import csv
import json
import math
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from decimal import Decimal
from typing import NamedTuple

from drg.data.cells import guard
from orchestrator.output.escaping import CONTROLS, for_latex, for_markdown, for_terminal

STYLES = ("table", "csv", "json", "markdown", "latex")
DATA_STYLES = ("csv", "json")  # for programs: every column, at full precision

type Rows = Iterable[Sequence[object]]

# Takes notes in place of stderr, so that each of a server's sweeps has a log of its own.
LOG: ContextVar[Callable[[str], None] | None] = ContextVar("log", default=None)


class Cell(NamedTuple):
    """A value that is already worded for people."""

    text: str
    number: bool = False
    bold: bool = False


def note(message: str) -> None:
    if log := LOG.get():
        log(message)
    else:
        print(*map(for_terminal, message.split("\n")), sep="\n", file=sys.stderr)


def print_records(records: Sequence[Mapping[str, object]], style: str) -> None:
    """Print mappings as rows. A key that one of them lacks is NULL there."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    print_rows(columns, ([record.get(key) for key in columns] for record in records), style)


def print_rows(columns: Sequence[str], rows: Rows, style: str) -> None:
    if style == "csv":
        _print_csv(columns, rows)
    elif style == "json":
        _print_json(columns, rows)
    elif columns:
        cells = [[_cell(value) for value in row] for row in rows]
        right = [any(row[i].number for row in cells) for i in range(len(columns))]
        layout = {"table": _table, "markdown": _markdown, "latex": _latex}[style]
        print("\n".join(layout([[Cell(name) for name in columns], *cells], right)))


def print_caption(lines: Iterable[str], style: str) -> None:
    """What explains the rows above it. Formats for programs have none."""
    if style == "table":
        print("", *map(for_terminal, lines), sep="\n")
    elif style == "markdown":
        print("\n" + "; ".join(map(for_markdown, lines)) + ".")
    elif style == "latex":
        print(*(f"% {for_terminal(line)}" for line in lines), sep="\n")


def print_passages(heading: str, passages: Iterable[tuple[str, str]]) -> None:
    """Labelled texts that are too long for a table's cells, wrapped to the terminal."""
    print(for_terminal(heading))
    width = shutil.get_terminal_size().columns
    for label, text in passages:
        shown = for_terminal(" ".join(text.split())) or "(empty)"
        print(
            textwrap.fill(shown, width, initial_indent=f"  {label:<12}", subsequent_indent=" " * 14)
        )
    print()


def _print_csv(columns: Sequence[str], rows: Rows) -> None:
    on_terminal = sys.stdout.isatty()

    def field(value: object) -> object:
        value = _plain(value)
        if isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False)
        if isinstance(value, str):
            return guard(for_terminal(value) if on_terminal else value)
        return value

    writer = csv.writer(sys.stdout)
    writer.writerows([map(field, columns)] if columns else [])
    writer.writerows(map(field, row) for row in rows)


def _print_json(columns: Sequence[str], rows: Rows) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    opening = "["
    for row in rows:
        text = encode(dict(zip(columns, map(_plain, row), strict=True)))
        if not text.isprintable():
            text = CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
        sys.stdout.write(f"{opening}\n{text}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _plain(value: object) -> object:
    """What SQL may return, as JSON can hold it."""
    if isinstance(value, Decimal):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value.hex() if isinstance(value, bytes) else value


def _cell(value: object) -> Cell:
    match _plain(value):
        case Cell() as cell:
            return cell
        case None:
            return Cell("")
        case float(number):
            return Cell(f"{number:.6g}", number=True)
        case other:
            return Cell(str(other), number=type(other) is int)


def _table(rows: list[list[Cell]], right: list[bool]) -> Iterator[str]:
    head, *body = _aligned(rows, right, for_terminal, "*{}")
    for row in [head, ["-" * _width(text) for text in head], *body]:
        yield "  ".join(row).rstrip()


def _markdown(rows: list[list[Cell]], right: list[bool]) -> Iterator[str]:
    head, *body = _aligned(rows, right, for_markdown, "**{}**")
    rule = [
        "-" * max(_width(text) - 1, 1) + (":" if is_right else "-")
        for text, is_right in zip(head, right, strict=True)
    ]
    for row in [head, rule, *body]:
        yield f"| {' | '.join(row)} |"


def _latex(rows: list[list[Cell]], right: list[bool]) -> Iterator[str]:
    head, *body = (
        " & ".join(r) + r" \\" for r in _aligned(rows, right, for_latex, r"\textbf{{{}}}")
    )
    yield rf"\begin{{tabular}}{{{''.join('r' if is_right else 'l' for is_right in right)}}}"
    yield from [r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]


def _aligned(
    rows: list[list[Cell]], right: list[bool], escape: Callable[[str], str], bold: str
) -> list[tuple[str, ...]]:
    columns = []
    for cells, is_right in zip(zip(*rows, strict=True), right, strict=True):
        texts = [bold.format(escape(c.text)) if c.bold else escape(c.text) for c in cells]
        widths = [_width(text) for text in texts]
        widest = max(widths)
        columns.append(
            [
                " " * (widest - width) + text if is_right else text + " " * (widest - width)
                for text, width in zip(texts, widths, strict=True)
            ]
        )
    return list(zip(*columns, strict=True))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
