"""Measures weft beside uftrace, XRay, perf and the floor, or beside another build of weft.

docs/performance.md gives the method of the first, and docs/development.md that of the second.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import against
import always_on
import budget
import every_call
import exports
import golang
import indexed
import locks
import naming
import scale
import unwinding
import values
import watching
import workloads
from measure import BENCH, CALLS, RECORD, UFTRACE, WEFT, Score, added_cost, clear_traces, floor_ns, medians, read, run
from pairs import Build, Comparison


PEER_CALLS = 10_000_000

Results = TypeVar("Results")


def build_programs() -> None:
    workloads.build_calls()
    run("gcc", "-O2", str(BENCH / "accuracy.c"), "-o", "accuracy")
    run("clang", "-O2", "-pthread", "-DXRAY", "-fxray-instrument", "-fxray-instruction-threshold=1",
        str(BENCH / "calls.c"), "-o", "calls-xray")


def cpu_per_call(*command: str) -> float:
    calls, cpu_ns = run(*command).stdout.split()
    return int(cpu_ns) / int(calls)


def note_uprobes(score: Score, function: str) -> None:
    """Only the program's own CPU time counts, or perf's start would outweigh so few calls."""
    what, command = f"{function}: added by perf, with uprobes", ("./calls", function, str(PEER_CALLS // 10), "1")
    if os.geteuid():
        return score.note(what, "needs root")
    script = """mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
        trap 'perf probe -q -d "weft_bench:*"' EXIT
        perf probe -q -x ./calls -a "weft_bench:entry=$0" -a "weft_bench:exit=$0%return"
        perf record --quiet --no-buildid-cache -e 'weft_bench:*' -o uprobes.data -- "$@"
        rm uprobes.data"""
    probed = ("unshare", "--mount", "sh", "-ec", script, function, *command)
    ns = medians({"added": lambda: cpu_per_call(*probed) - cpu_per_call(*command), "floor": floor_ns}, 3)
    score.note(what, f"{ns['added']:.0f} ns, {ns['added'] / ns['floor']:.0f} x floor")


def call_cost(score: Score) -> None:
    for mode in ("leaf", "fib"):
        ours, theirs = ("./calls", mode, str(CALLS), "1"), (mode, str(PEER_CALLS), "1")
        ns, ratio = added_cost(ours, (*RECORD, *ours), 7)
        score.target(f"{mode}: added by weft", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 1.1 x", ratio <= 1.1)
        for tool, command in {"weft --precise": (*RECORD, "--precise", "./calls", *theirs),
                              "uftrace": (*UFTRACE, "./calls", *theirs), "XRay": ("./calls-xray", *theirs)}.items():
            ns, ratio = added_cost(ours, command, 3)
            score.note(f"{mode}: added by {tool}", f"{ns:.1f} ns, {ratio:.2f} x floor")
        note_uprobes(score, mode)


def threads(score: Score) -> None:
    def cost(count: int) -> float:
        return cpu_per_call(*RECORD, "./calls", "leaf", str(CALLS // 4), str(count))

    for count in (2, 4, 8):
        ratio = statistics.median(cost(count) / cost(1) for _ in range(9))
        score.target(f"threads' CPU time for a call, {count} at once", f"{ratio:.2f} x one thread's", "within 10%",
                     abs(ratio - 1) <= 0.1)


def wall_ns(*command: str) -> float:
    return run(*command).wall_ns


def report(score: Score) -> None:
    clear_traces()
    run(*RECORD, "./calls", "fib", "20000000", "1")
    run(*UFTRACE, "./calls", "fib", "20000000", "1")
    ns = medians({"weft": lambda: run(WEFT, "report").wall_ns, "uftrace": lambda: run("uftrace", "report").wall_ns}, 3)
    ratio = ns["uftrace"] / ns["weft"]
    score.note("uftrace report, 20M calls", f"{ns['uftrace'] / 1e9:.2f} s")
    score.target("weft report, 20M calls", f"{ns['weft'] / 1e9:.2f} s, {ratio:.0f} x as fast", "25 x", ratio >= 25)
    peak = ("/usr/bin/time", "-f", "%M", WEFT, "report")
    small = int(run(*peak).stderr)
    clear_traces()
    run(*RECORD, "./calls", "fib", "200000000", "1")
    large = int(run(*peak).stderr)
    # Chunks vary in size with the recorder's timing, up to a fixed bound, and the buffers follow the largest.
    score.target("its memory, 20M and 200M calls", f"{small / 1024:.1f} and {large / 1024:.1f} MiB", "no growth",
                 large <= small + 2048)


def why(score: Score) -> None:
    clear_traces()
    run(*RECORD, "--waits", "./calls", "fib", str(CALLS // 2), "2")
    questions = ("report", "why", "why fib", "why --all fib")
    ns = medians({name: partial(wall_ns, WEFT, *name.split()) for name in questions})
    figures = {name: f"{ns[name] / 1e9:.2f} s, {ns[name] / ns['report']:.2f} x report" for name in questions}
    for name in ("why", "why fib"):
        score.target(f"{name}, 100M calls", figures[name], "at most 2 x", ns[name] <= 2 * ns["report"])
    score.note("  --all, where the tail holds every call", figures["why --all fib"])


def startup(score: Score) -> None:
    ms = medians({"weft": lambda: run(*RECORD, "true").wall_ns / 1e6}, 21)["weft"]
    score.target("weft record -- true", f"{ms:.0f} ms", "under 50 ms", ms < 50)


def untraced_parent_ns(steps: int) -> float:
    return statistics.median(map(int, run("./accuracy", str(steps)).stdout.split()))


def accuracy(score: Score) -> None:
    steps = round(200 * 200 * 100_000 / untraced_parent_ns(200))
    for flags in ((), ("--precise",)):
        offs, bounds = [], []
        for _ in range(9):
            before = untraced_parent_ns(steps)
            run(*RECORD, *flags, "./accuracy", str(steps))
            untraced = (before + untraced_parent_ns(steps)) / 2
            row, = (row for row in read("report")["functions"] if row["name"] == "parent")
            exits = [event for event in read("replay", "-F", "parent")["events"] if event["type"] == "exit"]
            offs.append(statistics.median(event["duration_ns"] for event in exits) / untraced - 1)
            bounds.append(row["error_ns"] / row["calls"] / untraced)
        off, bound = statistics.median(offs), statistics.median(bounds)
        score.target(f"parent of 100,000 calls of {untraced / 1e5:.0f} ns {' '.join(flags)}",
                     f"{off:+.1%}, stated error {bound:.1%}", "within 5%" if flags else "within the stated error",
                     abs(off) <= (min(bound, 0.05) if flags else bound))


def footprint(pid: int) -> tuple[int, int]:
    """Mappings, and private memory in KiB."""
    status = Path(f"/proc/{pid}/status").read_text()
    private = sum(int(size) for size in re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))
    return len(Path(f"/proc/{pid}/maps").read_text().splitlines()), private


def attach_cycles(score: Score, pid: int, load: subprocess.Popen[bytes]) -> None:
    workloads.attach_pauses_ms(RECORD, pid)
    before = footprint(pid)
    pauses = [workloads.attach_pauses_ms(RECORD, pid) for _ in range(200)]
    after = footprint(pid)
    for name, times in zip(("attach", "detach"), zip(*pauses)):
        score.target(f"200 times on redis: longest pause to {name}",
                     f"median {statistics.median(times):.1f} ms, most {max(times):.1f} ms", "under 20 ms",
                     max(times) < 20)
    score.target("its growth in mappings and memory", f"{after[0] - before[0]} and {after[1] - before[1]} KiB",
                 "none, and no failed request",
                 after[0] == before[0] and after[1] - before[1] < 200 and load.poll() is None)


def attach(score: Score) -> None:
    with workloads.busy_redis() as (pid, load):
        attach_cycles(score, pid, load)


BENCHMARKS: dict[str, Callable[[Score], None]] = {
    "calls": call_cost, "threads": threads, "report": report, "why": why, "startup": startup,
    "programs": every_call.real_programs, "counted": every_call.counted, "brief": every_call.brief_lives,
    "accuracy": accuracy, "attach": attach, "go": golang.calls, "cgo": golang.stages,
    "locks": locks.pair, "hidden-lock": locks.hidden_lock, "unwinder": locks.unwinder,
    "throws": unwinding.library, "other-costs": locks.other_costs, "churn": always_on.churn,
    "million": scale.million, "ten-million": scale.ten_million, "clang": scale.clang, "seek": scale.seek,
    "budget": budget.long_runs, "budget-short": budget.short_runs, "budget-redis": budget.redis,
    "budget-brief": budget.brief_lives, "budget-turning": budget.turning_slow,
    "count": always_on.count, "narrowed": always_on.narrowed, "flight": always_on.flight,
    "trigger": always_on.trigger, "capture": values.capture, "sql": values.sql, "perfetto": exports.perfetto,
    "view": exports.view, "billion": indexed.billion, "index-kinds": indexed.other_kinds,
    "parquet": indexed.parquet, "spark": indexed.spark, "naming": naming.clang, "naming-jvm": naming.hotspot,
    "watch": watching.throughput, "watch-stalls": watching.stalls,
    "watch-steady": watching.steady, "watch-soak": watching.soak,
}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # Beside the build, because the temporary folder may be in memory.
    with tempfile.TemporaryDirectory(dir=Path(WEFT).parent) as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        yield Path(folder)


def run_each(names: list[str], table: Mapping[str, Callable[[Results], None]], results: Results) -> bool:
    """Returns whether all ran to their end. A whole run takes hours, so one that fails does not stop the others."""
    failed = []
    for name in names or table:
        print(name, flush=True)
        # Or the last benchmark's traces would be written out during this one.
        clear_traces()
        os.sync()
        try:
            table[name](results)
        except SystemExit as failure:
            print(failure, flush=True)
            failed.append(name)
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        print(f"Failed to run: {', '.join(failed)}")
    return not failed


def measure_targets(names: list[str]) -> int:
    score = Score()
    with scratch_folder():
        build_programs()
        all_ran = run_each(names, BENCHMARKS, score)
    print(f"{score.missed} targets missed")
    return 0 if all_ran and not score.missed else 1


def compare_builds(other: Path, names: list[str]) -> int:
    with scratch_folder() as folder:
        workloads.build_calls()
        # The traced program sees these names in its environment, whose size should be the same for both.
        comparison = Comparison(Build(WEFT, folder / "cache-1"), Build(str(other), folder / "cache-2"))
        all_ran = run_each(names, against.COMPARISONS, comparison)
    print(f"Slower: {'; '.join(comparison.slower)}" if comparison.slower else "Nowhere slower")
    return 0 if all_ran and not comparison.slower else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("--against", type=Path, metavar="WEFT", help="show where this build is slower than that one")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these benchmarks")
    options = parser.parse_args()
    known = list(against.COMPARISONS) if options.against else list(BENCHMARKS)
    if not set(options.names) <= set(known):
        parser.error(f"the benchmarks are: {', '.join(known)}")
    if not options.against:
        return measure_targets(options.names)
    if not options.against.is_file() or not os.access(options.against, os.X_OK):
        parser.error(f"{options.against} is not a program; give the path of another build's weft")
    return compare_builds(options.against.resolve(), options.names)


if __name__ == "__main__":
    sys.exit(main())
