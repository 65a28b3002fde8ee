"""Every process is traced or named, however it came to be, and none is left stopped or uncollected."""

import os
import signal
from contextlib import contextmanager

import pytest
from harness import WEFT, Trace, may_attach, one_line, record, record_unchanged, run, started, wait_until
from live import attached, children_of, code_of, mappings, status_of

VM, FS, FILES, SIGHAND, PTRACE, VFORK, PARENT = 0x100, 0x200, 0x400, 0x800, 0x2000, 0x4000, 0x8000
UNTRACED, NEWUSER, NEWPID = 0x800000, 0x10000000, 0x20000000
CHILD = int(signal.SIGCHLD)
NOT_ALLOWED = 77


@pytest.fixture(scope="module")
def family(programs):
    return programs("family.c", "-ldl")


def skip_unless_allowed(command):
    if run(command, None).returncode == NOT_ALLOWED:
        pytest.skip("the kernel does not allow such a child here")


def has_weft(pid):
    return any("/memfd:weft" in row for row in mappings(pid))


def ask(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def end_recording(weft):
    """The first signal alone would leave a started command time to shut down."""
    weft.send_signal(signal.SIGINT)
    weft.send_signal(signal.SIGTERM if "-p" in weft.args else signal.SIGHUP)


@pytest.mark.parametrize("flags", [
    0, CHILD | FILES | FS, CHILD | VFORK, CHILD | VM, CHILD | VM | SIGHAND, CHILD | VM | VFORK, CHILD | PTRACE,
    CHILD | PARENT, CHILD | UNTRACED, VM | FS | FILES | UNTRACED, CHILD | NEWUSER, CHILD | NEWUSER | NEWPID], ids=hex)
def test_each_kind_of_child_is_traced(flags, family, tmp_path):
    skip_unless_allowed([family, "clone", flags])
    trace = record_unchanged(tmp_path, [family, "clone", flags])
    info = trace.json("info")
    assert trace.calls()["in_child"] == 1
    assert len({process["pid"] for process in info["processes"]}) == 2
    assert info["complete"] and not info["notices"]


def test_child_that_hides_from_tracers_is_named(family, tmp_path):
    skip_unless_allowed([family, "clone3-untraced"])
    info = record_unchanged(tmp_path, [family, "clone3-untraced"]).json("info")
    assert info["notices"] == ["a child process ran untraced: it was created with CLONE_UNTRACED"]
    assert not info["complete"]


def test_forks_that_begin_again_are_followed(family, tmp_path):
    trace = record(tmp_path, [family, "stop-continue", 300])
    assert trace.calls()["in_child"] == 300 and trace.json("info")["complete"]


def test_orphans_are_collected(family, tmp_path):
    # weft is a subreaper under Yama, and has the same duty as a container's first process.
    assert run([family, "adopt", WEFT, "record", family, "orphans"], cwd=tmp_path).stdout == "no zombies\n"


@pytest.mark.parametrize("in_container", [False, True])
def test_child_in_the_same_memory_survives_leaving(in_container, family, programs, tmp_path):
    # A container's filter forbids kcmp.
    wrapper = [programs("fighter.c"), "container"] if in_container else []
    command = [*wrapper, WEFT, "record", "-o", tmp_path / "trace", "--min-duration", "1s", family, "share"]
    with started(command, stdin=-1) as weft:
        if in_container:
            weft.stdout.readline()
        assert weft.stdout.readline() == "ready\n"
        pid, = children_of(weft.pid)
        end_recording(weft)
        assert weft.wait() == 0 and not has_weft(pid)
        assert ask(weft) == "ok\n"
    assert Trace(tmp_path / "trace").json("info")["complete"]


def test_child_that_outlives_the_owner_of_its_memory_is_named(family, tmp_path):
    with started([WEFT, "record", "-o", tmp_path / "trace", family, "share-and-end"], stdin=-1) as weft:
        assert weft.wait() == 0
        assert ask(weft) == ""
    info = Trace(tmp_path / "trace").json("info")
    assert "whose memory it shared" in info["notices"][0] and not info["complete"]


@may_attach
def test_attaching_to_shared_memory_is_refused(family, tmp_path):
    with started([family, "share"], stdin=-1) as process:
        assert process.stdout.readline() == "ready\n"
        one_line(run([WEFT, "record", "-p", process.pid], 125, cwd=tmp_path), "shares its memory with process")
        assert ask(process) == "ok\n"


def test_thread_that_does_not_stop_holds_nothing_up(family, tmp_path):
    with started([WEFT, "record", "-o", tmp_path / "trace", family, "stuck"], stdin=-1) as weft:
        blocker = int(weft.stdout.readline())
        pid, = children_of(weft.pid)
        assert ask(weft) == "7\n"
        wait_until(lambda: status_of(pid, "State") == "S")
        sleeps = status_of(pid, "voluntary_ctxt_switches")
        end_recording(weft)
        wait_until(lambda: status_of(pid, "voluntary_ctxt_switches") != sleeps)
        assert ask(weft) == "7\n"
        wait_until(lambda: {status_of(tid, "TracerPid") for tid in os.listdir(f"/proc/{pid}/task")} == {"0"})
        os.kill(blocker, signal.SIGKILL)
        assert weft.wait() == 0 and not has_weft(pid)
        assert weft.communicate("\n")[0] == "7\n"


def test_stopped_process_does_not_keep_others_from_loading(family, programs, tmp_path):
    plugin = programs("plugin.c", "-shared", "-fPIC")
    with started([WEFT, "record", "-o", tmp_path / "trace", family, "load", plugin], stdin=-1) as weft:
        loader = int(weft.stdout.readline())
        for _ in range(12):
            os.kill(loader, signal.SIGSTOP)
            wait_until(lambda: status_of(loader, "State") == "T")
            assert ask(weft) == "7\n"
            sleeps = int(status_of(loader, "voluntary_ctxt_switches"))
            os.kill(loader, signal.SIGCONT)
            wait_until(lambda: int(status_of(loader, "voluntary_ctxt_switches")) > sleeps + 20)
        weft.communicate("")
    trace = Trace(tmp_path / "trace")
    assert trace.calls()["work"] == 12 and not trace.json("info")["notices"]


@contextmanager
def server(family):
    """Yields the process, and the ids of it and its six descendants."""
    with started([family, "serve"]) as process:
        yield process, sorted(int(process.stdout.readline()) for _ in range(7))


def traced_when_all_work(process, pids, path, *flags):
    before = {pid: code_of(pid) for pid in pids}
    with attached(process.pid, path, *flags) as weft:
        for pid in pids:
            os.kill(pid, signal.SIGUSR1)
            assert process.stdout.readline() == "7\n"
        weft.send_signal(signal.SIGINT)
        assert weft.wait() == 0
    assert {pid: code_of(pid) for pid in pids} == before
    assert Trace(path).json("info")["complete"]
    return [pid for pid, in Trace(path).rows("select pid from calls where function = 'work' order by 1")]


@may_attach
def test_several_processes(family, tmp_path):
    with server(family) as (process, pids):
        other = max(set(pids) - {process.pid})
        chosen = sorted([process.pid, other])
        assert traced_when_all_work(process, pids, tmp_path / "trace", "-p", other, "-p", other) == chosen
        assert traced_when_all_work(process, pids, tmp_path / "trace", "--children") == pids
        assert traced_when_all_work(process, pids, tmp_path / "trace", "--children", "-p", other) == pids


@may_attach
def test_failure_with_one_process_restores_the_others(family, tmp_path):
    with server(family) as (process, pids):
        other = max(set(pids) - {process.pid})
        before = code_of(process.pid)
        one_line(run([WEFT, "record", "-p", process.pid, "-p", "2000000000"], 125, cwd=tmp_path), "no such process")
        with attached(other, tmp_path / "first"):
            refusal = run([WEFT, "record", "-p", process.pid, "-p", other], 125, cwd=tmp_path)
            one_line(refusal, f"process {other}", "another weft")
            assert code_of(process.pid) == before and not (tmp_path / "weft.trace").exists()
            run([WEFT, "record", "-p", process.pid, "--children", "--duration", "1ms"], cwd=tmp_path)
    info = Trace(tmp_path / "weft.trace").json("info")
    assert len(info["processes"]) == 6 and not info["complete"]
    assert f"family (process {other}) ran untraced: another weft" in info["notices"][0]


def test_children_needs_a_process(tmp_path):
    assert "--children goes with -p" in run([WEFT, "record", "--children", "true"], 2, cwd=tmp_path).stderr
