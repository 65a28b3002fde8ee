"""A filter only leaves things out, or cuts them to a window. It renumbers nothing, and makes nothing up."""

import json
import os
import random
from collections import Counter

import pytest
from harness import chunks_of, record

WINDOWS = int(os.environ.get("WEFT_SEEDS", 4))
CHECKPOINT = 3
CALLS = "select id, parent_id, function, pid, goroutine, depth, args, result, outcome, start_ns, end_ns from calls"


def windows(times):
    """Some begin or end just beside an event."""
    generator, times = random.Random(1), sorted(set(times))
    for _ in range(WINDOWS):
        first, last = sorted(generator.sample(range(len(times) - 1), 2))
        start, end = (generator.choice([times[i] + 1, (times[i] + times[i + 1]) // 2]) for i in (first, last))
        yield start, end + 1, ["--from", f"{start}ns", "--to", f"{end + 1}ns"]


def objects(trace, query, *flags):
    return trace.json("sql", "--raw", *flags, query)["rows"]


def check_cut_calls(whole, part, start, end):
    for row in part:
        call = whole[row["id"]]
        assert call["start_ns"] <= end and call["end_ns"] >= start
        expected = {**call, "start_ns": max(call["start_ns"], start), "end_ns": min(call["end_ns"], end)}
        if call["end_ns"] > end:
            expected.update(outcome="unfinished", result=None)
            # A coroutine that is suspended as the window closes is last seen before that.
            assert row["end_ns"] <= end
            expected["end_ns"] = row["end_ns"]
        assert row == expected
    inside = {id for id, call in whole.items() if start <= call["start_ns"] <= end or start < call["end_ns"] <= end}
    assert inside <= {row["id"] for row in part}


@pytest.fixture(scope="module", params=["values", "fibers", "probes", "processes", "jumps", "goroutines"])
def trace(request, programs, tmp_path_factory):
    if request.param == "goroutines":
        return request.getfixturevalue("pipeline")
    command, flags = {
        "values": lambda: ([programs("orders.c", "-g")], ["--args", "*"]),
        "fibers": lambda: ([programs("fibers.c")], []),
        "probes": lambda: ([programs("lookalikes.c", "-g")], ["--args", "*", "--usdt", "words:*", "--sched"]),
        "processes": lambda: (["sh", "-c", "(true; /bin/true); exec /bin/true"], []),
        "jumps": lambda: (["lua5.4", "-e", "for i = 1, 20 do pcall(error) end"], ["-F", "lua_*"]),
    }[request.param]()
    return record(tmp_path_factory.mktemp("filters"), command, *flags)


def test_calls_in_a_window(trace):
    whole = {row["id"]: row for row in objects(trace, CALLS)}
    for start, end, flags in windows(row["start_ns"] for row in whole.values()):
        part = objects(trace, CALLS, *flags)
        check_cut_calls(whole, part, start, end)
        counts = Counter(row["function"] for row in part)
        assert +trace.calls(*flags) == counts
        rows = map(json.loads, trace.text("export", "--format", "jsonl", *flags).splitlines())
        assert Counter(row["name"] for row in rows if row["type"] == "call") == counts


def test_replay_in_a_window(trace):
    def exits(*flags):
        keys = ["time_ns", "pid", "tid", "stack", "goroutine", "depth", "name", "outcome"]
        events = trace.json("replay", *flags)["events"]
        return Counter(tuple(event[key] for key in keys) for event in events
                       if event["type"] == "exit" and event["outcome"] != "unfinished")

    whole = exits()
    for start, end, flags in windows(row[0] for row in whole):
        assert exits(*flags) == Counter({row: count for row, count in whole.items() if start <= row[0] <= end})


def test_calls_that_are_chosen(trace):
    query = "select id, function, pid, tid, goroutine, args, result, outcome, start_ns, end_ns from calls"
    whole = trace.rows(query)
    generator = random.Random(1)
    for _ in range(2):
        _, function, _, tid, goroutine, *_ = generator.choice(whole)
        assert set(trace.rows(query, "-F", function)) == {row for row in whole if row[1] == function}
        assert set(trace.rows(query, "-N", function)) == {row for row in whole if row[1] != function}
        for flags in (["--under", function], ["--goroutine", goroutine] if goroutine else ["--thread", tid]):
            assert set() < set(trace.rows(query, *flags)) <= set(whole)


@pytest.mark.parametrize("table", ["sched", "lock_waits"])
def test_waits_in_a_window(table, contention):
    query = f"select tid, lock, start_ns, start_ns + duration_ns from {table}"
    whole = contention.rows(query, "--raw")
    times = [time for _, _, start, end in whole for time in (start, end)]
    # The second kind of window closes just before a wait.
    cuts = [(0, start - 1, ["--to", f"{start - 1}ns"]) for _, _, start, _ in whole[10:10 + WINDOWS]]
    for start, end, flags in [*windows(times), *cuts]:
        cut = Counter((tid, lock, max(begun, start), min(ended, end)) for tid, lock, begun, ended in whole
                      if begun < end and ended > start)
        assert Counter(row for row in contention.rows(query, "--raw", *flags) if row[2] < row[3]) == cut


def test_ids_arguments_and_stacks_after_a_checkpoint(programs, tmp_path):
    trace = record(tmp_path, [programs("guests.c")], "-N", "guest", "--args", "linger(long)")
    assert sum(kind == CHECKPOINT for kind, _ in chunks_of(trace.path)) >= 1
    flags = ["-N", "tiny"]
    whole = {row["id"]: row for row in objects(trace, CALLS, *flags)}
    start = max(row["start_ns"] for row in whole.values() if row["function"] == "churn")
    window = [*flags, "--from", f"{start}ns"]
    check_cut_calls(whole, objects(trace, CALLS, *window), start, 1 << 62)
    lingering = sorted(id for id, row in whole.items() if row["function"] == "linger")
    assert trace.rows("select rowid from calls where function = 'linger' order by 1", *window) == list(zip(lingering))

    def stacks(*options):
        return {event["tid"]: event["stack"] for event in trace.json("replay", *options)["events"]}

    assert len(stacks(*flags)) == 9 and stacks(*window) == stacks(*flags)


@pytest.mark.parametrize("flags", [[], ["--sched"]])
def test_a_call_that_returned_unseen_before_the_window(flags, programs, tmp_path):
    trace = record(tmp_path, [programs("lingering.c")], "-N", "_start", "-N", "slip_*", *flags)
    left, = objects(trace, "select start_ns, duration_ns, outcome from calls where function = 'leave_by_jump'")
    assert left["outcome"] == "estimated"
    start = left["start_ns"] + left["duration_ns"] + 1_000_000
    assert +trace.calls("--from", f"{start}ns", "--to", f"{start + 1000}ns") == {"main": 1, "jump_and_sleep": 1}
    assert "leave_by_jump" not in +trace.calls("--from", f"{start}ns")


def test_a_long_call_that_was_demoted_before_the_window(programs, tmp_path):
    trace = record(tmp_path, [programs("lingering.c"), "recur"], "-N", "_start", "--budget", "1%")
    assert trace.functions()["recur"]["demoted"]
    query = "select id, parent_id, depth from calls where function = 'mark' order by start_ns"
    marks = trace.rows(query)
    assert [depth for _, _, depth in marks] == [2, 2, 1]
    (first_mark,), = trace.rows("select min(start_ns) from calls where function = 'mark'")
    (last_timed,), = trace.rows("select max(start_ns) from calls where function = 'recur'")
    for start in last_timed, first_mark:
        assert trace.rows(query, "--from", f"{start}ns") == marks


def test_a_window_that_ends_before_a_snapshot(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 2_000_000, -1], "--flight", "1M")
    assert trace.json("info")["from_ns"] > 1000 and trace.calls()["main"] == 1
    assert trace.calls("--to", "1us") == {}


@pytest.fixture(scope="module")
def crossing(newest_go, tmp_path_factory):
    return record(tmp_path_factory.mktemp("crossing"), [newest_go.build("crossing")], "--cgo")


def test_collections_keep_their_numbers(crossing):
    whole = crossing.json("gc")
    cycles = {cycle["number"]: cycle for cycle in whole["cycles"]}
    assert len(cycles) >= 6
    for number in 2, 5:
        for offset in 0, 1:
            part = crossing.json("gc", "--from", f"{cycles[number]['start_ns'] + offset}ns")
            first, *rest = part["cycles"]
            assert rest == [cycles[later] for later in cycles if later > number]
            assert (first["number"], first["mark_ns"]) == (number, cycles[number]["mark_ns"])
            assert all(pause in whole["other_pauses"] for pause in part["other_pauses"])


def test_goroutines_keep_their_identities(crossing):
    query = "select id, pid, function, created_by from goroutines"
    whole = set(crossing.rows(query))
    for _, _, flags in windows(start for start, in crossing.rows("select start_ns from calls where depth < 3")):
        assert set() < set(crossing.rows(query, *flags)) <= whole


def test_only_a_threads_first_crossing_is_first(crossing):
    def firsts(*flags):
        return sum(row["first_calls"] for row in crossing.json("cgo", *flags)["crossings"])

    calls = crossing.rows("select tid, start_ns, end_ns from calls where function = 'goDown' order by start_ns")
    first_ends = {}
    for tid, _, end in calls:
        first_ends[tid] = min(first_ends.get(tid, end), end)
    assert firsts() == len(first_ends)
    start = first_ends[calls[0][0]] + 1
    assert firsts("--from", f"{start}ns") == len(first_ends) - 1
