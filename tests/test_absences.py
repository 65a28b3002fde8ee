"""A reader says why a function that was asked for has no calls."""

import pytest
from harness import PROGRAMS, Trace, may_attach, one_line, read, record, run, started, wait_until
from live import attached

READERS = [["report"], ["tree"], ["replay"], ["info"], ["sql", "select count(*) from calls"],
           ["export", "--format", "folded"], ["export", "--format", "chrome"], ["view", "--no-open"]]
WAITING = """
#include <unistd.h>
__attribute__((noipa)) void serve(void) { for (char c; read(0, &c, 1) > 0;) write(1, &c, 1); }
__attribute__((noipa)) void part(void) { write(1, "bye", 3); close(1); }
int main(void) { serve(); part(); return 0; }
"""


@pytest.fixture(scope="module")
def sleepy(programs, tmp_path_factory):
    """Its stacks name usleep, which is not traced."""
    return record(tmp_path_factory.mktemp("sleepy"), [programs("sample.c")], "--sched")


@pytest.mark.parametrize("option", ["-F", "--under"])
@pytest.mark.parametrize("reader", READERS, ids=lambda words: " ".join(words[:3:2]))
def test_a_function_that_is_only_in_stacks(reader, option, sleepy):
    assert f"weft: {option} 'usleep' was not traced" in read(*reader, option, "usleep", sleepy.path).stderr


def test_options_that_need_calls(sleepy):
    one_line(read("tree", "--callers", "usleep", sleepy.path, status=1), "--callers 'usleep' was not traced")
    one_line(read("report", "--histogram", "uslee?", sleepy.path, status=1), "matches usleep, which was not traced")


def test_nothing_is_said_of_a_function_that_ran(sleepy):
    for flags in (["-F", "recurse"], ["-F", "*e*"], ["--under", "recurse"], ["-F", "recurse", "--to", "1ns"]):
        assert read("report", *flags, sleepy.path).stderr == ""


def test_a_name_that_the_trace_does_not_have(sleepy):
    traced = sleepy.json("info")["functions_traced"]
    one_line(read("report", "-F", "puts", sleepy.path),
             f"never called, or is not among the {traced} functions traced in sample")


def test_diff_names_the_trace(sleepy, programs, tmp_path):
    other = record(tmp_path, [programs("sample.c")], "-F", "usleep")
    one_line(read("diff", "-F", "usleep", sleepy.path, other.path), f"in {sleepy.path}, -F 'usleep' was not traced")


def test_a_skipped_function(tmp_path):
    run(["gcc", PROGRAMS / "packed.s"], cwd=tmp_path)
    trace = record(tmp_path, ["./a.out"])
    skipped, = trace.json("info")["skipped"]
    one_line(read("report", "-F", "one_byte", trace.path), "-F 'one_byte' could not be traced", skipped["reason"])
    one_line(read("report", "-F", "*n*", trace.path), "matches one_byte, which could not be traced")


@may_attach
def test_a_function_that_was_traced_and_not_called(tmp_path):
    run(["gcc", "-O2", "-w", "-x", "c", "-"], input=WAITING, cwd=tmp_path)
    with started([tmp_path / "a.out"], stdin=-1) as program:
        def echo():
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "\n"

        echo()
        with attached(program.pid, tmp_path / "trace", "--sched") as weft:
            echo()
            echo()
            weft.terminate()
            wait_until(lambda: weft.poll() is not None)
    assert Trace(tmp_path / "trace").calls() == {"main": 0, "serve": 0}
    one_line(read("report", "-F", "part", tmp_path / "trace"), "-F 'part' matches no function that ran")


def test_stacks_need_no_traced_function(sleepy):
    result = read("sched", "--under", "usleep", sleepy.path)
    assert "usleep < " in result.stdout and "not traced" not in result.stderr
