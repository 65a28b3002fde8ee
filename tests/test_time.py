"""Durations, against the program's own clock."""

from collections import defaultdict

import pytest
from harness import compile_program, record

NAP_NS = 10_000_000


def check_naps(trace, names):
    measured = defaultdict(list)
    for line in trace.recording.stdout.splitlines():
        name, ns = line.split()
        measured[name].append(int(ns))
    exits = [event for event in trace.json("replay")["events"] if event["type"] == "exit"]
    for name in names:
        calls = [event for event in exits if event["name"] == name]
        assert {call["outcome"] for call in calls} == {"returned"}
        # However long the thread waits for a core, a call lies between its sleep and the program's two readings.
        for call, own in zip(calls, measured[name], strict=True):
            assert 0.99 * NAP_NS <= call["duration_ns"] <= 1.01 * own


@pytest.mark.parametrize("compiler, flags", [("gcc", []), ("clang", []), ("gcc", ["-fno-plt"]), ("gcc", ["-static"])],
                         ids=str)
def test_sleep_is_timed_also_through_tail_calls(compiler, flags, tmp_path):
    trace = record(tmp_path, [compile_program("naps.c", tmp_path, *flags, compiler=compiler)])
    check_naps(trace, ["nap", "nap_by_tail_call", "nap_by_two_tail_calls", "nap_by_pointer"])
    assert sum(count for stack, count in trace.stacks().items() if stack.endswith("main;after")) == 36


def test_tail_call_through_unselected_function_is_timed(programs, tmp_path):
    trace = record(tmp_path, [programs("naps.c")], "-F", "nap_by_two_tail_calls", "-F", "after")
    check_naps(trace, ["nap_by_two_tail_calls"])
    assert trace.stacks() == {"nap_by_two_tail_calls": 9, "after": 36}


def test_tail_call_that_cannot_be_followed_is_marked(programs, tmp_path):
    trace = record(tmp_path, [programs("naps.c")], "-F", "nap_by_pointer", "-F", "after")
    assert trace.functions()["nap_by_pointer"]["estimated"] == 9
    assert trace.stacks() == {"nap_by_pointer": 9, "after": 36}
    assert "9 estimated" in trace.text("report")


def test_probe_cost_is_taken_out_unless_raw(sample):
    corrected, raw = sample.functions()["parse"], sample.functions("--raw")["parse"]
    cost = sample.json("info")["probe_cost_ns"]
    assert 0 < raw["total_ns"] - corrected["total_ns"] <= 100 * 4 * cost
    assert corrected["error_ns"] == pytest.approx(100 * 2.5 * sample.json("info")["probe_error_ns"], rel=0.01)


def test_recursion_counts_once_in_total(sample):
    recurse = sample.functions()["recurse"]
    assert recurse["total_ns"] == recurse["max_ns"] == recurse["self_ns"]
    assert recurse["min_ns"] >= 4_990_000


def test_a_child_ends_the_tail_call_that_forked_it(programs, tmp_path):
    events = record(tmp_path, [programs("spawner.c")]).json("replay")["events"]
    ends = {(event["name"], event["pid"]): event["time_ns"] for event in events if event["type"] == "exit"}
    sleeps = [end - ends["spawn", pid] for (name, pid), end in ends.items() if name == "main"]
    assert len(sleeps) == 2 and min(sleeps) >= 0.99 * 400_000_000
