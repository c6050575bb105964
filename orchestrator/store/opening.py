"""Opening a store: creating it, or bringing its format up to date."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, inspect

from drg import __version__
from drg.errors import InputError
from orchestrator.output import note
from orchestrator.store import address, schema
from orchestrator.store.database import Store, StoreError
from orchestrator.store.journal import choose_journal

VERSION_TABLE = "drgctl_version"
MIGRATIONS = "migrations:"  # Alembic's way to name a package's folder


class NoStoreError(InputError):
    """Nothing has been stored at this address yet."""


def open_store(db: str | None = None, *, create: bool = False) -> Store:
    """Open the store that `--db` names. Use it as a context manager, or close it."""
    store = Store(address.parse(db))
    try:
        if store.file and not store.file.exists():
            if not create:
                raise _missing(store)
            _create_file(store.file)
        if store.file and not all(os.access(path, os.W_OK) for path in (store.file, store.folder)):
            _open_read_only(store, store.file)
        elif _found(store) != schema.REVISION:
            _migrate(store, create, store.file)
        elif create and store.file:  # it may have been moved since it was made
            store.read(partial(choose_journal, file=store.file))
    except BaseException:
        store.close()
        raise
    return store


def _missing(store: Store) -> NoStoreError:
    return NoStoreError(
        f"there is no store at {store.name}; run `drgctl sweep` first, or name one with --db"
    )


def _create_file(file: Path) -> None:
    try:
        address.make_private(file.parent)
        file.touch(mode=0o600)
    except OSError as error:
        raise InputError(f"cannot create the store {file}: {error.strerror}; check --db") from None


def _open_read_only(store: Store, file: Path) -> None:
    """Read the file in place, or else a private copy, where it must first be changed."""
    log, index = Path(f"{file}-wal"), Path(f"{file}-shm")
    store.use_file(file, read_only=True)
    if (index.exists() or not log.exists()) and _found(store) == schema.REVISION:
        return
    folder = Path(store.resources.enter_context(tempfile.TemporaryDirectory(prefix="drg")))
    for part in filter(Path.exists, (file, log)):
        shutil.copyfile(part, folder / part.name)
    store.use_file(folder / file.name, read_only=False)
    _migrate(store, create=False, original=None)
    store.use_file(folder / file.name, read_only=True)


def _found(store: Store) -> str | None:
    try:
        return store.read(_revision)
    except StoreError as error:
        raise InputError(f"{error}; check --db") from None


def _revision(db: Connection) -> str | None:
    if not inspect(db).has_table(VERSION_TABLE):
        return None
    return str(db.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar())


def _migrate(store: Store, create: bool, original: Path | None) -> None:
    """`original` is the file to back up first."""
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", MIGRATIONS)
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}

    def check(db: Connection) -> str | None:
        found = _revision(db)
        if found is not None and found not in known:
            raise InputError(
                f"the store {store.name} has format {found}, newer than the {schema.REVISION} "
                f"of drgctl {__version__}; upgrade drgctl"
            )
        if found is None and inspect(db).get_table_names():
            raise InputError(f"{store.name} holds another program's tables; check --db")
        # An empty file is a store that another process is about to fill.
        if found is None and not (create or store.file):
            raise _missing(store)
        return found

    def upgrade(db: Connection) -> None:
        found = check(db)  # again, now that no one else can be migrating
        if found not in (None, schema.REVISION):
            if original or not store.file:
                note(f"Upgrading the store {store.name} from format {found} to {schema.REVISION}.")
            if original:
                _back_up(original, original.with_name(f"{original.name}.{found}.backup"))
        config.attributes.update(connection=db, version_table=VERSION_TABLE)
        command.upgrade(config, "head")

    store.read(check)
    if store.file:
        store.read(partial(choose_journal, file=store.file))
    store.write(upgrade)


def _back_up(file: Path, backup: Path) -> None:
    backup.touch(mode=0o600)
    with closing(sqlite3.connect(file)) as source, closing(sqlite3.connect(backup)) as target:
        source.backup(target)
    note(f"The store as it was is kept in {backup}.")
