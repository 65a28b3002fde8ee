"""report, tree, replay, export, info and list, on traces with known calls."""

import csv
import io
import json
import shutil

import pytest
from harness import PROGRAMS, one_line, read, record, run

HOSTILE = '=a"b;c,\x1b[31m\n</script>'


def test_report_fields(sample):
    report = sample.json("report")
    assert report["complete"] is True and report["lost_events"] == 0
    for row in report["functions"]:
        assert row["min_ns"] <= row["p50_ns"] <= row["p90_ns"] <= row["p99_ns"] <= row["max_ns"]
        assert row["self_ns"] <= row["total_ns"]
    leaf = sample.functions()["leaf"]
    assert leaf["module"] == "sample" and leaf["file"].endswith("sample.c")
    assert "leaf" in "".join((PROGRAMS / "sample.c").read_text().splitlines()[leaf["line"] - 2:leaf["line"]])
    assert sample.functions()["_start"]["unfinished"] == 1


def test_percentiles_match_the_calls(sample):
    durations = sorted(event["duration_ns"] for event in sample.json("replay", "-F", "parse")["events"]
                       if event["type"] == "exit")
    parse = sample.functions()["parse"]
    assert (parse["min_ns"], parse["max_ns"], parse["total_ns"]) == (durations[0], durations[-1], sum(durations))
    assert parse["p50_ns"] == pytest.approx(durations[49], rel=1 / 64, abs=1)
    assert parse["p99_ns"] == pytest.approx(durations[98], rel=1 / 64, abs=1)


@pytest.mark.parametrize("key, field", [("self", "self_ns"), ("total", "total_ns"), ("calls", "calls"),
                                        ("p99", "p99_ns"), ("max", "max_ns")])
def test_sorting(sample, key, field):
    values = [row[field] for row in sample.json("report", "--sort", key)["functions"]]
    assert values == sorted(values, reverse=True)
    assert len(sample.json("report", "--sort", key, "--limit", "2")["functions"]) == 2


def test_by_thread(sample):
    rows = [row for row in sample.json("report", "--by-thread")["functions"] if row["name"] == "leaf"]
    assert [(row["calls"], row["thread_name"]) for row in rows] == [(200, "sample"), (30, "renderer")]
    assert sample.calls("--thread", rows[1]["tid"])["leaf"] == sample.calls("--thread", "rend*")["leaf"] == 30


def test_histogram(sample):
    result = sample.json("report", "--histogram", "leaf")
    assert result["calls"] == sum(bucket["calls"] for bucket in result["buckets"]) == 230
    assert result["buckets"][0]["from_ns"] <= result["min_ns"] <= result["max_ns"] < result["buckets"][-1]["to_ns"]
    assert "#" in sample.text("report", "--histogram", "leaf")
    one_line(read("report", "--histogram", "re*", sample.path, status=1), "name one function")
    one_line(read("report", "--histogram", "laef", sample.path, status=1), "close names: leaf")


def test_csv_has_the_json_values(sample):
    rows = list(csv.DictReader(io.StringIO(sample.text("report", "--csv"))))
    assert {row["name"]: int(row["self_ns"]) for row in rows} == {
        name: row["self_ns"] for name, row in sample.functions().items()}


def test_filters(sample):
    assert sample.calls("--under", "render") == {"render": 30, "leaf": 30}
    assert sample.stacks("-F", "main", "-F", "leaf") == {"main": 1, "main;leaf": 200, "leaf": 30}
    parse = sample.functions("-N", "leaf")["parse"]
    assert parse["self_ns"] == parse["total_ns"]
    assert "-F 'prase' matches no function that ran; close names: parse" in read(
        "report", "-F", "prase", sample.path).stderr


def test_time_window_clips_calls(sample):
    starts = [event["time_ns"] for event in sample.json("replay", "-F", "render")["events"] if event["type"] == "enter"]
    begin, end = starts[10] - 500_000, starts[20] - 500_000
    functions = sample.functions("--from", f"{begin}ns", "--to", f"{end}ns", "--raw")
    assert {name: row["calls"] for name, row in functions.items()} == {
        "_start": 1, "main": 1, "worker": 1, "render": 10, "leaf": 10}
    assert functions["main"]["total_ns"] == functions["worker"]["total_ns"] == end - begin


def paths_of(nodes):
    paths = {None: ()}
    for node in nodes:
        paths[node["id"]] = (*paths[node["parent_id"]], node["name"])
    return {paths[node["id"]]: node["calls"] for node in nodes}


def test_tree(sample):
    nodes = sample.json("tree")["nodes"]
    assert paths_of(nodes)["_start", "main", "parse", "leaf"] == 200
    assert sum(node["self_ns"] for node in nodes) == sum(node["total_ns"] for node in nodes if node["depth"] == 0)
    assert max(node["depth"] for node in sample.json("tree", "--depth", "2")["nodes"]) == 1
    assert "      leaf" in sample.text("tree")


