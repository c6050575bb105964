"""Where a store is. No message here repeats what the user typed: it may hold a password."""

import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from drg.errors import InputError

RUN_FOLDER = Path("drg-runs")
FILE_NAME = "store.db"

_FORMS = "a SQLite file, sqlite:///FILE or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


def parse(address: str | None) -> URL:
    if not address:
        return _sqlite(RUN_FOLDER)
    if not re.search(r"^[\w+]{2,}:|://|:.*@|password=", address):
        return _sqlite(Path(address))
    try:
        url = make_url(address)
    except ArgumentError, ValueError:
        raise InputError(f"--db is not a URL; give {_FORMS}") from None
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return _sqlite(Path(url.database))
    if backend not in ("postgresql", "postgres"):
        raise InputError(f"--db must be {_FORMS}")
    if "@" in f"{url.host}{url.database}{dict(url.query, password=None)}":
        raise InputError("--db has more than one @; write an @ in the password as %40")
    return url.set(drivername="postgresql+psycopg")


def file_of(url: URL) -> Path | None:
    return Path(str(url.database)) if url.drivername == "sqlite" else None


def shown(url: URL) -> str:
    """The store's name in messages."""
    return str(file_of(url) or URL.create("postgresql", url.username, None, *url[3:6]))


def make_private(folder: Path) -> None:
    """Create whatever is missing of a folder, for its owner alone."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(mode=0o700, exist_ok=True)


def _sqlite(path: Path) -> URL:
    path = path.expanduser().resolve()
    if path.is_dir() or path == RUN_FOLDER.resolve():
        path /= FILE_NAME
    return URL.create("sqlite", database=str(path))
