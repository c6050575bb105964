"""The page in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from drg.data.images import inspect_all
from tests.orchestrator.report.stores import CHOSEN, DROPPED, KEPT, SECRET
from tests.orchestrator.store.filling import drgctl, fill, model, rows, samples, trial

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def visit(chromium):
    """Opens a page, which must log no error and ask for nothing but itself."""
    page = chromium.new_page(offline=True)
    faults, requests = [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        requests.remove(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults
    assert not [url for url in requests if not url.startswith("data:")]


def widths(page, selector):
    return page.eval_on_selector_all(
        selector, "all => Promise.all(all.map(img => img.decode().then(() => img.naturalWidth)))"
    )


def test_texts_stay_text_with_candidates_and_marks(visit, paper):
    page = visit(paper.page)
    assert page.title() == "paper <b>& · drgctl report"
    first = page.locator("article").first
    assert first.locator("h3").text_content() == f"Sample {SECRET.id}"
    texts = first.locator(".text").all_text_contents()
    assert texts == [SECRET.source, SECRET.target, KEPT, DROPPED, KEPT]
    dropped, kept = first.locator("dd.candidate").all()
    assert dropped.locator("mark").all_text_contents() == ["left"] * 3
    assert dropped.locator("small").text_content() == "maxTRR 0.750"
    assert kept.locator("small").text_content().endswith("kept")
    assert page.locator("article img").count() == 0


def test_searching_sorting_and_comparing_samples(visit, paper):
    page = visit(paper.page)
    articles = page.locator("article")
    page.click("#more")
    assert articles.count() == 20
    for order in ("worst", "best", "repetitive"):
        page.select_option("#order", order)
        (row,) = rows(paper.db, "samples", CHOSEN.id, "--sort", order, "--limit", 1)
        assert articles.first.locator("h3").text_content() == f"Sample {row['sample_id']}"
    page.fill("#search", "PRIVATE  effusion")
    assert articles.count() == 1
    assert not page.is_visible("#more")
    page.select_option("#rival", label="constant baseline")
    assert articles.locator("dd.output .text").all_text_contents() == [KEPT, "w1 w2"]
    page.fill("#search", "(.*")
    assert page.text_content("#count").startswith("0 of")


def test_the_leaderboard_and_the_figures(visit, paper):
    page = visit(paper.page)
    table = page.locator("#leaderboard table")
    distinct = table.get_by_text("distinct outputs")
    assert not distinct.is_visible()
    page.get_by_role("button", name="Health").click()
    distinct.dblclick()
    assert "constant" in table.locator("tbody tr").first.text_content()
    assert len([width for width in widths(page, "figure img") if width > 500]) == 5
    for kind in ("pdf", "svg"):
        with page.expect_download() as download:
            page.click(f'a[download="beta.{kind}"]')
        saved = paper.folder / "figures" / f"beta.{kind}"
        assert download.value.path().read_bytes() == saved.read_bytes()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_images_stand_beside_their_reports(visit, store, db, tmp_path, no_drawing):
    paths = [tmp_path / f"MRN-4711-{view}.png" for view in range(3)]
    for shade, path in enumerate(paths):
        Image.fromarray(np.full((300, 200), shade, "u1")).save(path)
    images = inspect_all(paths)
    first, second = samples("test", 2)
    studies = [replace(first, source="", images=images[:2]), replace(second, images=images[2:])]
    fill(store, "images", [model()], [(trial(model()), 0.5)], {"test": studies})
    paths[2].unlink()

    out = tmp_path / "report.html"
    assert "1 images are left out" in drgctl(db, "report", "--out", out).stderr
    assert "MRN-4711" not in out.read_text("utf-8")
    page = visit(out)
    assert widths(page, "article:first-child img") == [224, 224]
    assert "View 1 is missing" in page.locator("article").last.text_content()

    drgctl(db, "report", "--out", out, "--no-text")
    assert "image/jpeg" not in out.read_text("utf-8")
    assert visit(out).locator("#samples").count() == 0
