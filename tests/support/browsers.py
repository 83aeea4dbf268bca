"""Opens the HTML page in Chromium and in Firefox, at the width of a desktop and of a phone.

A test that takes the fixture `screen` or `job_page` runs on all four, and `-k "chromium and
desktop"` chooses one. It fails if the page writes to the console, throws or makes a request.

    def test_a_tab_opens(screen, job_page):
        screen.press(job_page.get_by_role("tab", name="Frames"))
        assert address(job_page)["tab"] == "Frames"
"""

import contextlib
import shutil
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import handmade_job
import pytest
from helpers import perfzone

WIDTHS = {"desktop": 1280, "phone": 375}
TIMEOUT_MS = 60_000

# Firefox is to look nothing up. Playwright's own flags see to that in Chromium.
_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
_NOTE_THE_CLICK = """() => {
    window.wasClicked = false;
    addEventListener("click", () => (window.wasClicked = true), { capture: true, once: true });
}"""
_ROWS = """table => [...table.tBodies[0].rows].map(row =>
    [...row.cells].map(cell => cell.textContent.replace(/^[\u25b8\u25be]/, "")))"""


class Screen:
    """One browser at one width, with storage of its own. Only Chromium's phone has real touch."""

    def __init__(self, browser, device):
        self.engine, self.width = browser.browser_type.name, WIDTHS[device]
        self.is_phone = device == "phone"
        self.has_touch = self.is_phone and self.engine == "chromium"
        self.problems = []
        viewport = {"width": self.width, "height": 800}
        self.context = browser.new_context(viewport=viewport, has_touch=self.has_touch)
        self.context.set_default_timeout(TIMEOUT_MS)

    def open(self, path, fragment="", **state):
        """Opens a file in a new tab. Its address ends in `fragment`, or else has `state`."""
        file = Path(path).absolute().as_uri()
        page, report = self.context.new_page(), self.problems.append
        page.on("console", lambda message: report(message.text))
        page.on("pageerror", lambda error: report(f"{error.message}\n{error.stack}"))
        page.on("dialog", lambda dialog: report(dialog.message))
        page.on("request", lambda request: request.url.startswith(file) or report(request.url))
        fragment = fragment or urlencode(state)
        page.goto(f"{file}#{fragment}" if fragment else file)
        return page

    def report(self, recording, *options, **state):
        """Writes the page of a recording, and opens it."""
        perfzone("report", recording, "-o", "page.html", *options)
        return self.open("page.html", **state)

    def press(self, target, **options):
        """Taps where there is touch, and clicks elsewhere."""
        if self.has_touch:
            with awaited_click(target.page):
                target.tap(**options)
        else:
            target.click(**options)


@contextlib.contextmanager
def awaited_click(page):
    """A browser makes a click of a tap only after the finger has lifted, so this waits for it."""
    page.evaluate(_NOTE_THE_CLICK)
    yield
    page.wait_for_function("() => window.wasClicked")


def address(page):
    """The keys and values in the page's address."""
    return dict(parse_qsl(page.evaluate("location.hash.slice(1)")))


def go_back(page):
    """Presses Back, and waits until the page has been told."""
    page.evaluate(
        "new Promise(told => { addEventListener('popstate', () => told()); history.back(); })"
    )


def card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def rows_in(place):
    """The text of each cell of the first table."""
    return place.locator("table.figures").first.evaluate(_ROWS)


def scrolls_sideways(page):
    return page.evaluate(
        "document.documentElement.scrollWidth > document.documentElement.clientWidth"
    )


def _launch(playwright, engine):
    program = shutil.which(engine) or shutil.which(f"{engine}-esr")
    if not program:
        pytest.skip(f"{engine} is not on the PATH")
    if engine == "chromium":
        return playwright.chromium.launch(executable_path=program)
    # This channel drives an ordinary Firefox, rather than Playwright's own build.
    return playwright.firefox.launch(
        channel="moz-firefox", executable_path=program, firefox_user_prefs=_FIREFOX_OFFLINE
    )


# Playwright runs an event loop in the test's thread, so it must not outlive a module.
@pytest.fixture(scope="module")
def playwright():
    api = pytest.importorskip("playwright.sync_api", reason="`make test-extras` has Playwright")
    with api.sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    """Chromium, for a test to which the browser makes no difference."""
    with _launch(playwright, "chromium") as launched:
        yield launched


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def each_browser(playwright, request):
    with _launch(playwright, request.param) as launched:
        yield launched


def _checked(screen):
    yield screen
    screen.context.close()
    assert not screen.problems


@pytest.fixture(params=list(WIDTHS))
def screen(each_browser, request):
    yield from _checked(Screen(each_browser, request.param))


@pytest.fixture
def desktop(browser):
    """Only Chromium's desktop, for a slow test of what the page holds."""
    yield from _checked(Screen(browser, "desktop"))


@pytest.fixture
def touch_screen(browser):
    """Only Chromium's phone, for a test that needs real touch."""
    yield from _checked(Screen(browser, "phone"))


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """The recording of handmade_job.py. Its page is beside it, as `job.html`."""
    recording = tmp_path_factory.mktemp("job") / "job"
    handmade_job.write_job(recording)
    page = recording.with_suffix(".html")
    perfzone("report", recording, "-o", page, "--budget", handmade_job.BUDGET)
    return recording


@pytest.fixture
def job_page(screen, job):
    return screen.open(job.with_suffix(".html"))
