from contextlib import suppress

import psutil
import pytest

from tests.orchestrator.server import rayless
from tests.orchestrator.store.servers import db

__all__ = ["db"]


@pytest.fixture(autouse=True)
def private(monkeypatch, tmp_path, pytestconfig):
    """A user with a home and a working folder of their own, whose servers end with the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    monkeypatch.delenv("DRG_DB", raising=False)
    before = set(psutil.Process().children())
    yield
    for child in set(psutil.Process().children()) - before:
        with suppress(psutil.NoSuchProcess):
            if "serve" in child.cmdline():
                child.kill()


@pytest.fixture
def no_ray(monkeypatch):
    rayless.install(monkeypatch)
