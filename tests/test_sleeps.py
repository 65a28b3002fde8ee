"""record --sched: which sleeps are seen, what caused them, and who ended them."""

import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import TIME_LIMIT_S, WEFT, Trace, may_attach, needs_root, record, run, started, wait_until
from live import attached
from waiting import build, require

ROUNDS = 20
SOURCES = ["bpf", "perf", "none"]
READ = "0"


@pytest.fixture(scope="module")
def sleepers(tmp_path_factory):
    return build(tmp_path_factory.mktemp("sleepers"), "sleepers")


@pytest.fixture
def record_mode(sleepers, tmp_path):
    def recorded(mode, source, *flags):
        require(source)
        return record(tmp_path, [sleepers, mode], "--sched", "--kernel", source, *flags)

    return recorded


def sleeps_of(trace, function=None):
    result = trace.json("sched")
    assert result["misaligned"] == 0
    return [row for row in result["sleeps"] if row["cause"] != "preempted" and function in [None, *row["stack"]]]


def tally(rows, field):
    counts = Counter()
    for row in rows:
        counts[row[field]] += row["count"]
    return counts


@pytest.mark.parametrize("source", SOURCES)
def test_any_system_call_can_sleep(source, record_mode):
    calls = tally(sleeps_of(record_mode("rare", source)), "syscall")
    assert [calls[name] for name in ("semop", "tee", "vmsplice", "vfork")] == [1] * 4


@pytest.mark.parametrize("source", SOURCES)
def test_a_sleep_that_a_handler_interrupts(source, record_mode):
    trace = record_mode("restart", source)
    rows = [row for row in sleeps_of(trace, "sleep_in_read") if row["syscall"] == "read"]
    assert tally(rows, "cause") == {"system call": 2} and sum(row["ns"] for row in rows) > 39e6
    assert trace.functions()["sleep_in_read"]["off_cpu_ns"] > 39e6


@pytest.mark.parametrize("flags", [[], ["--flight", "1M"]])
@pytest.mark.parametrize("source", ["perf", "none"])
def test_a_lock_wait_that_a_handler_interrupts(source, flags, record_mode):
    trace = record_mode("restart_lock", source, "--locks", *flags)
    rows = [row for row in sleeps_of(trace, "sleep_on_mutex") if row["syscall"] == "futex"]
    assert tally(rows, "cause") == {"lock": 2} and tally(rows, "lock") == {"mutex": 2}


def test_a_join_is_no_lock_wait(record_mode):
    rows = [row for row in sleeps_of(record_mode("join", "none"), "join") if row["syscall"] == "futex"]
    assert tally(rows, "cause") == {"idle": 1}


def test_a_window_cuts_the_time_in_the_queue(record_mode):
    trace = record_mode("loopback", "bpf")
    query = "select start_ns, duration_ns, runqueue_ns from sched where syscall = 'recvfrom'"
    start, duration, queued = max(trace.rows(f"{query} and runqueue_ns < duration_ns", "--raw"), key=lambda row: row[2])
    for kept in 0, queued // 2:
        length = duration - queued + kept
        rows = trace.rows(f"{query} and start_ns = {start}", "--raw", "--to", f"{start + length}ns")
        assert rows == [(start, length, kept)]


def test_a_timer_is_not_the_interrupted_threads_doing(record_mode):
    """Some kernels report nothing while certain tasks of their own have the core. That waker is unknown."""
    rows = [row for row in sleeps_of(record_mode("timeouts", "bpf")) if row["syscall"] == "recvfrom"]
    wakers = tally(rows, "waker")
    assert wakers["an interrupt"] + wakers[None] == ROUNDS and wakers["an interrupt"] > ROUNDS // 2


def test_a_loopback_packet_is_its_senders_doing(record_mode):
    """When other packets are in the same soft interrupt, weft cannot tell, and says so."""
    trace = record_mode("loopback", "bpf")
    rows = [row for row in sleeps_of(trace) if row["syscall"] == "recvfrom"]
    wakers = tally(rows, "waker_tid")
    sender = trace.json("info")["processes"][0]["pid"]
    assert wakers[sender] + wakers[None] == ROUNDS and wakers[sender] > 0
    assert all(row["runqueue_ns"] <= row["ns"] for row in rows)
    assert {row["waker"] for row in rows if row["waker_tid"]} == {"sleepers"} and "[off CPU " in trace.text("replay")


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_a_page_fault_is_told_from_other_sleeps(source, record_mode):
    assert tally(sleeps_of(record_mode("stop", source), "stop_itself"), "cause")["unknown"] == 1
    trace = record_mode("fault", source)
    waited = int(trace.recording.stdout)
    if not waited:
        pytest.skip("no fault had to wait for a disk here")
    assert tally(sleeps_of(trace, "touch"), "cause")["page fault"] == waited


