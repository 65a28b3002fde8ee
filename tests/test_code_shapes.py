"""Code that is hard to find, to decode or to patch."""

import json
import os
import re
import signal

import pytest
from harness import PROGRAMS, WEFT, compile_program, may_attach, record, record_unchanged, run, started, wait_until
from live import attached

FIXED = ["-fno-pie", "-no-pie"]
UNCHARTED = "looks like code, but has no function symbol or unwind entry"


def skipped(trace):
    return {row["name"]: row["reason"] for row in trace.json("info")["skipped"]}


def outcomes(trace, *names):
    rows = trace.rows("select function, outcome, count(*) from calls group by 1, 2")
    return {(name, outcome): count for name, outcome, count in rows if name in names}


def returned(**counts):
    return {(name, "returned"): count for name, count in counts.items()}


def addresses(program):
    symbols = (line.split() for line in run(["nm", "--defined-only", program]).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in symbols}


def strip(program):
    stripped = program.with_name("stripped")
    run(["strip", program, "-o", stripped])
    return stripped


@pytest.mark.parametrize("flags, stripped", [
    (["-Os"], False), (["-O0", *FIXED], False), (["-Os", '-DDESCRIPTORS=".data"', "-fuse-ld=lld"], True),
    (["-O2", '-DDESCRIPTORS=".data"', "-Wl,-z,pack-relative-relocs"], True)], ids=str)
def test_restartable_sequences_stay_in_place(flags, stripped, tmp_path):
    built = compile_program("sequences.c", tmp_path, *flags)
    program = strip(built) if stripped else built
    if run([program], status=None).returncode == 77:
        pytest.skip("the kernel or the C library has no restartable sequences")
    trace = record(tmp_path, [program])
    totals, calls = zip(*(map(int, line.split()) for line in trace.recording.stdout.splitlines()))
    assert totals == (20, 20, 20, 20)

    # Being preempted aborts a sequence too, so the program says how often it called.
    symbols = addresses(built)
    names = {int(row["address"], 16): row["name"] for row in trace.json("report")["functions"]}
    expected = {names[symbols[name]]: count for name, count in zip(("apart", "trampoline", "inside"), calls)}
    assert outcomes(trace, *expected) == returned(**expected)
    assert symbols["restart"] not in names
    reasons = {int(row["address"], 16): row["reason"] for row in trace.json("info")["skipped"]}
    assert reasons[symbols["improvised"]] == "describes a restartable sequence only as it runs"


@may_attach
def test_pause_aborts_a_restartable_sequence(programs, tmp_path):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (5, 13):
        pytest.skip("this kernel does not tell a tracer about restartable sequences")
    with started([programs("spinning_sequence.c")]) as process:
        if process.stdout.readline() != "ready\n":
            pytest.skip("the kernel or the C library has no restartable sequences")
        for _ in range(3):
            with attached(process.pid, tmp_path / "trace") as weft:
                weft.send_signal(signal.SIGINT)
                assert weft.wait() == 0
        # A signal just before the sequence is armed does not end it, so it may take another.
        wait_until(lambda: process.terminate() or process.poll() is not None)
        assert process.stdout.read() == "ok\n"


def test_switch_in_a_function_with_a_type_signature(tmp_path):
    program = compile_program("signed.cc", tmp_path, "-O0", "-std=c++17", "-fsanitize=function", compiler="clang++")
    trace = record_unchanged(tmp_path, [program], "-F", "*choose<*")
    assert skipped(trace) == {}
    assert trace.rows("select outcome, count(*), count(distinct function) from calls") == [("returned", 32, 32)]


def test_code_after_a_trap_that_another_function_jumps_to(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("landings.c")], "-F", "attempt")
    assert trace.rows("select outcome, depth, count(*) from calls group by 1, 2") == [("returned", 0, 10)]


def test_hooks_outlast_points_that_do_not_fit(programs, tmp_path):
    trace = record(tmp_path, [programs("cramped.S"), "/bin/true"], "--locks")
    assert "pthread_mutex_unlock has no room for a probe" in trace.recording.stderr
    assert [process["origin"] for process in trace.json("info")["processes"]] == ["new", "exec"]


def test_lone_return_at_the_end_of_a_section(tmp_path):
    """Every program that is linked with glibc before 2.34 has one."""
    (tmp_path / "main.c").write_text("void last(void); int main(void) { last(); last(); return 0; }")
    (tmp_path / "last.s").write_text(".globl last; .type last, @function; .balign 16; last: ret; .size last, 1\n"
                                     '.section .note.GNU-stack, "", @progbits\n')
    run(["gcc", "main.c", "last.s", "-o", "program"], cwd=tmp_path)
    assert outcomes(record(tmp_path, ["./program"]), "last") == returned(last=2)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-Os", *FIXED]), ("gcc", ["-O0", *FIXED]), ("gcc", ["-O0"]), ("gcc", ["-O2"]),
    ("clang", ["-O0", *FIXED]), ("clang", ["-O2", *FIXED])], ids=str)
