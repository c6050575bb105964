"""JSON in the shapes that reports are shared in, as tables."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from drg.data.cells import to_cells
from drg.data.names import is_usual
from drg.data.samples import SPLITS
from drg.data.tables import TableFile
from drg.errors import InputError

MAX_COLUMNS = 2000

type Record = Mapping[str, Any]


def json_table(path: Path, text: str, split: str | None) -> TableFile:
    """`split` picks from a file that holds several, as R2Gen's does."""
    with _shallow(path):
        match content := None if _has_lines(path, text) else parse(path, text):
            case None:
                return _table(path, _lines(path, text), "line")
            case {"annotations": [dict(), *_] as entries}:  # COCO's references
                return _entries(path, entries)
            case dict() if lists := [v for v in content.values() if _holds_objects(v)]:
                if len(lists) == 1 and content.keys().isdisjoint(SPLITS):
                    return _entries(path, lists[0])
                if split is None:
                    raise InputError(f"{path} holds its own splits; set data.format to r2gen")
                return split_table(path, content, split)
            case dict() if any(map(is_usual, content)):
                return _entries(path, _by_column(content))
            case dict():
                return _entries(path, [_keyed(path, *item) for item in content.items()])
            case list():
                return _entries(path, content)
    raise InputError(f"{path} must hold a list of objects, or an object for each id")


def split_table(path: Path, content: Any, split: str) -> TableFile:
    if not isinstance(content, dict):
        raise InputError(f"{path} must be an object with the lists train, val and test")
    if not isinstance(content.get(split), list):
        found = ", ".join(key for key in list(content)[:10] if key.isidentifier()) or "other ids"
        raise InputError(f"{path} lacks the list {split}; it has {found}; rename or add one")
    with _shallow(path):
        return _entries(path, content[split], f"{split} entry")


def keyed_entries(path: Path, text: str) -> dict[str, dict[str, Any]]:
    """The entries of a file that has an object for each id, as they are. Else none."""
    content: Any = None if _has_lines(path, text) else parse(path, text, exact=True)
    keyed = isinstance(content, dict) and not any(map(is_usual, content))
    return content if keyed and all(isinstance(v, dict) for v in content.values()) else {}


def parse(path: Path, text: str, *, exact: bool = False) -> Any:
    """Numbers stay as they were written, unless they are to be `exact` JSON again."""

    def distinct(pairs: list[tuple[str, Any]]) -> Record:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path} has one key twice in an object; give each entry its own")
        return record

    number = None if exact else str
    try:
        with _shallow(path):
            return json.loads(
                text, parse_int=number, parse_float=number, object_pairs_hook=distinct, strict=False
            )
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno} is not JSON: {error.msg}") from None


@contextmanager
def _shallow(path: Path) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"{path} is nested too deeply; keep each value a text") from None


def _has_lines(path: Path, text: str) -> bool:
    """Whether it is JSON Lines, which is often saved as .json."""
    first, _, rest = text.strip().partition("\n")
    named = any(suffix in (".jsonl", ".ndjson") for suffix in map(str.lower, path.suffixes[-2:]))
    several = first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    return (named and not first.startswith("[")) or several or not first


def _lines(path: Path, text: str) -> dict[int, Record]:
    decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode
    records = {}
    for line, content in enumerate(text.split("\n"), 1):
        if content.strip():
            try:
                records[line] = decode(content)
            except ValueError:
                records[line] = None
            except RecursionError:
                raise InputError(f"{path}, line {line} is nested too deeply; flatten it") from None
            if not isinstance(records[line], dict):
                raise InputError(
                    f"{path}, line {line} is not a JSON object; write one on each line"
                )
    return records


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _by_column(content: Record) -> list[Record]:
    """As pandas writes a table: each column's values, by row number. Or else a single row."""
    if all(isinstance(column, dict) for column in content.values()):
        rows = dict.fromkeys(row for column in content.values() for row in column)
        return [{name: column.get(row) for name, column in content.items()} for row in rows]
    if all(isinstance(column, list) for column in content.values()):
        return [dict(zip(content, row, strict=True)) for row in zip_longest(*content.values())]
    return [content]


def _keyed(path: Path, key: str, value: Any) -> Record:
    """ReXrank's form has an object for each id, and pycocoevalcap's a list of texts."""
    if isinstance(value, dict):
        return {"id" if "id" not in value else "key": key, **value}
    if isinstance(value, list) and len(value) > 1:
        raise InputError(f"{path} has several texts for one id; keep one for each")
    return {"id": key, "text": value}


def _entries(path: Path, entries: list[Any], unit: str = "entry") -> TableFile:
    if entries and all(isinstance(entry, str) for entry in entries):
        numbered = enumerate(([cell] for cell in to_cells(entries)), 1)
        return TableFile(path, "lines", [(0, ["text"]), *numbered], unit)
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise InputError(f"{path}, {unit} {number} is not an object; give each text its name")
    return _table(path, dict(enumerate(entries, 1)), unit)


def _table(path: Path, records: Mapping[int, Record], unit: str) -> TableFile:
    flat = {number: _flat(record) for number, record in records.items()}
    names = list(dict.fromkeys(name for record in flat.values() for name in record))
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} names; give every entry the same ones")
    rows = [(number, to_cells(map(record.get, names))) for number, record in flat.items()]
    return TableFile(path, "json", [(1, names), *rows], unit)


def _flat(record: Record) -> Record:
    """An object inside another gives columns such as report.findings."""
    if dict not in map(type, record.values()):
        return record
    flat: dict[str, Any] = {}
    for name, value in record.items():
        inner = _flat(value) if isinstance(value, dict) else None
        flat |= {name: value} if inner is None else {f"{name}.{k}": v for k, v in inner.items()}
    return flat
