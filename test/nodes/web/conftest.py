import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from test.nodes.conftest import WAIT_TIMEOUT_S

CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def launch_with_page(observer, *arguments, graph="vap", port=0):
    """Returns the address that the launch prints."""
    observer.launch_graph("web:=true", f"web_port:={port}", *arguments, graph=graph)
    observer.wait_until(lambda: re.search(r" is at \S+\n", observer.log))
    return re.search(r" is at (\S+)", observer.log)[1]


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=1000 * WAIT_TIMEOUT_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on a request that the page's own policy refuses."""
    page, errors = browser.new_page(viewport={"width": 1000, "height": 600}), []
    page.set_default_timeout(1000 * WAIT_TIMEOUT_S)
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert not errors
