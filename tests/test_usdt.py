"""record --usdt."""

import json
import signal
from collections import Counter

import pytest
from harness import Trace, compile_program, may_attach, read, record, record_unchanged, run, started
from live import attached, code_of

PYTHON = ["/usr/bin/python3", "-I", "-S", "-c"]


@pytest.mark.parametrize("compiler, level", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
def test_hits_and_their_arguments(compiler, level, tmp_path):
    program = compile_program("marked.c", tmp_path, level, compiler=compiler)
    trace = record_unchanged(tmp_path, [program], "--usdt", "shop:*", "--usdt", "shop:sale-done(int,str,int)")
    assert trace.rows("select name, arg0, arg1, arg2, arg3 from probes order by time_ns") == [
        ("shop:open", None, None, None, None),
        *[("shop:sale__done", -i, "tea" if i % 10 else "cake", 42, None) for i in range(100)],
        ("shop:memory", -12, 99, -7, 202),
        ("shop:wild", None, None, None, None)]
    assert trace.rows("select function, count(*) from probes join calls on call_id = calls.id group by 1") == [
        ("inspect", 2), ("main", 1), ("sell", 100)]
    assert '* shop:sale__done(-10, "cake", 42)' in trace.text("replay") and "103 hits" in trace.recording.stderr


def test_a_condition_on_hits(programs, tmp_path):
    trace = record(tmp_path, [programs("marked.c")], "-N", "*", "--usdt", "shop:sale__done(int,str)",
                   "--when", "arg0 < -50 && arg1 == 'cake'")
    assert [event["args"][0] for event in trace.json("replay")["events"]] == [-60, -70, -80, -90]


def test_list_shows_them(programs):
    rows = {row["name"]: row for row in json.loads(read("list", "--json", programs("marked.c")).stdout)["probes"]}
    assert set(rows) == {"shop:open", "shop:sale__done", "shop:memory", "shop:wild"}
    assert rows["shop:sale__done"]["function"] == "sell" and rows["shop:sale__done"]["semaphore"]
    assert "shop:memory" in read("list", programs("marked.c")).stdout


def test_a_name_that_matches_nothing(programs, tmp_path):
    assert "shop:open" in record(tmp_path, [programs("marked.c")], "--usdt", "shop:opne").recording.stderr


@may_attach
def test_a_semaphore_is_raised_only_while_attached(programs, tmp_path):
    with started([programs("marked.c"), "live"], stdin=-1) as process:
        def semaphore():
            print(file=process.stdin, flush=True)
            return int(process.stdout.readline())

        assert semaphore() == 0
        code = code_of(process.pid)
        with attached(process.pid, tmp_path / "trace", "--usdt", "shop:sale__done(_,str)") as weft:
            assert semaphore() == 1
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
        assert semaphore() == 0 and code_of(process.pid) == code
    assert Trace(tmp_path / "trace").rows("select arg1 from probes") == [("live",)]


def python_hits(folder, script):
    trace = record_unchanged(folder, [*PYTHON, script], "-N", "*", "--usdt", "python:gc__*",
                             "--usdt", "python:function__entry(str,str,int)")
    return Counter(trace.rows("select name, arg0, arg1 from probes"))


def test_pythons_collections(tmp_path):
    script = "import gc\ngc.disable()\nfor generation in {}: gc.collect(generation)"
    added = python_hits(tmp_path, script.format([0] * 3 + [1] * 5)) - python_hits(tmp_path, script.format([]))
    assert added["python:gc__start", 0, None] == 3 and added["python:gc__start", 1, None] == 5
    assert sum(count for (name, _, _), count in added.items() if name == "python:gc__done") >= 8


def test_pythons_functions_are_those_that_gdb_sees(tmp_path):
    # Without a hook, CPython 3.11 fires this probe only for what is thrown into generators.
    script = "import sys\nsys.setprofile(lambda *_: None)\ndef counted(): pass\nfor _ in range(40): counted()"
    (tmp_path / "commands").write_text("break -probe-stap python:function__entry\ncommands\n"
                                       'printf "hit %s\\n", $_probe_arg1\ncontinue\nend\nrun\n')
    lines = run(["gdb", "-nx", "-batch", "-x", tmp_path / "commands", "--args", *PYTHON, script]).stdout.splitlines()
    hits = Counter(function for name, _, function in python_hits(tmp_path, script).elements() if "entry" in name)
    assert hits["counted"] == 40 and hits == Counter(line[4:] for line in lines if line.startswith("hit "))
