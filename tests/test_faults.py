"""weft dies, or runs out of something. The program must not notice, and the trace must say so."""

import os
import random
import resource
import signal
import time

import pytest
from harness import TIME_LIMIT_S, WEFT, Trace, may_attach, needs_root, read, record, run, started, wait_until
from live import busy_process, children_of, code_of

KILLS = int(os.environ.get("WEFT_KILLS", "40"))


def test_weft_is_killed_while_it_starts_and_records(programs, tmp_path):
    moments = random.Random(1)
    script = f"echo started; {programs('busy.c')} 30 && {programs('sample.c')}"
    expected = run(["sh", "-c", script]).stdout
    for attempt in range(KILLS):
        path = tmp_path / f"{attempt}.trace"
        with started([WEFT, "record", "-o", path, "-L", "*", "sh", "-c", script]) as weft:
            time.sleep(moments.uniform(0, 0.4) * moments.random())
            weft.kill()
            # Killed early enough, it never started the command.
            assert weft.communicate(timeout=TIME_LIMIT_S)[0] in ("", expected)
        if path.exists() and weft.returncode:
            read("report", path)


@may_attach
def test_weft_is_killed_while_it_attaches_and_leaves(programs, tmp_path):
    moments = random.Random(2)
    # Any stop ends an epoll_wait, and a weft that dies just then cannot restart it.
    with busy_process([programs("busy.c")], env={"EPOLL_MAY_BE_INTERRUPTED": "1"}) as busy:
        before = code_of(busy.pid)
        command = [WEFT, "record", "-o", tmp_path / "trace", "-p", busy.pid, "--duration", "1ms"]
        for _ in range(KILLS):
            with started(command) as weft:
                # It holds the process for only a few milliseconds, so aim for those.
                while weft.poll() is None and "TracerPid:\t0\n" in open(f"/proc/{busy.pid}/status").read():
                    pass
                time.sleep(moments.uniform(0, 0.012) * moments.random())
                weft.kill()
                weft.wait()
            assert busy.poll() is None, busy.stdout.read()
            run([WEFT, "detach", busy.pid], None)
        after = code_of(busy.pid)
        files = [key for key in before if key[-1].startswith("/")]
        assert [after[key] for key in files] == [before[key] for key in files]


def test_trace_of_a_killed_weft_reads_up_to_its_last_chunk(programs, tmp_path):
    path = tmp_path / "trace"
    with busy_process([WEFT, "record", "-o", path, programs("busy.c")]) as weft:
        wait_until(lambda: path.exists() and path.stat().st_size > 1_000_000)
        weft.kill()
    assert "is incomplete" in read("report", path).stderr
    assert not Trace(path).json("info")["complete"]
    assert Trace(path).calls()["forward"] > 100000


def test_started_program_waits_for_a_slow_recorder(programs, tmp_path):
    with started([WEFT, "record", "-o", tmp_path / "trace", "-N", "on_timer", programs("busy.c"), "5000"]) as weft:
        assert weft.stdout.readline() == "ready\n"
        weft.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        assert children_of(weft.pid)
        weft.send_signal(signal.SIGCONT)
        assert weft.communicate()[0] == "ok\n"
    trace = Trace(tmp_path / "trace")
    assert trace.json("info")["complete"]
    assert trace.calls("--under", "compute")["checksum"] == 10000


def check_partial(result, path):
    assert result.stdout == "ready\nok\n"
    assert "cannot write" in result.stderr
    assert not Trace(path).json("info")["complete"] and Trace(path).calls()["forward"] > 0


def test_file_size_limit(programs, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    trace = record(tmp_path, [programs("busy.c"), "20000"], status=125, preexec_fn=limit)
    check_partial(trace.recording, trace.path)


@needs_root
def test_disk_full(programs, tmp_path):
    (tmp_path / "small").mkdir()
    mount = ["unshare", "--mount", "sh", "-c"]
    if run([*mount, "mount -t tmpfs none small"], None, cwd=tmp_path).returncode:
        pytest.skip("mounting is not allowed here")
    result = run([*mount, f"mount -t tmpfs -o size=2m none small; {WEFT} record -o small/t {programs('busy.c')} 20000;"
                          "status=$?; cp small/t .; exit $status"], 125, cwd=tmp_path)
    assert "No space left" in result.stderr
    check_partial(result, tmp_path / "t")


def test_shared_memory_runs_out(programs, tmp_path):
    # The limit on file sizes also bounds the shared pool, here to fewer blocks than there are threads.
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    trace = record(tmp_path, [programs("crowd.c"), "100"], preexec_fn=limit)
    assert trace.recording.stdout == "100\n"
    info = trace.json("info")
    assert not info["complete"] and info["lost_events"] >= 100 - trace.calls()["member"] > 0


def test_many_threads_at_once(programs, tmp_path):
    trace = record(tmp_path, [programs("crowd.c"), "3000"])
    assert trace.calls()["member"] == 3000 and trace.json("info")["complete"]
