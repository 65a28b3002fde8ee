"""Programs that generate, move or change code, or map memory where they please."""

import signal

import pytest
from harness import WEFT, Trace, may_attach, one_line, record_unchanged, run, started
from live import attached, children_of, code_of, mappings

ROUND = 1000
MOVES = ["move", "move-part", "move-to-file"]
BOTH = ["-L", "vacancy", "-L", "libm[.-]*"]


@pytest.fixture(scope="module")
def mapper(programs):
    # Each function gets a page to itself, so that a part of the code can be moved.
    return programs("mapper.c", "-no-pie", "-falign-functions=4096", "-ldl")


def needs_gs_instructions(mapper):
    if run([mapper, "generate-gs"], None).returncode == 128 + signal.SIGILL:
        pytest.skip("programs cannot set the GS base here")


@pytest.mark.parametrize("how, cause", [
    *[(how, "register by which probes find their thread")
      for how in ("generate-gs", "generate-gs-large", "generate-gs-hidden")],
    *[(how, "where weft had memory") for how in ("fixed", "no-replace", "remap", "unmap", "protect")],
    ("hook", "changes its own code"),
    ("drop-code", "changes its own code"),
])
def test_weft_steps_aside_in_time(how, cause, mapper, tmp_path):
    if "gs" in how:
        needs_gs_instructions(mapper)
    trace = record_unchanged(tmp_path, [mapper, how])
    info = trace.json("info")
    notice, = info["notices"]
    assert "mapper was restored and ran on untraced" in notice and cause in notice
    assert trace.calls()["work"] == ROUND and not info["complete"]


def test_harmless_generated_code_changes_nothing(mapper, tmp_path):
    trace = record_unchanged(tmp_path, [mapper, "generate"])
    assert trace.calls()["work"] == 2 * ROUND and trace.json("info")["complete"]


def go_on(process):
    process.stdin.write("\n")
    process.stdin.flush()


def run_to_pause(process):
    """Returns what it printed."""
    lines = []
    while (line := process.stdout.readline()) != "ready\n":
        assert line
        lines.append(line)
    return lines


@may_attach
def test_generated_code_is_checked_before_attaching(mapper, tmp_path):
    needs_gs_instructions(mapper)
    with started([mapper, "generate-gs-for-later"], stdin=-1) as process:
        first = run_to_pause(process)
        one_line(run([WEFT, "record", "-p", process.pid], 125, cwd=tmp_path), "generated", "register")
        assert [process.communicate("\n")[0]] == first


@may_attach
@pytest.mark.parametrize("how", MOVES)
def test_attaching_to_moved_code(how, mapper, tmp_path):
    with started([mapper, how], stdin=-1) as process:
        first = run_to_pause(process)
        before = code_of(process.pid)
        with attached(process.pid, tmp_path / "trace") as weft:
            go_on(process)
            assert run_to_pause(process) == first
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
        assert code_of(process.pid) == before
        assert [process.communicate("\n")[0]] == first
    trace = Trace(tmp_path / "trace")
    assert trace.calls()["work"] == ROUND and trace.json("info")["complete"]


@pytest.mark.parametrize("how", MOVES)
def test_code_that_moves_while_traced_is_restored(how, mapper, tmp_path):
    with started([WEFT, "record", "-o", tmp_path / "trace", mapper, how], stdin=-1) as weft:
        first = run_to_pause(weft)
        go_on(weft)
        assert run_to_pause(weft) == first
        pid, = children_of(weft.pid)
        weft.send_signal(signal.SIGHUP)
        weft.send_signal(signal.SIGINT)
        assert weft.wait() == 0
        assert not any("/memfd:weft" in row for row in mappings(pid))
        assert [weft.communicate("\n")[0]] == first
    trace = Trace(tmp_path / "trace")
    assert trace.calls()["work"] == 2 * ROUND and trace.json("info")["complete"]


@pytest.fixture(scope="module")
def vacancy(programs):
    return programs("vacancy.c", "-no-pie", "-Wl,--section-start=.high=0x1000000")


@pytest.mark.parametrize("how, flags", [("data", BOTH), ("between", [])])
def test_data_is_not_taken_for_patched_code(how, flags, vacancy, tmp_path):
    trace = record_unchanged(tmp_path, [vacancy, how], *flags)
    assert trace.json("info")["notices"] == []
    calls = trace.calls()
    assert (calls["high"], calls["work"]) == (1, 2)


def test_code_generated_where_a_library_was_is_left_alone(vacancy, tmp_path):
    with started([WEFT, "record", "-o", tmp_path / "trace", *BOTH, vacancy, "code"], stdin=-1) as weft:
        run_to_pause(weft)
        weft.send_signal(signal.SIGHUP)
        weft.send_signal(signal.SIGINT)
        assert weft.wait() == 0
        assert weft.communicate("\n")[0] == "0 changed\n"
