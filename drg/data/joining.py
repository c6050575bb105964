"""Which row of one table goes with which row of another."""

from collections.abc import Iterator
from typing import NamedTuple

from drg.data import names
from drg.data.tables import NONE, TableFile
from drg.errors import SettingError


class Key(NamedTuple):
    """A column of the outputs' table, and one of the references' that is to hold the same."""

    left: int
    right: int


def find_key(left: TableFile, right: TableFile, text: int, named: str | None) -> Key | None:
    """The columns to join on, or None to pair rows in order. `text` holds the outputs."""
    if named:
        return None if named.lower() == NONE else _named(left, right, named)
    shared = list(_shared(left, right, text))
    keys = [key for key in shared if left.is_unique(key.left) and _identifies(left, right, key)]
    # Row numbers always match, so they cannot make up for ids that do not.
    telling = [key for key in keys if not (_counts(left, key.left) and _counts(right, key.right))]
    if any(_same_name(left, right, key) for key in telling):
        keys = [key for key in keys if _same_name(left, right, key)]
    elif not telling:
        keys = [key for key in _expected(left, right, text) if key not in shared][:1] or keys
    if len({_pairing(left, right, key) for key in keys}) > 1:
        rivals = " and ".join(dict.fromkeys(right.names[key.right] for key in keys))
        raise SettingError("data.id", f"must name a column, as {rivals} pair the rows differently")
    if keys:
        return max(keys, key=lambda key: _rank(right, key.right))
    for key in shared:
        related = _same_name(left, right, key) or left.is_prose(key.left)
        if related and left.values(key.left) != right.values(key.right):
            raise SettingError(
                "data.id",
                f"must name a column of unique ids, as {left.names[key.left] or 'the index'} shows "
                f"that {left.path} and {right.path} are in different orders; sort them alike",
            )
    return None


def _named(left: TableFile, right: TableFile, name: str) -> Key:
    """One of the tables may call its ids by a usual name instead."""
    columns = [table.find(name) for table in (left, right)]
    if columns != [None, None]:
        columns = [
            t.choose_id(None) if t.find(name) is None else t.find(name) for t in (left, right)
        ]
    first, second = (
        table.require("id", name) if column is None else column
        for table, column in zip((left, right), columns, strict=True)
    )
    return Key(first, second)


def _shared(left: TableFile, right: TableFile, text: int) -> Iterator[Key]:
    """The columns that hold the same values, in any order."""
    theirs = [sorted(right.values(j)) for j in range(len(right.names))]
    for i in set(range(len(left.names))) - {text}:
        values = sorted(left.values(i))
        yield from (Key(i, j) for j, others in enumerate(theirs) if others == values)


def _identifies(left: TableFile, right: TableFile, key: Key) -> bool:
    both = left.names[key.left], right.names[key.right]
    if any(map(names.is_index, both)):
        return False
    # Rows that were merely numbered match any other numbering, by chance.
    numbered = _counts(left, key.left) or _counts(right, key.right)
    return not numbered or _same_name(left, right, key) or all(map(_is_id, both))


def _expected(left: TableFile, right: TableFile, text: int) -> Iterator[Key]:
    """The columns that are meant to match, by their names."""
    for i, name in enumerate(left.names):
        j = None if i == text or names.is_index(name) else right.find(name)
        if j is not None and (left.is_unique(i) or right.is_unique(j) or _is_id(name)):
            overlap = not set(left.values(i)).isdisjoint(right.values(j))
            if _is_id(name) or (overlap and not left.is_prose(i)):
                yield Key(i, j)
    first, second = left.choose_id(None), right.choose_id(None)
    if first is not None and second is not None:
        numbered = _counts(left, first) or _counts(right, second)
        if not (numbered and set(left.values(first)).isdisjoint(right.values(second))):
            yield Key(first, second)


def _pairing(left: TableFile, right: TableFile, key: Key) -> tuple[int | None, ...]:
    rows = {value: row for row, value in enumerate(left.values(key.left))}
    return tuple(map(rows.get, right.values(key.right)))


def _counts(table: TableFile, column: int) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    values = table.values(column)
    start = int(values[:1] == ["1"])
    return all(value == str(number) for number, value in enumerate(values, start))


def _rank(table: TableFile, column: int) -> tuple[bool, bool]:
    return _is_id(table.names[column]), not table.is_prose(column)


def _is_id(name: str) -> bool:
    return names.among(name, names.IDS)


def _same_name(left: TableFile, right: TableFile, key: Key) -> bool:
    return names.plain(left.names[key.left]) == names.plain(right.names[key.right])
