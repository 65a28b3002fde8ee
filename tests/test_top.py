"""weft top, in a pipe and on a terminal."""

import fcntl
import json
import os
import signal
import statistics
import termios
from collections import Counter

import pytest
from harness import WEFT, may_attach, run, started, wait_until
from live import busy_process, code_of


def objects_in(text):
    decoder = json.JSONDecoder()
    while text := text.lstrip():
        value, end = decoder.raw_decode(text)
        text = text[end:]
        yield value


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


def test_counted_calls_fall_into_the_right_table(programs):
    output = run([WEFT, "top", "--json", "--interval", "1ms", "--budget", "25%", "--", programs("paced.c")]).stdout
    tables = [{row["name"]: row for row in table["functions"]} for table in objects_in(output)]
    errors = [abs(row["calls"] / rows["beat"]["calls"] / 100 - 1) for rows in tables for row in rows.values()
              if "beat" in rows and row["name"].startswith("tick") and row["demoted"] == "counted"]
    if len(errors) < 10:
        pytest.skip("on this machine the budget left no function counted")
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
