"""weft why, on programs that plant one slow request among thousands."""

import os
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from consumers import ask_perfetto, export, needs_perfetto, viewing
from harness import PROGRAMS, WEFT, needs_root, one_line, read, record, run
from waiting import require

STALL_NS = 150e6
KERNELS = ["bpf", "perf", "none"]
C_CHAINS = ["", "condition mutex rwlock semaphore", "pipe eventfd unix tcp", "poll epoll join mutex",
            "unix+ semaphore+ condition tcp+", "mutex wait"]


def record_waits(user, program, arguments, kernel, *flags):
    """Without the kernel's events, as an ordinary user."""
    command = [shutil.copy(program, user.folder), *arguments]
    if kernel == "none":
        return record(user.folder, command, "--waits", "--kernel", "none", *flags, weft=user.weft, **user.options)
    require(kernel)
    return record(user.folder, command, "--waits", "--kernel", kernel, *flags)


def names_planted(cause):
    return any("planted" in name for name in cause["stack"])


def check_path(call):
    at = call["start_ns"]
    for piece in call["path"]:
        assert piece["start_ns"] == at and piece["duration_ns"] > 0
        at += piece["duration_ns"]
    assert at == call["start_ns"] + call["duration_ns"]


def check_explained(trace, state, name="*handle_request", others=("runnable",)):
    """Returns the slowest call. Other work on the machine may take the CPU from one that runs."""
    assert trace.recording.stdout == "done\n"
    call = trace.json("why", name)["calls"][0]
    check_path(call)
    first, excess_ns = call["causes"][0], call["duration_ns"] - call["usual_ns"]
    planted = [cause for cause in call["causes"] if names_planted(cause) and cause["state"] == state]
    # It may also have kept a waiter from its CPU.
    planted = planted or [cause for cause in call["causes"] if names_planted(cause) and state == "running"]
    lost_ns = sum(cause["excess_ns"] for cause in call["causes"]
                  if cause["state"] in others and cause["state"] != state or "for weft" in cause["description"])
    told = "\n".join(f"{cause['excess_ns']}: {cause['description']}" for cause in call["causes"])
    # A collection is a wait for it and its pauses, of which the collector's own goroutines begin some.
    parts = [cause for cause in call["causes"] if cause["state"] == "gc"] if state == "gc" else planted[:1]
    assert planted and sum(cause["excess_ns"] for cause in parts) >= 0.8 * (excess_ns - lost_ns), told
    assert first is planted[0] or first["excess_ns"] <= lost_ns
    assert not [cause for cause in call["causes"] if cause["state"] != "runnable" and "decoy" in str(cause["stack"])]
    assert call["usual_ns"] < STALL_NS / 10
    return call


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("links", C_CHAINS)
def test_each_way_to_wait_is_followed(links, kernel, programs, user):
    trace = record_waits(user, programs("stalls.c", "-g"), ["sleeping", *links.split()], kernel)
    call = check_explained(trace, "sleeping")
    cause = call["causes"][0]
    assert len(cause["chain"]) == len(links.split()) and "planted (stalls.c:" in call["summary"]
    assert (cause["pid"] != call["pid"]) == ("+" in links or "wait" in links)
    assert all(link["stack"][-1] and "ask" in link["stack"] for link in cause["chain"])


@pytest.mark.parametrize("kernel", KERNELS)
def test_running(kernel, programs, user):
    check_explained(record_waits(user, programs("stalls.c", "-g"), ["running", "mutex", "pipe+"], kernel), "running")


@pytest.mark.parametrize("kernel", ["bpf", "none"])
def test_the_disk(kernel, programs, user):
    if run(["stat", "-fc%T", user.folder]).stdout.strip() in ("tmpfs", "ramfs"):
        pytest.skip("temporary files are not on a disk")
    trace = record_waits(user, programs("stalls.c", "-g"), ["disk", "condition", "mutex"], kernel)
    call = trace.json("why", "handle_request")["calls"][0]
    # The kernel also works, to start the writing.
    assert "disk" in [cause["state"] for cause in call["causes"] if names_planted(cause)]
    assert names_planted(call["causes"][0]) or call["causes"][0]["state"] == "runnable"


