"""The ways to record less: --count, --under and --min-duration."""

import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import (LUA_WORK, SQLITE_WORK, TIME_LIMIT_S, Trace, may_attach, one_line, read, record, record_unchanged,
                     wait_until)
from live import attached, busy_process, code_of


def test_count_has_no_times(sample, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("sample.c", "-g")], "--count")
    assert trace.calls() == sample.calls() and trace.json("info")["counts_only"]
    leaf = trace.functions()["leaf"]
    assert [leaf[key] for key in ("total_ns", "self_ns", "p50_ns", "max_ns")] == [None] * 4
    assert trace.calls("--thread", "renderer") == {"worker": 1, "render": 30, "leaf": 30}
    for command in (["tree"], ["replay"], ["report", "--under", "main"], ["report", "--histogram", "leaf"]):
        one_line(read(*command, trace.path, status=1), "--count")


def test_count_is_exact_amid_threads_and_signals(programs, tmp_path):
    calls = record_unchanged(tmp_path, [programs("busy.c"), 3000], "--count").calls()
    assert calls["checksum"] == calls["once"] + 1 > 6000
    assert calls["forward"] == calls["pick"] == 1000 * calls["checksum"] + calls["on_timer"]


@pytest.mark.parametrize("root", ["parse", "recurse", "worker", "leaf", "re*"])
def test_under_records_what_a_reader_would_keep(root, sample, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("sample.c", "-g")], "--under", root)
    assert trace.stacks() == sample.stacks("--under", root)
    assert trace.json("info")["calls"] == sum(trace.calls().values())


def test_under_reaches_the_runtime_by_name_only(programs, tmp_path):
    command = [programs("requests.c"), 10, 5]
    trace = record_unchanged(tmp_path, command, "--under", "usleep", "--under", "pars*", "--under", "put*")
    assert trace.calls() == {"usleep": 50, "parse": 5020}
    assert "'put*' matches no function; close names: put" in trace.recording.stderr


def test_under_survives_jumps_out_of_the_root(tmp_path):
    command = ["lua5.4", "-e", LUA_WORK.format(3)]
    expected = record(tmp_path, command).calls("--under", "lua_error")
    calls = record_unchanged(tmp_path, command, "--under", "lua_error").calls()
    assert calls == expected and calls["lua_error"] == 3


def test_under_follows_fibers(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("fibers.c")], "--under", "yield")
    assert trace.stacks() == {"yield": 100, "yield;switch_to": 100, "yield;step": 98}


def test_under_follows_goroutines(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("stress")], "--under", "main.survive", "--under", "main.descend")
    calls = trace.calls("-F", "main.*")
    assert calls["main.survive"] == 2400 and calls["main.load"] == 1200 and not calls["main.work"]
    assert calls["main.descend"] == 8 * sum(i * 5 % 700 + 1 for i in range(300))
    # The millions of calls outside the roots wrote nothing.
    assert trace.json("info")["calls"] < 2 * calls["main.descend"] + 100_000


def test_under_ends_although_the_root_came_before_any_goroutine(go, tmp_path):
    root = "runtime.(*mheap).alloc"
    trace = record_unchanged(tmp_path, [go.build("stress")], "--under", root)
    assert trace.json("info")["calls"] < 2 * trace.calls()[root] + 100_000 and trace.calls()[root] > 0


def test_min_duration_keeps_totals(programs, tmp_path):
    command = [programs("requests.c"), 200_000, 1000]
    whole = record(tmp_path, command)
    expected, size = whole.calls(), whole.path.stat().st_size
    trace = record_unchanged(tmp_path, command, "--min-duration", "900us")
    assert trace.calls() == expected and trace.path.stat().st_size < size / 4
    exits = [event for event in trace.json("replay")["events"] if event["type"] == "exit"]
    assert min(event["duration_ns"] for event in exits) >= 900_000
    assert Counter(event["name"] for event in exits)["fetch"] == 50
    rows = trace.functions()
    assert rows["parse"]["p50_ns"] < 1000 and rows["handle"]["max_ns"] >= 50_000_000
    selves = sum(rows[name]["self_ns"] for name in ("serve", "handle", "slow_path", "fetch", "parse"))
    assert selves == pytest.approx(rows["serve"]["total_ns"], rel=0.02)
    assert "left out here" in (caveat := read("tree", trace.path).stderr) and "any calls" not in caveat
    assert "weft: any calls under 900 us are left out" in read("replay", "--limit", "6", trace.path).stderr


@pytest.mark.parametrize("least", ["100ns", "10us", "100s"])
def test_min_duration_on_a_real_program(least, tmp_path):
    """It has tail calls, recursion and longjmp, and leaves of every length."""
    command = ["sqlite3", ":memory:", SQLITE_WORK.format(20_000)]
    expected = record(tmp_path, command).calls()
    trace = record_unchanged(tmp_path, command, "--min-duration", least)
    assert trace.calls() == expected
    rows = trace.json("report")["functions"]
    assert all(row["self_ns"] <= row["total_ns"] for row in rows if row["name"].startswith("sqlite3"))
    assert sum(row["self_ns"] for row in rows) == pytest.approx(max(row["total_ns"] for row in rows), rel=0.02)


def test_count_with_goroutines(go, tmp_path):
    calls = record_unchanged(tmp_path, [go.build("stress")], "--count", "-L", "*").calls()
    assert (calls["main.choose"], calls["main.quit"], calls["main.await"]) == (2400 * 2001, 2400, 1)


def cpu_ticks_of(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


@may_attach
@pytest.mark.parametrize("flags", [["--count"], ["--budget", "1%", "-L", "*"], ["--under", "once"],
                                   ["--flight", "1M"], ["--min-duration", "5us"]], ids=lambda flags: flags[0])
def test_attached_process_is_restored(flags, programs, tmp_path):
    trace = Trace(tmp_path / "trace")
    with busy_process([programs("busy.c")]) as busy:
        before = code_of(busy.pid)
        for _ in range(3):
            with attached(busy.pid, trace.path, *flags) as weft:
                enough = cpu_ticks_of(busy.pid) + 15
                wait_until(lambda: cpu_ticks_of(busy.pid) >= enough)
                weft.send_signal(signal.SIGINT)
                assert weft.wait(TIME_LIMIT_S) == 0
            assert code_of(busy.pid) == before
    assert trace.functions()["forward"]["seen_calls"] > 0


@pytest.mark.parametrize("flags, word", [
    (["--count", "--precise"], "no times"), (["--count", "--under", "f"], "--under"), (["--budget", "0"], "zero"),
    (["--budget", "fast"], "percentage"), (["--trigger", "f>1ms"], "--flight"), (["--flight", "1K"], "256K"),
    (["--flight", "1M", "--trigger", "f"], "GLOB>TIME"), (["--keep", "f"], "--budget"),
    (["--cgo", "--min-duration", "1us"], "--cgo"),
], ids=str)
def test_wrong_usage(flags, word, tmp_path):
    one_line(record(tmp_path, ["true"], *flags, status=2).recording, word)
