"""What `./dev bench --against` compares: the benchmarks' own workloads, cut down so that each can run many times."""

import os
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import always_on
import exports
import golang
import scale
import values
import workloads
from measure import run, wall_per_call
from pairs import Build, Comparison

CALLS = 10_000_000
# clear_traces() spares it.
SHARED_TRACE = "shared.trace"


def calls(mode: str, count: int = CALLS, threads: int = 1) -> tuple[str, ...]:
    return "./calls", mode, str(count), str(threads)


def per_call(comparison: Comparison, name: str, *arguments: str) -> None:
    """The whole recording's time, over the calls that its program counted."""
    comparison.row("ns", lambda build: {name: wall_per_call(*build.record, *arguments)})


def wall(comparison: Comparison, name: str, *arguments: str) -> None:
    comparison.row("ms", lambda build: {name: run(build.weft, *arguments).wall_ns / 1e6})


def share_trace(comparison: Comparison, command: Sequence[str]) -> None:
    """Records with whichever build writes what both can read."""
    builds = (comparison.other, comparison.this)
    for writer in builds:
        os.environ["XDG_CACHE_HOME"] = str(writer.cache)
        Path(SHARED_TRACE).unlink(missing_ok=True)
        run(*writer.record, "-o", SHARED_TRACE, *command)
        if not any(subprocess.run([build.weft, "info", SHARED_TRACE], capture_output=True).returncode
                   for build in builds):
            os.sync()
            return
    raise SystemExit("neither build reads the other's traces")