@contextmanager
def slow_server():
    def serve():
        connection, _ = listener.accept()
        with connection:
            connection.recv(1)
            time.sleep(STALL_NS / 1e9)
            connection.send(b"x")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_network(kernel, programs, user):
    with slow_server() as port:
        trace = record_waits(user, programs("stalls.c", "-g"), [f"network:{port}", "rwlock", "tcp"], kernel)
    check_explained(trace, "network")


@needs_root
def test_page_faults(programs, user):
    trace = record_waits(user, programs("stalls.c", "-g"), ["faults", "semaphore", "mutex"], "bpf", "--sample", "5000")
    check_explained(trace, "faults")


@needs_root
@pytest.mark.parametrize("kernel", ["bpf", "perf"])
def test_who_had_the_cpu(kernel, programs, user):
    trace = record_waits(user, programs("stalls.c", "-g"), ["runnable", "pipe", "mutex"], kernel)
    call = check_explained(trace, "runnable")
    assert "hog" in call["causes"][0]["stack"] and call["causes"][0]["chain"][-1]["waited"] == "to run"


@contextmanager
def narrow_cgroup():
    """The files that put a thread in it, and back."""
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    place = next((path for controllers, path in own.items() if "cpu" in controllers.split(",")), None)
    parent = Path(f"/sys/fs/cgroup/cpu{place}")
    if not os.access(parent / "tasks", os.W_OK):
        pytest.skip("needs a CPU controller that takes single threads")
    group = parent / f"weft-test-{os.getpid()}"
    group.mkdir()
    try:
        (group / "cpu.cfs_quota_us").write_text("2000")
        yield f"{group}/tasks:{parent}/tasks"
    finally:
        group.rmdir()


@needs_root
def test_a_throttled_cgroup(programs, user):
    with narrow_cgroup() as files:
        trace = record_waits(user, programs("stalls.c", "-g"), [f"throttled:{files}", "unix", "mutex"], "bpf")
    first = trace.json("why", "handle_request")["calls"][0]["causes"][0]
    assert first["state"] == "throttled" and names_planted(first) and first["excess_ns"] > 0.8 * STALL_NS


@pytest.mark.parametrize("kernel", ["bpf", "none"])
@pytest.mark.parametrize("arguments", ["sleeping condition mutex shared future", "running join mutex"])
def test_cpp(arguments, kernel, programs, user):
    trace = record_waits(user, programs("stalls.cc", "-g", "-std=c++17"), arguments.split(), kernel)
    check_explained(trace, arguments.split()[0])


@pytest.fixture(scope="module")
def rust_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("rust") / "stalls"
    run(["rustc", "-O", "--edition=2021", PROGRAMS / "stalls.rs", "-o", program])
    return program


@pytest.mark.parametrize("kernel", ["bpf", "none"])
@pytest.mark.parametrize("arguments", ["sleeping channel mutex rwlock condition", "running unix mutex join"])
def test_rust(arguments, kernel, rust_program, user):
    trace = record_waits(user, rust_program, arguments.split(), kernel)
    check_explained(trace, arguments.split()[0])
    places = {lock["name"].partition(" in ")[2] for lock in trace.json("locks")["locks"]}
    assert places & {"stalls::touch_ledger", "stalls::hold_ledger"}
    assert not [place for place in places if "lock_contended" in place]


@pytest.mark.parametrize("kernel", ["bpf", "none"])
@pytest.mark.parametrize(("arguments", "state"), [
    ("sleeping channel mutex rwlock condition", "sleeping"), ("running select group pipe tcp", "running"),
    ("pause mutex channel", "gc"), ("collection channel", "gc")])
def test_go(arguments, state, kernel, newest_go, user):
    trace = record_waits(user, newest_go.build("stalls"), arguments.split(), kernel, "-F", "main.*")
    # Whoever asks for a collection also sweeps.
    call = check_explained(trace, state, "main.handleRequest", ["runnable", *["running"] * ("collection" in arguments)])
    assert call["goroutine"] == 1 != call["causes"][0]["goroutine"]


def test_a_timers_goroutine_ends_the_chain(newest_go, user):
    trace = record_waits(user, newest_go.build("stalls"), ["deadline", "channel"], "none", "-F", "main.*")
    assert len(check_explained(trace, "sleeping", "main.handleRequest")["causes"][0]["chain"]) == 1


