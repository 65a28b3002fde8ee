"""A signal, an attach or a detach can catch a thread anywhere. These tests step to each place in turn."""

import ctypes
import os
import signal
import time
from contextlib import contextmanager

import pytest
from harness import TIME_LIMIT_S, WEFT, Trace, may_attach, run, started, wait_until
from live import attached, status_of

pytestmark = may_attach

PEEKTEXT, PEEKUSER, POKEUSER, CONT, SINGLESTEP, DETACH, SEIZE, INTERRUPT = 1, 3, 6, 7, 9, 17, 0x4206, 0x4207
RIP, FLAGS, TRAP_FLAG, PUSH_FLAGS, POP_FLAGS = 16 * 8, 18 * 8, 0x100, 0x9c, 0x9d
WITH_VALUES = ["--args", "forward(int)->int", "--when", "arg0 != 1", "--args", "looping(int,int)->int",
               "--when", "arg1 > 5 || arg0 >= 0", "--args", "cramped(int)->int", "--args", "leading(int)->int"]
libc = ctypes.CDLL(None, use_errno=True)
libc.ptrace.argtypes = [ctypes.c_long] * 4
libc.ptrace.restype = ctypes.c_long


def step_to_new_place(pid, visited, limit):
    """Leaves the process stopped under ptrace, at an instruction not in `visited`. False if there is none."""
    assert libc.ptrace(SEIZE, pid, 0, 0) == 0 and libc.ptrace(INTERRUPT, pid, 0, 0) == 0
    for steps in range(limit):
        _, status = os.waitpid(pid, 0)
        assert os.WIFSTOPPED(status), f"status {status}"
        pending = os.WSTOPSIG(status) if os.WSTOPSIG(status) == signal.SIGUSR1 else 0
        place = libc.ptrace(PEEKUSER, pid, RIP, 0)
        if steps and not pending and place not in visited:
            visited.add(place)
            return True
        # The agent would save the flag that stepping sets, and so keep it for good.
        if libc.ptrace(PEEKTEXT, pid, place, 0) & 0xff in (PUSH_FLAGS, POP_FLAGS):
            assert libc.ptrace(CONT, pid, 0, pending) == 0
            time.sleep(0.001)
            libc.ptrace(INTERRUPT, pid, 0, 0)
        else:
            assert libc.ptrace(SINGLESTEP, pid, 0, pending) == 0
    os.waitpid(pid, 0)
    libc.ptrace(DETACH, pid, 0, 0)
    return False


def leave_with(pid, number):
    libc.ptrace(POKEUSER, pid, FLAGS, libc.ptrace(PEEKUSER, pid, FLAGS, 0) & ~TRAP_FLAG)
    os.kill(pid, number)
    assert libc.ptrace(DETACH, pid, 0, 0) == 0


def leave_stopped(pid):
    leave_with(pid, signal.SIGSTOP)
    wait_until(lambda: status_of(pid, "State") == "T")


@contextmanager
def stepped(programs):
    with started([programs("stepped.c", "-fcf-protection=none")]) as process:
        assert process.stdout.readline() == "ready\n"
        yield process.pid
        process.terminate()
        assert process.communicate(timeout=TIME_LIMIT_S)[0] == "ok\n"


@pytest.mark.parametrize("flags", [[], ["--count"], ["--under", "forward"], WITH_VALUES],
                         ids=["times", "counts", "under", "values"])
def test_signal(flags, programs, tmp_path):
    visited = set()
    with stepped(programs) as pid, attached(pid, tmp_path / "trace", *flags) as weft:
        while step_to_new_place(pid, visited, 5000):
            leave_with(pid, signal.SIGUSR1)
            time.sleep(0.001)
        weft.send_signal(signal.SIGINT)
        assert weft.wait() == 0
    assert len(visited) > 150 and Trace(tmp_path / "trace").json("info")["functions_traced"] >= 12
    if flags == WITH_VALUES:
        # A probe that a signal interrupts goes on with the same values.
        trace = Trace(tmp_path / "trace")
        assert trace.rows("select distinct arg0 & 3, result from calls where function = 'cramped' and "
                          "outcome = 'returned' order by 1") == [(0, 7), (1, 8), (2, 6), (3, -7)]
        assert trace.rows("select distinct arg0 & 3, result from calls where function = 'leading' and "
                          "outcome = 'returned' order by 1") == [(0, 7), (1, 8), (2, 6), (3, -7)]
        assert trace.rows("select max(arg0 = 1) from calls where function = 'forward'") == [(0,)]
    if flags == ["--count"]:
        # A count that a signal interrupts is made once. Only the calls at either end can lack their partners.
        calls = Trace(tmp_path / "trace").calls()
        assert abs(calls["forward"] - calls["on_signal"] - calls["leap"]) <= 1
        assert abs(calls["forward"] - calls["cramped"]) <= 1 and abs(calls["forward"] - calls["leading"]) <= 1


def test_attach(programs, tmp_path):
    visited = set()
    with stepped(programs) as pid:
        while step_to_new_place(pid, visited, 1000):
            leave_stopped(pid)
            with attached(pid, tmp_path / "trace", "--duration", "5ms") as weft:
                os.kill(pid, signal.SIGCONT)
                assert weft.wait() == 0
    assert len(visited) > 50


def test_detach(programs, tmp_path):
    # Each attach maps the stubs where the last one did, so places can be told apart by address.
    visited = set()
    with stepped(programs) as pid:
        for _ in range(600):
            with attached(pid, tmp_path / "trace") as weft:
                weft.kill()
                weft.wait()
            if not step_to_new_place(pid, visited, 2000):
                break
            leave_stopped(pid)
            run([WEFT, "detach", pid])
            os.kill(pid, signal.SIGCONT)
    assert 200 < len(visited) < 600
