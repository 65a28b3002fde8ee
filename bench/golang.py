"""The benchmarks of Go programs. They use the go command in $GO, or else the one on the PATH."""

import os
import re
import statistics

from measure import BENCH, CALLS, RECORD, Score, added_cost, read, run

GO = ("env", "CC=gcc", "CGO_ENABLED=1", "GOTOOLCHAIN=local", os.environ.get("GO", "go"))
CROSSINGS = 100_000


def kib(status: str, field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def build_calls() -> None:
    run(*GO, "build", "-o", "go-calls", str(BENCH / "go" / "calls.go"))


def calls(score: Score) -> None:
    score.note("version", run(*GO, "env", "GOVERSION").stdout.strip())
    build_calls()
    for mode in ("leaf", "fib"):
        command = ("./go-calls", mode, str(CALLS))
        ns, ratio = added_cost(command, (*RECORD, *command), 7)
        score.target(f"{mode}: added by weft", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 1.1 x", ratio <= 1.1)
    buffers = [kib(run(*RECORD, "./go-calls", "park", str(count)).stdout, "RssShmem") for count in (100_000, 400_000)]
    score.target("buffers, 100,000 and 400,000 live goroutines", " and ".join(f"{size / 1024:.1f}" for size in buffers)
                 + " MiB", "none for each", buffers[1] - buffers[0] < 300_000 * 64 / 1024)


def build_stages() -> tuple[str, ...]:
    """Returns the command."""
    source = BENCH.parent / "tests" / "go" / "cgo_stages"
    run(*GO, "build", "-buildmode=c-archive", "-o", "sum.a", str(source / "sum.go"))
    run("gcc", "-O2", "-o", "cgo-stages", str(source / "caller" / "caller.c"), "sum.a", "-pthread")
    return "./cgo-stages", str(CROSSINGS)


def stages(score: Score) -> None:
    command = build_stages()
    untraced, usual, mean = [], [], []
    for _ in range(9):
        untraced.append(statistics.mean(map(int, re.findall(r"later calls (\d+)", run(*command).stdout))))
        run(*RECORD, "--cgo", *command)
        crossing, = read("cgo")["crossings"]
        usual.append(sum(stage["usual_ns"] for stage in crossing["stages"]))
        mean.append(sum(stage["self_ns"] for stage in crossing["stages"]) / crossing["calls"])
    truth = statistics.median(untraced)
    score.note("a call from C to Go, untraced", f"{truth:.0f} ns")
    for name, sums in (("usual times", usual), ("totals, for one call", mean)):
        ns = statistics.median(sums)
        score.target(f"the sum of its stages' {name}", f"{ns:.0f} ns", "within 30% or 40 ns",
                     abs(ns - truth) <= max(0.3 * truth, 40))