@pytest.mark.parametrize("kernel", ["bpf", "none"])
def test_a_go_programs_child(kernel, newest_go, user):
    trace = record_waits(user, newest_go.build("stalls"), ["child", "channel"], kernel, "-F", "main.*")
    call = trace.json("why", "main.handleRequest")["calls"][0]
    cause = next(cause for cause in call["causes"] if cause["state"] == "sleeping")
    assert cause["pid"] != call["pid"] and names_planted(cause) and cause["excess_ns"] > 0.8 * STALL_NS


def test_a_call_that_spans_checkpoints_keeps_its_goroutine(newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("stalls"), "calls", "channel"], "--waits", "-F", "main.*")
    call = trace.json("why", "main.handleRequest")["calls"][0]
    check_path(call)
    assert call["goroutine"] == 1 and any(map(names_planted, call["causes"]))


def test_a_delay_of_many_calls_leaves_room_for_another(programs, tmp_path):
    calls = record(tmp_path, [programs("convoys.c")], "--waits").json("why", "--limit", "2")["calls"]
    assert [call["causes"][0]["stack"].count(name) for call, name in zip(calls, ["first", "second"])] == [1, 1]


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_deadlock_is_not_blamed_on_a_signal_or_the_exit(kernel, programs, user):
    call = record_waits(user, programs("knot.c"), [], kernel).json("why", "handle_request")["calls"][0]
    check_path(call)
    cause = call["causes"][0]
    assert call["outcome"] == "unfinished" and "deadlock" in call["summary"]
    assert names_planted(cause) and cause["excess_ns"] > 0.8 * call["duration_ns"]


def test_every_release_of_go(go, tmp_path):
    trace = record(tmp_path, [go.build("stalls"), "sleeping", "mutex", "select", "tcp", "condition"], "--waits")
    check_explained(trace, "sleeping", "main.handleRequest")


@pytest.mark.parametrize("kernel", ["bpf", "none"])
@pytest.mark.parametrize("flags", ["--budget 5% --keep handle_request", "--flight 64M --trigger handle_request>100ms"])
def test_with_a_budget_and_in_a_snapshot(flags, kernel, programs, user):
    trace = record_waits(user, programs("stalls.c", "-g"), ["sleeping", "tcp", "mutex", "epoll"], kernel,
                         *flags.split())
    trace.path = user.folder / ("test.1.trace" if "--flight" in flags else "test.trace")
    check_explained(trace, "sleeping")


@pytest.fixture(scope="module")
def stalled(programs, tmp_path_factory):
    command = [programs("stalls.c", "-g"), "sleeping", "mutex", "pipe+"]
    return record(tmp_path_factory.mktemp("stalled"), command, "--waits")


def test_the_text_leads_with_the_difference(stalled):
    assert "weft why" in stalled.recording.stderr
    lead = " ".join(stalled.text("why", "handle_request").split("\n\n")[0].split())
    for words in ("handle_request took", "more than its usual", "went to sleeping in planted (stalls.c:",
                  "the call waited on mutex", "which waited on a pipe in pass_token [inlined]", "for process"):
        assert words in lead


def test_with_no_argument_it_finds_what_stands_out(stalled):
    calls = stalled.json("why")["calls"]
    assert calls[0]["name"] == "handle_request" and len(calls[0]["causes"][0]["chain"]) == 2
    # A busy machine adds delays of its own, which come before the other calls that the stall held up.
    held_up = [call for call in stalled.json("why", "--limit", 100)["calls"] if call["duration_ns"] > STALL_NS]
    assert {call.get("same_cause_as") for call in held_up} == {None, calls[0]["id"]}
    assert names_planted(calls[0]["causes"][0]) and not [call for call in calls if "decoy" in call["name"]]


def test_a_call_is_found_by_its_id(stalled):
    slowest = stalled.json("why", "handle_request")["calls"][0]
    listed = stalled.json("replay", "--min-duration", "140ms", "-F", "handle_request")["events"]
    assert [(event["type"], event["id"]) for event in listed] == [("exit", slowest["id"])]
    assert f"[id {slowest['id']}]" in stalled.text("replay", "--min-duration", "140ms")
    assert stalled.rows(f"select function from calls where id = {slowest['id']}") == [("handle_request",)]
    assert stalled.json("why", "--call", slowest["id"])["calls"] == [slowest]


