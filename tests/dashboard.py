"""Run the dashboard's server and drive it in Chromium."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

KEY = secrets.token_urlsafe()
PATIENCE = int(os.environ.get("PANELSMITH_TEST_SECONDS", "120")) * 1000
expect.set_options(timeout=PATIENCE)


def find_chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return os.environ.get("PANELSMITH_BROWSER") or next(
        filter(None, map(shutil.which, names)), None
    )


@contextmanager
def serve(*options, command=(sys.executable, "-m", "panelsmith"), cwd=None, work=None):
    """Start a fresh server on loopback, and give its address. It keeps choices only in `work`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = [*command, *map(str, options), "--port", str(port), "--no-browser"]
    private = {"PANELSMITH_KEY": KEY, "PANELSMITH_WORK": str(work or "off")}
    environment = {"PANELSMITH_CACHE": "off", **os.environ, **private}
    server = subprocess.Popen(arguments, cwd=cwd, env=environment, stdout=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + PATIENCE / 1000
        while not _listening(port):
            assert server.poll() is None, "the server stopped"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(), args=["--disable-gpu"]
        )
        yield browser
        browser.close()


class Tab:
    """One browser tab. Each step waits until the page has been drawn anew."""

    def __init__(self, browser, url, theme="light", height=768, owner=True, context=None):
        """A new browser profile, unless the `context` of another is given."""
        self.url, self.query = url, f"?key={KEY}" if owner else ""
        look = {"viewport": {"width": 1366, "height": height}, "color_scheme": theme}
        self.page = context.new_page() if context else browser.new_page(**look)
        self.page.set_default_timeout(PATIENCE)
        self.outside = []
        self.page.route(re.compile(r"^https?://(?!(127\.0\.0\.1|localhost)[:/])"), self._block)
        self.main = self.page.get_by_test_id("stMain")
        self.sidebar = self.page.get_by_test_id("stSidebarUserContent")

    def _block(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def open(self, path="design"):
        self.page.goto(f"{self.url}/{path}{self.query}")
        expect(self.main.locator("h1")).to_be_visible()
        return self.settle()

    def settle(self, jobs=True):
        """Wait until no script runs and, with `jobs`, no progress shows. Fail on a traceback."""
        busy = '[data-test-script-state="running"], [data-test-script-state="rerunRequested"]'
        busy += ', [data-testid*="Skeleton"]:visible'
        busy += ', [data-testid="stProgress"], [data-stale="true"]' if jobs else ""
        deadline, quiet = time.monotonic() + PATIENCE / 1000, 0
        while quiet < 4:
            assert time.monotonic() < deadline, "the page never came to rest"
            self.page.wait_for_timeout(100)
            quiet = 0 if self.page.locator(busy).count() else quiet + 1
        assert not self.page.get_by_test_id("stException").all_inner_texts()
        assert self.outside == [], "the page asked another host for something"
        return self

    def go(self, page):
        """Follow the menu's link to a file of pages/."""
        ending = "/" if page == "reference" else f"/{page}"
        self.page.get_by_test_id("stSidebarNav").locator(f'a[href$="{ending}"]').click()
        self.page.wait_for_url(f"**{ending}")
        return self.settle()

    def click(self, name, role="button", jobs=True):
        self.main.get_by_role(role, name=name).first.click()
        return self.settle(jobs)

    def press(self, text):
        """Click a radio option, a check box or an expander by its text."""
        self.main.get_by_text(text, exact=True).first.click()
        return self.settle()

    def _widget(self, kinds, label):
        selector = ", ".join(f'[data-testid="{kind}"]:visible' for kind in kinds)
        return (
            self.main.locator(selector).filter(has=self.page.get_by_text(label, exact=True)).first
        )

    def fill(self, label, text):
        box = self._widget(("stTextInput", "stNumberInput", "stTextArea"), label)
        field = box.locator("input, textarea").first
        field.fill(str(text))
        field.blur()
        return self.settle()

    def choose(self, label, *options):
        """Pick in a select box, or several times in a multiselect."""
        for option in options:
            field = self._widget(("stSelectbox", "stMultiSelect"), label).locator("input").first
            field.click()
            field.fill(option)
            self.page.get_by_role("option").filter(has_text=option).first.click()
            field.blur()
            self.settle()
        return self

    def upload(self, label, path):
        self._widget(("stFileUploader",), label).locator("input[type=file]").set_input_files(path)
        self.page.wait_for_timeout(500)
        return self.settle()

    def download(self, name):
        """The bytes behind a download button."""
        with self.page.expect_download() as event:
            self.main.get_by_role("button", name=name).first.click()
        return Path(event.value.path()).read_bytes()

    def type_down(self, key, texts):
        """Type into the last column of an editable table, from its first row, without waiting."""
        grid = self.main.locator(f'[class*="st-key-{key.replace(" ", "-")}"] .dvn-scroller')
        grid.evaluate("grid => grid.scrollIntoView({block: 'center'})")
        position = {"x": grid.bounding_box()["width"] - 30, "y": 50}
        grid.hover(position=position)  # The grid drops a click that comes as it is entered.
        self.settle()
        grid.click(position=position, delay=200)
        self.settle()
        for text in texts:
            self.page.keyboard.press(text[0])
            field = self.page.locator(".gdg-input")
            expect(field).to_be_focused()
            self.page.keyboard.type(text[1:], delay=100)
            self.page.keyboard.press("Enter")
            expect(field).to_have_count(0)
            self.page.wait_for_timeout(200)
        return self.settle()

    def step(self, way):
        """Undo or Redo."""
        self.sidebar.get_by_role("button", name=way).first.click()
        return self.settle()

    def project(self):
        """What a project file would hold now. This goes to the Project page."""
        return json.loads(self.go("project").download("Save project"))

    def shows(self, text):
        expect(self.main).to_contain_text(text)
        return self

    def holds(self, text):
        """What the sidebar says is loaded and chosen."""
        expect(self.sidebar).to_contain_text(text)
        return self

    def text(self):
        return self.main.inner_text()
