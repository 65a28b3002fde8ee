"""weft top, in a pipe and on a terminal."""

import fcntl
import json
import os
import signal
import statistics
import termios
import time
from collections import Counter
from contextlib import closing

import pytest
from consumers import objects_in
from harness import TIME_LIMIT_S, WEFT, may_attach, run, started, wait_until
from live import busy_process, code_of


def test_tables_add_up(programs, tmp_path):
    output = run([WEFT, "top", "--json", "--interval", "1ms", "--sort", "calls", "--", "sh", "-c",
                  f"for i in 1 2 3 4 5 6; do {programs('requests.c')} 100000 5; done >/dev/null; exit 3"],
                 cwd=tmp_path).stdout
    tables, calls = list(objects_in(output)), Counter()
    for table in tables:
        counts = [row["calls"] for row in table["functions"]]
        assert counts == sorted(counts, reverse=True)
        for row in table["functions"]:
            calls[row["name"]] += row["calls"]
            assert row["calls_per_second"] == pytest.approx(row["calls"] * 1e9 / table["interval_ns"], abs=1)
            assert row["name"] != "fetch" or 1_000_000 <= row["p50_ns"] <= row["max_ns"]
    assert len(tables) > 1 and (calls["handle"], calls["fetch"]) == (600_000, 300)
    assert not list(tmp_path.iterdir())


def test_tables_add_up_in_a_pipe_that_is_read_late(programs, tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b" " * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
    # It sleeps long enough for several tables to fall due.
    script = f"for i in $(seq 24); do {programs('requests.c')} 1000 5; done >/dev/null; : >ended"
    with started([WEFT, "top", "--json", "--interval", "1ms", "--", "sh", "-c", script], stdout=writer,
                 cwd=tmp_path) as top, open(reader) as output:
        os.close(writer)
        wait_until((tmp_path / "ended").exists)
        tables = list(objects_in(output.read()))
        assert top.wait() == 0
    calls = Counter()
    for table in tables:
        calls.update({row["name"]: row["calls"] for row in table["functions"] if row["name"] in ("handle", "fetch")})
    assert calls == {"handle": 24_000, "fetch": 1200}


def tables_under_a_budget(*command):
    """Each table's rows, as they come. The command runs until its stdin closes."""
    with started([WEFT, "top", "--json", "--interval", "1ms", "--budget", "90%", "--", *command], stdin=-1) as top:
        deadline, text = time.monotonic() + TIME_LIMIT_S, ""
        for line in top.stdout:
            assert time.monotonic() < deadline
            text += line
            if line == "}\n":
                yield {row["name"]: row for row in json.loads(text)["functions"]}
                text = ""
        pytest.fail(top.stderr.read())


def test_counted_calls_fall_into_the_right_table(programs):
    errors = []
    with closing(tables_under_a_budget(programs("paced.c"))) as tables:
        while len(errors) < 9:
            rows = next(tables)
            counted = [row["calls"] for name, row in rows.items() if "tick" in name and row["demoted"] == "counted"]
            # A table's edges may fall inside a beat.
            if counted and rows.get("beat", {"calls": 0})["calls"] >= 30:
                errors.append(abs(statistics.median(counted) / rows["beat"]["calls"] / 100 - 1))
    assert statistics.median(errors) < 0.1


@may_attach
@pytest.mark.parametrize("way", [b"q", b"\x03", signal.SIGTERM], ids=["q", "ctrl-c", "sigterm"])
def test_leaving_restores_the_process_and_the_terminal(way, programs):
    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    settings, screen = termios.tcgetattr(theirs), bytearray()

    def shows(text):
        try:
            screen.extend(os.read(ours, 1 << 16))
        except BlockingIOError:
            pass
        return text in screen

    with busy_process([programs("busy.c")]) as busy:
        before = code_of(busy.pid)
        with started([WEFT, "top", "-F", "once", "--interval", "1ms", "-p", busy.pid], stdin=theirs, stdout=theirs,
                     env={**os.environ, "TERM": "xterm"}, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY)) as top:
            wait_until(lambda: shows(b"once"))
            assert termios.tcgetattr(theirs) != settings and code_of(busy.pid) != before
            os.write(ours, b"9")
            wait_until(lambda: shows(b"By p99"))
            os.write(ours, way) if isinstance(way, bytes) else top.send_signal(way)
            wait_until(lambda: shows(b"\x1b[?1049l"))
            assert top.wait() == 0
        assert code_of(busy.pid) == before and termios.tcgetattr(theirs) == settings
    os.close(ours)
    os.close(theirs)
