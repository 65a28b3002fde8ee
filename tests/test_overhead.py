"""What a recording says that it cost. Each figure is checked against CPU time, which other work spares."""

import re

import pytest
from harness import ROOT, Trace, record, run

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


def seconds(text, what):
    number, unit = re.search(rf"([\d.]+) (\w+) {what}", text).groups()
    return float(number) * UNITS[unit]


def childrens_cpu(output):
    """From the shell's `times`."""
    return sum(60 * int(minutes) + float(rest) for minutes, rest in re.findall(r"(\d+)m([\d.]+)s", output)[2:])


@pytest.fixture(scope="module")
def script(programs):
    return ["bash", "-c", f"for i in {{1..12}}; do {programs('tiny_calls.c')} 2000000; done; times"]


@pytest.fixture(scope="module")
def sequential(script, tmp_path_factory):
    return record(tmp_path_factory.mktemp("sequential"), script, "-L", "tiny_calls")


def test_every_process_of_a_script_counts(script, sequential):
    measured = childrens_cpu(sequential.recording.stdout) / childrens_cpu(run(script).stdout)
    said = float(re.search(r"estimated slowdown (?:over )?([\d.]+)x", sequential.recording.stderr)[1])
    assert said >= min(measured / 4, 20) and said > 1.5
    info = sequential.json("info")
    assert said == pytest.approx(min(1 + info["overhead"], 20), abs=0.06)
    probes = info["calls"] * info["probe_cost_ns"] / 1e9
    assert seconds(sequential.recording.stderr, "in probes") == pytest.approx(probes, rel=0.02)


def test_the_last_line_names_the_budget_only_if_it_would_help(sequential, sample):
    assert "--budget" in sequential.recording.stderr.splitlines()[-1]
    assert "--budget" not in sample.recording.stderr


def test_following_counts_as_waiting(tmp_path):
    trace = record(tmp_path, ["sh", "-c", "for i in $(seq 30); do /bin/true; done"])
    text = trace.text("info")
    # Each takes dozens of ptrace calls.
    assert seconds(text, "waiting for weft") > 30 * 200e-6 > seconds(text, "in probes")


def test_it_is_set_against_busy_time(programs, tmp_path):
    trace = record(tmp_path, [programs("tiny_calls.c"), 1000, 500])
    assert seconds(trace.text("info"), "of the program's own") < 0.25 < trace.json("info")["duration_ns"] / 1e9


def test_an_older_trace_has_none():
    trace = Trace(ROOT / "tests/released/1.trace")
    assert trace.json("info")["overhead"] is None and "Overhead" not in trace.text("info")
