"""Headless Chromium, and a report opened in it from a file, as people open it."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from matrix.reports import html_page
from matrix.store.decisions import load_qualification
from matrix.store.folder import load_run

AXE = Path(sys.prefix, "node_modules", "axe-core", "axe.min.js")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1400,1000""".split()


def need(is_there, what):
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and driver, "chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    for flag in [*FLAGS, *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SE_OFFLINE", "true")
        patch.setenv("SE_AVOID_STATS", "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
            yield started


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def show_folder(self, folder):
        return self.show(load_run(folder), load_qualification(folder), folder)

    def show(self, run, qualification=None, folder=None):
        file = self.folder / "report.html"
        file.write_text(html_page.render(run, qualification, folder or self.folder), encoding="utf-8")
        self.browser.get("about:blank")  # or the last test's address would be a step of the history
        self.browser.get(file.as_uri())
        self.wait_until_loaded()
        return file

    def wait_until_loaded(self):
        """On a busy machine the driver may return before the page's script has run."""
        script = "return location.protocol === 'file:' && document.readyState === 'complete'"
        self.wait_for(lambda: self.browser.execute_script(script))

    def wait_for(self, condition):
        return WebDriverWait(self.browser, 120, poll_frequency=0.05).until(lambda _: condition())

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()
        return self.browser.switch_to.active_element.get_attribute("data-cell")

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def search(self, text):
        self.one("#search").clear()
        self.one("#search").send_keys(text)

    def can_be_seen(self, selector):
        """Its middle is on the screen, with nothing on top of it."""
        script = """const node = document.querySelector(arguments[0]), box = node.getBoundingClientRect();
            return node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))"""
        return self.browser.execute_script(script, selector)

    def serious_faults(self):
        need(AXE.exists(), f"axe-core: npm install --prefix {sys.prefix} axe-core")
        found = self.browser.execute_async_script(f"{AXE.read_text()}; axe.run().then(arguments[0])")
        faults = (each for each in found["violations"] if each["impact"] in ("serious", "critical"))
        return [(each["id"], [node["html"] for node in each["nodes"][:3]]) for each in faults]

    @property
    def rows(self):
        return self.texts("#map tbody th > :first-child")


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {})
    assert browser.get_log("browser") == []  # script errors, and whatever the page's policy blocked
