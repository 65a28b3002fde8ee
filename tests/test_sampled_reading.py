"""Every reader joins samples to calls, and keeps elapsed times apart from corrected ones."""

import json
import os
import re
from collections import Counter

import pytest
from consumers import ask_perfetto, export, needs_perfetto, objects_in, pprof, viewing
from harness import ROOT, WEFT, Trace, chunks_of, one_line, read, record, run

WRITTEN = Trace(ROOT / "tests" / "released" / "2.trace")
CHECKPOINT = 3
MODES = {"budget": ["--budget", "5%"], "full": [], "counts": ["--count"], "no calls": ["-N", "*"]}


def sampled(folder, command, *flags):
    trace = record(folder, command, "--sample", "1000", *flags)
    if not trace.json("info")["samples"]:
        pytest.skip("this machine lets weft take no samples")
    return trace


@pytest.fixture(scope="module")
def traces(programs, tmp_path_factory):
    return {mode: sampled(tmp_path_factory.mktemp("shares"), [programs("shares.c"), 400], *flags)
            for mode, flags in MODES.items()}


def own_samples(trace, *flags):
    """Two modules may have a function of one name, as libc and the vDSO have clock_gettime."""
    samples = Counter()
    for row in trace.json("report", *flags)["functions"]:
        samples[row["name"]] += row["samples"] or 0
    return +samples


@pytest.mark.parametrize("mode", MODES)
def test_the_report_names_what_uses_the_cpu(mode, traces):
    report = traces[mode].json("report")
    rows = {row["name"]: row for row in report["functions"]}
    assert list(rows)[:2] == ["hash", "slow"]
    assert rows["lookup"]["cpu_total_ns"] >= rows["hash"]["cpu_self_ns"] / 2 and not rows["hash"]["inlined"]
    assert sum(row["samples"] for row in report["functions"]) + report["weft_samples"] == report["samples"]
    assert report["samples"] == traces[mode].json("info")["samples"]
    assert rows.get("nap", {"cpu_self_ns": 0})["cpu_self_ns"] < 20e6
    assert (rows["slow"]["calls"] is None) == (mode == "no calls")
    assert (rows["slow"]["total_ns"] is None) == (mode in ("counts", "no calls"))
    lines = traces[mode].text("report", "--limit", "2").splitlines()
    assert lines[0].split()[:3] == ["Share", "Self", "CPU"] and max(map(len, lines[:3])) <= 120


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("flags", [[], ["-N", "hash"], ["--under", "lookup"]], ids=str)
def test_the_readers_agree(mode, flags, traces):
    trace = traces[mode]
    expected = own_samples(trace, *flags)
    assert "lookup" in expected if "-N" in flags else "hash" in expected
    in_tree, folded = Counter(), Counter()
    for node in trace.json("tree", *flags)["nodes"]:
        in_tree[node["name"]] += node["samples"]
    for line in trace.json("export", "--format", "folded", "--value", "samples", *flags)["stacks"]:
        folded[line["stack"][-1]] += line["value"]
    assert +in_tree == folded == expected
    assert dict(trace.rows("select function, count(*) from samples where not in_weft group by 1", *flags)) == expected
    assert dict(trace.rows("select name, sum(samples) from functions where samples group by 1", *flags)) == expected


def test_the_exports_have_every_sample(traces, go_tools):
    trace = traces["budget"]
    times = dict(trace.rows("select function, sum(cpu_ns) from samples where not in_weft group by 1"))
    assert {name: flat for name, (flat, _) in pprof(go_tools, export(trace, "pprof")[0]).items() if flat} == times
    assert sum(line["value"] for line in trace.json("export", "--format", "folded")["stacks"]) == sum(times.values())
    lines = [json.loads(line) for line in trace.text("export", "--format", "jsonl", "-N", "hash").splitlines()]
    stacks = Counter(line["stack"][-1] for line in lines if line["type"] == "sample" and line["name"])
    assert stacks == own_samples(trace, "-N", "hash") and len({tuple(line) for line in lines}) == 1


@needs_perfetto
@pytest.mark.parametrize("form", ["perfetto", "chrome"])
def test_a_timeline_has_every_sample(form, traces):
    query = "select name, count(*) from slice where category = 'sample' and name != '[weft]' group by 1"
    assert dict(ask_perfetto(export(traces["counts"], form)[0], query)[0]) == own_samples(traces["counts"])


def test_one_tree_has_calls_and_sampled_frames():
    nodes = {node["name"]: node for node in WRITTEN.json("tree")["nodes"]}
    assert nodes["copy"]["parent_id"] == nodes["Cart::add"]["id"]
    assert nodes["copy"]["sampled"] and nodes["copy"]["calls"] is None and not nodes["Cart::add"]["sampled"]
    assert (nodes["main"]["cpu_self_ns"], nodes["main"]["cpu_total_ns"]) == (1000, 3100)
    assert "~copy" in WRITTEN.text("tree")
    callers = WRITTEN.json("tree", "--callers", "copy")["nodes"]
    assert [(node["name"], node["cpu_total_ns"]) for node in callers] == [
        ("copy", 1000), ("Cart::add", 1000), ("main", 1000)]


