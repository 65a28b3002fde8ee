"""The benchmarks of real programs with every function probed: timed, counted, or with short calls left out."""

import statistics
from collections.abc import Sequence
from functools import partial

import workloads
from budget import slowdowns, times_of
from measure import RECORD, Score, clear_traces, floor_ns, medians, read, run

ROUNDS = 7


def wall_ns(*command: str) -> float:
    clear_traces()
    return run(*command).wall_ns


def real_programs(score: Score) -> None:
    for name, command in workloads.real_programs().items():
        is_unchanged = run(*RECORD, *command).stdout == run(*command).stdout
        info = read("info")
        ns = medians({"floor": floor_ns, "untraced": partial(wall_ns, *command),
                      "traced": partial(wall_ns, *RECORD, *command),
                      "elided": partial(wall_ns, *RECORD, "--min-duration", "10us", *command)}, ROUNDS)
        size, added = info["size_bytes"] / info["calls"], (ns["traced"] - ns["untraced"]) / info["calls"]
        score.target(f"{name}: {info['calls'] / 1e6:.0f}M calls, {ns['untraced'] / 1e9:.2f} s untraced",
                     f"{size:.2f} bytes a call, {ns['traced'] / 1e9:.2f} s", "at most 4 bytes",
                     size <= 4 and info["complete"] and is_unchanged)
        score.target("  added to each call", f"{added:.1f} ns, {added / ns['floor']:.2f} x floor", "at most 0.8 x",
                     added <= 0.8 * ns["floor"])
        score.target("  with --min-duration 10us", f"{ns['elided'] / ns['traced']:.2f} x recording everything",
                     "no slower", ns["elided"] <= ns["traced"])


def judge(score: Score, what: str, command: Sequence[str], tool: Sequence[str], limit: float) -> None:
    run(*tool, *command)
    ratios = slowdowns(command, tool, ROUNDS)
    score.target(what, times_of(ratios), f"within {limit} x", statistics.median(ratios) <= limit)


def counted(score: Score) -> None:
    judge(score, "python3.11 with --count", workloads.SCALABLE["python3.11"](20), (*RECORD, "--count"), 1.3)


def brief_lives(score: Score) -> None:
    judge(score, "make -j2 of 50 small files", workloads.small_build(), RECORD, 5)
    judge(score, "a shell loop of 300 true", workloads.shell_loop(300), RECORD, 3)
