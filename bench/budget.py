"""The benchmarks of --budget: what it costs, and how true its picture is."""

import csv
import os
import shutil
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import shares
from measure import BENCH, RECORD, WEFT, Score, read, run
from servers import free_port, running
from workloads import SCALABLE, go_compiler, shell_loop, small_build

BUDGETED = (*RECORD, "--budget", "2%")
DWARF = ("perf", "record", "--quiet", "--no-buildid-cache", "--call-graph", "dwarf", "-o", "dwarf.data", "--")
NOBODY = 65534
HOTTEST = 50
RECOUNTS = 3
LONG_ROUNDS = int(os.environ.get("LONG_ROUNDS", 5))
SHORT_ROUNDS = int(os.environ.get("SHORT_ROUNDS", 15))


def paired(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each trial's ratios to the mean of the runs of the first that come just before and after it."""
    (_, base), *others = trials.items()
    ratios: dict[str, list[float]] = {name: [] for name, _ in others}
    before = base()
    for _ in range(rounds):
        for name, trial in others:
            value, after = trial(), base()
            ratios[name].append(2 * value / (before + after))
            before = after
    return ratios


def times_of(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.3f} x ({min(ratios):.2f} to {max(ratios):.2f})"


def slowdowns(command: Sequence[str], tool: Sequence[str], rounds: int) -> list[float]:
    trials = {"untraced": lambda: run(*command).wall_ns, "tool": lambda: run(*tool, *command).wall_ns}
    return paired(trials, rounds)["tool"]


def judge_slowdown(score: Score, what: str, command: Sequence[str], rounds: int, limit: float) -> None:
    """The plans are in the cache. The first run has yet to learn which functions are hot."""
    first, *ratios = slowdowns(command, BUDGETED, 1 + rounds)
    score.target(what, times_of(ratios), f"within {limit:.2f} x", statistics.median(ratios) <= limit)
    score.note("  its first recording", f"{first:.3f} x")


def child_running(parent: int, program: str) -> int:
    while not (found := subprocess.run(("pgrep", "-P", str(parent), "-x", Path(program).name), capture_output=True,
                                       check=False).stdout):
        if os.waitid(os.P_PID, parent, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            raise SystemExit(f"weft ended before it ran {program}")
    return int(found.split()[0])


def ticks_at_end(pid: int) -> list[int]:
    """User and system time: its own, and then its children's."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return [int(field) for field in Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]]


def cpu_side_by_side(command: Sequence[str]) -> tuple[float, float]:
    """The CPU time of the traced program and of its recorder, over that of an untraced run. The two runs take turns on
    one core, so the machine's drift falls on both alike."""
    core = {max(os.sched_getaffinity(0))}
    with running(list(command)) as untraced, running([*BUDGETED, *command]) as recorder:
        os.sched_setaffinity(untraced.pid, core)
        os.sched_setaffinity(child_running(recorder.pid, command[0]), core)
        base, ticks = sum(ticks_at_end(untraced.pid)), ticks_at_end(recorder.pid)
    if untraced.returncode or recorder.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return sum(ticks[2:]) / base, sum(ticks[:2]) / base


def lasting(workload: Callable[[int], tuple[str, ...]], seconds: float) -> tuple[str, ...]:
    scale = 2
    while (took := run(*workload(scale)).wall_ns / 1e9) < 0.4 * seconds:
        scale = max(int(0.6 * scale * seconds / took), scale + 1)
    return workload(round(scale * seconds / took))


def short_runs(score: Score) -> None:
    for name, workload in SCALABLE.items():
        run(*BUDGETED, *workload(1))
        judge_slowdown(score, f"{name}, 1 s", lasting(workload, 1), SHORT_ROUNDS, 1.1)


def judge_overlap(score: Score, what: str, truth: shares.Shares) -> None:
    overlap = shares.overlap(shares.by_weft(), truth)
    score.target(what, f"{overlap:.3f}", "at least 0.85", overlap >= 0.85)


def record_without_perf(command: Sequence[str]) -> None:
    """As an ordinary user, in a folder that is that user's."""
    run("gcc", "-O2", str(BENCH / "no_perf.c"), "-o", "no_perf")
    user: tuple[str, ...] = ()
    if os.geteuid() == 0:
        user = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
        # The program may be in root's own folder.
        if os.path.isabs(command[0]) and subprocess.run((*user, "test", "-x", command[0]), check=False).returncode:
            command = (shutil.copy(command[0], "."), *command[1:])
        run("chown", "-R", str(NOBODY), ".")
    run(*user, "./no_perf", *BUDGETED, *command)
    run("chown", "-R", str(os.geteuid()), ".")


def count_calls(command: Sequence[str]) -> Counter[tuple[str, str]]:
    run(*RECORD, "--count", *command)
    return Counter({(row["module"], row["address"]): row["calls"] for row in read("report")["functions"]})


def judge_exact_counts(score: Score, command: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Many programs hash addresses or have threads that race, so that two runs of --count differ as well."""
    exact = [row for row in rows if row["calls"]]
    others = [row for row in exact if row["calls"] != row["truth"]]
    steady = others
    for _ in range(RECOUNTS):
        if steady:
            again = count_calls(command)
            steady = [row for row in steady if again[row["module"], row["address"]] == row["truth"]]
    figure = f"{len(exact) - len(others)} of {len(exact)}; {len(others) - len(steady)} vary by run"
    score.target("  exact counts that equal those of --count", figure, "all that do not vary", not steady)
    for row in steady:
        score.note(f"    {row['name']}", f"{row['calls']}, against {row['truth']}")


def judge_counts(score: Score, command: Sequence[str]) -> None:
    """Of the last trace."""
    rows = read("report")["functions"]
    truth = count_calls(command)
    rows = [row | {"truth": truth[row["module"], row["address"]]} for row in rows]
    judge_exact_counts(score, command, rows)
    unpatched = [row for row in rows if row["demoted"] == "unpatched"]
    hottest = sorted(unpatched, key=lambda row: -(row["cpu_self_ns"] or 0))[:HOTTEST]
    estimated = [row for row in hottest if row["estimated_calls"] is not None]
    within = sum(abs(row["estimated_calls"] - row["truth"]) <= row["estimated_calls_error"] for row in estimated)
    error = statistics.median(row["estimated_calls_error"] / max(row["truth"], 1) for row in estimated)
    score.target("  estimated counts within their error", f"{within} of {len(hottest)}, about ±{error:.0%}",
                 "nine in ten", within >= 0.9 * len(hottest))


def long_runs(score: Score) -> None:
    for name, workload in SCALABLE.items():
        run(*BUDGETED, *workload(1))
        command = lasting(workload, 10)
        judge_slowdown(score, f"{name}, 10 s", command, LONG_ROUNDS, 1.03)
        truth = shares.by_perf(command)
        judge_overlap(score, "  overlap with perf", truth)
        judge_counts(score, command)
        record_without_perf(command)
        judge_overlap(score, "  overlap for a user without perf events", truth)
        score.note("  under perf record --call-graph dwarf", times_of(slowdowns(command, DWARF, 1)))
        Path("dwarf.data").unlink()
        # Only a program's first thread would be kept to the core.
        if workload is not go_compiler:
            program, recorder = cpu_side_by_side(command)
            score.note("  CPU time beside an untraced run on its core", f"{program:.3f} x; recorder {recorder:.3f} x")


def serve_redis(tool: Sequence[str]) -> tuple[float, float]:
    """Requests a second, and their p99 in milliseconds."""
    port = str(free_port())
    address = ("-h", "127.0.0.1", "-p", port)
    server = (*tool, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    with subprocess.Popen(server, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        while subprocess.run(("redis-cli", *address, "ping"), capture_output=True, check=False).returncode:
            time.sleep(0.05)
        try:
            run("redis-benchmark", *address, "-n", "50000", "-q", "incr", "hits")
            table = run("redis-benchmark", *address, "-n", "300000", "--csv", "incr", "hits").stdout
        finally:
            run("redis-cli", *address, "shutdown", "nosave")
    row, = csv.DictReader(table.splitlines())
    return float(row["rps"]), float(row["p99_latency_ms"])


def redis(score: Score) -> None:
    tools: dict[str, Sequence[str]] = {
        "--budget 2%": BUDGETED, "--budget 2% --locks": (*BUDGETED, "--locks"),
        "--budget 2% --waits": (*BUDGETED, "--waits"), "perf's dwarf": DWARF}
    with_none: dict[str, Sequence[str]] = {"untraced": (), **tools}
    rounds = [{name: serve_redis(tool) for name, tool in with_none.items()} for _ in range(9)]
    for name in tools:
        rates, tails = ([results[name][i] / results["untraced"][i] for results in rounds] for i in (0, 1))
        if name.startswith("perf") or name.endswith("--waits"):
            score.note(f"{name}: throughput and p99", f"{times_of(rates)}, {times_of(tails)}")
            continue
        score.target(f"{name}: throughput", times_of(rates), "over 0.97 x", statistics.median(rates) > 0.97)
        score.target(f"{name}: p99", times_of(tails), "under 1.10 x", statistics.median(tails) < 1.1)


def brief_lives(score: Score) -> None:
    run("gcc", "-O2", str(BENCH / "loads.c"), "-o", "loads", "-ldl")
    commands = {
        "make -j2 of 50 small files": small_build(),
        "a shell loop of true": shell_loop(2000),
        "a loop of dlopen": ("./loads", "20000"),
    }
    for name, command in commands.items():
        run(*BUDGETED, *command)
        judge_slowdown(score, name, command, 9, 1.15)
        score.note("  under perf record --call-graph dwarf", times_of(slowdowns(command, DWARF, 1)))


def turning_slow(score: Score) -> None:
    run("gcc", "-O2", str(BENCH.parent / "tests/programs/cooling.c"), "-o", "cooling")
    query = ("select min(start_ns) - (select start_ns from calls where function = 'cool_phase') as late from calls "
             "where function = 'work' and start_ns > (select start_ns from calls where function = 'cool_phase')")

    def seconds_late() -> float:
        run(*BUDGETED, "./cooling", "5000", "2000")
        late = run(WEFT, "sql", "--csv", query).stdout.split()[1:]
        return int(late[0]) / 1e9 if late and late[0].isdigit() else float("inf")

    # Bursts come at random.
    times = sorted(seconds_late() for _ in range(5))
    score.target("hot for 5 s, then rare and slow: timed again",
                 f"after {times[2]:.2f} s, at worst {times[-1]:.2f}", "within 1 s", times[-1] <= 1)
