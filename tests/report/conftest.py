import os
import shutil

import pytest


def unavailable(why):
    if os.environ.get("OGIVE_REQUIRE_BROWSER"):
        pytest.fail(f"OGIVE_REQUIRE_BROWSER is set, but {why}.")
    pytest.skip(why)


@pytest.fixture(scope="session")
def browser():
    if (binary := shutil.which("chromium")) is None:
        unavailable("there is no chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=binary)


@pytest.fixture
def show(browser, tmp_path):
    """Open a result's report, which must log nothing and ask for nothing but itself."""
    path, logged, requests = tmp_path / "page.html", [], []

    def opened(result, **settings):
        result.report(path)
        page = browser.new_page(**settings)
        page.on("console", lambda message: logged.append(message.text))
        page.on("pageerror", lambda error: logged.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert logged == []
    assert set(requests) == {path.as_uri()}
