"""Starting commands, choosing functions, and what `record` says."""

import os
import shutil
import signal
import stat
from pathlib import Path

import pytest
from harness import WEFT, Trace, compile_program, one_line, read, record, record_unchanged, run, started

SAMPLE_CALLS = {"main": 1, "parse": 100, "leaf": 230, "render": 30, "recurse": 5, "worker": 1}


def sample_calls(trace):
    calls = trace.calls()
    return {name: calls[name] for name in SAMPLE_CALLS}


@pytest.mark.parametrize("compiler, flags", [
    *[(compiler, [level]) for compiler in ("gcc", "clang") for level in ("-O0", "-O1", "-O3", "-Os")],
    ("gcc", ["-no-pie", "-fno-pie"]),
    ("gcc", ["-static"]),
    ("gcc", ["-static-pie"]),
    ("gcc", ["-fno-plt", "-fno-asynchronous-unwind-tables"]),
    ("gcc", ["-mfunction-return=thunk", "-mindirect-branch=thunk", "-fcf-protection=none"]),
    ("clang", ["-fuse-ld=lld"]),
    ("musl-gcc", []),
    ("musl-gcc", ["-static"]),
], ids=str)
def test_kinds_of_executable(compiler, flags, tmp_path):
    trace = record_unchanged(tmp_path, [compile_program("sample.c", tmp_path, *flags, compiler=compiler)])
    assert sample_calls(trace) == SAMPLE_CALLS
    assert trace.functions()["leaf"]["unwound"] == 0


@pytest.mark.parametrize("flags", [[], ["-static"], ["-no-pie"]], ids=str)
def test_stripped_functions_are_named_by_offset(flags, tmp_path):
    program = compile_program("sample.c", tmp_path, *flags)
    address = next(int(line.split()[0], 16) for line in run(["nm", program]).stdout.splitlines()
                   if line.endswith(" leaf"))
    run(["strip", program])
    trace = record_unchanged(tmp_path, [program])
    assert trace.calls()[f"sample+{address - (0x400000 if flags else 0):#x}"] == 230
    assert "sample is stripped" in trace.text("report")


def test_program_without_section_headers(tmp_path):
    program = compile_program("sample.c", tmp_path, "-rdynamic")
    data = bytearray(program.read_bytes())
    data[0x28:0x30] = bytes(8)
    data[0x3c:0x40] = bytes(4)
    program.write_bytes(data)
    assert sample_calls(record_unchanged(tmp_path, [program])) == SAMPLE_CALLS


@pytest.mark.parametrize("way", ["debuglink", "build-id", "debuglink-of-another-build"])
def test_separate_debug_file(way, tmp_path, monkeypatch):
    build_id = "0xabcdef0123456789" if "id" in way else "none"
    program = compile_program("sample.c", tmp_path, "-g", f"-Wl,--build-id={build_id}")
    debug = tmp_path / ("store/.build-id/ab/cdef0123456789.debug" if way == "build-id" else "sample.debug")
    debug.parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", program, debug])
    run(["objcopy", "--strip-all", *([] if way == "build-id" else [f"--add-gnu-debuglink={debug}"]), program])
    monkeypatch.setenv("WEFT_DEBUG_DIR", str(tmp_path / "store"))
    if "another" in way:
        compile_program("sample.c", tmp_path, "-g", "-O0", name="sample.debug")
    functions = record(tmp_path, [program]).functions()
    if "another" in way:
        assert "leaf" not in functions
    else:
        assert functions["leaf"]["calls"] == 230 and functions["leaf"]["file"].endswith("sample.c")


def test_summary(sample):
    lines = sample.recording.stderr.splitlines()
    assert f"{sample.json('info')['calls']} calls, 0 events lost" in lines[0] and " 0 skipped" in lines[0]
    assert "estimated slowdown" in lines[1]
    assert lines[-1].endswith(f"next: weft report {sample.path}")


def test_program_sees_nothing_of_weft(programs, tmp_path):
    record_unchanged(tmp_path, [programs("identity.c")])
    record_unchanged(tmp_path, ["sh", "-c", f"trap '' PIPE; ulimit -Sn 200; {programs('identity.c')}"])


