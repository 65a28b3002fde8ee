"""Exports, as the tools that they are for read them."""

import json
import re
from collections import Counter
from datetime import datetime

import pytest
from consumers import ask_duckdb, ask_perfetto, export, needs_duckdb, needs_perfetto, pprof
from harness import WEFT, one_line, read, record, run

SLICES = """with inside as materialized (select parent_id as id, sum(dur) as ns from slice group by 1)
    select name, count(*), min(dur), max(dur), sum(dur - ifnull(ns, 0)) from slice left join inside using (id)
    where category = 'call' group by name order by name"""
TRACKS = "select t.name, s.name, count(*), sum(dur) from slice s join track t on t.id = track_id group by 1, 2"
timelines = pytest.mark.parametrize("form", ["perfetto", "chrome"])


def reported(trace, *flags):
    return sorted((row["name"], row["calls"], row["min_ns"], row["max_ns"], row["self_ns"])
                  for row in trace.json("report", "--raw", *flags)["functions"])


@needs_perfetto
@timelines
def test_slices_are_the_reports_calls(form, real):
    path, result = export(real, form)
    slices, sql = ask_perfetto(path, SLICES, "select string_value from args where string_value like 'with recursive%'")
    assert len(slices) > 300 and slices == reported(real) and result["omitted_calls"] == 0
    assert any(text.endswith("from n") for text, in sql)


@needs_perfetto
@pytest.mark.parametrize("flags", [["-N", "sqlite3*"], ["--under", "sqlite3BtreeInsert"], "window"], ids=str)
def test_filters(flags, real):
    if flags == "window":
        (start, end), = real.rows("select start_ns, end_ns from calls where function = 'sqlite3VdbeExec' "
                                  "order by end_ns - start_ns desc limit 1")
        flags = ["--from", f"{(3 * start + end) // 4}ns", "--to", f"{(start + end) // 2}ns"]
    assert ask_perfetto(export(real, "perfetto", *flags)[0], SLICES) == [reported(real, *flags)]


@needs_perfetto
def test_coroutines_have_tracks_of_their_own(programs, tmp_path):
    trace = record(tmp_path, [programs("fibers.c")])
    slices, tracks = ask_perfetto(export(trace, "perfetto")[0], SLICES, TRACKS)
    assert [row[:4] for row in slices] == [row[:4] for row in reported(trace)]
    assert len({track for track, *_ in tracks if track.startswith("coroutine")}) > 1


@needs_perfetto
def test_processes_and_static_probes(programs, tmp_path):
    trace = record(tmp_path, ["/bin/sh", "-c", f"{programs('marked.c')}; true"], "--usdt", "shop:sale__done(int,str)")
    slices, hits, processes = ask_perfetto(
        export(trace, "perfetto")[0], SLICES,
        "select extract_arg(arg_set_id, 'debug.arg1'), sum(extract_arg(arg_set_id, 'debug.arg0')) from slice "
        "where category = 'probe' group by 1", "select distinct pid from process where name is not null")
    assert [row[:4] for row in slices] == [row[:4] for row in reported(trace) if row[1]]
    assert hits == [("cake", -450), ("tea", -4500)] and len(processes) == 2


@needs_perfetto
@timelines
def test_waits_and_arrows(form, contention):
    waits, arrows = ask_perfetto(
        export(contention, form)[0],
        "select category, count(*), sum(dur) from slice where name = 'hot_lock' group by 1",
        "select count(*) from flow join slice waker on waker.id = slice_out join slice woken on woken.id = slice_in "
        "where waker.ts <= woken.ts and waker.track_id != woken.track_id")
    assert waits[0] == ("lock", 50, contention.json("locks", "--raw")["locks"][0]["wait_ns"])
    assert waits[1][:2] == ("off_cpu", 50) and arrows[0][0] >= 50


@needs_perfetto
def test_goroutines_and_collections(pipeline):
    slices, tracks, arrows = ask_perfetto(
        export(pipeline, "perfetto")[0], SLICES, TRACKS,
        "select a.name, b.name from flow join slice o on o.id = slice_out join slice i on i.id = slice_in "
        "join track ot on ot.id = o.track_id join track it on it.id = i.track_id "
        "join track a on a.id = ot.parent_id join track b on b.id = it.parent_id")
    assert [row[:4] for row in slices] == [row[:4] for row in reported(pipeline)]
    counts = {(re.sub(r"\d+", "N", track), name): count for track, name, count, _ in tracks}
    assert counts["goroutine N (main.consumer, role=consumer)", "main.consume"] == 20
    assert counts["Collector", "mark"] == 1 and counts["World stopped", "world stopped"] >= 2
    assert counts["State", "sleep"] == 21 and counts["Lock waits", "main.ledger"] == 1
    assert counts["Goroutines", "main.producer"]
    assert any("producer" in waker and "consumer" in woken for waker, woken in arrows)


@needs_perfetto
@timelines
def test_the_shortest_calls_give_way_to_a_size(form, real):
    path = real.path.with_suffix(".small")
    result = read("export", "--format", form, "--max-size", "200K", "--json", "-o", path, real.path)
    limit, omitted = (json.loads(result.stdout)[key] for key in ("min_duration_ns", "omitted_calls"))
    assert 100 << 10 < path.stat().st_size <= 200 << 10
    kept, notices = ask_perfetto(path, "select count(*) from slice where category = 'call'",
                                 "select name from slice where category = 'notice'")
    query = f"select sum(duration_ns >= {limit}), sum(duration_ns < {limit}) from calls"
    assert real.rows(query, "--raw") == [(*kept[0], omitted)]
    assert f"{omitted:,} calls" in result.stderr and "left out" in notices[0][0]
    assert real.calls(*re.search(r"--from \w+ --to \w+", result.stderr)[0].split())


