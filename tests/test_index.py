"""Whatever comes from a trace's index is what reading the whole trace gives."""

import json
import os
import pty
import random
import shutil
from collections import Counter

import pytest
from harness import LUA_WORK, ROOT, WEFT, Trace, chunks_of, one_line, read, record, run
from serving import serving

CHECKPOINT = 3
KINDS = ["interpreter", "threads", "fibers", "goroutines", "budget", "snapshot"]


@pytest.fixture(scope="module", params=KINDS)
def trace(request, programs, tmp_path_factory):
    """Each has several stretches."""
    script = f"{LUA_WORK.format(1)} os.execute('true')"
    command, *flags = {
        "interpreter": lambda: (["lua5.4", "-e", script], "--sched", "--args", "lua_geti(_,int,long)->int"),
        "threads": lambda: ([programs("busy.c"), 600], "--sample", "2000"),
        "fibers": lambda: ([programs("fibers.c"), 450_000],),
        "goroutines": lambda: ([request.getfixturevalue("newest_go").build("stress")],),
        "budget": lambda: (["lua5.4", "-e", LUA_WORK.format(8)], "--budget", "5%", "--keep", "lua_geti"),
        "snapshot": lambda: (["lua5.4", "-e", script], "--flight", "64M"),
    }[request.param]()
    folder = tmp_path_factory.mktemp(request.param)
    made = record(folder, command, *flags)
    assert sum(kind == CHECKPOINT for kind, _ in chunks_of(made.path)) >= 2
    made.text("index")
    return made


def scan(trace, query, *flags):
    """Without the index."""
    result = run([WEFT, "sql", "--json", *flags, query, trace.path], env={**os.environ, "WEFT_CACHE_SIZE": "0"})
    return [tuple(row.values()) for row in json.loads(result.stdout)["rows"]]


@pytest.fixture(scope="module")
def picks(trace):
    """Some calls from all over the trace, and the longest."""
    rows = scan(trace, "select id, parent_id, function, tid, start_ns, elapsed_ns, duration_ns from calls "
                       "where id % 50021 = 7 or elapsed_ns > 20e6")
    keys = "id parent function tid start elapsed duration".split()
    chance = random.Random(1)
    chosen = chance.sample(rows, min(len(rows), 6)) + sorted(rows, key=lambda row: row[5])[-2:]
    return [dict(zip(keys, row)) for row in chosen]


def test_sql(trace, picks):
    first, second, *_, longest = picks
    ids = ", ".join(str(pick["id"]) for pick in picks)
    rare = min(trace.functions().items(), key=lambda item: abs((item[1]["calls"] or 0) - 30))[0]
    tests = [f"id in ({ids})", f"parent_id = {first['parent'] or 1} and start_ns < {first['start']} + 1e5",
             f"parent_id = {longest['id']} and id % 97 < 50 and (elapsed_ns > 1e4 or id % 997 = 0)",
             f"id between {second['id']} and {second['id']} + 300", f"function = '{rare}' and start_ns % 3 = 0",
             f"start_ns between {first['start']} and {first['start']} + 2e4 and tid = {first['tid']}",
             "duration_ns > 5e6", f"start_ns = {longest['start']}"]
    query = " union all ".join(f"select {number}, * from calls where {test}" for number, test in enumerate(tests))
    rows = trace.rows(f"{query} order by 1, 2, pid")
    assert rows == scan(trace, f"{query} order by 1, 2, pid") and len(rows) > len(picks)
    for query in ["select * from functions order by name, address", "select * from samples where time_ns > 5e7",
                  "select stack, depth, calls, total_ns, self_ns, recursive, cpu_self_ns, cpu_total_ns from stacks "
                  "order by 1, 2, 3, 4, 5, 7"]:
        assert trace.rows(query) == scan(trace, query)


def test_the_slowest_calls_in_sql(trace, picks):
    name = picks[0]["function"]
    # The last turns down the slowest calls in a way that SQLite does not tell the table of.
    for column, rest in [("duration_ns", f"where function = '{name}' order by 1 desc limit 10"),
                         ("duration_ns", "order by 1 desc limit 150 offset 7"),
                         ("elapsed_ns", f"where function = '{name}' order by 1 desc limit 20"),
                         ("duration_ns", "where self_ns = duration_ns order by 1 desc limit 5")]:
        rows = trace.rows(f"select {column}, id from calls {rest}")
        assert [row[0] for row in rows] == [row[0] for row in scan(trace, f"select {column} from calls {rest}")]
        assert len(set(rows)) == len(rows) > 0


def test_a_walk_up_the_callers_in_sql(trace, picks):
    query = (f"with recursive up(id) as (values({picks[0]['id']}) union all "
             "select parent_id from calls join up using (id) limit 20) select count(*) from up")
    (depth,), = trace.rows(f"select depth from calls where id = {picks[0]['id']}")
    # The callers of an inherited call are no rows.
    assert min(depth + 1, 3) <= trace.rows(query)[0][0] <= depth + 2


