"""What the kernel allows works, and what it forbids is refused with the reason.

These tests hold under any kernel.yama.ptrace_scope and for any user. `./dev matrix` runs them under each.
WEFT_SOURCES names the sources of the scheduler's events that must be allowed.
"""

import json
import os
import signal

import pytest
from harness import ROOT, TIME_LIMIT_S, WEFT, YAMA, Trace, one_line, run, started, wait_until
from live import mappings, status_of

SCOPE = int(YAMA.read_text()) if YAMA.exists() else 0
CAP_SYS_PTRACE = 19
# Root in a container usually lacks that capability.
PREFIXES = {"as-is": [], "without-ptrace": ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]}
LINEAGE_OUTPUT = ["forked", "replaced", "replaced"] * 2 + ["daemon"]


class Caller:
    """Runs weft and the programs with one set of capabilities."""

    def __init__(self, folder, *prefix):
        self.prefix, self.path = prefix, folder / "test.trace"
        capabilities = run([*prefix, "grep", "CapEff", "/proc/self/status"]).stdout.split()[1]
        self.is_capable = bool(int(capabilities, 16) >> CAP_SYS_PTRACE & 1)
        self.may_start = SCOPE <= (2 if self.is_capable else 1)
        self.may_attach = SCOPE <= (2 if self.is_capable else 0)

    def recorder(self, *arguments):
        return [*self.prefix, WEFT, "record", "-o", self.path, *arguments]

    def checkup(self):
        result = run([*self.prefix, WEFT, "doctor", "--json"], 0 if self.may_start else 1)
        return {check["name"]: check for check in json.loads(result.stdout)["checks"]}

    def check_refusal(self, *arguments):
        result = run(self.recorder(*arguments), 125)
        one_line(result, "kernel.yama.ptrace_scope", "weft doctor")
        assert result.stdout == "" and not self.path.exists()


@pytest.fixture
def caller(request, tmp_path):
    return Caller(tmp_path, *PREFIXES[getattr(request, "param", "as-is")])


each_caller = pytest.mark.parametrize("caller", PREFIXES if os.geteuid() == 0 else ["as-is"], indirect=True)


def check_whole(trace):
    info = trace.json("info")
    assert info["complete"] and not info["notices"]


def executable_mappings(pid):
    return [row for row in mappings(pid) if "x" in row[1]]


@each_caller
def test_doctor_says_what_is_allowed_and_how_to_get_the_rest(caller):
    checks = caller.checkup()
    assert (checks["start"]["ok"], checks["attach"]["ok"]) == (caller.may_start, caller.may_attach)
    for check in checks["start"], checks["patch"], checks["attach"]:
        if check["ok"]:
            continue
        assert "ptrace_scope" in check["advice"]
        assert ("reboot" in check["advice"]) == (SCOPE == 3)
        assert ("CAP_SYS_PTRACE" in check["advice"]) == (SCOPE < 3)


@each_caller
def test_forks_execs_and_daemons(caller, programs):
    if not caller.may_start:
        return caller.check_refusal(programs("lineage.c"))
    assert run(caller.recorder(programs("lineage.c"))).stdout.split() == LINEAGE_OUTPUT
    trace = Trace(caller.path)
    assert trace.calls("-F", "work", "-F", "main") == {"work": 7, "main": 5}
    check_whole(trace)


@each_caller
def test_leaving_a_daemon(caller, programs):
    command = [programs("lineage.c"), "stay"]
    if not caller.may_start:
        return caller.check_refusal("--duration", "1s", *command)
    with started(caller.recorder(*command), stdin=-1) as weft:
        lines = [weft.stdout.readline() for _ in LINEAGE_OUTPUT]
        daemon = int(lines[-1].removeprefix("daemon "))
        assert any("/memfd:weft" in row for row in mappings(daemon))
        weft.send_signal(signal.SIGINT)
        assert weft.wait(TIME_LIMIT_S) == 0
        assert not any("/memfd:weft" in row for row in mappings(daemon))
        assert weft.communicate("", timeout=TIME_LIMIT_S)[0] == "daemon\n"
    check_whole(Trace(caller.path))


@each_caller
def test_weft_keeps_no_orphan_as_a_zombie(caller):
    command = ["sh", "-c", "orphan=$(true & echo $!); echo $orphan; cat"]
    if not caller.may_start:
        return caller.check_refusal(*command)

    def is_wefts_child(pid):
        try:
            return status_of(pid, "PPid") == str(weft.pid)
        except (FileNotFoundError, ProcessLookupError):
            return False

    with started(caller.recorder(*command), stdin=-1) as weft:
        orphan = int(weft.stdout.readline())
        wait_until(lambda: not is_wefts_child(orphan))
        weft.communicate("", timeout=TIME_LIMIT_S)
        assert weft.returncode == 0


@each_caller
def test_attaching_and_leaving(caller):
    script = 'while read -r line; do /bin/echo "$line"; done'
    with started([*caller.prefix, "sh", "-c", script], stdin=-1) as shell:
        def check_echo():
            print("hello", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "hello\n"

        check_echo()
        before = executable_mappings(shell.pid)
        if caller.may_attach:
            with started(caller.recorder("-p", shell.pid)) as weft:
                assert "attached to process" in (line := weft.stderr.readline()), line
                check_echo()
                weft.send_signal(signal.SIGINT)
                assert weft.wait(TIME_LIMIT_S) == 0
            modules = {row["module"] for row in Trace(caller.path).functions().values()}
            assert {"sh", "echo"} <= modules
        else:
            caller.check_refusal("-p", shell.pid)
            one_line(run([*caller.prefix, WEFT, "detach", shell.pid], 1), "kernel.yama.ptrace_scope", "weft doctor")
        assert executable_mappings(shell.pid) == before
        check_echo()
        shell.communicate("", timeout=TIME_LIMIT_S)
        assert shell.returncode == 0


@pytest.mark.parametrize("source, advice", [("bpf", "eBPF"), ("perf", "perf_event_paranoid"), ("none", None)],
                         ids=["bpf", "perf", "none"])
def test_sources_of_the_schedulers_events(source, advice, caller, programs):
    command = ["--sched", "--locks", "--kernel", source, programs("../locks/hot_quiet.c", "-w")]
    is_allowed = source in ("none", *os.environ.get("WEFT_SOURCES", "").split()) or caller.checkup()[source]["ok"]
    if not is_allowed:
        result = run(caller.recorder(*command), 125)
        one_line(result, advice)
        assert result.stdout == ""
    elif not caller.may_start:
        caller.check_refusal(*command)
    else:
        assert run(caller.recorder("-N", "quiet_user", *command)).stdout == "50 100000\n"
        sched = Trace(caller.path).json("sched")
        assert (sched["kernel"], sched["misaligned"]) == (source, 0)
        slept, = (row for row in sched["sleeps"] if row["lock"] == "hot_lock" and row["cause"] == "lock")
        assert slept["count"] == 50 and "blocked_waiter" in slept["stack"] and "slow_holder" in slept["waker_stack"]


def test_go(caller, newest_go):
    program = newest_go.build("panic")
    if not caller.may_start:
        return caller.check_refusal(program)
    assert run(caller.recorder(program)).stdout == run([program]).stdout
    expected = json.loads((ROOT / "tests/go/panic/case.json").read_text())["calls"]
    trace = Trace(caller.path)
    calls = trace.calls()
    assert {name: calls[name] for name in expected} == expected
    check_whole(trace)