def test_the_notice_stays_when_static_probes_must_go_too(programs, tmp_path):
    trace = record(tmp_path, [programs("marked.c")], "--usdt", "shop:sale__done(int,str)")
    events = json.loads(export(trace, "chrome", "--max-size", "16K")[0].read_text())["traceEvents"]
    assert not [event for event in events if event.get("cat") == "probe"]
    notice, = (event["name"] for event in events if event.get("cat") == "notice")
    assert notice.startswith("weft left out")


@needs_perfetto
def test_calls_too_deep_for_the_viewers(newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("typed")], "-F", "main.grow", "--goroutine", "main.main.func1")
    window = ["--goroutine", str(trace.rows("select goroutine from calls where depth = 400 limit 1")[0][0])]
    path, result = export(trace, "perfetto", *window)
    assert ask_perfetto(path, "select count(*) from slice where category = 'call'") == [[(250,)]]
    assert result["omitted_calls"] == trace.calls(*window)["main.grow"] - 250


@pytest.mark.parametrize("name", ["real", "pipeline"])
def test_pprof_has_the_reports_figures(name, go_tools, request):
    trace = request.getfixturevalue(name)
    path, rows = export(trace, "pprof")[0], trace.functions()
    top = pprof(go_tools, path)
    top.pop("(parked)", None)
    # An inlined function that is only the way to a call has no row in the report.
    ways = {node["name"] for node in trace.json("tree")["nodes"] if node["inlined"]} - set(rows)
    assert all(top.pop(name, (0, 0))[0] == 0 for name in ways)
    assert top == {name: (row["self_ns"], row["total_ns"]) for name, row in rows.items() if row["total_ns"]}
    calls = pprof(go_tools, path, "-sample_index=calls")
    assert {name: flat for name, (flat, _) in calls.items() if flat} == trace.calls()


def test_pprof_of_a_deep_recursion(go_tools, programs, tmp_path):
    trace = record(tmp_path, [programs("orders.c"), 0, 3000])
    rows, top = trace.functions(), pprof(go_tools, export(trace, "pprof")[0])
    assert rows["descend"]["calls"] == 3001
    assert all(top[name] == (rows[name]["self_ns"], rows[name]["total_ns"]) for name in ("main", "descend"))


def test_pprof_waits_and_build_ids(contention, go_tools):
    path = export(contention, "pprof")[0]
    waited = pprof(go_tools, path, "-sample_index=lock_wait")["blocked_waiter"][1]
    assert waited == contention.json("locks")["locks"][0]["wait_ns"]
    asleep = pprof(go_tools, path, "-sample_index=off_cpu")["slow_holder"][1]
    assert asleep == pytest.approx(contention.functions()["slow_holder"]["off_cpu_ns"], rel=0.01)
    raw = go_tools.run("tool", "pprof", "-raw", path)
    build_id, = (module["build_id"] for module in contention.json("info")["modules"] if module["name"] == "program")
    assert build_id in raw


def test_pprof_labels(pipeline, go_tools):
    path = export(pipeline, "pprof")[0]
    calls = pprof(go_tools, path, "-sample_index=calls", "-tagfocus=role=consumer")
    assert calls["main.consume"][0] == 20 and "main.produce" not in calls
    assert pprof(go_tools, path, "-sample_index=lock_wait", "-tagfocus=role=consumer")["main.consume"][1] > 1e8


@needs_duckdb
def test_duckdb_adds_up_two_traces(real, pipeline):
    files = [str(export(trace, "jsonl")[0]) for trace in (real, pipeline)]
    rows = ask_duckdb("select process, name, count(*), sum(if(recursive, 0, duration_ns))::bigint, "
                      f"sum(self_ns)::bigint from read_json({files}) group by process, name, module")
    assert Counter(rows) == Counter((process, row["name"], row["calls"], row["total_ns"], row["self_ns"])
                                    for process, trace in (("sqlite3", real), ("pipeline", pipeline))
                                    for row in trace.json("report")["functions"])
    allocated = ask_duckdb(f"select sum(args[1]::bigint)::bigint from read_json({files}) where name = 'malloc'")
    assert allocated == real.rows("select sum(arg0) from calls where function = 'malloc'")


def test_a_row_says_where_and_when(sample):
    info = sample.json("info")
    row = json.loads(sample.text("export", "--format", "jsonl").splitlines()[0])

    def nanoseconds(text):
        return int(datetime.fromisoformat(text[:19] + "+00:00").timestamp()) * 10**9 + int(text[20:29])

    assert (row["host"], row["process"], row["pid"]) == (info["host"], "sample", info["processes"][0]["pid"])
    assert nanoseconds(row["time"]) == nanoseconds(info["started"]) + row["start_ns"]


@pytest.mark.parametrize("flags, status, word", [
    (["--format", "pprof", "--value", "calls"], 2, "folded"),
    (["--format", "jsonl", "--max-size", "1M"], 2, "perfetto"),
    (["--format", "perfetto", "--max-size", "1K"], 2, "16K"),
    (["--format", "chrome", "--json"], 2, "-o"),
    *[(["--format", form, "-o", "/dev/full"], 1, "No space") for form in ("perfetto", "chrome", "pprof", "jsonl")],
], ids=str)
def test_failures(flags, status, word, sample):
    one_line(read("export", *flags, sample.path, status=status), word)


def test_a_terminal_gets_no_binary(sample):
    assert "-o" in run(["script", "-qec", f"{WEFT} export --format pprof {sample.path}", "/dev/null"], 2).stdout
