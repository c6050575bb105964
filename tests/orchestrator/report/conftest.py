from types import SimpleNamespace

import pytest

from orchestrator.store import open_store
from tests.orchestrator.report.stores import fill_paper
from tests.orchestrator.results.conftest import db, no_drawing, store
from tests.orchestrator.store.filling import drgctl

__all__ = ["db", "no_drawing", "store"]


@pytest.fixture(scope="package")
def paper(tmp_path_factory):
    """A sweep over β, decoders and ρ, with its page and figures."""
    folder = tmp_path_factory.mktemp("paper")
    url, page = str(folder / "store.db"), folder / "report.html"
    page.write_text("an earlier page")
    page.chmod(0o644)
    with open_store(url, create=True) as opened:
        fill_paper(opened, "paper <b>&")
        done = drgctl(url, "report", "--out", page, "--figures", folder / "figures")
        html = page.read_text("utf-8")
        yield SimpleNamespace(db=url, store=opened, folder=folder, page=page, html=html, done=done)
