"""The benchmarks of the ways to record cheaply, apart from --budget: --count, --flight and their like."""

import os
import re
import subprocess
import time
from pathlib import Path

from measure import BENCH, CALLS, RECORD, Score, added_cost, read, run

SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))
CHURN_SECONDS = 15
FLIGHT = ("--flight", "16M")
NARROWINGS = {"outside --under": ("--under", "leaf"), "by --min-duration": ("--min-duration", "10us")}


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
