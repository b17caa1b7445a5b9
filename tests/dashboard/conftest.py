import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import ROOT, require
from support.clients import TOKEN, serving

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
]


@pytest.fixture(scope="package")
def browser():
    """Not for the whole session: while Playwright runs, no other test can start an event loop."""
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=require(shutil.which("chromium-headless-shell") or "chromium"),
            args=_QUIET,
        )
        yield chromium
        chromium.close()


@pytest.fixture
def served():
    with serving() as server:
        yield server


@pytest.fixture
def page(browser, served):
    """Signed in. A console error or a request to anywhere else fails the test."""
    faults = []

    def on_console(message):
        # Chromium also logs a page that is a refusal on purpose, such as a conflict.
        refused = "status of 4" in message.text and "/static/" not in message.location["url"]
        if message.type == "error" and not refused:
            faults.append(message.text)

    def keep_inside(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=served.base, locale="en-GB") as context:
        context.set_default_timeout(20_000)
        context.route(lambda url: not url.startswith(served.base), keep_inside)
        tab = context.new_page()
        tab.on("console", on_console)
        tab.on("pageerror", lambda error: faults.append(str(error)))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.goto(f"/?token={TOKEN}")
        yield tab
    assert faults == []


@pytest.fixture
def check():
    """No serious finding by axe-core and no sideways scrolling: wide and light, narrow and dark."""
    require(axe := ROOT / ".tools/axe/node_modules/axe-core/axe.min.js")

    def check_page(page):
        page.evaluate(axe.read_text(encoding="utf-8"))
        for width, scheme in ((375, "dark"), (1280, "light")):
            page.set_viewport_size({"width": width, "height": 800})
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate("axe.run({preload: false})")["violations"]
            serious = [v for v in found if v["impact"] in ("serious", "critical")]
            assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width

    return check_page
