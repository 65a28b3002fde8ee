"""Programs that get in a tracer's way. Each keeps working, or is refused before any harm."""

import json
import os
import shutil

import pytest
from harness import (WEFT, Trace, compile_program, needs_root, one_line, read, record, record_unchanged, run)

ROUND = 100000


@pytest.mark.parametrize("how, rounds, notice", [
    ("gs", 1, "register by which probes find their thread"),
    ("seccomp-strict", 1, "seccomp filter"),
    ("seccomp-narrow", 1, "seccomp filter"),
    ("seccomp-no-memfd", 2, "memfd_create"),
    ("debugger", 2, "tracing it already"),
    ("no-tsc", 1, "--clock kernel"),
    ("raw-fork", 3, None),
])
def test_fighter(how, rounds, notice, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fighter.c"), how])
    assert trace.calls()["work"] == rounds * ROUND
    info = trace.json("info")
    assert notice in info["notices"][0] if notice else not info["notices"]
    assert info["complete"] == (not notice)
    assert ("is incomplete" in read("report", trace.path).stderr) == bool(notice)


def test_code_that_uses_gs_is_left_untraced(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fighter.c", "-DREAD_GS"), "gs"])
    assert "main in fighter uses the register" in trace.recording.stderr and not trace.calls()
    one_line(record(tmp_path, [programs("fighter.c", "-DREAD_GS", "-static"), "gs"], status=125).recording, "register")


def test_code_that_reads_the_gs_base_is_left_untraced(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fighter.c", "-DREAD_GS_BASE"), "gs-base"])
    assert "main in fighter uses the register" in trace.recording.stderr and not trace.calls()


@pytest.mark.parametrize("flags", [[], ["--precise"]], ids=str)
def test_children_that_fill_their_blocks(flags, programs, tmp_path):
    assert record_unchanged(tmp_path, [programs("fighter.c"), "vforks"], *flags).calls()["work"] == 2 * ROUND + 81180


def test_code_that_the_program_copies_is_left_alone(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("copier.c")])
    (name, reason), = trace.skipped().items()
    assert name == "triple" and "may copy" in reason
    assert trace.calls()["main"] == 1


def test_child_that_cannot_be_reached_runs_untraced(programs, user):
    program = shutil.copy(programs("fighter.c"), user.folder)
    trace = record_unchanged(user.folder, [program, "undumpable"], weft=user.weft, **user.options)
    assert trace.calls()["work"] == 2 * ROUND
    assert "a child process ran untraced" in trace.recording.stderr


def test_under_a_containers_filter(programs, tmp_path):
    fighter = programs("fighter.c")
    assert record_unchanged(tmp_path, [fighter, "container", fighter, "thread"]).calls()["work"] == 4 * ROUND
    run([fighter, "container", WEFT, "record", "-o", tmp_path / "inner", fighter, "thread"])
    assert Trace(tmp_path / "inner").calls()["work"] == 3 * ROUND


def test_ptrace_denied(programs, tmp_path):
    denied = [programs("fighter.c"), "no-ptrace", WEFT]
    one_line(run([*denied, "record", "touch", "ran"], 125, cwd=tmp_path), "weft doctor")
    assert not list(tmp_path.iterdir())
    checkup = json.loads(run([*denied, "doctor", "--json"], 1).stdout.partition("\n")[2])
    assert not checkup["can_record"]
    assert "SYS_PTRACE" in next(check["advice"] for check in checkup["checks"] if check["name"] == "start")


def test_doctor():
    assert "weft can record here" in run([WEFT, "doctor"]).stdout


def test_scribbling_on_the_buffers(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fighter.c"), "scribble"])
    assert "overwrote weft's event buffers" in trace.recording.stderr
    assert not trace.json("report")["complete"]


@pytest.mark.parametrize("compiler, sanitizer", [
    ("gcc", "address"), ("clang", "address"), ("gcc", "undefined"), ("clang", "thread"), ("clang", "memory")])
def test_sanitizer_builds(compiler, sanitizer, tmp_path):
    program = compile_program("sample.c", tmp_path, f"-fsanitize={sanitizer}", compiler=compiler)
    if run([program], None).returncode:
        pytest.skip("this sanitizer does not run on this kernel")
    assert record_unchanged(tmp_path, [program], "-L", "*").calls()["leaf"] == 230


def test_weft_under_weft(programs, tmp_path):
    record(tmp_path, [WEFT, "record", "-o", "inner", programs("sample.c")])
    assert Trace(tmp_path / "inner").calls()["leaf"] == 230


def test_debugger_under_weft(programs, tmp_path):
    gdb = ["gdb", "-q", "-batch", "-nx", "-ex", "break render", "-ex", "run", "-ex", "bt 2", programs("sample.c")]
    assert "in worker" in record(tmp_path, gdb, "-F", "main").recording.stdout


@needs_root
def test_setuid_descendant_keeps_its_privilege(programs, user):
    program = shutil.copy(programs("identity.c"), user.folder)
    os.chmod(program, 0o4755)
    if not run([program], **user.options).stdout.startswith("euid 0\n"):
        pytest.skip("set-id bits have no effect here")
    trace = record_unchanged(user.folder, ["sh", "-c", f"{program}; true"], weft=user.weft, **user.options)
    assert "identity ran untraced: it gains privileges" in trace.recording.stderr
    one_line(record(user.folder, [program], status=125, weft=user.weft, **user.options).recording, "privileges")


def test_new_namespaces(programs, tmp_path):
    unshare = ["unshare", "--map-root-user", "--pid", "--mount-proc", "--fork"]
    if run([*unshare, "true"], None).returncode:
        pytest.skip("namespaces are not allowed here")
    trace = record_unchanged(tmp_path, [*unshare, "sh", "-c", f"{programs('fighter.c')} thread; true"])
    assert trace.calls()["work"] == 3 * ROUND


def test_address_space_limit(programs, tmp_path):
    trace = record_unchanged(tmp_path, ["sh", "-c", f"ulimit -v 120000; {programs('fighter.c')} thread; true"])
    assert trace.calls()["work"] == 3 * ROUND
