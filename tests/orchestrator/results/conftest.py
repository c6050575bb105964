import pytest

from orchestrator.store import open_store


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def store(db):
    with open_store(db, create=True) as opened:
        yield opened


@pytest.fixture
def no_drawing(monkeypatch):
    """Drawing takes most of a page's time."""
    from orchestrator.report.drawing import Drawing

    monkeypatch.setattr("orchestrator.report.page.draw", lambda c: Drawing(c.caption, b"", b""))
