"""The other tools that read weft's exports, and the browser."""

import json
import os
import re
import shutil
from contextlib import contextmanager

import pytest
from harness import ROOT, TIME_LIMIT_S, run

PERFETTO = os.environ.get("WEFT_PERFETTO")
DUCKDB = os.environ.get("WEFT_DUCKDB") or shutil.which("duckdb")
CHROMIUM_FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                  "--disable-background-networking", "--disable-component-update", "--window-size=1280,860"]

needs_perfetto = pytest.mark.skipif(not PERFETTO, reason="WEFT_PERFETTO does not name a build of Perfetto's UI")
needs_duckdb = pytest.mark.skipif(not DUCKDB, reason="needs duckdb on the PATH, or in WEFT_DUCKDB")


def export(trace, form, *flags):
    path = trace.path.with_suffix(f".{form}")
    return path, trace.json("export", "--format", form, "-o", path, *flags)


def pprof(go, path, *flags):
    lines = go.run("tool", "pprof", "-top", "-unit=ns", "-nodefraction=0", *flags, path).splitlines()
    rows = (re.fullmatch(r" *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+% +(.*)", line) for line in lines)
    return {row[3]: (int(row[1]), int(row[2])) for row in rows if row}


def objects_in(text):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        text = text[end:]
        yield value


def ask_perfetto(path, *queries):
    """Checks that the file loads without errors. Returns each query's rows."""
    queries = ["select name, value from stats where severity != 'info' and value > 0", *queries]
    marked = [f"select *, '' as next_result from ({query})" for query in queries]
    lines = run(["node", ROOT / "tests" / "perfetto-query.js", PERFETTO, path, *marked]).stdout.split("\n")
    results = []
    for line in lines:
        if line.endswith("\tnext_result"):
            results.append([])
        elif results and line.endswith("\t"):
            cells = line.split("\t")[:-1]
            results[-1].append(tuple(int(cell) if cell.lstrip("-").isdigit() else cell for cell in cells))
    assert len(results) == len(queries) and results[0] == []
    return results[1:]


def ask_duckdb(query):
    return [tuple(row.values()) for row in json.loads(run([DUCKDB, "-json", "-c", query]).stdout or "[]")]


class Page:
    """A page of the viewer's, in a browser."""

    def __init__(self, driver):
        self.driver = driver

    def all(self, selector):
        return self.driver.find_elements("css selector", f"main > section:not([hidden]) {selector}")

    def text(self, selector=""):
        return self.all(selector)[0].text

    def settle(self):
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def follow(self, text):
        self.driver.find_element("link text", text).click()
        self.settle()

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)
        self.settle()

    def tabs(self):
        return [tab.text for tab in self.driver.find_elements("css selector", "nav a")]

    def picture(self):
        return self.driver.execute_script("return arguments[0].toDataURL()", self.all("canvas")[0])


@contextmanager
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


@contextmanager
def viewing(driver, trace, *flags):
    """Afterwards checks that the console has stayed empty."""
    from selenium.webdriver.support.ui import WebDriverWait
    path = trace.path.with_suffix(".html")
    trace.text("view", "--no-open", *flags)
    driver.get("about:blank")
    driver.get(path.as_uri())
    page = Page(driver)
    WebDriverWait(driver, TIME_LIMIT_S, 0.02).until(lambda _: page.tabs() or driver.get_log("browser"))
    yield page
    assert driver.get_log("browser") == []
