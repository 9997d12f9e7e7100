import shutil

import pytest
import support
import synthetic
from pages import step


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip(
        "playwright.sync_api", reason="the page is the same on every Python; newer ones test it"
    )
    path = support.need(
        shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome"), "Chromium"
    )
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    problems, pages = [], []

    def open_page(path, width=1280, view="", **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request", lambda request: request.url.startswith((path.as_uri(), "data:")) or problems.append(request.url)
        )
        page.goto(path.as_uri() + view)
        if page.locator("#timeline").count():
            page.wait_for_selector("body[data-trace]")
        assert page.locator("img").count() == 0
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture
def report(tmp_path, command):
    def write(traces):
        folder = synthetic.save(tmp_path / "traces", traces) if isinstance(traces, list) else traces
        assert command("report", folder, "-o", tmp_path / "report.html")[0] == 0
        return tmp_path / "report.html"

    return write


@pytest.fixture
def page(visit, report):
    return visit(report([step(10), step(20), step(30)]))
