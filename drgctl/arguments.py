"""Python's ways to give what a command takes as text."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.settings import Where, parse_where
from orchestrator.store import Store, open_store

type PathLike = str | os.PathLike[str]
type Names = str | Iterable[str]
type Conditions = Mapping[str, Any] | Names


def opened(db: PathLike | None, *, create: bool = False) -> Store:
    return open_store(address(db), create=create)


def address(db: PathLike | None) -> str | None:
    return os.fspath(db) if db else os.environ.get("DRG_DB")


def listed(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def names(given: Names) -> list[str]:
    """A list, or one text with commas between them."""
    return [name.strip() for each in listed(given) for name in each.split(",")]


def conditions(where: Conditions) -> Where:
    """`{"beta": 0.6, "decoder": ["cs", "dcs"]}`, or the texts that `--where` takes."""
    if not isinstance(where, Mapping):
        return parse_where(listed(where))
    return {
        name: list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        for name, value in where.items()
    }