def test_jumps_through_handmade_tables(compiler, flags, tmp_path):
    trace = record_unchanged(tmp_path, [compile_program("dispatchers.c", tmp_path, *flags, compiler=compiler)])
    expected = {"by_ints": 100, "by_shorts": 100, "twice": 400, "table_first": 100, "table_last": 100,
                "table_of_bytes": 100, "table_of_words": 100}
    assert skipped(trace) == {}
    assert outcomes(trace, *expected) == returned(**expected)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-O2"]), ("gcc", ["-O0", "-fuse-ld=gold"]), ("gcc", ["-Os", "-fcf-protection=full"]),
    ("clang", ["-O2", "-fuse-ld=gold"])], ids=str)
def test_split_stack(compiler, flags, tmp_path):
    program = compile_program("split_stack.c", tmp_path, "-g", "-fsplit-stack", *flags, compiler=compiler)
    trace = record_unchanged(tmp_path, [program], "--args", "descend")
    assert skipped(trace) == {}
    assert outcomes(trace, "main", "descend", "leaf", "shallow") == returned(main=1, descend=3003, leaf=3003, shallow=3)
    assert trace.rows("select count(distinct arg0), max(result - arg0) from calls where function = 'descend'") == [
        (1001, 0)]
    assert trace.stacks()["main;shallow;leaf"] + trace.stacks()["_start;main;shallow;leaf"] == 3


@pytest.mark.parametrize("flags, counts", [
    ([], {"take_two": 20, "pass_on": 10}), (["-N", "take_two"], {"pass_on": 10}),
    (["--args", "take_two()->long"], {"take_two": 20, "pass_on": 10}),
    (["--args", "take_two(long)", "--when", "arg0 > 6"], {"take_two": 6, "pass_on": 10})], ids=str)
def test_return_that_pops_arguments(flags, counts, programs, tmp_path):
    trace = record(tmp_path, [programs("popping.c")], *flags)
    assert outcomes(trace, "hand_over", "take_two", "pass_on") == returned(hand_over=10, **counts)
    if "take_two()->long" in flags:
        assert [results for _, results in trace.values()["take_two"]][:2] == [[-7], [-8]]


def test_arguments_where_the_entry_is_a_call(programs, tmp_path):
    command = [programs("leading.c", "-g", "-pg", "-mfentry")]
    trace = record_unchanged(tmp_path, command, "--args", "many", "--args", "single", "--args", "pushing(long)->long")
    assert skipped(trace) == {}
    assert trace.rows("select arg0, result from calls where function = 'pushing'") == [(0, 1), (1, 2), (2, 3)]
    assert trace.rows("select arg0, result from calls where function = 'single'") == [(0, 0), (1, 1), (2, 2)]
    assert [arguments[6:] for arguments, _ in trace.values()["many"]] == [[0, "A"], [10, "A"], [20, "A"]]
    assert trace.stacks("--under", "main") == {"main": 1, "main;many": 3, "main;pushing": 3, "main;pushing;single": 3}

    trace = record_unchanged(tmp_path, command, "--args", "pushing(long)", "--when", "arg0 == 1")
    assert trace.rows("select arg0, outcome from calls where function = 'pushing'") == [(1, "returned")]


@pytest.mark.parametrize("flags", [[], FIXED], ids=str)
def test_implementation_of_an_ifunc_keeps_its_name(flags, programs, tmp_path):
    program = programs("chosen.c", *flags)
    calls = record(tmp_path, [program]).calls()
    assert (calls["sum_quickly"], calls["sum"]) == (100, 0)
    assert record(tmp_path, [program], "-F", "sum").calls() == {"sum": 100}


def test_labels_without_a_type(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("unmarked.c", PROGRAMS / "unmarked.S")])
    expected = {"count_down": 10, "step": 30, "pick": 10, "in_child": 1}
    assert outcomes(trace, *expected, "again", "first") == returned(**expected)
    assert trace.stacks("--under", "count_down") == {"count_down": 10, "count_down;step": 30}
    # Nothing in the file tells these two apart.
    assert skipped(trace) == {"by_pointer": UNCHARTED, "digits": UNCHARTED,
                              "copied": "is in a block of code that the program may copy"}


def test_stripped_code_without_unwind_entries_is_named_and_hooked(tmp_path):
    built = compile_program("unmarked.c", tmp_path, PROGRAMS / "unmarked.S")
    program, symbols = strip(built), addresses(built)
    listed = json.loads(run([WEFT, "list", "--json", program]).stdout)["functions"]
    for name in ("_init", "_fini", "frame_dummy", "count_down", "step", "pick", "by_pointer", "bare_syscall"):
        row, = (row for row in listed if 0 <= symbols[name] - int(row["address"], 16) < row["size"])
        assert row["reason"] == (None if name in ("_init", "_fini", "frame_dummy") else UNCHARTED)

    trace = record_unchanged(tmp_path, [program])
    assert skipped(trace) == {f"stripped+{symbols[name]:#x}": UNCHARTED for name in ("count_down", "copied")}
    process_of = dict(trace.rows("select function, pid from calls"))
    assert process_of[f"stripped+{symbols['in_child']:#x}"] != process_of[f"stripped+{symbols['main']:#x}"]