def test_a_narrow_window_has_every_call(trace, picks):
    windows = [(pick["start"], pick["start"] + 700) for pick in picks]
    touching = " or ".join(f"start_ns <= {end} and start_ns + elapsed_ns >= {start}" for start, end in windows)
    calls = scan(trace, f"select id, depth, start_ns, elapsed_ns, duration_ns from calls where {touching}")
    with serving(trace) as site:
        for pick, (start, end) in zip(picks, windows):
            drawn = [(bar["id"], bar["depth"], bar["start"], bar["elapsed"], bar["duration"])
                     for bar in site.bars(start, end) if bar["kind"] == 0]
            assert sorted(drawn) == sorted(call for call in calls if call[2] <= end and call[2] + call[3] >= start)
            found = site.call("call", id=pick["id"])
            assert [found[key] for key in ("start", "elapsed", "duration")] == [
                pick[key] for key in ("start", "elapsed", "duration")]


def test_merged_bars_account_for_every_callee(trace):
    """At each level of detail, a long call's bars and merged bars are all of its callees."""
    duration = trace.json("info")["duration_ns"]
    checked = {}
    with serving(trace) as site:
        for pixels in 30, 800, 8000:
            bars = [bar for bar in site.bars(0, duration, pixels) if bar["kind"] <= 1]
            for outer in sorted((bar for bar in bars if not bar["count"] and bar["id"] > 0 == bar["kind"]),
                                key=lambda bar: -bar["elapsed"])[3:60:8]:
                inside = [bar for bar in bars if (bar["track"], bar["depth"]) == (outer["track"], outer["depth"] + 1)
                          and outer["start"] <= bar["start"] <= outer["start"] + outer["elapsed"] - bar["elapsed"]]
                # One that returned unseen after a tail call has only a guess for its end.
                if inside and outer["elapsed"] > duration / pixels and "estimated" not in (outer["note"] or ""):
                    checked[pixels, outer["id"], outer["name"]] = sum(bar["count"] or 1 for bar in inside)
    parents = ", ".join(str(parent) for _, parent, _ in checked)
    # A child process's calls have the same parents.
    pids = dict(scan(trace, f"select id, pid from calls where +id in ({parents})"))
    counts = scan(trace, f"select parent_id, pid, count(*) from calls where +parent_id in ({parents}) group by 1, 2")
    callees = {parent: count for parent, pid, count in counts if pid == pids[parent]}
    assert checked and checked == {key: callees[key[1]] for key in checked}


def check_range(trace, site, window):
    answer = site.ask("range", **dict(zip(("from", "to"), window)))
    mine, theirs = Counter(), Counter()
    for row in answer["functions"]:
        mine.update({(answer["names"][row["name"]], key): row[key] for key in ("calls", "self_ns")})
    for row in trace.json("report", "--from", f"{window[0]}ns", "--to", f"{window[1]}ns")["functions"]:
        if not row["demoted"]:
            theirs.update({(row["name"], key): row[key] or 0 for key in ("calls", "self_ns")})
    assert theirs
    for (name, key), value in theirs.items():
        # A probe's cost, and a call that ended unseen, may fall on either side of an end.
        assert mine[name, key] == pytest.approx(value, abs=2 if key == "calls" else 2000 + value / 200), name


def test_a_range_is_the_report_of_that_window(trace):
    start, end = trace.rows("select min(start_ns), max(end_ns) from calls where elapsed_ns > 1e6")[0]
    with serving(trace) as site:
        for shares in (0.1, 0.9), (0.5, 0.51):
            check_range(trace, site, [start + int(share * (end - start)) for share in shares])


