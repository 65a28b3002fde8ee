"""The benchmarks of size: millions of functions, a large real program, and a billion calls."""

import csv
import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from measure import BENCH, RECORD, UFTRACE, WEFT, Score, clear_traces, medians, read, run

PART = 100_000
MILLION = 1_000_000
MIB = 1024
CLANG = ("clang", "--version")
BODIES = ("lea {}(%rdi), %rax\nret", "mov %rdi, %rax\nxor ${}, %rax\nret", "imul ${}, %rdi, %rax\ninc %rax\nret",
          "mov ${}, %eax\nadd %rdi, %rax\nret",
          "lea {}(%rdi), %rax\ntest %rdi, %rdi\njs 1f\nret\n1: xor %eax, %eax\nret")


def generate(count: int) -> str:
    """Links copies of one object, whose function n is named PREFIX_n."""
    program = f"./many-{count}"
    if Path(program).exists():
        return program
    size = min(count, PART)
    with open("part.s", "w") as out:
        for n in range(size):
            out.write(f".text\n.p2align 4\n.globl _{n}\n.type _{n}, @function\n_{n}:\n.cfi_startproc\n"
                      f"{BODIES[n % len(BODIES)].format(n + 1000)}\n.cfi_endproc\n.size _{n}, . - _{n}\n"
                      f'.section functions, "aR"\n.long _{n} - .\n')
        out.write('.section .note.GNU-stack, "", @progbits\n')
    run("as", "part.s", "-o", "part.o")
    parts = [f"part{index}.o" for index in range(count // size)]
    for index, part in enumerate(parts):
        run("objcopy", f"--prefix-symbols=f{index}", "part.o", part)
    run("gcc", "-O2", "-fuse-ld=lld", str(BENCH / "many.c"), *parts, "-o", program)
    for part in parts:
        os.unlink(part)
    os.sync()
    return program


def empty_cache() -> None:
    shutil.rmtree(os.environ["XDG_CACHE_HOME"] + "/weft", ignore_errors=True)


@dataclass
class Start:
    seconds: float
    peak_kib: float
    own_kib: float


def start(*command: str) -> Start:
    """The peak is the larger of the recorder's and the program's."""
    before = time.monotonic_ns()
    result = run("/usr/bin/time", "-f", "%M", *command)
    began, own_kib, _ = result.stdout.split()
    return Start((int(began) - before) / 1e9, int(result.stderr.split()[-1]), int(own_kib))


def starts(program: str, repeats: int) -> tuple[Start, Start]:
    """The first time, and from the cache."""
    def pair() -> tuple[Start, Start]:
        empty_cache()
        return start(*RECORD, program), start(*RECORD, program)

    first, cached = (sorted(column, key=attrgetter("seconds"))[repeats // 2]
                     for column in zip(*(pair() for _ in range(repeats))))
    return first, cached


def counts_are_exact(count: int) -> bool:
    right = 0
    with subprocess.Popen([WEFT, "report", "--csv"], stdout=subprocess.PIPE, text=True) as report:
        assert report.stdout
        for row in csv.DictReader(report.stdout):
            part, _, n = row["name"][1:].partition("_")
            right += part.isdigit() and int(row["calls"]) == 1 + (int(part) * PART + int(n)) % 3
    return right == count


def hot_call_ns(program: str) -> float:
    return float(run(*RECORD, program, "0", str(50 * MILLION)).stdout.split()[2])


def million(score: Score) -> None:
    program = generate(MILLION)
    first, cached = starts(program, 5)
    peer = start(*UFTRACE, program)
    gain = (first.own_kib - start(program).own_kib) * 1024 / MILLION
    busy = start(*RECORD, program, "1", "0")
    score.note("uftrace reaches main of 1M functions", f"{peer.seconds:.2f} s")
    score.target("weft does, the first time", f"{first.seconds:.2f} s", "under 1 s", first.seconds < 1)
    score.target("and from the cache", f"{cached.seconds:.2f} s", "under 0.3 s", cached.seconds < 0.3)
    score.target("  against uftrace", f"{peer.seconds / cached.seconds:.0f} x as fast", "30 x",
                 peer.seconds >= 30 * cached.seconds)
    score.target("its memory, and with every function called",
                 f"{first.peak_kib / MIB:.0f} and {busy.peak_kib / MIB:.0f} MiB", "under 256 MB",
                 max(first.peak_kib, busy.peak_kib) * 1024 < 256e6)
    score.target("the program's gain for each function", f"{gain:.0f} bytes", "at most 128", gain <= 128)


def ten_million(score: Score) -> None:
    small, large = generate(MILLION), generate(10 * MILLION)
    (one, _), (ten, cached) = starts(small, 5), starts(large, 3)
    for name, figure, ratio in (("time", f"{ten.seconds:.1f} s", ten.seconds / one.seconds),
                                ("memory", f"{ten.peak_kib / MIB:.0f} MiB", ten.peak_kib / one.peak_kib)):
        score.target(f"10M functions: {name}", f"{figure}, {ratio:.1f} x that for 1M", "at most 12 x", ratio <= 12)
    score.note("from the cache", f"{cached.seconds:.1f} s")
    run(*RECORD, large, "1", "0")
    exact = counts_are_exact(10 * MILLION)
    score.target("their counts", "exact" if exact else "wrong", "exact", exact)
    tiny = generate(10)
    ratio = statistics.median(hot_call_ns(large) / hot_call_ns(tiny) for _ in range(5))
    score.target("a hot call among them", f"{ratio:.2f} x one among 10", "within 10%", abs(ratio - 1) <= 0.1)


def clang(score: Score) -> None:
    def first() -> float:
        empty_cache()
        return again()

    def again() -> float:
        return run(*RECORD, *CLANG).wall_ns / 1e9

    seconds = medians({"first": first, "again": again})
    score.target(f"clang --version, {read('info')['functions_traced']:,} functions", f"{seconds['first']:.2f} s",
                 "within 4 s", seconds["first"] <= 4)
    score.target("and from the cache", f"{seconds['again']:.2f} s", "within 0.5 s", seconds["again"] <= 0.5)


def seek(score: Score) -> None:
    clear_traces()
    run(*RECORD, "./calls", "fib", str(1000 * MILLION), "1")
    window = ("--from", "20s", "--to", "20.01s")
    seconds = medians({"weft": lambda: run(WEFT, "report", *window).wall_ns / 1e9})["weft"]
    calls = sum(row["calls"] for row in read("report", *window)["functions"])
    score.target(f"10 ms of a billion calls: {calls:,} of them", f"{seconds:.2f} s", "under 0.5 s",
                 seconds < 0.5 and calls > 1000)