def call_cost(comparison: Comparison) -> None:
    for mode in ("leaf", "fib"):
        per_call(comparison, f"{mode}: a call", *calls(mode))
        per_call(comparison, f"{mode}: a call with --precise", "--precise", *calls(mode, CALLS // 2))


def threads(comparison: Comparison) -> None:
    for count in (2, 8):
        per_call(comparison, f"a call, {count} threads at once", *calls("leaf", threads=count))


def real_programs(comparison: Comparison) -> None:
    for name, command in workloads.real_programs().items():
        wall(comparison, f"record {name}", "record", *command)


def report(comparison: Comparison) -> None:
    share_trace(comparison, calls("fib", 2 * CALLS))
    wall(comparison, "report, 20M calls", "report", SHARED_TRACE)
    share_trace(comparison, workloads.real_programs()["python3"])
    wall(comparison, "report of python3", "report", SHARED_TRACE)


def startup(comparison: Comparison) -> None:
    def trial(build: Build) -> dict[str, float]:
        return {"record -- true": min(run(*build.record, "true").wall_ns for _ in range(5)) / 1e6}

    comparison.row("ms", trial)


def attach(comparison: Comparison) -> None:
    with workloads.busy_redis() as (pid, _):
        def trial(build: Build) -> dict[str, float]:
            to_attach, to_detach = zip(*(workloads.attach_pauses_ms(build.record, pid) for _ in range(3)))
            return {"redis: longest pause to attach": min(to_attach), "redis: longest pause to detach": min(to_detach)}

        comparison.row("ms", trial)


def go(comparison: Comparison) -> None:
    golang.build_calls()
    for mode in ("leaf", "fib"):
        per_call(comparison, f"{mode}: a call in Go", "./go-calls", mode, str(CALLS))


def cgo(comparison: Comparison) -> None:
    command = golang.build_stages()
    wall(comparison, "record --cgo", "record", "--cgo", *command)


def locks(comparison: Comparison) -> None:
    per_call(comparison, "an uncontended lock and unlock", "--locks", *calls("lock", CALLS // 2))


def other_costs(comparison: Comparison) -> None:
    per_call(comparison, "an allocation with --locks", "--locks", *calls("allocate", CALLS // 2))
    per_call(comparison, "a system call with --sched", "--sched", *calls("syscall", CALLS // 20))


def cold_and_cached(comparison: Comparison, name: str, seconds: Callable[[Build], float]) -> None:
    def trial(build: Build) -> dict[str, float]:
        scale.empty_cache()
        return {f"{name}, the first time": 1e3 * seconds(build), f"{name}, from the cache": 1e3 * seconds(build)}

    comparison.row("ms", trial)


def million(comparison: Comparison) -> None:
    program = scale.generate(scale.MILLION)
    cold_and_cached(comparison, "to main of 1M functions", lambda build: scale.start(*build.record, program).seconds)


def clang(comparison: Comparison) -> None:
    cold_and_cached(comparison, "clang --version", lambda build: run(*build.record, *scale.CLANG).wall_ns / 1e9)


def seek(comparison: Comparison) -> None:
    share_trace(comparison, calls("fib", 20 * CALLS))
    wall(comparison, "report of 10 ms among 200M calls", "report", "--from", "1s", "--to", "1.01s", SHARED_TRACE)


def budget(comparison: Comparison) -> None:
    for name, workload in workloads.SCALABLE.items():
        wall(comparison, f"{name} with --budget 5%", "record", "--budget", "5%", *workload(3))


def count(comparison: Comparison) -> None:
    for mode in ("leaf", "fib"):
        per_call(comparison, f"{mode}: a call with --count", "--count", *calls(mode, 10 * CALLS))


def narrowed(comparison: Comparison) -> None:
    for what, flags in always_on.NARROWINGS.items():
        per_call(comparison, f"fib: a call dropped {what}", *flags, *calls("fib"))


def flight(comparison: Comparison) -> None:
    for mode in ("leaf", "fib"):
        per_call(comparison, f"{mode}: a call with --flight", *always_on.FLIGHT, *calls(mode))


def trigger(comparison: Comparison) -> None:
    wall(comparison, "one slow request among 200,000", "record", *always_on.one_slow_request(200_000))


def capture(comparison: Comparison) -> None:
    per_call(comparison, "a call with two integers", *values.INTEGERS, *calls("pair", CALLS // 2))
    per_call(comparison, "a call with 64 random bits", *values.INTEGERS, *calls("noise", CALLS // 2))
    per_call(comparison, "a call with a string", *values.STRING, *calls("text", CALLS // 40))
    per_call(comparison, "a call that --when rejects", *values.REJECTED, *calls("pair", 5 * CALLS))


def sql(comparison: Comparison) -> None:
    share_trace(comparison, calls("fib", CALLS // 10))
    wall(comparison, "group by function, 1M calls", "sql", values.GROUPING, SHARED_TRACE)
    share_trace(comparison, calls("fib", 2 * CALLS))
    wall(comparison, "one rare function among 20M calls", "sql", values.RARE, SHARED_TRACE)


def perfetto(comparison: Comparison) -> None:
    share_trace(comparison, calls("fib", CALLS // 4))
    for name, size in {"all of 2.5M calls": "none", "fitted into 16 MiB": "16M"}.items():
        wall(comparison, f"to Perfetto, {name}", *exports.TO_PERFETTO, "--max-size", size, SHARED_TRACE)


def view(comparison: Comparison) -> None:
    def trial(build: Build) -> dict[str, float]:
        making_ns = run(build.weft, "view", "--no-open", "-o", "page.html", SHARED_TRACE).wall_ns
        return {"making the page of 4M calls": making_ns / 1e6,
                "until it is usable": 1e3 * exports.load_seconds(Path("page.html"))}

    share_trace(comparison, calls("fib", 4_000_000))
    comparison.row("ms", trial)


# By the names of the benchmarks whose workloads they run.
COMPARISONS: dict[str, Callable[[Comparison], None]] = {
    "calls": call_cost, "threads": threads, "programs": real_programs, "report": report, "startup": startup,
    "attach": attach, "go": go, "cgo": cgo, "locks": locks, "other-costs": other_costs, "million": million,
    "clang": clang, "seek": seek, "budget": budget, "count": count, "narrowed": narrowed, "flight": flight,
    "trigger": trigger, "capture": capture, "sql": sql, "perfetto": perfetto, "view": view,
}
