"""goroutines, gc and cgo, and choosing goroutines."""

import re

import pytest
from harness import one_line, read, record, run

# How often each goroutine of tests/go/starts calls main.step.
STEPS = {"main.bare": 1, "main.direct": 2, "main.variable": 4, "main.(*server).method": 8, "main.(*server).value": 16,
         "main.(*server).handle": 32, "main.labelled": 64 + 128 + 512 + 1024, "main.inheritor": 256}
LABELS = {"role": "worker", **{f"key{i}": f"value {i}" for i in range(11)}}


@pytest.fixture(scope="module")
def starts(go, tmp_path_factory):
    return record(tmp_path_factory.mktemp("starts"), [go.build("starts", "-ldflags=-s -w")])


def by_function(trace, *arguments):
    return {row["function"]: row for row in trace.json(*arguments)["goroutines"]}


def test_start_functions_are_the_programmers(starts):
    rows = by_function(starts, "goroutines")
    assert {name for name in rows if name.startswith("main.")} == {*STEPS, "main.receiver", "main.sender"}
    assert rows["main.direct"]["created_by"] == "main.main" and rows["main.direct"]["parent_id"] == 1
    assert rows["main.labelled"]["labels"] == rows["main.inheritor"]["labels"] == LABELS
    assert rows["main.inheritor"]["parent_id"] == rows["main.labelled"]["id"] and rows["main.bare"]["labels"] == {}


def test_waits_and_wakers(starts):
    rows = by_function(starts, "goroutines", "--raw")
    receiver, sender = rows["main.receiver"], rows["main.sender"]
    assert [(wake["id"], wake["reason"]) for wake in receiver["woken_by"]] == [(sender["id"], "chan receive")]
    assert [(wake["id"], wake["count"]) for wake in sender["woken_by"] if wake["reason"] == "sleep"] == [(None, 1)]
    # The receiver is parked before the sender starts its sleep of 30 ms.
    assert receiver["blocked_ns"] >= 30_000_000
    for row in receiver, sender:
        assert row["running_ns"] + row["runnable_ns"] + row["blocked_ns"] == row["end_ns"] - row["start_ns"]
    call = starts.functions("--raw")["main.receive"]
    assert call["total_ns"] == call["self_ns"] + call["parked_ns"] and call["parked_ns"] >= receiver["blocked_ns"]
    assert f"goroutine {sender['id']} (main.sender)" in starts.text("goroutines", "--goroutine", receiver["id"])
    assert re.search(r"chan receive +main.receiver +main.main", starts.text("goroutines"))
    assert f"-- in goroutine {sender['id']}\n" in starts.text("replay", "--goroutine", "main.sender")


def test_choosing_goroutines_when_reading(starts):
    assert {name: starts.calls("--goroutine", name)["main.step"] for name in STEPS} == STEPS
    assert starts.calls("--goroutine", by_function(starts, "goroutines")["main.direct"]["id"])["main.step"] == 2
    assert starts.calls("--label", "role=worker", "--label", "key3=value 3")["main.step"] == 128 + 256 + 512
    assert starts.calls("--label", "role=worker", "--goroutine", "main.inh*")["main.step"] == 256
    whole = by_function(starts, "goroutines")["main.labelled"]
    part = by_function(starts, "goroutines", "--label", "role=worker")["main.labelled"]
    assert 0 < part["running_ns"] < whole["running_ns"]
    assert "matches no goroutine" in read("report", "--label", "role=boss", starts.path).stderr
    one_line(read("report", "--label", "role", starts.path, status=2), "KEY=VALUE")


@pytest.mark.parametrize("flags, steps", [
    (("--goroutine", "main.direct", "--goroutine", "main.variable"), 2 + 4),
    (("--goroutine", "main.(\\*server).*"), 8 + 16 + 32),
    (("--label", "key10=value 10"), 128 + 256 + 512),
    (("--label", "role=worker", "--goroutine", "main.labelled"), 128 + 512),
    (("--goroutine", "1"), 0),
])
def test_choosing_goroutines_when_recording(go, flags, steps, tmp_path):
    trace = record(tmp_path, [go.build("starts")], *flags)
    calls = trace.calls()
    assert calls["main.step"] == steps and calls["main.main"] == (steps == 0) and not calls["main.receive"]
    assert "main.receiver" in by_function(trace, "goroutines")


def test_goroutine_options_without_go(sample, tmp_path):
    assert "no Go code" in record(tmp_path, ["true"], "--goroutine", "main.f").recording.stderr
    assert sample.json("goroutines")["goroutines"] == [] and "No collections" in sample.text("gc")
    one_line(read("cgo", sample.path, status=1), "record --cgo")


