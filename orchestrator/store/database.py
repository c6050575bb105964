"""Connections and transactions, alike on SQLite and PostgreSQL."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, Self

from sqlalchemy import URL, Connection, Table, create_engine, event
from sqlalchemy.exc import DBAPIError

from drg.errors import DrgError, InputError, first_line
from orchestrator.output import note
from orchestrator.store import address

PATIENCE = 300.0  # seconds for which a busy or restarting database is waited for
# Any number will do, if all writers agree on it. One that freezes loses its turn after a minute.
_TAKE_TURN = (
    "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
    "pg_advisory_xact_lock(1685219171)"
)
_SNAPSHOT = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Ctrl-C cannot interrupt SQLite's own waiting, so it is short, and `Store._run` tries again.
_SQLITE = {"timeout": 1}
_POSTGRES = {"connect_timeout": 10, "keepalives_idle": 30, "client_encoding": "utf8"}


class StoreError(DrgError):
    """The database refused or failed."""


class Store:
    """A database. Writers take turns, so a transaction may look before it writes."""

    def __init__(self, url: URL) -> None:
        self.name = address.shown(url)
        self.file = address.file_of(url)
        self.folder = self.file.parent if self.file else address.RUN_FOLDER.resolve()
        self.resources = ExitStack()  # released when it is closed
        self.read_only = False
        self._reached = False
        self._connect(url)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.resources.close()

    def use_file(self, file: Path, *, read_only: bool) -> None:
        """Connect anew, to the store's own file or a copy of it."""
        self.engine.dispose()
        self.read_only = read_only
        query = {"uri": "true", "mode": "ro" if read_only else "rw"}
        if read_only and not Path(f"{file}-wal").exists():
            query["immutable"] = "1"  # or SQLite would need to create its log, even to read
        self._connect(URL.create("sqlite", database=file.as_uri(), query=query))

    def read[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` on one snapshot."""
        return self._run("BEGIN" if self.file else _SNAPSHOT, work)

    def write[T](self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction. It must be idempotent: a lost commit is tried again."""
        if self.read_only:
            raise InputError(f"the store {self.name} is read-only; work on a copy of its folder")
        return self._run("BEGIN IMMEDIATE" if self.file else _TAKE_TURN, work)

    def shorten(self, location: str) -> str:
        """A location as it is stored: relative, if it moves with the SQLite file."""
        inside = self.file and Path(location).is_relative_to(self.folder)
        return Path(location).relative_to(self.folder).as_posix() if inside else location

    def locate(self, stored: str) -> str:
        """An absolute path or a URI."""
        return stored if "://" in stored else str(self.folder / stored)

    def relative(self, path: Path) -> str:
        """A file's path as it is stored, so that a project can move with its SQLite file."""
        return os.path.relpath(path, self.folder) if self.file else str(path)

    def _connect(self, url: URL) -> None:
        arguments = _SQLITE if self.file else _POSTGRES
        self.engine = create_engine(
            url, connect_args=arguments, hide_parameters=True, pool_pre_ping=not self.file
        )
        self.resources.callback(self.engine.dispose)
        if self.file:
            event.listen(self.engine, "connect", _prepare_sqlite)

    def _run[T](self, begin: str, work: Callable[[Connection], T]) -> T:
        deadline, pause = time.monotonic() + PATIENCE, 0.01
        while True:
            try:
                with self.engine.begin() as db:
                    self._reached = True
                    db.exec_driver_sql(begin)
                    return work(db)
            except (DBAPIError, self.engine.dialect.loaded_dbapi.Error) as wrapped:
                error = getattr(wrapped, "orig", wrapped)
                if not self._may_pass(error) or time.monotonic() > deadline:
                    raise StoreError(self._explain(error)) from None
            if pause < 1 <= pause * 2:
                cause = first_line(error)
                note(f"Waiting up to {PATIENCE:.0f} s for the store {self.name}: {cause}")
            time.sleep(pause)
            pause = min(pause * 2, 1)

    def _may_pass(self, error: Exception) -> bool:
        code = _code(error)
        if self.file:
            return code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL"))
        lost = not code and isinstance(error, self.engine.dialect.loaded_dbapi.OperationalError)
        # A connection fault, a shutdown, a conflict, too many clients, or a lost turn.
        return self._reached and (lost or code.startswith(("08", "57P", "40", "53300", "25P03")))

    def _explain(self, error: Exception) -> str:
        """Of a driver's message, only the first line is safe: PostgreSQL goes on to quote rows."""
        if _code(error).startswith(("SQLITE_FULL", "SQLITE_IOERR", "53100")):
            return (
                f"cannot write to the store {self.name}: its disk is full or failing "
                f"({first_line(error)}). What it already holds is safe; free space and run again"
            )
        return f"cannot use the store {self.name}: {first_line(error)}"


def reads[**P, T](
    work: Callable[Concatenate[Connection, P], T],
) -> Callable[Concatenate[Store, P], T]:
    """Make a function of a connection into a function of a store."""

    @wraps(work)
    def run(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return store.read(lambda db: work(db, *args, **kwargs))

    return run


def writes[**P, T](
    work: Callable[Concatenate[Connection, P], T],
) -> Callable[Concatenate[Store, P], T]:
    """Like `reads`, for one idempotent transaction that writes."""

    @wraps(work)
    def run(store: Store, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return store.write(lambda db: work(db, *args, **kwargs))

    return run


def insert_many(db: Connection, table: Table, rows: Iterable[Sequence[object]]) -> None:
    """Insert whole rows of plain values by the driver's fastest way."""
    driver: Any = db.connection.driver_connection
    target = f"{table.name} ({', '.join(table.columns.keys())})"
    if db.dialect.name == "sqlite":
        driver.executemany(f"INSERT INTO {target} VALUES ({','.join('?' * len(table.c))})", rows)
        return
    with driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def storable(text: str) -> str:
    """PostgreSQL cannot hold NUL, which an untrained model may well write."""
    return text.replace("\0", " ")


def _code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # the store begins its own transactions
    connection.execute("PRAGMA foreign_keys = ON")
    # Deleting a sweep must leave none of its text in the file.
    connection.execute("PRAGMA secure_delete = ON")
