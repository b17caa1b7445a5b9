"""Going Back, and tabs that have been open for long. Browsers differ in what they restore."""

import contextlib
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import MarionetteException
from marionette_driver.marionette import Marionette

from support import require
from support.clients import TOKEN, free_port


class Chromium:
    def __init__(self, page):
        self._page = page
        self.go, self.back = page.goto, page.go_back

    def click(self, selector):
        self._page.click(selector)

    def type(self, selector, text):
        self._page.fill(selector, text)

    def text(self, selector):
        return self._page.inner_text(selector)

    def left(self, selector):
        return self._page.locator(selector).bounding_box()["x"]

    @contextlib.contextmanager
    def other_tab(self):
        with self._page.context.new_page() as page:
            yield Chromium(page)


class Firefox:
    """Playwright drives only a Firefox of its own making, and this is the one that people have."""

    def __init__(self, driver, base):
        self._driver, self._base, self.back = driver, base, driver.go_back

    def go(self, path):
        self._driver.navigate(self._base + path)

    def click(self, selector):
        self._find(selector).click()

    def type(self, selector, text):
        self._find(selector).clear()
        self._find(selector).send_keys(text)

    def text(self, selector):
        return self._find(selector).text

    def left(self, selector):
        return self._find(selector).rect["x"]

    @contextlib.contextmanager
    def other_tab(self):
        first = self._driver.current_window_handle
        self._driver.switch_to_window(self._driver.open("tab")["handle"])
        yield self
        self._driver.close()
        self._driver.switch_to_window(first)

    def _find(self, selector):
        wait = Wait(self._driver, 20, ignored_exceptions=MarionetteException)
        return wait.until(lambda driver: driver.find_element(By.CSS_SELECTOR, selector))


@pytest.fixture(params=["chromium", "firefox"])
def tab(request, served, tmp_path):
    if request.param == "chromium":
        yield Chromium(request.getfixturevalue("page"))
        return
    # All but loopback goes to a proxy that is not there.
    prefs = {"network.proxy.type": 1, "network.proxy.socks": "127.0.0.1"}
    prefs |= {"network.proxy.socks_port": free_port(), "network.proxy.failover_direct": False}
    driver = Marionette(
        port=free_port(),
        bin=require(shutil.which("firefox-esr") or "firefox"),
        headless=True,
        prefs=prefs,
        workspace=str(tmp_path),
        gecko_log=str(tmp_path / "firefox.log"),
    )
    try:
        driver.start_session()
        driver.set_window_rect(width=1280, height=800)
        (firefox := Firefox(driver, served.base)).go(f"/?token={TOKEN}")
        yield firefox
    finally:
        driver.quit()
        driver.cleanup()


def test_back_to_the_form_after_a_change_on_disk_is_a_conflict(profile, tab):
    profile["user"].write_text("Likes tea.\n")
    tab.go("/profile/edit?file=user")
    tab.type("#text", "Likes coffee.")
    tab.click("a.brand")
    tab.text("[role=search]")
    profile["user"].write_text("Likes tea.\n\nWritten on disk.\n")
    tab.back()
    tab.type("#text", "Likes coffee.")  # Firefox restores nothing into a page that is never stored
    tab.click("main button.primary")
    stored, typed = (f".conflict section:nth-child({side}) pre" for side in (1, 2))
    assert "Written on disk." in tab.text(stored)
    assert tab.text(typed) == "Likes coffee."
    assert tab.left(stored) < tab.left(typed)
    assert "Written on disk." in profile["user"].read_text()


def test_a_tab_from_an_earlier_sign_in_signs_out(tab):
    tab.go("/history")
    with tab.other_tab() as other:
        other.go("/")
        other.click("form[action='/sign-out'] button")
        other.type("input[type=password]", TOKEN)
        other.click("main button")
        other.text("[role=search]")
    tab.click("form[action='/sign-out'] button")
    tab.text("input[type=password]")
    tab.go("/profile")
    assert "Sign in" in tab.text("main")
