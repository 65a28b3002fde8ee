"""The flight recorder's snapshots."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
from harness import TIME_LIMIT_S, WEFT, Trace, read, record, record_unchanged, started, wait_until

PIPE_SIZE = 64 << 10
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
    trace = record_unchanged(tmp_path, [programs("requests.c"), 1_000_000, 500_000], "--flight", "1M", "--trigger",
                             "slow_path>20ms", "--trigger", "absent > 1s")
    snapshot, = snapshots(tmp_path)
    assert snapshot.stacks("--under", "slow_path") == SLOW_REQUEST
    assert "slow_path took" in snapshot.json("info")["snapshot"]
    assert "test.1.trace" in trace.recording.stderr and "absent" in trace.recording.stderr


@pytest.fixture(scope="module")
def sliver(programs, tmp_path_factory):
    """A snapshot of the end of serve(), which slept for 50 ms near its start."""
    folder = tmp_path_factory.mktemp("sliver")
    recording = record(folder, [programs("requests.c"), 2_000_000, 5], "--flight", "256K", "--trigger", "serve>20ms")
    return Trace(folder / "test.1.trace", recording.recording)


def test_recorder_says_that_the_trigger_did_not_fit(sliver):
    advice = r"serve took .*, and the snapshot holds only the last .* of it \(try a larger --flight, \d+M or more"
    assert re.search(advice, sliver.recording.stderr) and re.search(advice, sliver.json("info")["snapshot"])


@pytest.mark.parametrize("window", [[], ["--from"]], ids=["whole", "from"])
def test_a_cut_call_has_its_true_start(window, sliver):
    from_ns = sliver.json("info")["from_ns"]
    (last_ns,), = sliver.rows("select max(start_ns) from calls where function = 'handle'")
    flags = [word for option in window for word in (option, f"{last_ns}ns")]
    query = "select cut, whole_start_ns, whole_ns, end_ns from calls where function = '{}' and cut"
    (_, main_ns, _, _), = sliver.rows(query.format("main"), *flags)
    (_, start_ns, whole_ns, end_ns), = sliver.rows(query.format("serve"), *flags)
    assert 0 < main_ns < start_ns < from_ns - 50_000_000 and start_ns + whole_ns == end_ns


def test_every_reader_marks_a_cut_call(sliver):
    (start_ns, whole_ns), = sliver.rows("select whole_start_ns, whole_ns from calls where function = 'serve'")
    only = ("-F", "serve")
    row = sliver.functions()["serve"]
    assert (row["cut"], row["whole_max_ns"]) == (1, whole_ns)
    assert [(event["cut"], event["whole_start_ns"], event["whole_ns"])
            for event in sliver.json("replay", *only)["events"]] == [(True, start_ns, None), (True, start_ns, whole_ns)]
    assert [node["cut"] for node in sliver.json("tree", *only)["nodes"]] == [1]
    assert "1 cut from" in sliver.text("report", *only) and "[cut from" in sliver.text("replay", *only)
    line = json.loads(sliver.text("export", "--format", "jsonl", *only))
    assert (line["cut"], line["whole_ns"]) == (True, whole_ns)
    assert str(whole_ns) in sliver.text("export", "--format", "chrome", *only)
    for command in (["report"], ["tree"], ["replay"], ["info"], ["export", "--format", "folded"],
                    ["report", "--histogram", "serve"], ["sql", "select * from calls"]):
        assert "a larger --flight" in read(*command, *only, sliver.path).stderr, command


def test_a_whole_call_is_not_marked(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 300_000, 299_000], "--flight", "1M")
    row = trace.functions()["slow_path"]
    assert (row["cut"], row["whole_max_ns"]) == (0, None)
    assert not read("report", "--under", "slow_path", trace.path).stderr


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
    nested = trace.rows("select callee.whole_start_ns - caller.whole_start_ns from calls callee "
                        "join calls caller on caller.id = callee.parent_id where callee.cut")
    assert nested and min(nested) >= (0,)


@pytest.mark.parametrize("way, count", [("thread", 10_000), ("fork", 1500), ("vfork", 4000), ("exec", 600)])
def test_snapshot_does_not_grow_with_history(way, count, programs, tmp_path):
    trace = record(tmp_path, [programs("churn.c"), way, count], "--flight", "256K", "--args", "work(long,long)")
    info = trace.json("info")
    records = 2 * count if way == "exec" else count
    assert info["complete"] and max(len(info["threads"]), len(info["processes"])) < records / 2
    # Numbers have served several times by now, and each call is still its own thread's.
    calls = trace.rows("select pid, tid, arg0, arg1 from calls where function = 'work' and id > 0")
    assert len(set(calls)) == len(calls) > 50
    assert [call[:2] for call in calls] == [call[2:] for call in calls]


def record_starved(folder, command, *options):
    """The recorder is stopped for most of the time."""
    trace = Trace(folder / "test.trace")
    with started([WEFT, "record", *options, "-o", trace.path, "--", *command]) as weft:
        wait_until(trace.path.exists)
        while weft.poll() is None:
            weft.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            weft.send_signal(signal.SIGCONT)
            time.sleep(0.01)
    assert weft.returncode == 0
    return trace


def test_nor_with_a_starved_recorder(programs, tmp_path):
    trace = record_starved(tmp_path, [programs("churn.c"), "thread", 20_000], "--flight", "256K")
    assert 50 < len(trace.json("info")["threads"]) < 5000


@pytest.mark.parametrize("budget", [[], ["--budget", "2%", "--keep", "*"]], ids=["plain", "budget"])
def test_a_starved_recorder_keeps_the_call_that_triggers(budget, programs, tmp_path):
    command = [programs("requests.c"), 1_000_000, 500_000]
    record_starved(tmp_path, command, "--flight", "256K", "--trigger", "slow_path>20ms", *budget)
    snapshot, = snapshots(tmp_path)
    assert snapshot.stacks("--under", "slow_path") == SLOW_REQUEST


def test_a_slow_disk_stalls_nothing(programs, tmp_path):
    snapshot = tmp_path / "test.1.trace"
    os.mkfifo(snapshot)
    script = f"{programs('requests.c')} 1000000 -1; kill -USR1 $PPID; read line; touch done"
    command = [WEFT, "record", "--flight", "16M", "-o", "test.trace", "--", "sh", "-c", script]
    with started(command, cwd=tmp_path, stdin=subprocess.PIPE) as weft, open(snapshot, "rb", buffering=0) as disk:
        # The snapshot is being written now, and cannot be finished. A new process needs the recorder.
        weft.stdin.close()
        wait_until((tmp_path / "done").exists)
        (tmp_path / "copy").write_bytes(disk.read())
        assert weft.wait(TIME_LIMIT_S) == 0
    assert (tmp_path / "copy").stat().st_size > 2 * PIPE_SIZE
    assert "SIGUSR1" in Trace(tmp_path / "copy").json("info")["snapshot"]
