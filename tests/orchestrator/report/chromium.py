"""Fixtures that open a page in a real browser, offline."""

import shutil

import pytest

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
    faults, requests, opened = [], [], set()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: requests.append(request.url))

    def open_page(path):
        page.goto(path.as_uri())
        opened.add(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults
    assert not [url for url in requests if not url.startswith("data:") and url not in opened]


def widths(page, selector):
    return page.eval_on_selector_all(
        selector, "all => Promise.all(all.map(img => img.decode().then(() => img.naturalWidth)))"
    )