def test_only_and_never(programs, tmp_path):
    program = programs("sample.c")
    assert record(tmp_path, [program], "-F", "re*", "-F", "leaf", "-N", "register*", "-N", "recurse",
                  "-L", "sample").calls() == {"render": 30, "leaf": 230}
    assert record(tmp_path, [program], "-N", "parse").stacks()["_start;main;leaf"] == 200
    assert record(tmp_path, [program], "-N", "*").calls() == {}


def test_runtime_is_traced_only_on_request(programs, tmp_path):
    def modules(*flags):
        return {row["module"] for row in record(tmp_path, [programs("sample.c")], *flags).functions().values()}

    assert modules() == {"sample"}
    # Before glibc 2.34 these are links to files with other names, and threads have a library of their own.
    libc, loader = (Path("/lib/x86_64-linux-gnu", name).resolve().name
                    for name in ("libc.so.6", "ld-linux-x86-64.so.2"))
    assert modules("-L", "libc.so*") == {libc}
    threads = {"libpthread" + libc.removeprefix("libc")} if libc.startswith("libc-") else set()
    assert modules("-L", "*") == {"sample", libc, loader, *threads}
    assert record(tmp_path, [programs("sample.c")], "-F", "usleep").calls() == {"usleep": 31}


def test_ifunc_means_its_implementation(programs, tmp_path):
    calls = record(tmp_path, [programs("copies.c")], "-F", "memcpy", "-L", "libc*").calls()
    assert list(calls) == ["memcpy"] and 1000 <= calls["memcpy"] < 1010


def test_exact_name_wins_over_glob(programs, tmp_path):
    program = programs("names.cc")
    assert record(tmp_path, [program], "-F", "shop::Cart::operator*").calls() == {"shop::Cart::operator*": 1}
    assert record(tmp_path, [program], "-F", "shop::Cart::operator[]").calls() == {"shop::Cart::operator[]": 1}
    assert record(tmp_path, [program], "-F", "_ZN4shop4Cart3addEi").calls() == {"shop::Cart::add": 1}


def test_pattern_that_matches_nothing_is_reported(programs, tmp_path):
    trace = record(tmp_path, [programs("sample.c")], "-F", "rendre", "-L", "sample", "-L", "libz*")
    assert "-F 'rendre' matches no function; close names: render" in trace.recording.stderr
    assert "-L 'libz*' matches no module" in trace.recording.stderr
    assert len(trace.json("info")["notices"]) == 2


def test_exit_status_is_the_commands(programs, tmp_path):
    record(tmp_path, [programs("sample.c"), "7"], status=7)
    record(tmp_path, ["sh", "-c", "kill -TERM $$"], status=128 + signal.SIGTERM)