def test_a_range_that_ends_while_threads_wait_for_weft(programs, tmp_path):
    """On one core they wait for the recorder, which is then what writes the checkpoints."""
    core = {min(os.sched_getaffinity(0))}
    trace = record(tmp_path, [programs("busy.c"), 1500], preexec_fn=lambda: os.sched_setaffinity(0, core))
    trace.text("index")
    start, end = trace.rows("select min(start_ns), max(end_ns) from calls where elapsed_ns > 1e6")[0]
    with serving(trace) as site:
        for step in range(1, 40):
            check_range(trace, site, [start, start + step * (end - start) // 40])


def test_the_next_and_the_previous_call(trace, picks):
    with serving(trace) as site:
        for pick in picks[0], picks[-1]:
            call = site.call("call", id=pick["id"])
            same = f"from calls where function = '{pick['function']}' and (start_ns, id)"
            place = f"({pick['start']}, {pick['id']})"
            expected = scan(trace, f"select (select id {same} > {place} order by start_ns, id limit 1), "
                                   f"(select id {same} < {place} order by start_ns desc, id desc limit 1)")
            found = [site.call("next", names=call["number"], start=pick["start"], id=pick["id"], backwards=backwards)
                     for backwards in (0, 1)]
            assert [tuple(other and other["id"] for other in found)] == expected


def test_a_trend_has_every_call(trace, picks):
    with serving(trace) as site:
        call = site.call("call", id=picks[0]["id"])
        cells = site.ask("trend", names=call["number"])["trends"]["functions"][0]["cells"]
        (calls, longest), = scan(trace, "select count(*), max(duration_ns) from calls "
                                        f"where function = '{picks[0]['function']}'")
        assert (sum(cells[::5]), max(cells[2::5])) == (calls, longest)
        assert site.call("call", id=cells[5 * cells[2::5].index(longest) + 4])["duration"] == longest


def test_one_core_builds_an_index_that_says_the_same(trace, tmp_path):
    core = {min(os.sched_getaffinity(0))}
    options = {"env": {**os.environ, "XDG_CACHE_HOME": str(tmp_path)},
               "preexec_fn": lambda: os.sched_setaffinity(0, core)}
    run([WEFT, "index", trace.path], **options)
    query = "select * from calls where elapsed_ns > 2e7 order by id"
    assert json.loads(run([WEFT, "sql", "--json", query, trace.path], **options).stdout) == trace.json("sql", query)


def test_a_trace_with_many_stretches(programs, tmp_path):
    """It has tiles over tiles, and SQL indexes it unasked."""
    trace = record(tmp_path, [programs("requests.c"), 9_000_000, 5_000_000])
    env = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    query = "select id, start_ns from calls where function = 'handle' order by duration_ns desc limit 1"
    slow, = json.loads(run([WEFT, "sql", "--json", query, trace.path], env=env).stdout)["rows"]
    assert len(list(tmp_path.glob("weft/*.index"))) == 1
    with serving(trace, env=env) as site:
        bars = site.bars(0, trace.json("info")["duration_ns"])
        depth = next(bar["depth"] for bar in bars if bar["id"] == slow["id"] and not bar["count"])
        serve, = (bar for bar in bars if bar["name"] == "serve")
        handles = [bar for bar in bars if bar["depth"] == depth and bar["name"] == "handle"]
        assert serve["depth"] == depth - 1 and sum(bar["count"] or 1 for bar in handles) == 9_000_000
        cells = site.ask("trend", names=site.call("call", id=slow["id"])["number"])["trends"]["functions"][0]["cells"]
        assert sum(cells[::5]) == 9_000_000 and slow["id"] in cells[4::5]


def index_files(folder):
    return {path: path.stat().st_ino for path in folder.glob("weft/*.index")}


def test_a_damaged_or_stale_index_is_rebuilt(real, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    trace = Trace(tmp_path / "copy.trace")
    shutil.copy(real.path, trace.path)
    query = "select name, calls, self_ns from functions order by 1, 2, 3"
    trace.text("index")
    kept = index_files(tmp_path)
    assert len(kept) == 2 and all(path.stat().st_mode & 0o077 == 0 for path in kept)
    trace.text("index")
    assert index_files(tmp_path) == kept
    for spoil in (lambda data: data[:len(data) // 2], lambda data: b"", lambda data: data[:-1] + b"\0\1",
                  lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:]):
        for path in kept:
            path.write_bytes(spoil(path.read_bytes()))
        spoilt = {path: path.read_bytes() for path in kept}
        assert trace.rows(query) == scan(real, query)
        trace.text("index")
        assert all(path.read_bytes() != data for path, data in spoilt.items())
    shutil.copy(sample.path, trace.path)
    assert trace.rows(query) == scan(sample, query)


def test_a_released_trace_is_indexed_and_left_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for path in (ROOT / "tests" / "released").rglob("*.trace"):
        before, trace, known = path.read_bytes(), Trace(path), len(index_files(tmp_path))
        if read("index", path, status=None).returncode == 0:
            query = "select * from calls where id > 0 order by id"
            assert trace.rows(query) == scan(trace, query) and len(index_files(tmp_path)) == known + 2
        assert path.read_bytes() == before
    assert index_files(tmp_path)


@pytest.mark.parametrize("size", ["0", "1K"])
def test_without_room_in_the_cache(size, real, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("WEFT_CACHE_SIZE", size)
    one_line(read("index", real.path, status=1), "cannot be kept", "WEFT_CACHE_SIZE")
    with serving(real) as site:
        assert site.bars(0, 10**9)
    assert not list(tmp_path.glob("weft/*"))


def test_damage_among_the_events_is_told_from_the_index_too(real, tmp_path):
    trace = Trace(tmp_path / "spoilt.trace")
    trace.path.write_bytes(b"".join(data[:-9] + bytes(9) if kind == 2 else data for kind, data in chunks_of(real.path)))
    for _ in range(2):
        assert "it is damaged" in read("index", trace.path).stderr
    assert not trace.json("sql", "select * from functions")["complete"]


def test_progress_shows_on_a_terminal(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 20_000_000, -1])
    ours, theirs = pty.openpty()
    core = {min(os.sched_getaffinity(0))}
    run([WEFT, "index", trace.path], stderr=theirs, preexec_fn=lambda: os.sched_setaffinity(0, core))
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"indexing the trace: " in shown and shown.endswith(b"\r\x1b[K")
