"""The benchmarks of a trace's index, the served viewer, and the Parquet export."""

import csv
import os
import random
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import workloads
from exports import chromium
from golang import GO
from measure import BENCH, RECORD, WEFT, Score, medians, read, run
from servers import running

# Each row takes about 250 calls.
QUERY = ("with recursive n(i) as (values(1) union all select i + 1 from n where i < {}) "
         "select count(distinct hex(i * i)) from n")
MOVES = 200
# Gives the milliseconds from a change of the address, or a key, until the page has drawn all that it asked for.
MOVE = """const [address, key, done] = arguments, began = performance.now();
const isBusy = () => !document.querySelector("nav a") || document.body.getAttribute("aria-busy") === "true";
const wait = () => (isBusy() ? setTimeout(wait) : requestAnimationFrame(() => done([began, performance.now()])));
if (key) document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key }));
if (address) addEventListener("hashchange", wait, { once: true });
if (address) location.hash = address; else wait();"""
TOTALS = "select host, name, count(*), sum(self_ns) from {} where type = 'call' group by host, name"


def record(*arguments: str) -> int:
    """Returns its calls."""
    return int(re.findall(r"weft: ([\d,]+) calls", run(*RECORD, *arguments).stderr)[0].replace(",", ""))


def record_sqlite(rows: int) -> int:
    return record("sqlite3", ":memory:", QUERY.format(rows))


def forget_indexes() -> None:
    for path in Path(os.environ["XDG_CACHE_HOME"]).glob("weft/*.index"):
        path.unlink()


def index_anew() -> float:
    forget_indexes()
    return run(WEFT, "index").wall_ns


