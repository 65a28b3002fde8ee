"""The benchmarks of --locks: a lock that nobody waits for, and the unwinder."""

import statistics
from pathlib import Path

from measure import BENCH, CALLS, RECORD, WEFT, Score, added_cost, medians, run

WEFT_LIBRARIES = ("-lelf -ldw -ldebuginfod -lz -liberty -lxxhash -lzstd -llzma -lZydis -lbpf -lsqlite3 -lncursesw "
                  "-lmicrohttpd -lm").split()


def pair(score: Score) -> None:
    command = ("./calls", "lock", str(CALLS), "1")
    ns, ratio = added_cost(command, (*RECORD, "--locks", *command), 7)
    score.target("added to an uncontended lock and unlock", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 1.5 x",
                 ratio <= 1.5)


def other_costs(score: Score) -> None:
    """What --locks and --sched add to work that takes no lock and never sleeps."""
    for mode, count, option, what in (("allocate", CALLS // 5, "--locks", "an allocation"),
                                      ("syscall", CALLS // 50, "--sched", "a system call")):
        command = ("./calls", mode, str(count), "1")
        ns, ratio = added_cost(command, (*RECORD, option, *command), 5)
        score.note(f"added by {option} to {what}", f"{ns:.0f} ns, {ratio:.1f} x floor")


def hidden_lock(score: Score) -> None:
    """The worked example's remedy, untraced."""
    for name, libraries in {"libunwind": ("-lunwind",), "libgcc": ()}.items():
        run("gcc", "-O2", "-pthread", str(BENCH.parent / "tests/locks/forced_unwind.c"), "-o", "unwinds", *libraries)
        ns = medians({"one": lambda: run("./unwinds", "1", "20000").wall_ns,
                      "two": lambda: run("./unwinds", "2", "20000").wall_ns})
        score.note(f"forced_unwind with {name}, 1 and 2 threads", f"{ns['one'] / 1e9:.2f} and {ns['two'] / 1e9:.2f} s")


def frame_ns(tool: str, threads: int) -> float:
    frames, cpu_ns = run("./unwound", tool, str(threads)).stdout.split()
    return int(cpu_ns) / int(frames)


def unwinder(score: Score) -> None:
    run("gcc", "-O2", "-pthread", "-D_GNU_SOURCE", "-I", str(BENCH.parent / "src"), "-o", "unwound",
        str(BENCH.parent / "tests/programs/unwound.c"), str(Path(WEFT).parent / "src/libweft.a"),
        *WEFT_LIBRARIES, "-lunwind")
    ns = medians({"weft": lambda: frame_ns("weft", 1), "libunwind": lambda: frame_ns("libunwind", 1),
                  "glibc": lambda: frame_ns("glibc", 1)}, 9)
    score.note("a frame, by glibc's backtrace", f"{ns['glibc']:.1f} ns")
    score.note("a frame, by unw_backtrace", f"{ns['libunwind']:.1f} ns")
    score.target("a frame, by weft", f"{ns['weft']:.1f} ns", "faster than both", ns["weft"] == min(ns.values()))
    for count in (2, 4, 8):
        ratio = statistics.median(frame_ns("weft", count) / frame_ns("weft", 1) for _ in range(9))
        score.target(f"its CPU time for a frame, {count} threads at once", f"{ratio:.2f} x one thread's", "within 10%",
                     abs(ratio - 1) <= 0.1)
