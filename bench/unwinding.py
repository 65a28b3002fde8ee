"""Measures libweft-unwind beside the other unwinders, each preloaded into the same program."""

import statistics
from functools import partial
from pathlib import Path

from measure import BENCH, RECORD, WEFT, Score, medians, read, run

LIBRARY = str(Path(WEFT).parent / "libweft-unwind.so")
# With the rounds that take each a few tenths of a second.
UNWINDERS = {"weft": (LIBRARY, 200_000), "libgcc": ("libgcc_s.so.1", 30_000), "libunwind": ("libunwind.so.8", 1500),
             "LLVM's libunwind": ("libunwind.so.1", 10_000)}


def command(name: str, mode: str, threads: int) -> tuple[str, ...]:
    library, rounds = UNWINDERS[name]
    return "env", f"LD_PRELOAD={library}", "./throws", mode, str(threads), str(rounds)


def cost_ns(name: str, mode: str, threads: int = 1) -> float:
    result = run(*command(name, mode, threads))
    # The loader only warns of a library that it cannot preload.
    if result.stderr:
        raise SystemExit(result.stderr)
    return float(result.stdout)


def judge_way(score: Score, mode: str, what: str) -> None:
    ns = medians({name: partial(cost_ns, name, mode) for name in UNWINDERS}, 7)
    ours = ns.pop("weft")
    for name, theirs in ns.items():
        score.note(f"{what}, by {name}", f"{theirs / 1000:.2f} us")
    ratio = min(ns.values()) / ours
    score.target(f"{what}, by libweft-unwind", f"{ours / 1000:.2f} us, {ratio:.1f} x as fast", "3 x", ratio >= 3)
    for count in (2, 4, 8):
        ratio = statistics.median(cost_ns("weft", mode, count) / cost_ns("weft", mode) for _ in range(9))
        score.target(f"  its CPU time, {count} threads at once", f"{ratio:.2f} x one thread's", "within 10%",
                     abs(ratio - 1) <= 0.1)
    run(*RECORD, "--locks", "-N", "*", "--", *command("weft", mode, 8))
    query = ("locks", "--under", "leave_once")
    taken = sum(row["acquisitions"] or row["futex_waits"] for row in read(*query)["locks"])
    score.target("  locks taken in it", str(taken), "none", not taken)


def library(score: Score) -> None:
    run("g++", "-O2", "-std=c++17", "-pthread", str(BENCH / "throws.cc"), "-o", "throws")
    judge_way(score, "throw", "a throw")
    judge_way(score, "force", "a forced unwind")
    added_ms = statistics.median(
        run("env", f"LD_PRELOAD={LIBRARY}", "./throws", "throw", "1", "1").wall_ns
        - run("env", "./throws", "throw", "1", "1").wall_ns for _ in range(201)) / 1e6
    score.target("added to a start with one throw", f"{added_ms:.2f} ms", "under 1 ms", added_ms < 1)