def test_the_whole_tail(stalled):
    tail = stalled.json("why", "--all", "handle_request")
    assert tail["tail_calls"] == 20 and names_planted(tail["causes"][0])
    assert tail["causes"][0]["excess_ns"] == pytest.approx(STALL_NS / 20, rel=0.2)
    assert "20 calls of handle_request above p99" in stalled.text("why", "--all", "handle_request")


def test_filters_choose_the_calls_and_not_the_path(stalled):
    slowest = stalled.json("why", "handle_request")["calls"][0]
    assert stalled.json("why", "--thread", slowest["tid"], "--limit", "1", "handle_request")["calls"] == [slowest]
    assert stalled.json("why", "--to", "1ms", "--call", slowest["id"])["calls"] == [slowest]
    earlier = stalled.json("why", "--to", f"{slowest['start_ns']}ns", "handle_request")["calls"]
    assert len(earlier) == 5 and all(call["start_ns"] < slowest["start_ns"] for call in earlier)


def test_a_lone_operand_is_a_trace_or_a_function(stalled, tmp_path):
    shutil.copy(stalled.path, tmp_path / "weft.trace")
    assert "planted" in read("why", "handle_*", cwd=tmp_path, reader=WEFT).stdout
    one_line(read("why", "handle_requst", cwd=tmp_path, status=1), "handle_request")
    one_line(read("why", "gone.trace", cwd=stalled.path.parent, status=1), "gone.trace")
    one_line(read("why", "--call", "99999999999", cwd=tmp_path, status=1), "no call with the id", "--min-duration")
    for arguments in (["--call", "first"], ["--all"], ["--call", "1", "main"], ["--limit", "5000"]):
        read("why", *arguments, cwd=tmp_path, status=2)


@pytest.mark.parametrize("flags", [[], ["--sched"], ["--min-duration", "1ms"]], ids=str)
def test_a_trace_that_lacks_waits_names_the_option(flags, programs, tmp_path):
    trace = record(tmp_path, [programs("stalls.c", "-g"), "sleeping"], *flags)
    result = trace.json("why", "handle_request")
    call = result["calls"][0]
    check_path(call)
    assert "--waits" in result["advice"] and "--waits" in read("why", trace.path).stderr
    assert names_planted(call["causes"][0]) and call["usual_ns"] < 1e5
    assert call["causes"][0]["state"] == ("sleeping" if "--sched" in flags else "unknown")


def test_sql_has_the_waits_and_their_wakers(stalled):
    (pid, waker_pid, state, waker_stack), = stalled.rows(
        "select pid, waker_pid, state, waker_stack from waits where reason = 'read' and stack like '%ask%' "
        "order by duration_ns desc limit 1")
    assert pid != waker_pid and state is None and "serve" in waker_stack
    assert stalled.rows("select state from waits where stack like '%planted%'") == [("sleeping",)]


def test_a_waker_in_another_process_has_its_stack(programs, user):
    trace = record_waits(user, programs("stalls.c", "-g"), ["sleeping", "pipe+"], "bpf")
    sleeps = [row for row in trace.json("sched")["sleeps"] if row["syscall"] == "read" and "ask" in row["stack"]]
    assert "serve" in sleeps[0]["waker_stack"]


@needs_perfetto
def test_perfetto_has_the_path_as_flows(stalled):
    call = stalled.json("why", "handle_request")["calls"][0]
    hops = sum(a["tid"] != b["tid"] for a, b in zip(call["path"], call["path"][1:]))
    # The path goes straight to the last stage if the one between is asleep by then, and always returns through both.
    for form in ("perfetto", "chrome"):
        assert hops >= 3 and ask_perfetto(
            export(stalled, form, "--call", call["id"])[0],
            "select count(*) from flow join slice on slice.id = slice_in where name = 'path arrives'",
            "select count(*) from slice where category = 'path' and name = 'sleeping' and dur > 14e7",
        ) == [[(hops,)], [(1,)]]
    one_line(read("export", "--format", "chrome", "--why", "no_such", stalled.path, status=1), "no_such")


def test_the_viewer_shows_the_path(driver, stalled):
    with viewing(driver, stalled, "--why", "handle_request") as page:
        assert "sleeping in planted" in page.text(".findings")
        page.follow("Why")
        assert "handle_request" in page.text("h2") and "planted" in page.text("table")
        page.follow("See its path")
        assert "ms" in page.text(".range")
