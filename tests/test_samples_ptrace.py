"""Stack samples where perf events are forbidden, which --kernel none stands for."""

import shutil
import signal

import pytest
from harness import WEFT, Trace, may_attach, record, record_unchanged, started, wait_until
from live import attached
from test_samples import by_function, callers_of, stacks

PTRACE = ("--kernel", "none", "--sample", 2000)
FASTEST = ("--kernel", "none", "--sample", 10000)


@pytest.fixture(scope="module")
def sampled(programs):
    return programs("sampled.c")


@pytest.fixture(scope="module")
def uncut(programs):
    return programs("uncut.c")


def check_shares(trace):
    """These samples differ in weight."""
    times = dict(trace.rows("select function, sum(cpu_ns) from samples group by 1"))
    assert 1.3 < times["thrice"] / times["once"] < 7, times


@pytest.mark.parametrize("flags", [[], ["--budget", "5%"], ["--flight", "1M"], ["--sched"], ["-F", "main"]], ids=str)
def test_samples_divide_the_time(flags, sampled, tmp_path):
    trace = record_unchanged(tmp_path, [sampled, "shares", 150], *PTRACE, *flags)
    check_shares(trace)
    info = trace.json("info")
    assert info["sample_source"] == "ptrace" and info["complete"] and len(info["threads"]) == 1
    (total_ns,), = trace.rows("select sum(cpu_ns) from samples")
    assert 300e6 < total_ns < 1200e6


def test_an_ordinary_user_needs_no_permission(sampled, user):
    program = shutil.copy(sampled, user.folder)
    trace = record(user.folder, [program, "nested", 200], *PTRACE, "-F", "main", weft=user.weft, **user.options)
    assert callers_of(trace, "inner") == {("main", "outer", "middle")}


def test_threads_without_a_traced_call_are_sampled(sampled, tmp_path):
    counts = by_function(record(tmp_path, [sampled, "threads", 200], *PTRACE, "-F", "main"))
    assert min(counts["untraced_then_traced"], counts["once"], counts["untraced_only"]) > 10


def test_sleep_is_not_sampled(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "naps", 300], *PTRACE, "--sched")
    times = dict(trace.rows("select stack like '%nap%', sum(cpu_ns) from samples where not in_weft group by 1"))
    assert times.get(1, 0) < times[0] / 5
    (sleeps,), = trace.rows("select count(*) from sched where syscall like '%sleep'")
    assert sleeps == trace.functions()["nap"]["calls"]


@pytest.mark.parametrize("flags", [[], ["--budget", "2%"], ["--budget", "2%", "--locks"], ["--sched"]], ids=str)
def test_no_system_call_is_cut_short(flags, uncut, tmp_path):
    trace = record(tmp_path, [uncut, 1000], *FASTEST, *flags)
    assert trace.recording.stdout == "ready\ndone\n" and by_function(trace)["compute"] > 50


def test_goroutines_are_sampled(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("hogs")], *FASTEST, "--budget", "5%")
    assert {stack[-2] for stack in stacks(trace) if stack[-1] == "main.add"} == {"main.repeat"}


def test_each_program_of_a_script_is_sampled(sampled, tmp_path):
    script = f"{sampled} nested 100; exec {sampled} shares 100"
    counts = by_function(record(tmp_path, ["sh", "-c", script], *PTRACE))
    assert counts["inner"] > 10 and counts["thrice"] > 10


@may_attach
def test_an_attached_process_is_sampled(sampled, tmp_path):
    with started([sampled, "shares", 150, "prompted"], stdin=-1) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process.pid, tmp_path / "test.trace", *PTRACE, "-F", "main") as weft:
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
    check_shares(Trace(tmp_path / "test.trace"))


def test_the_program_outlives_a_recorder_that_is_killed(uncut, tmp_path):
    for number in range(8):
        path = tmp_path / f"{number}.trace"
        with started([WEFT, "record", "-o", path, *FASTEST, "-F", "compute", "--", uncut], stdin=-1) as weft:
            assert weft.stdout.readline() == "ready\n"
            wait_until(lambda: path.exists() and path.stat().st_size > 2000)
            weft.kill()
            assert weft.communicate("")[0] == "done\n"