@contextmanager
def served() -> Iterator[tuple[str, int]]:
    """Its address and its process."""
    with running([WEFT, "view", "--serve", "--no-open"], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip(), server.pid


def move_about(driver: Any, duration_ns: int) -> list[float]:
    """Jumps to windows of any width and place, and zooms or pans from each."""
    chance, times = random.Random(1), []
    for _ in range(MOVES // 2):
        width = int(1000 * (duration_ns / 1000) ** chance.random())
        start = chance.randrange(duration_ns - width + 1)
        for address, key in (f"timeline?from={start}&to={start + width}", None), (None, chance.choice("wsad")):
            began, ended = driver.execute_async_script(MOVE, address, key)
            times.append(ended - began)
    return times


def browse(score: Score, duration_ns: int) -> None:
    with chromium() as driver:
        began = time.monotonic()
        with served() as (url, pid):
            driver.get(f"{url}#timeline")
            driver.execute_async_script(MOVE, None, None)
            seconds = time.monotonic() - began
            score.target("from the command until the timeline is drawn", f"{seconds:.2f} s", "within 1 s", seconds <= 1)
            times = move_about(driver, duration_ns)
            p95 = statistics.quantiles(times, n=20)[-1]
            score.target(f"{len(times)} zooms and pans: median and p95",
                         f"{statistics.median(times):.0f} and {p95:.0f} ms", "p95 within 100 ms", p95 <= 100)
            began, ended = driver.execute_async_script(MOVE, f"range?from={duration_ns // 9}&to={duration_ns}", None)
            score.note("the flame graph and table of most of it", f"{ended - began:.0f} ms")
            peak = int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
            score.target("the server's memory at its peak", f"{peak:.0f} MB", "under 300 MB", peak < 300)


def query(score: Score, duration_ns: int) -> None:
    (call,) = read("sql", f"select id from calls where start_ns > {duration_ns // 2} "
                          "and function = 'sqlite3BtreeInsert' limit 1")["rows"]
    queries = {
        "a function's ten slowest calls": "select * from calls where function = 'sqlite3BtreeInsert' "
                                          "order by duration_ns desc limit 10",
        "the children of a call": f"select * from calls where parent_id = {call['id']}",
        "those of one that lasts the whole trace": "select * from calls where parent_id = (select id from calls "
                                                   "where function = 'sqlite3_step' order by duration_ns desc limit 1) "
                                                   "limit 100",
    }
    for name, text in queries.items():
        rows = len(read("sql", text)["rows"])
        seconds = statistics.median(run(WEFT, "sql", text).wall_ns for _ in range(5)) / 1e9
        score.target(f"sql: {name}", f"{seconds:.3f} s, {rows} rows", "under 0.2 s", seconds < 0.2 and rows > 0)


def judge_index(score: Score, what: str, repeats: int) -> None:
    """Of the last trace."""
    ns = medians({"report": lambda: run(WEFT, "report").wall_ns, "index": index_anew}, repeats)
    score.target(f"indexing {what}", f"{ns['index'] / 1e9:.1f} s, "
                 f"{ns['index'] / ns['report']:.2f} x report", "at most 2 x", ns["index"] <= 2 * ns["report"])
    sizes = read("index")
    share = sizes["index_bytes"] / sizes["trace_bytes"]
    score.target("its size", f"{sizes['index_bytes'] / 1e6:.0f} MB, {share:.2f} x the trace", "at most 0.5 x",
                 share <= 0.5)


def other_kinds(score: Score) -> None:
    """A program with many functions and stacks, and one with many waits and states."""
    judge_index(score, f"{record(*workloads.real_programs()['cc1']):,} calls of cc1", 3)
    run(*GO, "build", "-o", "go-server", str(BENCH.parent / "tests/go/server/main.go"))
    calls = record("--waits", "-N", "main.mix", "sh", "-c", "sleep 5 | ./go-server")
    judge_index(score, f"{calls:,} calls of a Go web server", 3)


def billion(score: Score) -> None:
    judge_index(score, f"{record_sqlite(4_000_000):,} calls of sqlite3", 1)
    duration_ns = read("sql", "select max(max_elapsed_ns) as ns from functions")["rows"][0]["ns"]
    browse(score, duration_ns)
    query(score, duration_ns)


def reported_totals(host: str, *trace: str) -> Counter[tuple[str, str, str]]:
    totals: Counter[tuple[str, str, str]] = Counter()
    for row in read("report", *trace)["functions"]:
        totals.update({(host, row["name"], "calls"): row["calls"] or 0,
                       (host, row["name"], "self"): row["self_ns"] or 0})
    return totals


def totals_in(rows: Iterator[list[str]]) -> Counter[tuple[str, str, str]]:
    return Counter({(host, name, key): int(value) for host, name, calls, self_ns in rows
                    for key, value in (("calls", calls), ("self", self_ns))})


def parquet(score: Score) -> None:
    duckdb = os.environ.get("WEFT_DUCKDB") or shutil.which("duckdb")
    if not duckdb:
        return score.note("skipped", "needs duckdb on the PATH, or in WEFT_DUCKDB")
    calls = record_sqlite(90_000)
    grouping = (duckdb, "-csv", "-noheader", "-c", TOTALS.format("'calls.parquet'"))
    ns = medians({"export": lambda: run(WEFT, "export", "--format", "parquet", "-o", "calls.parquet").wall_ns,
                  "group": lambda: run(*grouping).wall_ns}, 3)
    megabytes = os.path.getsize("calls.parquet") / 1e6
    score.target(f"{calls:,} calls to Parquet, and grouped in DuckDB",
                 f"{ns['export'] / 1e9:.2f} + {ns['group'] / 1e9:.2f} s, {megabytes:.0f} MB",
                 "under 4 s", ns["export"] + ns["group"] < 4e9)
    totals = totals_in(csv.reader(run(*grouping).stdout.splitlines()))
    score.target("its calls and self times", f"{len(totals) // 2} functions", "those of report",
                 totals == reported_totals(os.uname().nodename))


def spark(score: Score) -> None:
    """Three hosts, by their names, and a cluster of two workers on loopback."""
    if not shutil.which("spark-sql"):
        return score.note("skipped", "needs spark-sql on the PATH; docs/development.md has the command")
    expected: Counter[tuple[str, str, str]] = Counter()
    os.mkdir("fleet")
    hosts = {"alpha": (2000, ()), "beta": (5000, ("--sample", "999")), "gamma": (9000, ("--args", "malloc(size)"))}
    as_root = ["--map-root-user"] if os.geteuid() else []
    for host, (rows, flags) in hosts.items():
        run("unshare", "--uts", *as_root, "sh", "-c", 'hostname "$0" && exec "$@"',
            host, *RECORD, "-o", f"{host}.trace", *flags, "sqlite3", ":memory:", QUERY.format(rows))
        run(WEFT, "export", "--format", "parquet", "-o", f"fleet/{host}.parquet", f"{host}.trace")
        expected.update(reported_totals(host, f"{host}.trace"))
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    table = f"parquet.`{Path('fleet').resolve()}`"
    every_column = f"select 'all', 'columns', count(*), bit_xor(hash(*)) from {table}"
    lines = run("spark-sql", "--silent", "--master", "local-cluster[2,1,1024]", "--conf", "spark.ui.enabled=false",
                "--conf", "spark.sql.catalogImplementation=in-memory", "--conf", "spark.driver.host=127.0.0.1",
                "--conf", "spark.sql.shuffle.partitions=2", "-e", f"{every_column}; {TOTALS.format(table)}").stdout
    totals = totals_in(line.split("\t") for line in lines.splitlines() if line.count("\t") == 3 and line[:4] != "all\t")
    score.target("calls and self times of three hosts in Spark", f"{len(totals) // 2} rows", "those of report",
                 +totals == +expected != Counter())
