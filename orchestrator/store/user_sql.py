"""Running a user's query, which the database itself keeps from writing."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlencode

from drg.errors import InputError, first_line
from orchestrator.store.database import Store


@contextmanager
def read_only(store: Store, query: str) -> Iterator[tuple[list[str], Iterator[Sequence[Any]]]]:
    """The query's column names, made distinct, and its rows as they come."""
    try:
        with (_sqlite if store.file else _postgres)(store) as cursor:
            cursor.execute(query)
            if cursor.description is None:
                raise InputError("that is not a query; give one SELECT")
            yield _distinct([column[0] for column in cursor.description]), iter(cursor)
    except store.engine.dialect.loaded_dbapi.Error as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        raise InputError(
            f"the query failed: {first_line(error)}. `drgctl sql` runs one SELECT and cannot "
            "write; the views are leaderboard, sample_results, metrics, slices, settings, costs, "
            "validation and search_trials"
        ) from None


@contextmanager
def _sqlite(store: Store) -> Iterator[Any]:
    assert store.file
    url = store.engine.url
    options = urlencode(url.query or {"mode": "ro"})
    file = url.database if store.read_only else store.file.as_uri()
    with closing(sqlite3.connect(f"{file}?{options}", uri=True)) as connection:
        connection.execute("PRAGMA query_only = ON")
        # A read-only connection could still write other files, by ATTACH or VACUUM INTO.
        connection.set_authorizer(
            lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else 0
        )
        # Python notices Ctrl-C only when it is called.
        connection.set_progress_handler(lambda: 0, 100_000)
        yield connection.cursor()


@contextmanager
def _postgres(store: Store) -> Iterator[Any]:
    with closing(store.engine.raw_connection()) as pooled:
        connection: Any = pooled.driver_connection
        connection.execute("SET TRANSACTION READ ONLY")
        # A named cursor takes exactly one query, so no COMMIT can end that transaction.
        with connection.cursor("query") as cursor:
            cursor.itersize = 10_000
            yield cursor


def _distinct(names: list[str]) -> list[str]:
    """JSON would keep only one of two columns of the same name."""
    return [f"{name}:{i + 1}" if name in names[:i] else name for i, name in enumerate(names)]
