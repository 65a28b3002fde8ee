"""Go programs behave the same when traced, and their calls are counted and nested rightly."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from golang import SOURCES
from harness import WEFT, Trace, ending_in, may_attach, read, record, record_unchanged, run, started
from live import busy_process, code_of

STRIPPED = "-ldflags=-s -w"
ALL = ("-L", "*")
STRESS_CALLS = {"main.work": 8, "main.quit": 2400, "main.survive": 2400, "main.load": 1200, "main.await": 1,
                "main.choose": 2400 * 2001, "main.descend": 8 * sum(i * 5 % 700 + 1 for i in range(300))}


def check_calls(trace, expected, *flags):
    calls = trace.calls(*flags)
    assert {name: calls[name] for name in expected} == expected


def check_stacks(trace, expected, *flags):
    stacks = trace.stacks(*flags)
    assert {suffix: ending_in(stacks, suffix) for suffix in expected} == expected


@pytest.mark.parametrize("flags", [(), ALL], ids=["default", "runtime"])
@pytest.mark.parametrize("name", sorted(path.parent.name for path in SOURCES.glob("*/case.json")))
def test_case(go, name, flags, tmp_path):
    case = json.loads((SOURCES / name / "case.json").read_text())
    trace = record_unchanged(tmp_path, [go.build(name, *[STRIPPED] * (name == "strip"))], *flags)
    check_calls(trace, case["calls"])
    check_stacks(trace, case["stacks"], "-N", "runtime.*")
    assert trace.json("info")["complete"]
    assert any(name.startswith("runtime.") for name in trace.calls()) == bool(flags)


@pytest.mark.parametrize("build, flags", [
    ((), ()), ((STRIPPED,), ALL), (("-buildmode=pie", STRIPPED), ALL), (("-ldflags=-linkmode=external",), ALL),
    (("-buildmode=pie", "-ldflags=-linkmode=external -s -w"), ("--precise",)), (("-gcflags=-N -l",), ()),
    ((), ("--goroutine", "main.work", "--goroutine", "main.quit", "--goroutine", "main.main.*", *ALL)),
], ids=["plain", "stripped", "pie", "external", "external-pie", "unoptimised", "chosen"])
def test_everything_at_once(go, build, flags, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("stress", *build)], *flags)
    check_calls(trace, STRESS_CALLS)
    check_stacks(trace, {"main.work;main.choose": 2400 * 2001, "main.work;main.descend": 2400,
                         "main.work;main.survive;main.load": 1200}, "-F", "main.*")
    functions = trace.functions("-F", "main.*")
    unwound = {name: functions[name]["unwound"] for name in ("main.quit", "main.load", "main.work", "main.descend")}
    assert unwound == {"main.quit": 2400, "main.load": 1200, "main.work": 0, "main.descend": 0}


def test_unoptimised_runtime(newest_go, tmp_path):
    check_calls(record_unchanged(tmp_path, [newest_go.build("stress", "-gcflags=all=-N -l")]), STRESS_CALLS)


@pytest.mark.parametrize("attempt", range(6))
def test_race_detector_build(newest_go, attempt, tmp_path):
    # It calls C on the system stack, which lies above or below the goroutine's by chance.
    trace = record_unchanged(tmp_path, [newest_go.build("panic", "-race")])
    check_stacks(trace, {"main.main;main.attempt;main.middle;main.inner": 300})


@pytest.mark.parametrize("flags", [(), ALL, ("--clock", "kernel")], ids=["default", "runtime", "kernel-clock"])
def test_one_stack_runs_through_go_and_c(go, flags, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("crossing")], *flags)
    names = ("main.main", "main.attempt", "main.goDown", "main.grow", "main.after", "c_down", "c_after", "c_thread")
    only = [word for name in names for word in ("-F", name)]
    down = "c_down;main.goDown"
    check_stacks(trace, {f"main.main;main.attempt;{down};{down};{down};main.grow": 6, "main.main;main.after": 6,
                         "main.main;main.attempt;c_down;c_after": 3, f"c_thread;{down};{down};main.grow": 3,
                         "c_thread;c_down;c_after": 3}, *only)
    assert trace.functions()["c_down"]["unwound"] == 9
    assert trace.calls("--goroutine", "main.main")["main.goDown"] == 18


def test_coroutines_have_their_own_stacks(go, tmp_path):
    if go.release < 23:
        pytest.skip("iter.Pull came with Go 1.23")
    trace = record_unchanged(tmp_path, [go.build("iterate")])
    check_stacks(trace, {"main.main;main.consume": 100, "main.squares;main.produce": 100, "main.main;main.squares": 0},
                 "-F", "main.*")
    main, = trace.json("goroutines", "--goroutine", "1")["goroutines"]
    assert {wait["reason"]: wait["count"] for wait in main["blocked"]}["coroutine"] == 101


@pytest.mark.parametrize("way", ["load", "store", "divide", "index", "panic"])
def test_tracebacks_are_identical(go, way, tmp_path):
    def traceback(text):
        # Arguments that were in registers are printed from whatever the stack held.
        return re.sub(r"\(.*0x.*\)$", "", text.split("weft: ")[0], flags=re.M)

    command = [go.build("crash"), way]
    untraced = traceback(run(command, 2).stderr)
    assert "main.fail" in untraced and "+0x" in untraced
    assert traceback(record(tmp_path, command, *ALL, status=2).recording.stderr) == untraced


def test_tight_loops_are_preempted_profiled_and_counted(go, go_tools, tmp_path):
    loops = {"main.spin", "main.main.func1"}
    functions = {"main.spin", "main.leaf", "main.idle"}
    signalled, profiled = set(), set()
    # Where signals land is chance, so this goes on until they have landed everywhere. Every run must be right.
    for _ in range(50):
        trace = record(tmp_path, [go.build("spin"), "cpu.prof"])
        check_calls(trace, {"main.leaf": int(trace.recording.stdout), "main.idle": 1})
        rows = [row for row in trace.json("gc")["goroutines"] if row["function"] in loops]
        # Go sends more signals while the first is taking effect. But none that finds a loop may fail to preempt it.
        assert [place for row in rows for place in row["blocked_in"] if place["name"] in functions] == []
        top = go_tools.run("tool", "pprof", "-top", "-symbolize=none", "-nodefraction=0", tmp_path / "cpu.prof")
        assert "ExternalCode" not in top
        signalled |= {row["function"] for row in rows if row["signals"]}
        profiled |= functions & set(top.split())
        if (signalled, profiled) == (loops, functions):
            break
    assert (signalled, profiled) == (loops, functions)


def test_gofmt_and_the_compiler(go, tmp_path):
    package = go.path("GOROOT") / "src" / "unicode"
    trace = record_unchanged(tmp_path, [Path(go.command).with_name("gofmt"), package], *ALL)
    assert trace.json("info")["complete"] and trace.calls()["runtime.main"] == 1

    sources = [path for path in package.glob("*.go") if not path.name.endswith("_test.go")]
    command = [go.path("GOTOOLDIR") / "compile", "-c=4", "-p", "unicode", "-std", "-o", "out.o", *sorted(sources)]
    run(command, cwd=tmp_path)
    untraced = (tmp_path / "out.o").read_bytes()
    (tmp_path / "out.o").unlink()
    trace = record(tmp_path, command, *ALL)
    info = trace.json("info")
    assert (tmp_path / "out.o").read_bytes() == untraced
    assert info["complete"] and info["functions_traced"] >= 0.998 * info["functions_selected"] > 8000
    assert not info["notices"]


def test_fips_self_check_passes(go, tmp_path):
    if go.release < 24:
        pytest.skip("the FIPS module came with Go 1.24")
    trace = record(tmp_path, [go.build("server")], *ALL, env={**os.environ, "GODEBUG": "fips140=on"})
    assert trace.recording.stdout.startswith("ready")
    assert any("FIPS" in row["reason"] for row in trace.json("info")["skipped"])


def altered(program, folder, old, new):
    copy = folder / "altered"
    copy.write_bytes(program.read_bytes().replace(old, new))
    copy.chmod(0o755)
    return copy


def check_states_are_unknown(trace):
    result = trace.json("goroutines")
    rows = result["goroutines"] + result["groups"]
    assert {(row["runnable_ns"], row["blocked_ns"]) for row in rows} == {(None, None)}
    detail = trace.text("goroutines", "--goroutine", "1")
    assert "  Running   " in detail and "  Runnable  " not in detail and "  Blocked   " not in detail


def test_unknown_release_keeps_calls_and_says_what_is_off(go, tmp_path):
    program = altered(go.build("panic"), tmp_path, b"go1.%d" % go.release, b"go1.99")
    trace = record_unchanged(tmp_path, [program])
    assert "go1.99" in trace.recording.stderr and "not start functions" in trace.recording.stderr
    check_stacks(trace, {"main.main;main.finished": 300})
    assert trace.json("gc")["cycles"] == []
    check_states_are_unknown(trace)


@may_attach
def test_attaching_to_an_unknown_release_claims_no_states(go, tmp_path):
    with started([altered(go.build("idle"), tmp_path, b"go1.%d" % go.release, b"go1.99")]) as process:
        process.stdout.readline()
        run([WEFT, "record", "-o", tmp_path / "test.trace", "-p", process.pid, "--duration", "10ms"])
    # No probe would say when a state ends, so one that was seen on attaching must not be taken to last.
    trace = Trace(tmp_path / "test.trace")
    assert any("go1.99" in notice for notice in trace.json("info")["notices"])
    assert [row for row in trace.json("goroutines")["goroutines"] if row["blocked_ns"] is not None] == []


def with_module_shifted(program, folder, word):
    """A copy whose runtime.moduledata has gained a word at this place, as in a later release. It cannot run."""
    address, size = re.search(r"(\w+) (\w+) \w runtime.firstmoduledata", run(["nm", "-S", program]).stdout).groups()
    segments = re.findall(r"LOAD +(\w+) (\w+)", run(["readelf", "-lW", program]).stdout)
    offset, start = (int(number, 16) for number in segments[-1])
    module = int(address, 16) - start + offset
    place, end = module + 8 * word, module + int(size, 16)
    data = program.read_bytes()
    (folder / "shifted").write_bytes(data[:place] + bytes(8) + data[place:end - 8] + data[end:])
    return folder / "shifted"


@pytest.mark.parametrize("word, is_understood", [(20, False), (21, False), (30, True), (38, True)])
def test_a_shifted_module_is_understood_or_refused(go, word, is_understood, tmp_path):
    listing = read("list", "--json", with_module_shifted(go.build("panic"), tmp_path, word))
    inner, = (row for row in json.loads(listing.stdout)["functions"] if row["name"] == "main.inner")
    assert inner["traceable"] == is_understood


def test_unknown_layout_leaves_the_program_alone(go, tmp_path):
    trace = record_unchanged(tmp_path, [altered(go.build("panic"), tmp_path, b"\x04goid", b"\x04GOID")])
    assert "layout of its goroutines" in trace.recording.stderr and not trace.calls()


def test_list_has_sources_without_symbols(go):
    rows = json.loads(read("list", "--json", go.build("strip", STRIPPED)).stdout)["functions"]
    weight, = (row for row in rows if row["name"] == "main.weight")
    assert weight["traceable"] and weight["file"].endswith("strip/main.go") and weight["line"] == 20
    assert [row["name"] for row in rows].count("runtime.asmcgocall") == 1


@may_attach
def test_attach_to_a_busy_server(go, tmp_path):
    path = tmp_path / "test.trace"
    with busy_process([go.build("server", STRIPPED)]) as server:
        before = code_of(server.pid)
        for cycle in range(int(os.environ.get("WEFT_CYCLES", 12))):
            flags = [ALL, (), ("--goroutine", "main.cruncher")][cycle % 3]
            run([WEFT, "record", "-o", path, "-p", server.pid, "--duration", "30ms", *flags])
        run([WEFT, "record", "-o", path, "-p", server.pid, "--duration", "500ms", "-N", "main.mix"])
        assert code_of(server.pid) == before
    trace = Trace(path)
    goroutines = trace.json("goroutines")["goroutines"]
    sleeper, = (row for row in goroutines if row["function"] == "main.sleeper")
    assert sleeper["labels"] == {"role": "idle"} and sleeper["blocked"][0]["reason"] == "chan receive"
    assert sleeper["blocked_ns"] > 400_000_000 and sleeper["start_ns"] is None
    assert [row["function"] for row in goroutines].count("main.cruncher") == 3
    assert trace.calls("--goroutine", "main.cruncher").keys() == {"main.compute"}


def test_damaged_tables_do_no_harm(go, tmp_path):
    program = go.build("strip", STRIPPED)
    data, generator = program.read_bytes(), random.Random(1)
    sections = re.findall(r"\.(?:gopclntab|noptrdata|rodata|go\.\w+) +\w+ +\w+ (\w+) (\w+)",
                          run(["readelf", "-SW", program]).stdout)
    assert len(sections) >= 4
    for start, size in ((int(start, 16), int(size, 16)) for start, size in sections):
        for rate in (0.0005, 0.02):
            damaged = bytearray(data)
            for _ in range(int(size * rate) + 1):
                damaged[start + generator.randrange(size)] = generator.choice([0, 1, 0x7f, 0xff])
            (tmp_path / "damaged").write_bytes(damaged)
            assert "functions can be traced" in read("list", "--limit", "3000", tmp_path / "damaged").stdout


def test_a_plugin_shares_its_hosts_goroutines(go, tmp_path):
    command = [go.build("host", "-ldflags=-linkmode=external"), go.build("plugin", "-buildmode=plugin")]
    trace = record_unchanged(tmp_path, command, "--goroutine", "*.worker")
    deep = trace.functions()["weft/tests/plugin.deep"]
    assert (deep["calls"], deep["unwound"]) == (3000, 0)
    assert len(trace.json("gc")["cycles"]) == 6 and not trace.json("info")["notices"]


@may_attach
def test_attach_to_a_process_that_does_nothing(go, tmp_path):
    with started([go.build("idle")]) as process:
        process.stdout.readline()
        run([WEFT, "record", "-o", tmp_path / "test.trace", "-p", process.pid, "--duration", "300ms"])
    rows = {row["function"]: row for row in Trace(tmp_path / "test.trace").json("goroutines")["goroutines"]}
    assert rows["runtime.main"]["blocked_ns"] > 250e6 and rows["main.inC"]["running_ns"] > 250e6
