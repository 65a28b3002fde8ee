"""Python's frames, and code that was made at run time. WEFT_PYTHON lists further Pythons, separated by colons."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (PROGRAMS, TIME_LIMIT_S, Trace, compile_program, may_attach, record,
                     record_unchanged, run, started)
from live import attached
from waiting import require

PYTHONS = ["/usr/bin/python3", *filter(None, os.environ.get("WEFT_PYTHON", "").split(":"))]
SCRIPT = PROGRAMS / "scripted.py"
LINES = SCRIPT.read_text().splitlines()


def line_of(text):
    return next(number for number, line in enumerate(LINES, 1) if text in line)


def prepare(python, folder):
    """The command that runs the script."""
    headers = run([python, "-c", "import sysconfig; print(sysconfig.get_path('include'))"]).stdout.strip()
    compile_program("crunch.c", folder, "-g", "-shared", "-fPIC", f"-I{headers}", name="crunch.so")
    return [python, shutil.copy(SCRIPT, folder)]


@pytest.fixture(scope="module", params=PYTHONS, ids=lambda path: Path(path).name)
def script(request, tmp_path_factory):
    return prepare(request.param, tmp_path_factory.mktemp("python"))


def is_woven(stack, *names):
    frames = iter(stack.split(" < "))
    return all(name in frames for name in names)


def check_mixed(trace):
    rows = trace.json("report")["functions"]
    assert [row["name"] for row in rows[:2]] == ["planted", "crunch"]
    assert (Path(rows[0]["file"]).name, rows[0]["line"]) == (SCRIPT.name, line_of("def planted"))
    hottest, *_ = trace.json("annotate", "planted")["lines"]
    assert hottest["line"] == line_of("# hot") and hottest["text"].endswith("# hot")
    for function, callers in ("planted", ["call_back", "mixed"]), ("crunch", ["enter", "native_work", "mixed"]):
        stacks = [stack for stack, in trace.rows(f"select stack from samples where function = '{function}'")]
        woven = sum(is_woven(stack, function, *callers, "<module>", "Py_BytesMain") for stack in stacks)
        assert woven > 0.95 * len(stacks), stacks


def test_python_functions_are_woven_between_native_ones(script, tmp_path):
    trace = record_unchanged(tmp_path, [*script, "mixed"], "--budget", "3%", "--waits")
    check_mixed(trace)
    assert any(is_woven(stack, "nap", "mixed", "<module>")
               for stack, in trace.rows("select stack from waits where stack is not null"))
    assert "planted" not in trace.functions("--no-inline")


@pytest.mark.parametrize("source", ["perf", "none"])
def test_python_without_ebpf(source, tmp_path):
    require(source)
    check_mixed(record(tmp_path, [*prepare(PYTHONS[-1], tmp_path), "mixed"], "--budget", "3%", "--kernel", source))


def test_python_as_an_ordinary_user(user):
    command = [*prepare(PYTHONS[0], user.folder), "mixed"]
    check_mixed(record(user.folder, command, "--budget", "3%", weft=user.weft, **user.options))


def test_why_names_the_function_that_held_the_gil(script, tmp_path):
    trace = record(tmp_path, [*script, "contend"], "--budget", "3%", "--waits", "--locks", "--keep",
                   "PyEval_RestoreThread")
    slowest = trace.json("why", "PyEval_RestoreThread")["calls"][0]
    cause = slowest["causes"][0]
    assert is_woven(" < ".join(cause["stack"]), "contend", "hog")
    assert f"hog (scripted.py:{line_of('def hog')})" in slowest["summary"] and "the GIL" in slowest["summary"]
    gil = next(lock for lock in trace.json("locks")["locks"] if lock["kind"] == "gil")
    assert gil["name"] == "the GIL"


def test_short_lived_functions_do_not_take_each_others_names(script, tmp_path):
    trace = record(tmp_path, [*script, "churn"], "--waits", "-N", "*")
    stacks = trace.rows("select stack from waits where duration_ns > 25e6 and stack like '%job_%' order by start_ns")
    names = [re.search(r"job_\d+", stack)[0] for stack, in stacks]
    assert names and names == sorted(set(names))


def test_python_ends_while_its_daemon_threads_wait(tmp_path):
    command = [*prepare(PYTHONS[0], tmp_path), "abandon"]
    record(tmp_path, ["sh", "-ec", 'for i in 1 2 3 4 5 6 7 8; do "$@"; done', "sh", *command], "--waits", "-N", "*")


@may_attach
def test_attaching_to_python(tmp_path):
    with started([*prepare(PYTHONS[0], tmp_path), "linger"]) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process.pid, tmp_path / "trace", "--budget", "3%", "--duration", "500ms") as weft:
            assert weft.wait(TIME_LIMIT_S) == 0
        assert process.poll() is None
    assert Trace(tmp_path / "trace").json("report")["functions"][0]["name"] == "planted"


def test_an_unknown_python_gets_native_frames_and_a_notice(tmp_path):
    source = tmp_path / "python.c"
    source.write_text("const unsigned long Py_Version = 0x036300f0; char _PyRuntime[4096];\n"
                      "__attribute__((noipa)) void _PyEval_EvalFrameDefault(void) {\n"
                      "for (volatile int i = 0; i < 100000000; i++); }\n"
                      "void PyEval_EvalFrameEx(void) {} int main(void) { _PyEval_EvalFrameDefault(); return 0; }\n")
    run(["gcc", "-O2", "-rdynamic", source, "-o", tmp_path / "python"])
    trace = record(tmp_path, ["./python"], "--budget", "3%")
    assert "3.99" in trace.recording.stderr and "native" in trace.recording.stderr
    assert trace.json("report")["functions"][0]["name"] == "_PyEval_EvalFrameDefault"


def record_node(folder, *flags):
    trace = record(folder, ["node", *flags, PROGRAMS / "scripted.js"], "--budget", "3%", "--waits")
    for process in trace.json("info")["processes"]:
        Path(f"/tmp/perf-{process['pid']}.map").unlink(missing_ok=True)
    return trace


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"], ids=["perf-map", "jitdump"])
def test_node(flag, tmp_path):
    trace = record_node(tmp_path, flag, "--interpreted-frames-native-stack")
    leader = trace.json("report")["functions"][0]
    assert (leader["name"], Path(leader["file"]).name, leader["line"]) == ("planted", "scripted.js", 1)
    stacks = [stack for stack, in trace.rows("select stack from samples where function = 'planted'")]
    assert sum(is_woven(stack, "planted", "outer", "node::Start") for stack in stacks) > 0.9 * len(stacks)
    assert trace.rows("select 1 from waits where stack like '%AtomicsWait% nap < outer %'")


def test_node_without_a_map_is_told_how_to_write_one(tmp_path):
    assert "--perf-basic-prof" in record_node(tmp_path).recording.stderr


@pytest.mark.parametrize("text, inner", [
    ("@1 10 outer\n@2 b inner\n", "inner"),
    ("0x@1 0x10 outer\r\n\r\n0x@2 0xb inner\r\n", "inner"),
    ("@2 b replaced\nnonsense\n@1 10 outer\n@2 b it's <b>\"odd\"; =1\n", "it's <b>\"odd\"; =1")],
    ids=["plain", "untidy", "reused"])
def test_perf_map(text, inner, programs, tmp_path):
    trace = record(tmp_path, [programs("generator.c"), text], "--sample", "1000", "--waits")
    Path(trace.recording.stdout.strip()).unlink()
    (stack, count), *_ = trace.rows("select stack, count(*) from samples group by 1 order by 2 desc")
    assert stack.startswith(f"{inner} < outer < main") and count > 10
    assert trace.rows("select count(*) from waits where stack like '%usleep < outer < main%'") == [(1,)]


def test_a_perf_map_that_is_written_anew_and_longer(programs, tmp_path):
    maps = "@2 b first\n", "@2 b second\n@1 10 outer\n"
    trace = record(tmp_path, [programs("generator.c"), *maps], "--sample", "1000")
    Path(trace.recording.stdout.strip()).unlink()
    assert trace.functions()["second"]["samples"] > 10
