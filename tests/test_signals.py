"""Handlers and coroutines, which see or move the program's place in its code."""

import re

import pytest
from harness import compile_program, ending_in, record_unchanged


@pytest.mark.parametrize("flags", [[], ["--precise"], ["-L", "*"]], ids=str)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_handlers_never_see_a_stub(compiler, flags, tmp_path):
    trace = record_unchanged(tmp_path, [compile_program("signals.c", tmp_path, compiler=compiler)], *flags)
    assert trace.recording.stdout == (
        "resumed 1, skipped 42, at the load: 1\nstrangers 0, broken backtraces 0, own handler 1\n")
    rounds, samples = map(int, re.search(r"rounds (\d+) samples (\d+)", trace.recording.stderr).groups())
    calls = trace.calls()
    assert [calls[name] for name in ("load", "on_fault", "middle", "on_timer", "leaf")] == [
        2, 2, rounds, samples, 2 * rounds + samples]


@pytest.mark.parametrize("flags", [[], ["-N", "switch_to"]], ids=str)
def test_fibers_have_their_own_stacks(flags, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fibers.c")], *flags)
    stacks = trace.stacks()
    assert stacks["fiber"] == 2 and stacks["fiber;yield"] == 100 and stacks["fiber;yield;step"] == 98
    assert ending_in(stacks, "main;resume;step") == 100
    assert trace.functions()["resume"]["unwound"] == 0


def test_an_ignored_signal_interrupts_no_other_thread(programs, tmp_path):
    assert record_unchanged(tmp_path, ["nohup", programs("reaper.c")], "--sched").recording.stdout == "0\n"


def test_a_handler_that_is_installed_while_a_thread_is_in_the_agent(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fickle.c")], "--sched")
    assert trace.recording.stdout == "3000 handled, 0 wrong\n" and trace.calls()["on_signal"] == 3000
