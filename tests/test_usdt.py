"""record --usdt."""

import json
import signal
from collections import Counter

import pytest
from harness import Trace, compile_program, may_attach, read, record, record_unchanged, started
from live import attached, code_of

PYTHON = "/usr/bin/python3.11"
SCRIPT = """import gc
gc.disable()
def counted(x): return x
for generation in [0] * 3 + [1] * 5: gc.collect(generation)
list(map(counted, range(1234)))
gc.set_threshold(0)"""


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
    assert '* shop:sale__done(-10, "cake", 42)' in trace.text("replay")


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


def test_pythons_collections_and_functions(tmp_path):
    def hits(script):
        trace = record_unchanged(tmp_path, [PYTHON, "-I", "-S", "-c", script], "-N", "*", "--usdt", "python:gc__*",
                                 "--usdt", "python:function__entry(str,str,int)")
        return Counter(trace.rows("select name, arg0, arg1, arg2 from probes"))

    added = hits(SCRIPT) - hits("import gc")
    assert added["python:gc__start", 0, None, None] == 3 and added["python:gc__start", 1, None, None] == 5
    assert added["python:function__entry", "<string>", "counted", 3] == 1234
