import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.live import missing

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script error, a breach of policy or a request to another host."""
    faults = []
    page = browser.new_page(timezone_id="Asia/Tokyo")
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message))
    here = ("file:", "data:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(here) or faults.append(request))
    yield page
    page.close()
    assert faults == []