@needs_root
@pytest.mark.parametrize("source, clock", [("bpf", "tsc"), ("perf", "tsc"), ("perf", "kernel"), ("none", "kernel")])
@pytest.mark.parametrize("around_weft, around_program", [(1000, None), (None, 1000), (1000, -1)])
def test_time_namespaces(around_weft, around_program, source, clock, sleepers, tmp_path):
    def within(offset):
        return ["unshare", "--time", "--fork", f"--monotonic={offset}"] if offset else []

    require(source)
    if run([*within(1), "true"], None).returncode:
        pytest.skip("time namespaces are not allowed here")
    path = tmp_path / "test.trace"
    run([*within(around_weft), WEFT, "record", "-o", path, "--sched", "--kernel", source,
         *["--clock", "kernel"] * (clock == "kernel"), "--", *within(around_program), sleepers, "restart"])
    rows = [row for row in sleeps_of(Trace(path), "sleep_in_read") if row["syscall"] == "read"]
    assert tally(rows, "cause") == {"system call": 2}
    assert 39e6 < sum(row["ns"] for row in rows) < Trace(path).json("info")["duration_ns"]


@may_attach
@pytest.mark.parametrize("source", SOURCES)
def test_leaving_is_not_a_sleep(source, sleepers, tmp_path):
    require(source)
    path = tmp_path / "test.trace"
    with started([sleepers, "echo"], stdin=subprocess.PIPE) as process:
        def is_reading():
            return Path(f"/proc/{process.pid}/syscall").read_text().split()[0] == READ

        def echo():
            # Once weft has let it go, it may wait for a core before it sleeps again.
            wait_until(is_reading)
            process.stdin.write("x")
            process.stdin.flush()
            assert process.stdout.read(1) == "x"
            wait_until(is_reading)

        echo()
        with attached(process.pid, path, "--sched", "--kernel", source) as weft:
            echo()
            weft.send_signal(signal.SIGINT)
            weft.communicate(timeout=TIME_LIMIT_S)
        echo()
    rows = [row for row in sleeps_of(Trace(path)) if row["syscall"] != "write"]
    # It was found in one read, and left in the next.
    assert {row["syscall"] for row in rows} == {"read"} and sum(row["count"] for row in rows) == 2
    assert not [row for row in rows if "weft" in (row["waker"] or "")]


@pytest.mark.parametrize("source", SOURCES)
def test_a_demotion_does_not_break_a_sleep(source, record_mode):
    trace = record_mode("busy", source, "--budget", "1%")
    assert trace.functions()["hot"]["demoted"]
    row, = (row for row in sleeps_of(trace, "sleep_in_read") if row["syscall"] == "read")
    assert row["count"] == 1 and row["waker"] == ("sleepers" if source == "bpf" else None)
    assert not sleeps_of(trace, "hot")


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_following_forks_and_execs_is_not_a_sleep(source, record_mode):
    """Each is several stops. A fork may also really sleep, but seldom."""
    trace = record_mode("children", source)
    assert trace.calls()["spawn"] == ROUNDS
    assert sum(row["count"] for row in sleeps_of(trace, "spawn")) < ROUNDS


def test_a_long_wait_for_weft_is_not_a_sleep(tmp_path):
    require("perf")
    library = max(Path("/usr/lib/x86_64-linux-gnu").glob("libLLVM-*.so*"))
    trace = record(tmp_path, ["/usr/bin/python3", "-c", f"import ctypes; ctypes.CDLL('{library}')"], "--sched",
                   "--kernel", "perf", env={**os.environ, "XDG_CACHE_HOME": str(tmp_path)})
    # The loader waits for weft outside any system call, and for longer than the recorder keeps a lone sleep back.
    unexplained_ns = max((row["max_ns"] for row in sleeps_of(trace) if row["cause"] == "unknown"), default=0)
    raw, corrected = (trace.functions(*flags)["Py_BytesMain"] for flags in (["--raw"], []))
    assert raw["total_ns"] - corrected["total_ns"] > 40e6
    assert unexplained_ns < 19e6