def test_an_unpatched_module_is_explained():
    copy = WRITTEN.functions()["copy"]
    assert (copy["demoted"], copy["calls"], copy["module_ran_unpatched"]) == ("unpatched", None, True)
    assert "libcopy.so ran without probes" in read("report", WRITTEN.path).stderr


def test_an_estimated_count_follows_no_filter_on_calls(programs, tmp_path):
    trace = record(tmp_path, [programs("shares.c"), 400], "--budget", "5%")
    assert trace.functions()["hash"]["estimated_calls"] == trace.functions("-F", "hash")["hash"]["estimated_calls"] > 0
    for flags in (["--by-thread"], ["--from", "1ns"], ["--under", "main"]):
        assert trace.functions(*flags)["hash"]["estimated_calls"] is None


def test_a_trace_without_samples_has_no_cpu_times(sample):
    row = sample.functions()["parse"]
    assert [row[key] for key in ("samples", "cpu_self_ns", "cpu_total_ns", "cpu_error_ns")] == [None] * 4
    assert sample.rows("select count(*) from samples") == [(0,)] and sample.json("info")["samples"] is None
    for command in (["report", "--sort", "cpu"], ["export", "--format", "folded", "--value", "cpu"],
                    ["diff", "--by", "cpu", sample.path]):
        one_line(read(*command, sample.path, status=1), "no samples", "--sample")


def test_diff_goes_by_cpu_time_and_its_error(traces, programs, tmp_path):
    old = traces["no calls"]
    new = sampled(tmp_path, [programs("shares.c"), 800, 9], "-N", "*")
    result = json.loads(read("diff", "--json", "--fail-above", "100%", old.path, new.path, status=3).stdout)
    assert result["by"] == "cpu" and result["functions"][0]["name"] == "slow"
    for row in result["functions"]:
        error = (row["old_cpu_error_ns"] ** 2 + row["new_cpu_error_ns"] ** 2) ** 0.5
        assert row["significant"] == (abs(row["new_cpu_self_ns"] - row["old_cpu_self_ns"]) > error)
        assert row["significant"] or not row["regressed"]
        assert row["old_calls"] is row["new_calls"] is None
    assert not any(row["significant"] for row in old.json("diff", old.path)["functions"])


def test_top_leads_with_cpu_time(traces, programs, tmp_path):
    command = [WEFT, "top", "--json", "--sample", "1000", "--budget", "5%", "--interval", "100s", "--",
               programs("shares.c"), 400]
    table, = objects_in(run(command, cwd=tmp_path).stdout)
    assert [row["name"] for row in table["functions"][:2]] == ["hash", "slow"]
    assert table["functions"][0]["cpu_self_ns"] > table["functions"][0]["cpu_error_ns"] > 0


def test_samples_are_read_on_all_cores_as_on_one(programs, tmp_path):
    trace = sampled(tmp_path, [programs("steady.c"), 300_000])
    assert sum(kind == CHECKPOINT for kind, _ in chunks_of(trace.path)) >= 2
    core = {min(os.sched_getaffinity(0))}
    for command in ("report", "tree"):
        alone = read(command, "--json", trace.path, reader=WEFT, preexec_fn=lambda: os.sched_setaffinity(0, core))
        assert trace.json(command) == json.loads(alone.stdout)


@pytest.mark.parametrize("mode", ["budget", "counts"])
def test_the_viewer_leads_with_cpu_time(mode, driver, traces):
    with viewing(driver, traces[mode]) as page:
        assert ("Timed calls" in page.tabs()) == (mode == "budget")
        assert "hash uses the most CPU time" in page.text(".findings")
        page.follow("See its callers")
        assert re.search(r"~.* ± ", page.text("tbody tr"))
        page.follow("See it in the flame graph")
        assert re.match(r"hash.*\s~.* ± .* of CPU time", page.text(".details"), re.DOTALL)
        page.follow("Functions")
        assert page.all("tbody tr")[0].text.startswith("hash")


def test_elapsed_time_is_exact_and_shown(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 100_000, 200_000])
    serve, raw = trace.functions()["serve"], trace.functions("--raw")["serve"]
    (start, end, elapsed), = trace.rows("select start_ns, end_ns, elapsed_ns from calls where function = 'serve'")
    assert end - start == elapsed == serve["elapsed_ns"] == serve["max_elapsed_ns"] == raw["total_ns"]
    assert serve["total_ns"] < elapsed and serve["error_ns"] > 0 == raw["error_ns"]
    assert trace.rows("select elapsed_ns, max_elapsed_ns from functions where name = 'serve'") == [(elapsed, elapsed)]
    assert trace.json("replay", "-F", "serve")["events"][-1]["elapsed_ns"] == elapsed
    is_notable = elapsed - serve["total_ns"] >= elapsed // 10
    for command in ("report", "tree", "replay"):
        assert ("Elapsed is how long it took" in trace.text(command, "-F", "serve")) == is_notable
        assert not re.search("±|Elapsed", trace.text(command, "-F", "serve", "--raw"))
