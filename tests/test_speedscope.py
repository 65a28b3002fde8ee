"""Exports, as speedscope's own importer reads them."""

import json
from collections import Counter

import pytest
from harness import ROOT, record, run

PACKAGE = ROOT / "build" / "node_modules" / "speedscope"
pytestmark = pytest.mark.skipif(not PACKAGE.exists(), reason="needs the speedscope that ./dev test installs")


def imported(trace, form, *flags):
    """The self time of each stack, in the file's unit."""
    path = trace.path.with_name(f"{form}.json" if form == "chrome" else form)
    trace.text("export", "--format", form, "-o", path, "--raw", *flags)
    result = json.loads(run(["node", ROOT / "tests" / "speedscope-import.js", PACKAGE, path]).stdout)
    # It remarks on an end that has arguments which its beginning lacked, and then does the right thing.
    assert [warning for warning in result["warnings"] if " Ending " not in warning] == []
    return path, result["profiles"]


def self_times(profiles, scale=1):
    times = Counter()
    for profile in profiles:
        for stack, self_time, _ in profile["nodes"]:
            times[";".join(stack)] += self_time * scale
    return times


def expected_times(trace, *flags):
    stacks = trace.json("export", "--format", "folded", "--raw", *flags)["stacks"]
    return Counter({";".join(row["stack"]): row["value"] for row in stacks})


def check_spans(path, profiles):
    """Each span is there once, inside the right ones, and as long as it should be."""
    stacks, spans = {}, Counter()
    for event in json.loads(path.read_text())["traceEvents"]:
        stack = stacks.setdefault((event["pid"], event["tid"]), [])
        if event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E":
            spans[tuple(begun["name"] for begun in stack), round(event["ts"] - stack.pop()["ts"], 3)] += 1
    nodes = Counter((tuple(stack), round(total, 3)) for profile in profiles for stack, _, total in profile["nodes"]
                    if stack[-1] not in ("wakes", "woken"))
    assert spans and nodes == spans


@pytest.mark.parametrize("form", ["pprof", "folded"])
def test_profiles(form, real):
    assert +self_times(imported(real, form)[1]) == expected_times(real)


def test_cpp_names_in_folded_stacks(programs, tmp_path):
    trace = record(tmp_path, [programs("names.cc")])
    assert +self_times(imported(trace, "folded")[1]) == expected_times(trace)


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "cut"])
def test_calls(cut, programs, tmp_path):
    trace = record(tmp_path, [programs("orders.c", "-g")], "--args", "*")
    (end,), = trace.rows("select end_ns from calls where function = 'descend' and arg0 = 3")
    # Several calls then begin together, and one ends there too.
    flags = ["--from", f"{end}ns"] if cut else []
    path, profiles = imported(trace, "chrome", *flags)
    check_spans(path, profiles)
    assert +Counter({stack: round(ns) for stack, ns in self_times(profiles, 1000).items()}) == pytest.approx(
        expected_times(trace, *flags), abs=1)


@pytest.mark.parametrize("name", ["contention", "pipeline"])
def test_waits_and_arrows(name, request):
    path, profiles = imported(request.getfixturevalue(name), "chrome")
    check_spans(path, profiles)
    assert any("woken" in stack for stack in self_times(profiles))


def test_a_thread_that_runs_another_program(tmp_path):
    check_spans(*imported(record(tmp_path, ["sh", "-c", "(exec /bin/true); exec /bin/true"]), "chrome"))
