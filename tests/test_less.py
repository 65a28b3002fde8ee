"""The ways to record less: --count, --under, --min-duration and --budget."""

import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import (TIME_LIMIT_S, WEFT, Trace, may_attach, one_line, read, record, record_unchanged, run, started,
                     wait_until)
from live import attached, busy_process, code_of

LUA = """local n = 0 for round = 1, {} do
    local t = {{}} for i = 1, 2e4 do t[i] = tostring(i * 7919 % 10007) end
    table.sort(t) n = n + #table.concat(t) + select('#', pcall(error, round))
end print(n)"""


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
    command = ["lua5.4", "-e", LUA.format(3)]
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


def test_budget_marks_what_it_gave_up(tmp_path):
    command = ["lua5.4", "-e", LUA.format(30)]
    # What the interpreter does inside these depends on its random seed.
    api = ("-F", "lua_*", "-F", "luaL_*")
    truth = record(tmp_path, command, "--count").calls(*api)
    trace = record_unchanged(tmp_path, command, "--budget", "5%")
    rows = trace.functions(*api)
    assert "demoted" in trace.recording.stderr and trace.json("info")["demotions"]
    assert "unpatched" in {row["demoted"] for row in rows.values()}
    for name, row in rows.items():
        assert row["calls"] == (None if row["demoted"] == "unpatched" else truth[name])
        assert row["timed_calls"] <= row["seen_calls"] <= truth[name]
        assert row["demoted"] or row["timed_calls"] == truth[name]
    assert rows["lua_error"]["calls"] == 30 and not rows["lua_pcallk"]["demoted"]
    assert re.search(r"unpatched after [\d,]+ calls", trace.text("report"))


def test_budget_silences_a_cold_part_with_its_function(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("split.c")], "--budget", "5%")
    rows = trace.functions()
    assert rows["split"]["demoted"] and trace.json("info")["events"] < 2 * rows["split"]["timed_calls"] + 1e6
    assert rows["nap"]["total_ns"] >= 20e6 and not rows["nap"]["estimated"]


def info_so_far(trace):
    return run([WEFT, "info", trace.path], None).stdout


def test_budget_tells_of_a_demotion_that_a_program_starts_with(programs, tmp_path):
    trace, held = Trace(tmp_path / "trace"), programs("held.c")
    command = ["sh", "-c", f"{held}; {held} 1000"]
    with started([WEFT, "record", "-o", trace.path, "--budget", "1%", "--", *command], cwd=tmp_path) as weft:
        # The first process cannot be demoted, and the second is from its start.
        wait_until(lambda: "the budget is not kept" in info_so_far(trace))
        (tmp_path / "first").touch()
        counts, _ = weft.communicate(timeout=TIME_LIMIT_S)
    tiny = trace.functions()["tiny"]
    assert tiny["demoted"]
    assert tiny["calls"] == (None if tiny["demoted"] == "unpatched" else sum(map(int, counts.split())))


def test_budget_tries_a_failed_demotion_again(programs, tmp_path):
    trace = Trace(tmp_path / "trace")
    command = [programs("held.c"), "again"]
    with started([WEFT, "record", "-o", trace.path, "--budget", "1%", "--", *command], cwd=tmp_path) as weft:
        wait_until(lambda: "the budget is not kept" in info_so_far(trace))
        (tmp_path / "first").touch()
        wait_until(lambda: "Demoted" in info_so_far(trace))
        (tmp_path / "second").touch()
        assert weft.wait(TIME_LIMIT_S) == 0
    assert trace.functions()["tiny"]["demoted"]


def test_budget_leaves_a_cheap_program_alone(sample, programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("sample.c", "-g")], "--budget", "5%")
    assert trace.stacks() == sample.stacks() and not trace.json("info")["demotions"]


def test_budget_with_goroutines(go, tmp_path):
    rows = record_unchanged(tmp_path, [go.build("stress")], "--budget", "1%", "-L", "*").functions()
    assert rows["main.choose"]["demoted"] and rows["main.work"]["calls"] == 8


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
    (["--flight", "1M", "--trigger", "f"], "GLOB>TIME"), (["--flight", "1M", "--budget", "5"], "--budget"),
    (["--cgo", "--min-duration", "1us"], "--cgo"),
], ids=str)
def test_wrong_usage(flags, word, tmp_path):
    one_line(record(tmp_path, ["true"], *flags, status=2).recording, word)
