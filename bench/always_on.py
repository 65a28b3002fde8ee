"""The benchmarks of the ways to record cheaply: --budget, --count and --flight."""

import os
import re
import subprocess
import time
from pathlib import Path

from golang import GO
from measure import BENCH, CALLS, RECORD, Score, added_cost, clear_traces, read, run

TOP = 10
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
CHURN_SECONDS = 15
FLIGHT = ("--flight", "16M")
NARROWINGS = {"outside --under": ("--under", "leaf"), "by --min-duration": ("--min-duration", "10us")}

LUA = """for round = 1, {} do
    local t, words = {{}}, {{}}
    for i = 1, 5e4 do t[i] = tostring(i * 7919 % 100003) end
    table.sort(t, function(a, b) return a < b end)
    for word in table.concat(t, " "):gmatch("%d+") do words[word:sub(1, 3)] = (words[word:sub(1, 3)] or 0) + 1 end
end"""
SQL = """create table t as with recursive n(i) as (values(1) union all select i + 1 from n where i < {} * 5e4)
    select i, hex(i * i % 1000003) h from n; create index by_h on t(h);
    select count(*), max(length(a.h)) from t a join t b using (h) where a.i % 4 = 0"""
PYTHON = """import ast, json, re
source = open(ast.__file__).read()
for _ in range({}):
    rows = json.loads(json.dumps([{{'a': i, 'b': str(i)}} for i in range(20000)]))
    sorted(re.findall(r'\\w+', ast.dump(ast.parse(source))), key=str.lower)"""


def go_compiler(scale: int) -> tuple[str, ...]:
    Path("big.go").write_text("package big\n" + "".join(
        f"func F{n}(m map[string][]int, s []string) (r int) {{\nfor i, k := range s {{\n"
        f"switch v := m[k]; len(v) % 3 {{\ncase 0: m[k+\"{n}\"] = append(v, i*{n})\n"
        f"case 1: r += v[0] ^ F{n // 2}(m, s[i:])\ndefault: delete(m, k)\n}}\n}}\n"
        "return\n}\n" for n in range(scale * 150)))
    return (run(*GO, "env", "GOTOOLDIR").stdout.strip() + "/compile", "-p", "big", "-o", "big.o", "big.go")


WORKLOADS = {
    "lua5.4": lambda scale: ("lua5.4", "-e", LUA.format(scale)),
    "sqlite3": lambda scale: ("/usr/bin/sqlite3", ":memory:", SQL.format(scale)),
    "python3.11": lambda scale: ("/usr/bin/python3", "-c", PYTHON.format(scale)),
    "the Go compiler": go_compiler,
}


def top_functions() -> list[str]:
    rows = read("report", "--sort", "total", "--limit", str(2 * TOP))["functions"]
    return [row["name"] for row in rows]


def budget(score: Score) -> None:
    for name, workload in WORKLOADS.items():
        scale = 10
        while (seconds := min(run(*workload(scale)).wall_ns for _ in range(2)) / 1e9) < 5.5:
            scale = int(scale * 6 / seconds) + 1
        command = workload(scale)
        run(*RECORD, *command)
        truth = top_functions()
        clear_traces()
        # A shared machine only ever adds time, and more of it than is to be measured, so the fastest runs are compared.
        pairs = [(run(*command).wall_ns, run(*RECORD, "--budget", "5%", *command).wall_ns) for _ in range(5)]
        untraced, traced = min(pair[0] for pair in pairs), min(pair[1] for pair in pairs)
        seconds, ratio, found = untraced / 1e9, traced / untraced, len(set(truth[:TOP]) & set(top_functions()))
        score.target(f"{name}, {seconds:.1f} s untraced", f"{ratio:.3f} x as long", "within 1.10 x", ratio <= 1.1)
        score.target(f"of its true top {TOP}, in the report's top {2 * TOP}", str(found), "all", found == TOP)


def count(score: Score) -> None:
    for mode in ("leaf", "fib"):
        command = ("./calls", mode, str(10 * CALLS), "1")
        ns, _ = added_cost(command, (*RECORD, "--count", *command), 5)
        score.target(f"{mode}: added by --count", f"{ns:.2f} ns", "at most 2 ns", ns <= 2)


def usage_of(pid: int) -> tuple[float, int]:
    """CPU seconds, and resident KiB."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(resident)


def narrowed(score: Score) -> None:
    command = ("./calls", "fib", str(CALLS), "1")
    for what, flags in NARROWINGS.items():
        ns, ratio = added_cost(command, (*RECORD, *flags, *command), 3)
        score.note(f"fib: added {what}", f"{ns:.1f} ns, {ratio:.2f} x floor")


def flight(score: Score) -> None:
    for mode in ("leaf", "fib"):
        command = ("./calls", mode, str(CALLS), "1")
        ns, ratio = added_cost(command, (*RECORD, *FLIGHT, *command), 7)
        score.target(f"{mode}: added by --flight", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 1.1 x", ratio <= 1.1)
    command = ("./calls", "fib", str(SOAK_SECONDS * 10 * CALLS), "1")
    with subprocess.Popen([*RECORD, *FLIGHT, *command], stderr=subprocess.DEVNULL) as recorder:
        time.sleep(10)
        cpu_before, kib_before = usage_of(recorder.pid)
        time.sleep(SOAK_SECONDS)
        cpu_after, kib_after = usage_of(recorder.pid)
        recorder.terminate()
    share = (cpu_after - cpu_before) / SOAK_SECONDS
    score.target(f"the recorder meanwhile, over {SOAK_SECONDS} s", f"{share:.1%} of a core", "near idle: 5%",
                 share <= 0.05)
    score.target("its memory before and after", f"{kib_before / 1024:.1f} and {kib_after / 1024:.1f} MiB", "flat",
                 kib_after <= kib_before + 1024)


def churn(score: Score) -> None:
    run("gcc", "-O2", "-pthread", str(BENCH.parent / "tests/programs/churn.c"), "-o", "churn")
    for way in ("thread", "fork", "vfork", "exec"):
        command = ("./churn", way, str(10**12))
        with subprocess.Popen([*RECORD, "--flight", "1M", "--locks", *command], stderr=subprocess.DEVNULL) as recorder:
            time.sleep(CHURN_SECONDS)
            _, kib_before = usage_of(recorder.pid)
            time.sleep(2 * CHURN_SECONDS)
            _, kib_after = usage_of(recorder.pid)
            recorder.terminate()
        score.target(f"its memory amid one {way} after another",
                     f"{kib_before / 1024:.1f} and {kib_after / 1024:.1f} MiB", "flat", kib_after <= kib_before + 2048)


def one_slow_request(among: int) -> tuple[str, ...]:
    """Returns the arguments for `record`."""
    run("gcc", "-O2", str(BENCH.parent / "tests/programs/requests.c"), "-o", "requests")
    return (*FLIGHT, "--trigger", "handle>20ms", "./requests", str(among), str(among // 2))


def trigger(score: Score) -> None:
    run(*RECORD, *one_slow_request(1_000_000))
    snapshots = sorted(Path().glob("weft.*.trace"))
    rows = {row["name"]: row["calls"] for row in read("report", "--under", "slow_path", str(snapshots[0]))["functions"]}
    whole = rows == {"slow_path": 1, "fetch": 50, "parse": 5000}
    score.target("one slow request among a million", f"{len(snapshots)} snapshot, {'whole' if whole else 'cut'}",
                 "one, with all its calls", len(snapshots) == 1 and whole)
