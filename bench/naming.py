"""Gives samples their inlined functions and lines, beside perf, on large programs with full debug information."""

import subprocess
import time
from collections.abc import Sequence

import workloads
from budget import BUDGETED
from measure import WEFT, Score, medians, read, run

HZ = 250
# perf asks addr2line for one address at a time, and may need hours.
PERF_LIMIT_S = 300


def seconds_of_perf() -> float:
    command = ("timeout", str(PERF_LIMIT_S), "perf", "report", "--inline", "--stdio", "--no-children")
    start = time.monotonic()
    status = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False).returncode
    if status not in (0, 124):
        raise SystemExit("perf report failed")
    return time.monotonic() - start


def seconds_of_weft(command: Sequence[str]) -> float:
    """weft names its samples as a recording ends, so this is all of that command but the recording, and a report."""
    recording = run(*BUDGETED, "--sample", str(HZ), "--", *command)
    return float(recording.wall_ns - read("info")["duration_ns"] + run(WEFT, "report").wall_ns) / 1e9


def compare(score: Score, name: str, command: Sequence[str], module: str, packages: str) -> None:
    goal = "faster than perf report --inline"
    seconds_of_weft(command)
    query = f"select count(*) as samples, total(inlined) as inlined from samples where module like '{module}%'"
    found, = read("sql", query)["rows"]
    if not found["inlined"]:
        score.target(name, f"needs {packages}", goal, False)
        return
    ours = medians({"weft": lambda: seconds_of_weft(command)}, 3)["weft"]
    run("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock", "-F", str(HZ), "--call-graph", "dwarf",
        "--", *command)
    theirs = seconds_of_perf()
    bound = "over " if theirs >= PERF_LIMIT_S else ""
    score.target(f"{name}: {found['samples']:,} samples", f"{ours:.2f} s; perf {bound}{theirs:.1f} s", goal,
                 ours < theirs)


def clang(score: Score) -> None:
    workloads.cc1(10)
    compare(score, "clang", ("clang", "-O2", "-c", "big.c"), "libLLVM", "the -dbgsym of libllvm")


def hotspot(score: Score) -> None:
    """Another optimising compiler in C++, whose debug information is in Debian's main archive."""
    command = ("java", "-Xcomp", "-XX:-TieredCompilation", "--list-modules")
    compare(score, "HotSpot's compiler", command, "libjvm", "openjdk-17-dbg")
