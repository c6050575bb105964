"""Every cell of a table is text."""

import math
import re
from collections.abc import Iterable
from typing import Any

# A text that already looks guarded is guarded again, so that `unguard` always restores it.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def guard(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def to_cells(values: Iterable[Any]) -> list[str]:
    return [_text(value).replace("\r\n", "\n").strip() for value in values]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)
