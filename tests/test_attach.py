"""Attaching to a running process, and leaving it as it was."""

import os
import re
import shutil
import signal

import pytest
from harness import WEFT, Trace, compile_program, may_attach, needs_root, one_line, run, started, wait_until
from live import attached, busy_process, children_of, code_of, mappings, status_of

pytestmark = may_attach


def attach_for(duration, pid, path, *flags, **options):
    return Trace(path, run([WEFT, "record", "-o", path, "-p", pid, "--duration", duration, *flags], **options))


@pytest.mark.parametrize("link, flags", [((), []), ((), ["-L", "*"]), (("-static",), [])], ids=str)
def test_code_is_restored_and_calls_resume(link, flags, programs, tmp_path):
    with busy_process([programs("busy.c", *link)]) as busy:
        before = code_of(busy.pid)
        for _ in range(15):
            trace = attach_for("20ms", busy.pid, tmp_path / "trace", *flags)
            assert code_of(busy.pid) == before
            assert "paused twice" in trace.recording.stderr
        assert trace.calls()["forward"] > 0
        assert trace.json("info")["attached"]


def test_process_that_forks_loads_and_switches(programs, tmp_path):
    with busy_process([programs("restless.c"), programs("plugin.c", "-shared", "-fPIC")]) as restless:
        for cycle in range(int(os.environ.get("WEFT_CYCLES", "30"))):
            trace = attach_for("30ms", restless.pid, tmp_path / "trace", *(["-L", "*"] if cycle % 2 else []))
            info = trace.json("info")
            assert info["complete"] and not info["notices"]
        thread = max(map(int, os.listdir(f"/proc/{restless.pid}/task")), key=lambda tid: tid != restless.pid)
        assert not [row for row in mappings(thread) if "x" in row[1] and len(row) < 6]


def test_interrupt_restores(programs, tmp_path):
    with busy_process([programs("busy.c")]) as busy:
        before = code_of(busy.pid)
        with attached(busy.pid, tmp_path / "trace", "-F", "once") as weft:
            assert code_of(busy.pid) != before
            assert status_of(busy.pid, "TracerPid") == "0"
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
        assert code_of(busy.pid) == before
    assert Trace(tmp_path / "trace").json("info")["complete"]


def test_recording_ends_with_the_process(programs, tmp_path):
    with started([programs("busy.c")], stdin=-1) as busy:
        busy.stdout.readline()
        with attached(busy.pid, tmp_path / "trace", "-F", "once") as weft:
            assert busy.communicate("")[0] == "ok\n"
            assert weft.wait() == 0


def test_started_command_is_left_running_at_duration(programs, tmp_path):
    with busy_process([WEFT, "record", "-o", tmp_path / "t", "--duration", "300ms", programs("busy.c")]) as weft:
        pid, = children_of(weft.pid)
        assert weft.wait() == 0
        assert not any("weft" in fields[5] and "memfd" in fields[5] for fields in mappings(pid) if fields[5:])


