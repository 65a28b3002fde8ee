"""The benchmarks of the Perfetto export and the viewer."""

import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from measure import RECORD, UFTRACE, WEFT, Score, clear_traces, run

TO_PERFETTO = ("export", "--format", "perfetto", "-o", "export")
PYTHON = "import json\nfor _ in range(8): json.loads(json.dumps([{'a': i, 'b': str(i)} for i in range(200000)]))"
# Until the first view is there, and then the timeline has been drawn too.
USABLE = """const done = arguments[0];
(function wait() {
  if (!document.querySelector("nav a")) return setTimeout(wait, 5);
  location.hash = "timeline";
  setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))));
})();"""


def export(*flags: str) -> tuple[float, float]:
    """Seconds and MiB."""
    Path("export").unlink(missing_ok=True)
    result = run("/usr/bin/time", "-f", "%M", WEFT, *TO_PERFETTO, *flags)
    return result.wall_ns / 1e9, int(result.stderr.split()[-1]) / 1024


def perfetto(score: Score) -> None:
    run(*RECORD, "./calls", "fib", "5000000", "1")
    _, small = export("--max-size", "none")
    clear_traces()
    run(*RECORD, "./calls", "fib", "20000000", "1")
    run(*UFTRACE, "./calls", "fib", "20000000", "1")
    start = time.monotonic()
    with open("export", "w") as out:
        subprocess.run(["uftrace", "dump", "--chrome"], stdout=out, check=True)
    peer = time.monotonic() - start
    score.note("uftrace dump --chrome, 20M calls", f"{peer:.1f} s")
    for name, flags in (("all of them", ("--max-size", "none")), ("fitted to the viewer", ())):
        seconds, large = sorted(export(*flags) for _ in range(3))[1]
        score.target(f"weft to Perfetto, {name}: {os.path.getsize('export') / 2**20:.0f} MiB",
                     f"{seconds:.1f} s, {peer / seconds:.1f} x as fast", "5 x", peer / seconds >= 5)
    score.target("its memory, 5M and 20M calls", f"{small:.0f} and {large:.0f} MiB", "bounded", large <= small + 8)
    os.unlink("export")


def chromium() -> Any:
    from selenium import webdriver
    from selenium.webdriver.chrome.options import Options
    from selenium.webdriver.chrome.service import Service
    options = Options()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1280,720")
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


def load_seconds(path: Path) -> float:
    with chromium() as driver:
        driver.get(path.resolve().as_uri())
        return float(driver.execute_async_script(USABLE)) / 1e3


def view(score: Score) -> None:
    commands = {"fib": ("./calls", "fib", "200000000", "1"), "python3": ("/usr/bin/python3", "-c", PYTHON)}
    for name, command in commands.items():
        clear_traces()
        calls = run(*RECORD, *command).stderr.split()[1]
        making = run(WEFT, "view", "--no-open").wall_ns / 1e9
        page = Path("weft.html")
        size, seconds = page.stat().st_size / 1e6, statistics.median(load_seconds(page) for _ in range(3))
        score.target(f"{name}, {calls} calls, with its index", f"made in {making:.1f} s", "under 10 s", making < 10)
        score.target("  the page", f"{size:.1f} MB, usable in {seconds:.2f} s", "under 20 MB and 2 s",
                     size < 20 and seconds < 2)
