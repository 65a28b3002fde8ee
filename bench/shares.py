"""Compares weft's shares of CPU time by function with those that perf finds in the untraced program."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from measure import read, run

# A file's name, and the address of a function in it. The same function has different names in the two tools.
Function = tuple[str, int]
Shares = dict[Function, float]

PERF_HZ = 2500
MAPPING = re.compile(r"PERF_RECORD_MMAP2 .*\[0x(\w+)\(0x(\w+)\) @ (\w+) .*\]: ..x. (.*)")


@cache
def function_starts(path: str) -> list[int]:
    return sorted(int(row["address"], 16) for row in read("list", path)["functions"])


@cache
def segments(path: str) -> list[tuple[int, int]]:
    """The offset and the address of each."""
    found = re.findall(r"LOAD\s+0x(\w+) 0x(\w+)", run("readelf", "-lW", path).stdout)
    return sorted((int(offset, 16), int(address, 16)) for offset, address in found)


def function_at(path: str, offset: int) -> Function:
    if not Path(path).is_file():
        return path, 0
    start, address = [segment for segment in segments(path) if segment[0] <= offset][-1]
    starts = function_starts(path)
    return Path(path).name, starts[max(bisect_right(starts, address + offset - start) - 1, 0)]


def normalised(amounts: Counter[Function]) -> Shares:
    total = amounts.total()
    return {function: amount / total for function, amount in amounts.items()}


def by_perf(command: Sequence[str]) -> Shares:
    run("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock:u", "-F", str(PERF_HZ), "--", *command)
    mappings = []
    samples: Counter[Function] = Counter()
    for line in run("perf", "script", "--show-mmap-events", "-F", "ip").stdout.splitlines():
        if mapping := MAPPING.search(line):
            mappings.append((int(mapping[1], 16), int(mapping[2], 16), int(mapping[3], 16), mapping[4]))
        elif "PERF_RECORD" not in line:
            pc = int(line, 16)
            places = ((path, pc - start + offset) for start, size, offset, path in reversed(mappings)
                      if 0 <= pc - start < size)
            samples[function_at(*next(places, ("[unknown]", 0)))] += 1
    return normalised(samples)


def by_weft() -> Shares:
    """Of the last trace. An ordinary user's perf sees nothing of the kernel, so that is left out of both."""
    files = {module["name"]: Path(module["path"]).resolve().name for module in read("info")["modules"]}
    times: Counter[Function] = Counter()
    for row in read("report", "--no-inline")["functions"]:
        if row["cpu_self_ns"] and row["module"] != "[kernel]":
            times[files.get(row["module"], row["module"]), int(row["address"] or "0", 16)] += row["cpu_self_ns"]
    return normalised(times)


def overlap(first: Shares, second: Shares) -> float:
    return sum(min(share, second.get(function, 0)) for function, share in first.items())
