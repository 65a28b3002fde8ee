"""Seeking, and reading on several cores, give what reading everything in turn does."""

import json
import os

import pytest
from harness import WEFT, Trace, chunks_of, read, record

CHECKPOINT = 3
LUA = """for round = 1, 3 do
    local t = {} for i = 1, 2e4 do t[i] = tostring(i * 7919 % 10007) if i % 50 == 0 then pcall(error) end end
    table.sort(t) os.execute("true")
end"""


def check_cores(trace):
    assert sum(kind == CHECKPOINT for kind, _ in chunks_of(trace.path)) >= 2
    core = {min(os.sched_getaffinity(0))}
    for command in (["report"], ["report", "--by-thread", "-N", "*a*"], ["tree", "--depth", "12"]):
        alone = read(*command, "--json", trace.path, reader=WEFT, preexec_fn=lambda: os.sched_setaffinity(0, core))
        assert trace.json(*command) == json.loads(alone.stdout)
    assert read(*command, "--json", trace.path).stdout.count("\n") == alone.stdout.count("\n")


def check_seeking(trace):
    plain = Trace(trace.path.with_name("plain.trace"))
    plain.path.write_bytes(b"".join(data for kind, data in chunks_of(trace.path) if kind != CHECKPOINT))
    duration = trace.json("info")["duration_ns"]
    window = ["--from", f"{duration * 3 // 4}ns", "--to", f"{duration * 7 // 8}ns"]
    assert trace.stacks(*window) == plain.stacks(*window) != {}
    rows = plain.functions(*window)
    for name, row in trace.functions(*window).items():
        assert row["total_ns"] == pytest.approx(rows[name]["total_ns"], abs=100 + row["calls"] + row["parked_ns"] / 100)


@pytest.mark.parametrize("kind", ["interpreter", "threads", "fibers"])
def test_native(kind, programs, tmp_path):
    command = {"interpreter": lambda: ["lua5.4", "-e", LUA], "threads": lambda: [programs("busy.c"), 1200],
               "fibers": lambda: [programs("fibers.c"), 900_000]}[kind]()
    trace = record(tmp_path, command, "--sched")
    check_cores(trace)
    check_seeking(trace)


def test_goroutines(newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("stress")])
    check_cores(trace)
    check_seeking(trace)
