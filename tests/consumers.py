"""The other tools that read weft's exports, and the browser."""

import json
import os
import re
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from harness import ROOT, TIME_LIMIT_S, run
from serving import serving

PERFETTO = os.environ.get("WEFT_PERFETTO")
DUCKDB = os.environ.get("WEFT_DUCKDB") or shutil.which("duckdb")
CHROMIUM_FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                  "--disable-background-networking", "--disable-component-update", "--window-size=1280,720"]

# Until the page is there, or has failed to load, and has drawn all its answers.
SETTLE = """const done = arguments[arguments.length - 1], began = performance.now();
const isBusy = () => document.body.getAttribute("aria-busy") === "true" ||
  (!document.querySelector("nav a") && performance.now() - began < 20000);
(function wait(calm) {
  if (calm > 2) done(); else requestAnimationFrame(() => wait(isBusy() ? 0 : calm + 1));
})(0);"""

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
        self.driver.execute_async_script(SETTLE)

    def go(self, address):
        self.driver.execute_script("location.hash = arguments[0]", address)
        self.settle()

    def load(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def address(self):
        """Once the page has had time to bring it up to date."""
        self.driver.execute_async_script("setTimeout(arguments[0], 150)")
        return self.driver.current_url

    def click(self, selector, text=""):
        next(node for node in self.all(selector) if text in node.text).click()
        self.settle()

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
        driver.set_script_timeout(TIME_LIMIT_S)
        yield driver


@contextmanager
def viewing(driver, trace, *flags, served=False):
    """Afterwards checks that the console has stayed empty."""
    with ExitStack() as stack:
        if served:
            url = stack.enter_context(serving(trace, *flags)).url
        else:
            trace.text("view", "--no-open", *flags)
            url = trace.path.with_suffix(".html").as_uri()
        driver.get_log("browser")
        page = Page(driver)
        page.load(url)
        yield page
        assert driver.get_log("browser") == []
        driver.get("about:blank")
