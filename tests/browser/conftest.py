import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.lab.support import rdmacheck


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("RDMACHECK_REQUIRE_BROWSER") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=program, args=offline)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a run's report. A request for anything else, a dialog or a console message fails the test."""
    file, events = tmp_path / "report.html", []
    context = browser.new_context(offline=True)

    def open_page(run, width=1280, scheme="light"):
        done = rdmacheck("report", run, "-o", file)
        assert file.exists(), done.stderr
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert events == []
