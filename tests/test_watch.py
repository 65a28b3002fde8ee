"""weft watch finds stalls unaided, files each once, and leaves the service as it was."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import (PROGRAMS, WEFT, Trace, compile_program, may_attach, needs_root, one_line, read, run, started,
                     wait_until)
from waiting import require
from watching import Troubled, troubled, watching

pytestmark = may_attach


@pytest.fixture
def program(programs):
    return programs("troubled.c", "-g")


@contextmanager
def watched(program, folder, *flags, **options):
    with troubled(program, folder) as server, watching(folder, "-p", server.pid, *flags, **options) as weft:
        server.show_habits()
        yield server, weft


def real(incidents):
    """Other work on the machine may take the CPU from the server, which is a stall too."""
    return [row for row in incidents if row["state"] != "runnable"]


def test_each_stall_is_one_incident_that_names_its_cause(program, tmp_path):
    require("bpf")
    troubles = ["sleep", "sleeping_holder", "writer", "condition", "pipe", "unix_socket", "file_lock", "child"]
    with watched(program, tmp_path) as (server, weft):
        for name in troubles:
            server.do(name)
            assert weft.await_incident(cause=f"planted_{name}")["state"] == "sleeping"
        weft.stop()
    incidents = real(weft.incidents())
    assert len(incidents) == len(troubles), weft.said()
    # gcc gives this function's address a row that belongs to another.
    line = (PROGRAMS / "troubled.c").read_text().splitlines().index("FN static void planted_child(void)") + 2
    assert f"(troubled.c:{line})" in incidents[troubles.index("child")]["cause"]
    held = incidents[troubles.index("sleeping_holder")]
    assert held["reason"] == "slow" and held["duration_ns"] > 250e6 and "on table" in held["summary"]
    assert len(json.loads(held["trace"].with_suffix(".json").read_text())["calls"]) > 1
    assert "planted_sleeping_holder" in held["trace"].with_suffix(".txt").read_text()
    assert "planted_sleeping_holder" in Trace(held["trace"]).text("sched")


@pytest.mark.parametrize("kernel", ["perf", "none"])
def test_it_works_with_less_from_the_kernel(program, tmp_path, kernel):
    require(kernel)
    with watched(program, tmp_path, "--kernel", kernel) as (server, weft):
        server.do("sleep")
        assert weft.await_incident(cause="planted_sleep")["state"] == "sleeping"


def test_a_call_that_never_returns_and_a_deadlock_are_told_once(program, tmp_path):
    with watched(program, tmp_path) as (server, weft):
        server.do("forever")
        assert "had not returned" in weft.await_incident(reason="stuck", cause="planted_forever")["summary"]
        server.do("deadlock")
        assert "deadlock" in weft.await_incident(reason="deadlock")["summary"]
        time.sleep(2)
        weft.stop()
    assert sorted(row["reason"] for row in real(weft.incidents())) == ["deadlock", "stuck"], weft.said()


def test_a_stall_in_many_parts_is_told_whole(program, tmp_path):
    with watched(program, tmp_path) as (server, weft):
        server.do("retries")
        server.show_habits()
        weft.stop()
    incident, = real(weft.incidents())
    assert incident["duration_ns"] > 1.6e9 and "planted_retries" in incident["cause"], weft.said()


def test_a_crash_of_the_command_is_an_incident_and_its_status(program, tmp_path):
    with watching(tmp_path, "--", program, stdin=subprocess.PIPE) as weft:
        Troubled(weft.process).tell("crash")
        assert weft.process.wait() in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
    assert "SIGSEGV" in weft.await_incident(reason="crash")["cause"]


def test_a_trigger_needs_no_habit_and_runs_the_users_program(program, tmp_path):
    folder = tmp_path / "a $(touch bad) 'b"
    folder.mkdir()
    hook = folder / "hook"
    hook.write_text('#!/bin/sh\nprintf "%s\\n" "$@" >told.part && mv told.part told\n')
    hook.chmod(0o755)
    flags = ("--min-stall", "1h", "--trigger", "planted_sleep>10ms", "--on-incident", "./hook")
    with watched(program, folder, *flags) as (server, weft):
        server.do("sleep")
        trace = weft.await_incident(reason="trigger", name="planted_sleep")["trace"]
        wait_until((folder / "told").exists)
    paths = [str(trace.with_suffix(suffix)) for suffix in (".trace", ".txt", ".json")]
    assert (folder / "told").read_text().splitlines() == paths
    assert not (folder / "bad").exists()


def test_a_stall_longer_than_the_buffer_keeps_its_beginning(program, tmp_path):
    with watched(program, tmp_path, "--flight", "1M", "--keep", "handle_request") as (server, weft):
        server.do("forever")
        trace = Trace(weft.await_incident(reason="stuck")["trace"])
        server.do("count 12000")
        weft.snapshot()
        later = Trace(weft.await_incident(reason="signal")["trace"])
    begun = "select start_ns from calls where function = 'planted_forever'"
    (start_ns,), = trace.rows(begun)
    assert later.rows(begun) == [(start_ns,)]
    # The long calls since then are there, and the short ones have given way.
    assert later.rows("select count(*) from calls where function = 'flush_log'")[0][0] >= 2
    assert later.rows("select count(*) from calls where function = 'handle_request'")[0][0] < 10000


def test_the_folder_keeps_the_worst_and_the_newest_within_its_size(program, tmp_path):
    limit = 1 << 20
    with watched(program, tmp_path, "--max-disk", "1M") as (server, weft):
        (weft.folder / "notes").write_text("mine")
        server.do("forever")
        weft.await_incident(reason="stuck")
        weft.snapshot()
        first = weft.await_incident(reason="signal")["trace"]
        while first.exists():
            weft.snapshot()
            assert sum(path.stat().st_size for path in weft.folder.iterdir()) <= limit
        weft.stop()
    assert weft.await_incident(reason="stuck") and weft.await_incident(reason="signal")
    assert (weft.folder / "notes").read_text() == "mine"


def test_incidents_are_listed_by_cause(program, tmp_path):
    with watched(program, tmp_path) as (server, weft):
        for count, name in ((1, "sleep"), (1, "timeout"), (2, "sleep")):
            server.do(name)
            weft.await_words(f"in planted_{name}", count)
        weft.stop()
    rows = json.loads(read("incidents", "--json", weft.folder).stdout)["incidents"]
    assert ["planted_sleep" in row["cause"] for row in rows if "planted" in row["cause"]].count(True) == 2
    assert "2 incidents: sleeping in planted_sleep" in read("incidents", weft.folder).stdout

    damaged, resaved = (row["trace"].with_suffix(".json") for row in real(weft.incidents())[:2])
    damaged.write_text("{")
    resaved.write_text(resaved.read_text().replace("\n", "\r\n"), encoding="utf-8-sig")
    result = read("incidents", weft.folder, status=None)
    assert damaged.name in result.stderr and "planted_timeout" in result.stdout


@needs_root
def test_a_full_disk_loses_only_the_new_incident(program, tmp_path):
    (tmp_path / "incidents").mkdir()
    launcher = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=8M none incidents && exec "$@"', "-"]
    if run([*launcher, "true"], None, cwd=tmp_path).returncode:
        pytest.skip("cannot mount")
    with watched(program, tmp_path, launcher=launcher) as (server, weft):
        weft.folder = Path(f"/proc/{weft.process.pid}/root{weft.folder}")
        weft.snapshot()
        run(["dd", "if=/dev/zero", f"of={weft.folder}/filler", "bs=4K"], 1)
        server.do("sleep")
        weft.await_words("No space left")
        assert Trace(weft.await_incident(reason="signal")["trace"]).json("info")["complete"]
        assert not list(weft.folder.glob(".*"))
        (weft.folder / "filler").unlink()
        server.do("timeout")
        weft.await_incident(cause="planted_timeout")


def test_another_weft_takes_over_from_one_that_was_killed(program, tmp_path):
    with troubled(program, tmp_path) as server:
        with watching(tmp_path, "-p", server.pid) as first:
            first.snapshot()
            first.process.kill()
            first.process.wait()
        server.do("count 2000")
        with watching(tmp_path, "-p", server.pid) as second:
            server.show_habits()
            server.do("sleep")
            second.await_incident(cause="planted_sleep")
            second.stop()
        server.do("count 100")
        one_line(run([WEFT, "detach", server.pid], 1), "no weft probes")
    assert Trace(second.await_incident(reason="signal")["trace"]).json("info")["complete"]


def follow_restarts(program, folder, flags, launcher=()):
    with watching(folder, *flags) as weft:
        for name in ("sleep", "timeout"):
            with troubled(program, folder, launcher) as server:
                weft.await_words(f"watching process {server.pid}")
                server.show_habits()
                server.do(name)
                assert weft.await_incident(cause=f"planted_{name}")["pid"] == server.pid
                server.process.stdin.close()
                assert server.process.wait() == 0
        weft.stop()
    assert len(real(weft.incidents())) == 2, weft.said()


def test_a_name_is_followed_through_restarts(program, tmp_path):
    name = f"t{os.getpid()}-with-a-long-name"
    follow_restarts(shutil.copy(program, tmp_path / name), tmp_path, ["--name", name])


@needs_root
def test_a_cgroup_is_followed_through_restarts(program, tmp_path):
    roots = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if line.split()[2] == "cgroup2"]
    if not roots or not os.access(roots[0], os.W_OK):
        pytest.skip("cannot make a cgroup")
    group = Path(roots[0], f"weft-test-{os.getpid()}")
    group.mkdir()
    try:
        follow_restarts(program, tmp_path, ["--cgroup", group.name],
                        ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$0"'])
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def needs_namespaces():
    require("bpf")
    if run(["unshare", "-pfm", "--mount-proc", "true"], None).returncode:
        pytest.skip("cannot make namespaces")


@needs_root
def test_the_host_watches_a_container_with_its_own_files(tmp_path):
    needs_namespaces()
    root = tmp_path / "root"
    root.mkdir()
    compile_program("troubled.c", root, "-g", "-static")
    with troubled("/troubled", tmp_path, ["unshare", "-pfm", f"--root={root}"]) as server:
        assert server.pid == 1
        outer = int(Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text())
        with watching(tmp_path, "-p", outer) as weft:
            server.show_habits()
            server.do("sleeping_holder")
            incident = weft.await_incident(cause="planted_sleeping_holder")
            weft.stop()
        server.do("count 100")
    assert incident["pid"] == outer and "troubled.c:" in incident["summary"]


@needs_root
def test_ebpf_names_wakers_inside_a_pid_namespace(program, tmp_path):
    needs_namespaces()
    with watching(tmp_path, "--kernel", "bpf", "--", program, launcher=["unshare", "-pfm", "--mount-proc"],
                  stdin=subprocess.PIPE) as weft:
        server = Troubled(weft.process)
        server.show_habits()
        server.do("file_lock")
        incident = weft.await_incident(cause="planted_file_lock")
    assert incident["pid"] == server.pid < 100
    assert Trace(incident["trace"]).json("info")["samples"] > 0


def test_a_stopped_recorder_neither_holds_up_the_service_nor_invents_a_stall(program, tmp_path):
    with watched(program, tmp_path, "--keep", "*") as (server, weft):
        weft.process.send_signal(signal.SIGSTOP)
        server.do("count 20000")
        weft.process.send_signal(signal.SIGCONT)
        server.show_habits()
        weft.stop()
    assert not real(weft.incidents()), weft.said()


def test_a_go_handler_that_waits_for_a_mutex(newest_go, tmp_path):
    with started([newest_go.build("troubled")], stdin=subprocess.PIPE) as process:
        server = Troubled(process)
        with watching(tmp_path, "-p", server.pid, "--keep", "main.servePage") as weft:
            server.show_habits()
            server.do("hold")
            assert weft.await_incident(cause="main.plantedHolder")["state"] == "sleeping"
            server.do("forever")
            weft.await_incident(reason="stuck", cause="main.plantedForever")
            stacks = run([WEFT, "stacks", "-p", server.pid]).stdout
            weft.stop()
    assert "main.plantedForever" in stacks and "goroutine" in stacks
    assert len([row for row in real(weft.incidents()) if row["state"] != "gc"]) == 2, weft.said()


@pytest.mark.parametrize("flags, words", [
    (["--max-disk", "1K", "true"], "at least 64K"), (["--min-stall", "1us", "true"], "--trigger"),
    (["--name", "a", "--cgroup", "b"], "only one"), (["--name", ""], "empty"), (["--name", "a", "true"], "--name"),
    (["--dir", "/dev/null/x", "true"], "--dir"), (["--listen", "99999", "true"], "99999"), ([], "-p"),
])
def test_mistakes_are_explained(tmp_path, flags, words):
    result = read("watch", *flags, status=None, cwd=tmp_path)
    assert result.returncode in (2, 125) and words in result.stderr