def test_trace_is_private_and_previous_one_is_kept(tmp_path):
    run([WEFT, "record", "true"], cwd=tmp_path)
    first = (tmp_path / "weft.trace").read_bytes()
    run([WEFT, "record", "no-such-command"], 127, cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["weft.trace"]
    run([WEFT, "record", "true"], cwd=tmp_path)
    assert (tmp_path / "weft.trace.old").read_bytes() == first
    assert stat.S_IMODE((tmp_path / "weft.trace").stat().st_mode) == 0o600
    assert "Complete   yes" in read("info", cwd=tmp_path).stdout


@pytest.mark.parametrize("first_line", ["#!/bin/sh", "#!/usr/bin/env sh", ""])
def test_script_traces_its_interpreter(first_line, tmp_path):
    script = tmp_path / "script"
    script.write_text(f'{first_line}\necho "hello $1"\nexit 3\n')
    script.chmod(0o755)
    trace = record(tmp_path, [script, "there"], status=3)
    assert trace.recording.stdout == "hello there\n"
    assert any(row["module"] == "sh" for row in trace.functions().values())


@pytest.mark.parametrize("content, mode, status, words", [
    (None, 0, 127, "No such file"),
    (b"#!/bin/sh\n", 0o644, 126, "Permission denied"),
    (b"#!/no/such/interpreter\n", 0o755, 127, "interpreter"),
    (b"\0garbage", 0o755, 126, "Exec format error"),
    (b"\x7fELF\x01\x01\x01" + bytes(9) + b"\x02\0\x03\0\x01" + bytes(64), 0o755, 126, "32-bit"),
    (b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x02\0\xb7\0\x01" + bytes(64), 0o755, 126, "AARCH64"),
])
def test_command_that_cannot_run(content, mode, status, words, tmp_path):
    program = tmp_path / "program"
    if content:
        program.write_bytes(content)
        program.chmod(mode)
    one_line(record(tmp_path, [program], status=status).recording, words)


def test_missing_command(tmp_path):
    one_line(record(tmp_path, ["no-such-command"], status=127).recording, "no-such-command: command not found")


@pytest.mark.parametrize("output", ["missing/folder/trace", ".", "/dev/full", ""])
def test_unwritable_output_runs_nothing(output, tmp_path):
    one_line(run([WEFT, "record", "-o", output, "--", "touch", "ran"], 125, cwd=tmp_path), "cannot write")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments, words", [
    (["record"], "needs a command"),
    (["record", "-p", "1", "true"], "not both"),
    (["record", "--duration", "5", "true"], "250us"),
    (["record", "--precis=1", "true"], "--precise"),
    (["report", "--sort", "speed"], "self, total"),
    (["report", "--jsno"], "did you mean --json"),
    (["report", "--from", "2s", "--to", "1s"], "earlier"),
    (["export"], "--format"),
])
def test_wrong_usage(arguments, words, tmp_path):
    one_line(read(*arguments, status=2, cwd=tmp_path), words)


def test_kernel_clock_gives_the_same_calls(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("sample.c")], "--clock", "kernel")
    assert sample_calls(trace) == SAMPLE_CALLS
    assert trace.json("info")["clock"] == "kernel"
    assert trace.functions()["recurse"]["max_ns"] >= 4_900_000


def test_trace_stands_alone(programs, tmp_path):
    program = shutil.copy(programs("sample.c", "-g"), tmp_path)
    trace = record(tmp_path, [program])
    (tmp_path / "sample").unlink()
    assert trace.functions()["leaf"]["line"] > 0


def test_interrupt_reaches_the_command_and_its_shutdown_is_recorded(tmp_path):
    script = "trap 'sleep 0.2; echo bye; exit 9' INT; echo ready; read line"
    with started([WEFT, "record", "-o", tmp_path / "t", "sh", "-c", script], stdin=-1) as weft:
        assert weft.stdout.readline() == "ready\n"
        os.killpg(weft.pid, signal.SIGINT)
        assert weft.stdout.readline() == "bye\n"
        assert weft.wait() == 9
    assert any("sleep" in process["command"] for process in Trace(tmp_path / "t").json("info")["processes"])


def test_odd_inheritance(programs, tmp_path):
    def inherit():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.close(2)

    assert record_unchanged(tmp_path, [programs("identity.c")], preexec_fn=inherit).json("info")["complete"]
    record(tmp_path, [programs("sample.c"), "7"], status=7, preexec_fn=inherit)


@pytest.mark.parametrize("flags", [
    [], ["-mcmodel=large"], ["-no-pie", "-fno-pie", "-Os"],
    ["-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline", "-fcf-protection=none"]], ids=str)
def test_awkward_control_flow(flags, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("awkward.c", *flags)], status=128 + signal.SIGSEGV)
    stacks = trace.stacks("--under", "main")
    assert [stacks[f"main;{name}"] for name in ("after", "warn", "choose", "interpret", "fault")] == [15, 5, 5, 5, 1]
    assert list(trace.skipped()) == ["computed"]


def test_static_program_that_loads_a_library(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("host.c", "-static"), programs("plugin.c", "-shared", "-fPIC")])
    assert trace.stacks("--under", "plugin") == {"plugin": 1, "plugin;inner": 1}
