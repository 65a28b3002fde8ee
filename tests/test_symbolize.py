"""Names for a trace of a stripped program, after it has been recorded."""

import json
import shutil

import pytest
from harness import PROGRAMS, Trace, compile_program, one_line, read, record
from packages import ALPHA_LINE, build, build_id, in_store, split


@pytest.fixture
def recorded(tmp_path):
    """A trace of a stripped program that has since gone, and its debug file where weft does not look."""
    program = build(tmp_path)
    debug = split(program, tmp_path / "elsewhere/debug")
    trace = record(tmp_path, [program])
    program.unlink()
    assert "alpha" not in trace.calls()
    return trace, debug


def symbolize(trace, *flags):
    before = trace.path.read_bytes()
    copy = trace.path.with_name("named.trace")
    result = read("symbolize", "--json", "-o", copy, *flags, trace.path)
    assert trace.path.read_bytes() == before
    copy = Trace(copy, result)
    query = "select id, start_ns, duration_ns from calls order by id"
    assert copy.rows(query) == trace.rows(query) and copy.json("report")["complete"]
    return copy


def check_named(copy):
    alpha = copy.functions()["alpha"]
    assert (alpha["calls"], alpha["file"]) == (10, str(PROGRAMS / "packaged.c"))
    assert alpha["line"] in (ALPHA_LINE, ALPHA_LINE + 1)
    answer = json.loads(copy.recording.stdout)
    assert answer["named_functions"] and answer["missing"] == []


def test_from_debuginfod(recorded, debug_servers):
    debug_servers.real(recorded[1])
    check_named(symbolize(recorded[0]))


def test_from_a_file_that_is_given(recorded):
    check_named(symbolize(recorded[0], "--debug-file", recorded[1]))


def test_from_the_store(recorded, tmp_path, monkeypatch):
    trace, debug = recorded
    debug.rename(in_store(tmp_path / "store", debug))
    monkeypatch.setenv("WEFT_DEBUG_DIR", str(tmp_path / "store"))
    check_named(symbolize(trace))


@pytest.mark.parametrize("server, words", [
    ("absent", "cannot be reached"), ("silent", "DEBUGINFOD_MAXTIME"), ("wrong", "sent something other")])
def test_a_server_that_fails_costs_a_notice_and_no_data(server, words, recorded, programs, debug_servers, monkeypatch):
    trace, debug = recorded
    monkeypatch.setenv("DEBUGINFOD_MAXTIME", "1")
    if server == "wrong":
        debug_servers.sending(programs("sample.c", "-g").read_bytes())
    else:
        getattr(debug_servers, server)()
    copy = symbolize(trace)
    assert copy.recording.stderr.count(words) == 1 and copy.calls() == trace.calls()
    assert [row["build_id"] for row in json.loads(copy.recording.stdout)["missing"]] == [build_id(debug)]


def test_refusals(recorded, programs, tmp_path):
    trace, debug = recorded
    before, copy = trace.path.read_bytes(), tmp_path / "copy"
    one_line(read("symbolize", "-o", copy, "--debug-file", programs("sample.c", "-g"), trace.path, status=1), "build")
    one_line(read("symbolize", "-o", trace.path, "--debug-file", debug, trace.path, status=1), trace.path.name)
    one_line(read("symbolize", trace.path, status=2), "-o")
    assert trace.path.read_bytes() == before and not copy.exists()


def test_a_nameless_function_is_shown_under_its_nearest_named_caller(tmp_path):
    program = build(tmp_path, "-Wl,--export-dynamic-symbol=main")
    split(program, tmp_path / "elsewhere/debug")
    report = record(tmp_path, [program]).text("report")
    assert any(line.split()[0] == "10" and "packaged+0x" in line and "(under main)" in line
               for line in report.splitlines() if line)
    assert "weft symbolize" in report


def test_samples_gain_lines_and_inlined_functions(tmp_path):
    program = compile_program("inlining.cc", tmp_path, "-g", "-std=c++17", "-Wl,--build-id", compiler="g++")
    whole = shutil.copy(program, tmp_path / "unstripped")
    split(program, tmp_path / "elsewhere/debug")
    copy = symbolize(record(tmp_path, [program], "--sample", "2000", "--waits"), "--debug-file", whole)
    assert copy.json("annotate", "stir")["lines"][0]["text"].endswith("// hot")
    assert copy.rows("select count(*) from waits where stack like '%doze [inlined] < main%'") == [(1,)]
