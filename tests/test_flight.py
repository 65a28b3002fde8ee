"""The flight recorder's snapshots."""

import signal

import pytest
from harness import Trace, record, record_unchanged

SLOW_REQUEST = {"slow_path": 1, "slow_path;fetch": 50, "slow_path;fetch;parse": 5000}


def snapshots(folder):
    return [Trace(path) for path in sorted(folder.glob("test.*.trace"))]


def check_slow_request(trace):
    assert trace.stacks("--under", "slow_path") == SLOW_REQUEST
    # These two began long before the window.
    assert trace.stacks("-N", "_*")["main;serve;handle;slow_path"] == 1
    info = trace.json("info")
    assert info["complete"] and info["from_ns"] > 0
    return info["snapshot"]


def test_end_keeps_only_the_newest(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("requests.c"), 1_000_000, 999_000], "--flight", "1M")
    assert "ended" in check_slow_request(trace) and not snapshots(tmp_path)
    assert 1000 < trace.calls()["handle"] < 100_000


def test_events_outlast_their_process(programs, tmp_path):
    trace = record(tmp_path, ["sh", "-c", f"{programs('requests.c')} 100000 99000; sleep 0.1"], "--flight", "1M")
    check_slow_request(trace)


def test_short_run_is_whole(sample, programs, tmp_path):
    assert record(tmp_path, [programs("sample.c", "-g")], "--flight", "1M").stacks() == sample.stacks()


def test_trigger(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("requests.c"), 1_000_000, 500_000], "--flight", "64M", "--trigger",
                             "slow_path>20ms", "--trigger", "absent > 1s")
    snapshot, = snapshots(tmp_path)
    assert snapshot.stacks("--under", "slow_path") == SLOW_REQUEST
    assert "slow_path took" in snapshot.json("info")["snapshot"]
    assert "test.1.trace" in trace.recording.stderr and "absent" in trace.recording.stderr


def test_a_trigger_in_libc_just_before_the_end(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("requests.c"), 10, 5, "long"], "--flight", "1M", "--trigger",
                             "usleep>450ms")
    assert "usleep took" in snapshots(tmp_path)[0].json("info")["snapshot"]
    assert [row["name"] for row in trace.functions().values() if row["module"].startswith("libc.")] == ["usleep"]


def test_snapshots_are_rate_limited(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 10, 5], "--flight", "1M", "--trigger", "fetch>500us")
    assert 1 <= len(snapshots(tmp_path)) <= 1 + trace.json("info")["duration_ns"] // 10**9


@pytest.mark.parametrize("way, cause", [("usr1", "SIGUSR1"), ("worker", "signal 11")])
def test_snapshot_while_running(way, cause, programs, tmp_path):
    record(tmp_path, [programs("requests.c"), 300_000, 200_000, way], "--flight", "1M")
    snapshot, = snapshots(tmp_path)
    assert cause in check_slow_request(snapshot)
    assert snapshot.functions()["slow_path"]["unfinished"] == 1


def test_crash(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 300_000, 200_000, "crash"], "--flight", "1M",
                   status=128 + signal.SIGSEGV)
    assert "signal 11" in check_slow_request(trace)


def test_goroutines_keep_their_stacks(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("stress")], "--flight", "8M")
    stacks = [stack for stack in trace.stacks("-F", "main.work", "-F", "main.choose") if "main.choose" in stack]
    assert stacks == ["main.work;main.choose"] and trace.json("info")["from_ns"] > 0
    assert "main.work" in {row["function"] for row in trace.json("goroutines")["goroutines"]}