def test_attached_process_never_waits(programs, tmp_path):
    def pool_is_full():
        with open(f"/proc/{busy.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(pool + 16)
            return int.from_bytes(memory.read(8), "little") > 100000

    with busy_process([programs("busy.c")]) as busy, attached(busy.pid, tmp_path / "trace") as weft:
        pool = next(int(row[0].split("-")[0], 16) for row in mappings(busy.pid) if "/memfd:weft" in row)
        weft.send_signal(signal.SIGSTOP)
        wait_until(pool_is_full)
        weft.send_signal(signal.SIGCONT)
        wait_until(lambda: (tmp_path / "trace").stat().st_size > 3_000_000)
        weft.send_signal(signal.SIGINT)
        assert re.search(r"[1-9][\d,]+ events lost", weft.communicate()[1])
    trace = Trace(tmp_path / "trace")
    info = trace.json("info")
    assert not info["complete"] and info["lost_events"] > 100000
    assert "events lost" in trace.text("replay", "-F", "main")


def test_second_weft_is_refused_and_detach_cleans_up(programs, tmp_path):
    with busy_process([programs("busy.c")]) as busy:
        before = code_of(busy.pid)
        second = [WEFT, "record", "-o", tmp_path / "second", "-p", busy.pid]
        one_line(run([WEFT, "detach", busy.pid], 1), "nothing to undo")
        with attached(busy.pid, tmp_path / "trace") as weft:
            one_line(run(second, 125), "another weft")
            one_line(run([WEFT, "detach", busy.pid], 1), "still recording")
            weft.kill()
            weft.wait()
        one_line(run(second, 125), f"weft detach {busy.pid}")
        run([WEFT, "detach", busy.pid])
        assert code_of(busy.pid) == before


def test_process_under_a_debugger_is_refused(programs, tmp_path):
    with started([programs("busy.c")], stdin=-1) as busy:
        busy.stdout.readline()
        with started(["gdb", "-q", "-nx", "-p", busy.pid], stdin=-1):
            wait_until(lambda: status_of(busy.pid, "TracerPid") != "0")
            one_line(run([WEFT, "record", "-o", tmp_path / "t", "-p", busy.pid], 125), "gdb", "tracing it already")


def test_changes_that_others_made_to_the_code_survive(programs, tmp_path):
    program = programs("busy.c", "-no-pie")
    address = next(int(line.split()[0], 16) for line in run(["nm", program]).stdout.splitlines() if " _start" in line)
    with busy_process([program]) as busy:
        with open(f"/proc/{busy.pid}/mem", "r+b", buffering=0) as memory:
            memory.seek(address)
            memory.write(b"\xcc")
        before = code_of(busy.pid)
        trace = attach_for("20ms", busy.pid, tmp_path / "trace")
        assert code_of(busy.pid) == before
    assert list(trace.skipped()) == ["_start"]


def test_stopped_process_stays_stopped(tmp_path):
    with started(["cat"], stdin=-1) as cat:
        wait_until(lambda: status_of(cat.pid, "State") == "S")
        cat.send_signal(signal.SIGSTOP)
        wait_until(lambda: status_of(cat.pid, "State") == "T")
        attach_for("10ms", cat.pid, tmp_path / "trace")
        wait_until(lambda: status_of(cat.pid, "State") == "T")
        cat.send_signal(signal.SIGCONT)
        assert cat.communicate("still here")[0] == "still here"


def test_children_are_followed_and_restored(tmp_path):
    with started(["sh", "-c", "echo ready; read line; cat; true"], stdin=-1) as shell:
        shell.stdout.readline()
        with attached(shell.pid, tmp_path / "trace") as weft:
            shell.stdin.write("go\nhello\n")
            shell.stdin.flush()
            assert shell.stdout.readline() == "hello\n"
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
        assert not any("/memfd:weft" in row for row in mappings(children_of(shell.pid)[0]))
        assert shell.communicate("more")[0] == "more"
    assert "cat" in {row["module"] for row in Trace(tmp_path / "trace").functions().values()}


@needs_root
def test_other_namespaces_and_a_containers_filter(programs, tmp_path):
    hidden = tmp_path / "hidden"
    hidden.mkdir()
    script = f"mount -t tmpfs none {hidden} && cp {programs('busy.c')} {hidden} && " \
             f"exec {programs('fighter.c')} container sh -c 'exec {hidden}/busy >&3' 3>&1 >/dev/null"
    unshare = ["unshare", "--pid", "--mount-proc", "--fork"]
    if run([*unshare, "true"], None).returncode:
        pytest.skip("namespaces are not allowed here")
    with busy_process([*unshare, "sh", "-c", script]) as outer:
        pid, = children_of(outer.pid)
        trace = attach_for("100ms", pid, tmp_path / "trace")
        assert trace.calls()["checksum"] > 0
        assert {str(thread["tid"]) for thread in trace.json("info")["threads"]} & set(os.listdir(f"/proc/{pid}/task"))


def test_unreadable_filter_needs_the_users_word(programs, user):
    fighter, busy = (shutil.copy(programs(name), user.folder) for name in ("fighter.c", "busy.c"))
    script = f"exec {fighter} container sh -c 'exec {busy} >&3' 3>&1 >/dev/null"
    with busy_process(["sh", "-c", script], **user.options) as process:
        command = [user.weft, "record", "-p", process.pid, "--duration", "50ms"]
        refusal = run(command, 125, cwd=user.folder, **user.options)
        if "ptrace_scope" in refusal.stderr:
            pytest.skip("Yama forbids attaching")
        one_line(refusal, "--trust-seccomp")
        run([*command, "--trust-seccomp"], cwd=user.folder, **user.options)
        assert Trace(user.folder / "weft.trace").calls()["checksum"] > 0


@needs_root
def test_another_users_process_is_refused(programs, user):
    with busy_process([programs("busy.c")]) as busy:
        one_line(run([user.weft, "record", "-p", busy.pid], 125, cwd=user.folder, **user.options), "another user")


def test_no_such_process(tmp_path):
    one_line(run([WEFT, "record", "-p", "2000000000"], 125, cwd=tmp_path), "no such process")


def test_musl_process_can_be_attached_to_again(tmp_path):
    # Its handlers see addresses in stubs, so those stay behind each time.
    with busy_process([compile_program("busy.c", tmp_path, compiler="musl-gcc")]) as busy:
        before = code_of(busy.pid)
        for _ in range(5):
            assert attach_for("30ms", busy.pid, tmp_path / "trace").calls()["forward"] > 0
        assert before.items() <= code_of(busy.pid).items()
