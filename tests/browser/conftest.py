import os

import pytest
from driving import CHROMIUM, chromium, server


@pytest.fixture(scope="session")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH. Install it, or set CHROMIUM.")
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def app(browser, tmp_path_factory):
    with server("streamlit run app", tmp_path_factory.mktemp("home")) as (url, _):
        yield url


@pytest.fixture
def visitor(browser):
    """Opens a URL in a browser of its own, and at the end checks that none asked anything of the outside."""
    contexts, requests = [], []

    def visit(url, **options):
        contexts.append(browser.new_context(viewport={"width": 1366, "height": 768}, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        origin = "/".join(url.split("/")[:3])
        page.on(
            "request",
            lambda request: request.url.startswith((origin, "data:", "blob:")) or requests.append(request.url),
        )
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not requests
