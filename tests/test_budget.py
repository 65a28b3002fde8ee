"""--budget: what it demotes, promotes and keeps, and what it says of the rest."""

import re

from harness import LUA_WORK, TIME_LIMIT_S, WEFT, Trace, record, record_unchanged, run, started, wait_until


def test_budget_marks_what_it_gave_up(tmp_path):
    command = ["lua5.4", "-e", LUA_WORK.format(30)]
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
    assert re.search(r"unpatched after [\d,]+ calls", trace.text("report", "--sort", "total"))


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


def test_a_function_that_turns_rare_and_slow_is_timed_again(programs, tmp_path):
    trace = Trace(tmp_path / "trace")
    command = [programs("cooling.c"), 500, TIME_LIMIT_S * 1000]
    slow_calls = "select count(*) from calls where function = 'work' and duration_ns > 4e6 and start_ns > 5e8"

    def slow_calls_so_far():
        return int((run([WEFT, "sql", "--csv", slow_calls, trace.path], None).stdout.split() or [0])[-1])

    with started([WEFT, "record", "-o", trace.path, "--budget", "2%", "--", *command], cwd=tmp_path) as weft:
        wait_until(lambda: slow_calls_so_far() >= 3)
        (tmp_path / "enough").touch()
        assert weft.wait(TIME_LIMIT_S) == 0
    work = trace.functions()["work"]
    assert work["demoted"] == "unpatched" and work["calls"] is None and work["max_ns"] >= 5e6


def test_a_kept_function_is_always_timed(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("steady.c"), 400_000], "--budget", "1%", "--keep", "requ*")
    rows = trace.functions()
    assert rows["mix"]["demoted"] and rows["scan"]["demoted"]
    # Its tail call goes to a function that is no longer timed, and must still end it.
    assert (rows["request"]["demoted"], rows["request"]["timed_calls"]) == (None, 400_000)
    assert rows["request"]["estimated"] <= 10


def test_keeping_nothing_is_said(programs, tmp_path):
    trace = record(tmp_path, [programs("steady.c"), 10], "--budget", "1%", "--keep", "reqest")
    assert "'reqest' matches no function" in trace.recording.stderr


def test_keeping_too_much_is_said(programs, tmp_path):
    trace = record(tmp_path, [programs("steady.c"), 400_000], "--budget", "1%", "--keep", "mix")
    assert trace.functions()["mix"]["calls"] == 8_000_000 and "cost more than the budget" in trace.recording.stderr


def test_arguments_are_kept(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("steady.c", "-g"), 100_000], "--budget", "1%", "--args", "request")
    assert trace.functions()["mix"]["demoted"]
    assert trace.rows("select count(*), sum(arg0) from calls where function = 'request'") == [(100_000, 4_999_950_000)]


def test_a_flight_recorder_keeps_the_budget_and_its_trigger(programs, tmp_path):
    command = [programs("requests.c"), 20_000_000, 19_000_000]
    record_unchanged(tmp_path, command, "--budget", "2%", "--flight", "4M", "--trigger", "slow_path>20ms")
    rows = Trace(tmp_path / "test.1.trace").functions()
    assert (rows["slow_path"]["calls"], rows["fetch"]["calls"]) == (1, 50)
    assert rows["parse"]["demoted"] and rows["parse"]["calls"] is None


def test_bursts_estimate_counts(programs, tmp_path):
    requests = 1_500_000
    rows = record_unchanged(tmp_path, [programs("steady.c"), requests], "--budget", "10%").functions()
    mix, truth = rows["mix"], 20 * requests
    assert mix["calls"] is None and mix["estimated_calls"] > mix["seen_calls"]
    # The stated error is wrong once in twenty times.
    assert abs(mix["estimated_calls"] - truth) <= 3 * mix["estimated_calls_error"]


def test_bursts_let_a_long_wait_end(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("steady.c"), 10, 700], "--budget", "20%")
    assert trace.functions()["mix"]["demoted"]


def test_bursts_amid_threads_and_signals(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("busy.c"), 150_000], "--budget", "50%", "-L", "*")
    assert trace.functions()["pick"]["estimated_calls"] and trace.json("info")["complete"]


def test_sleeping_threads_are_not_stopped(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("resting.c"), 150_000_000, 20, 8], "--budget", "50%", "--sample", "0")
    assert trace.recording.stdout.endswith(" 0 disturbed, 0 wrong\n")
    assert trace.functions()["stir"]["estimated_calls"]


def test_tiny_functions_of_a_large_file_start_out_counted(tmp_path):
    command = ["lua5.4", "-e", "local x = math.abs(-1)"]
    truth = record(tmp_path, command, "--count").calls("-F", "lua_gettop")["lua_gettop"]
    rows = record(tmp_path, command, "--budget", "90%").functions()
    assert [rows["lua_gettop"][field] for field in ("demoted", "calls", "timed_calls")] == ["counted", truth, 0]
    assert not rows["lua_pcallk"]["demoted"] and all(row["calls"] != 0 for row in rows.values())
    chosen = record(tmp_path, command, "--budget", "90%", "-F", "lua_gettop").functions()
    assert chosen["lua_gettop"]["timed_calls"] == truth