def test_callers(sample):
    assert paths_of(sample.json("tree", "--callers", "leaf", "--depth", "2")["nodes"]) == {
        ("leaf",): 230, ("leaf", "parse"): 200, ("leaf", "render"): 30}


def test_replay_is_in_order_of_time(programs, tmp_path):
    events = record(tmp_path, [programs("busy.c"), "10"], "-F", "checksum", "-F", "once").json("replay")["events"]
    assert len({event["tid"] for event in events}) >= 3
    # A thread that is preempted between reading the clock and publishing brings that one event late.
    latest, late = 0, {}
    for event in events:
        tid, time = event["tid"], event["time_ns"]
        late_time, passed = late.get(tid, (time, 0))
        assert time == late_time or time >= passed
        if time < latest:
            late[tid] = time, latest
        latest = max(latest, time)


def test_replay_text(sample):
    lines = [line[35:] for line in sample.text("replay", "--under", "parse", "--limit", "4").splitlines()[1:]]
    assert lines == ["parse {", "  leaf", "  leaf", "} parse"]


def test_folded_self_time_adds_up(sample, tmp_path):
    read("export", "--format", "folded", "-o", tmp_path / "out", sample.path)
    values = [int(line.rpartition(" ")[2]) for line in (tmp_path / "out").read_text().splitlines()]
    assert sum(values) == sum(row["self_ns"] for row in sample.functions().values())
    one_line(read("export", "--format", "folded", "-o", sample.path, sample.path, status=1), "the trace itself")


def test_cpp_names(programs, tmp_path):
    trace = record(tmp_path, [programs("names.cc")])
    rows = trace.json("report")["functions"]
    assert {row["signature"] for row in rows if row["name"] == "shop::Cart::add"} == {
        "shop::Cart::add(int)", "shop::Cart::add(char const*)"}
    assert any(row["name"].startswith("shop::size_of<std::map<std::") for row in rows)
    assert " shop::size_of<...> " in trace.text("report")


@pytest.mark.parametrize("flags", [[], ["-Csymbol-mangling-version=v0"]], ids=str)
def test_rust_names(flags, tmp_path):
    (tmp_path / "shop.rs").write_text("""
        mod cart { #[inline(never)] pub fn total(n: usize) -> usize { n * 3 } }
        fn main() { println!("{}", cart::total(std::env::args().count())); }""")
    run(["rustc", *flags, "shop.rs"], cwd=tmp_path)
    assert record(tmp_path, ["./shop"], "-F", "shop::*").stacks() == {
        "shop::main": 1, "shop::main;shop::cart::total": 1}


def test_hostile_names_stay_inert(programs, tmp_path):
    program = shutil.copy(programs("names.cc"), tmp_path)
    run(["objcopy", "--redefine-sym", f"hostile=Q{HOSTILE[1:]}Q", program])
    data = (tmp_path / "names").read_bytes().replace(f"Q{HOSTILE[1:]}Q".encode(), HOSTILE.encode() + b"\xff")
    (tmp_path / "names").write_bytes(data)
    trace = record(tmp_path, [program])
    assert trace.calls()[HOSTILE + "\ufffd"] == 1
    for command in (["report"], ["tree"], ["replay"], ["report", "--csv"],
                    ["export", "--format", "folded", "--value", "calls"]):
        text = trace.text(*command)
        assert "\x1b" not in text and "\n</script>" not in text and "\\xff" in text
    assert any(row["name"].startswith("'=a\"b") for row in csv.DictReader(io.StringIO(trace.text("report", "--csv"))))
    assert any(stack.endswith('main;=a"b\\x3bc,\\x1b[31m\\x0a</script>\\xff') for stack in trace.stacks())


def test_info(sample):
    info = sample.json("info")
    assert info["calls"] == sum(sample.calls().values())
    assert info["architecture"] == "x86-64"
    assert info["events"] >= 2 * info["calls"] - 1
    assert info["functions_selected"] == info["functions_traced"] + len(info["skipped"])
    assert [thread["name"] for thread in info["threads"]] == ["sample", "renderer"]


def test_list_and_info_give_the_same_reason(tmp_path):
    run(["gcc", PROGRAMS / "packed.s"], cwd=tmp_path)
    listed = {row["name"]: row for row in json.loads(read("list", "--json", tmp_path / "a.out").stdout)["functions"]}
    assert listed["main"]["traceable"] and listed["main"]["reason"] is None and listed["main"]["address"][:2] == "0x"
    assert not listed["one_byte"]["traceable"]
    skipped = record(tmp_path, ["./a.out"]).json("info")["skipped"]
    assert [(row["name"], row["reason"]) for row in skipped] == [("one_byte", listed["one_byte"]["reason"])]


def test_info_counts_the_calls_that_the_filters_leave(sample):
    whole, part = sample.json("info"), sample.json("info", "-F", "leaf")
    assert part == {**whole, "calls": 230, "functions_called": 1}


def test_output_that_cannot_be_written(sample):
    with open("/dev/full", "w") as full:
        one_line(read("report", sample.path, status=1, stdout=full), "cannot write")