def test_the_goroutine_that_is_slow_to_suspend(go, tmp_path):
    trace = record(tmp_path, [go.build("slow_suspend")], "--goroutine", "main.f")
    said = dict(line.split(": ") for line in trace.recording.stdout.splitlines())
    calls = trace.calls()
    assert calls["main.move"] == int(said["calls of move"])
    assert not {"main.main", "main.spinner", "main.sleeper", "main.waiter"} & calls.keys()
    result = trace.json("gc")
    times = [row["suspend_ns"] for row in result["goroutines"]]
    assert times == sorted(times, reverse=True)
    # Any goroutine is slow to stop while its thread has no CPU, but only one that refuses needs many signals.
    worst = max(result["goroutines"], key=lambda row: row["signals"])
    assert (worst["id"], worst["function"], worst["labels"]) == (int(said["f goroutine"]), "main.f", {"role": "victim"})
    assert {"runtime.bulkBarrierPreWrite", "runtime.memmove"} & {row["name"] for row in worst["blocked_in"]}
    assert worst["suspend_ns"] == sum(wait["ns"] for wait in worst["waits"]) and worst["signals"] > 0
    assert len(result["cycles"]) == len(worst["scans"]) == int(said["collections"])
    assert all(2 <= scan["frames"] <= 8 for scan in worst["scans"])
    assert all(cycle["sweep_termination_ns"] and cycle["mark_ns"] and cycle["mark_termination_ns"]
               for cycle in result["cycles"])
    assert re.search(r"main.f +role=victim +runtime\.\w+ \(\d+%\) from main.move", trace.text("gc"))


@pytest.mark.parametrize("mode, link_flags", [("c-archive", ()), ("c-archive", ("-s",)), ("c-shared", ())])
def test_stages_from_c_to_go(go, mode, link_flags, tmp_path):
    trace = record(tmp_path, [go.host(mode, *link_flags), 500], "--cgo", "-N", "*")
    assert trace.recording.stdout.count("total 500") == 2
    crossing, = trace.json("cgo")["crossings"]
    assert (crossing["direction"], crossing["function"], crossing["calls"]) == ("c-to-go", "main.sum", 1000)
    calls = {stage["name"].removeprefix("runtime."): stage["calls"] for stage in crossing["stages"]}
    for stage in "sum _cgo_wait_runtime_init_done crosscall2 cgocallback cgocallbackg cgocallbackg1 main.sum".split():
        assert calls[stage] == 1000
    assert (calls["needm"], calls.get("dropm")) == ((1000, 1000) if go.release < 21 else (2, None))
    assert sum(stage["self_ns"] for stage in crossing["stages"]) == crossing["total_ns"]
    assert crossing["total_ns"] == trace.functions()["sum"]["total_ns"]
    assert [row["calls"] for row in trace.json("cgo", "--by-thread")["crossings"]] == [500, 500]
    assert "C to Go: main.sum, 1,000 calls" in trace.text("cgo")


def test_stages_from_go_to_c(go, tmp_path):
    trace = record(tmp_path, [go.build("cgo")], "--cgo")
    crossings = {(row["direction"], row["function"]): row for row in trace.json("cgo")["crossings"]}
    assert {key: row["calls"] for key, row in crossings.items()} == {
        ("go-to-c", "c_each"): 8, ("c-to-go", "goVisit" if ("c-to-go", "goVisit") in crossings else "main.goVisit"): 80}
    stages = [stage["name"].removeprefix("runtime.") for stage in crossings["go-to-c", "c_each"]["stages"]]
    wanted = ["cgocall", "entersyscall", "asmcgocall", "c_each", "exitsyscall"]
    assert [name for name in stages if name in wanted] == wanted and "c_scale" not in stages


def test_nested_crossings_and_parked_time(go, tmp_path):
    trace = record(tmp_path, [go.build("crossing")], "--cgo", "-N", "main.goDown")
    crossings = {row["function"]: row for row in trace.json("cgo", "-N", "main.goDown")["crossings"]}
    assert (crossings["c_down"]["calls"], crossings["goDown"]["calls"]) == (6 * 3 + 3, 6 * 3 + 3 * 2)
    assert crossings["goDown"]["usual_ns"] > 1_000_000


def test_a_library_that_is_loaded_later(go, tmp_path):
    library = go.build("cgo_stages", "-buildmode=c-shared", "-ldflags=-s -w")
    script = f"import ctypes; lib = ctypes.CDLL('{library}'); print(sum(lib.sum(i, 1) for i in range(100)))"
    command = ["/usr/bin/python3", "-c", script]
    trace = record(tmp_path, command, "--cgo", "-L", "cgo_stages")
    assert trace.recording.stdout == run(command).stdout
    assert [(row["function"], row["calls"]) for row in trace.json("cgo")["crossings"]] == [("main.sum", 100)]


def test_only_a_rival_makes_contention(go, tmp_path):
    trace = record(tmp_path, [go.build("contention")], "--locks", "-N", "*")
    result = trace.json("locks")
    in_go = [row for row in result["locks"] + result["idle"] if row["kind"] not in ("futex", "idle")]
    waits = [(row["name"], waiter["stack"], row["contended"], row["slept"])
             for row in in_go for waiter in row["waiters"]
             if any(frame.startswith("main.") for frame in waiter["stack"])]
    assert not [name for name, stack, _, _ in waits if "main.withoutRivals" in stack or "main.isParked" in stack]
    assert not [row for row in in_go if row["kind"] == "go-semaphore"]
    # One call of Lock is contended once, however often it sleeps.
    assert [wait[2:] for wait in waits if "main.rival" in wait[1]] == [(1, int(trace.recording.stdout))]
