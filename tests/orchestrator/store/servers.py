"""A PostgreSQL server of the tests' own, on loopback, and fixtures for both kinds of store."""

import atexit
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psycopg
import pytest

from orchestrator.store import open_store


class Postgres:
    def __init__(self, programs):
        self.programs = programs
        self.password = f"secret{secrets.token_hex(8)}"
        self.folder = Path(tempfile.mkdtemp(prefix="drg-postgres-"))
        # PostgreSQL refuses to run as root.
        self.options = {"cwd": self.folder, "user": "nobody" if os.getuid() == 0 else None}
        if self.options["user"]:
            shutil.chown(self.folder, "nobody")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        initdb = [programs / "initdb", "data", "--username=drg", "--auth=password", "--no-sync"]
        (self.folder / "password").write_text(self.password)
        initdb += ["--pwfile=password", "--encoding=UTF8", "--no-locale"]
        subprocess.run(initdb, check=True, capture_output=True, **self.options)
        self.start()

    def url(self, database):
        return f"postgresql://drg:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        name = f"store_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def new_schema(self):
        """As good as a new database, and far quicker to make and remove."""
        name = f"store_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres")) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-F", "-k", ""]
        command += ["-h", "127.0.0.1", "-p", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
        while True:
            try:
                return psycopg.connect(self.url("postgres")).close()
            except psycopg.OperationalError:
                assert self.process.poll() is None, "PostgreSQL did not start"
                time.sleep(0.05)

    def crash(self):
        """Stop at once, as in a power cut."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def remove(self):
        self.crash()
        shutil.rmtree(self.folder)


@cache
def postgres():
    """The server that all tests share."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        pytest.skip("needs PostgreSQL's server programs: apt install postgresql")
    server = Postgres(Path(found).resolve().parent)
    atexit.register(server.remove)
    return server


def namespace(flag, setup):
    """A prefix that runs a command in a new namespace, or None where that is not allowed."""
    prefix = ["unshare", flag, "sh", "-c", f'{setup} && exec "$@"', "sh"]
    with suppress(FileNotFoundError):
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return None


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path):
    """The address of a new store, on each database in turn."""
    if request.param == "sqlite":
        return str(tmp_path / "runs" / "store.db")
    return postgres().new_schema()


@pytest.fixture
def store(db):
    with open_store(db, create=True) as opened:
        yield opened
