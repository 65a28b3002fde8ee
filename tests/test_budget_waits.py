"""--sched and --locks under a budget, where most system calls never visit the agent."""

import pytest
from harness import WEFT, record, run
from waiting import build, by_name, require

SOURCES = ["bpf", "perf", "none"]
STORM, NAPS, LONG_NS = 50000, 5000, 49e6


@pytest.fixture(scope="module")
def hurried(tmp_path_factory):
    return build(tmp_path_factory.mktemp("hurried"), "hurried")


@pytest.fixture
def record_mode(hurried, tmp_path):
    def recorded(mode, source, *flags):
        require(source)
        return record(tmp_path, [hurried, mode], "--locks", "--budget", "1%", "--kernel", source, "-N", "*", *flags)

    return recorded


def sleeps_in(trace, call, *flags):
    result = trace.json("sched", *flags)
    assert result["misaligned"] == 0
    return [row for row in result["sleeps"] if row["syscall"] == call]


@pytest.mark.parametrize("flags", [[], ["--clock", "kernel"]], ids=["tsc", "kernel-clock"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_long_call_after_many_short_ones_has_its_stack(source, flags, record_mode):
    trace = record_mode("long", source, *flags)
    for filters in [], ["--under", "sleep_in_read"]:
        row, = (row for row in sleeps_in(trace, "read", *filters) if row["max_ns"] > LONG_NS)
        assert row["count"] == 1 and row["stack"][-2] == "sleep_in_read"


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_calls_that_did_not_sleep_are_left_out(source, record_mode):
    trace = record_mode("long", source)
    assert trace.json("sched")["unchecked"] == {"count": 0, "ns": 0}
    assert trace.json("info")["events"] < STORM


@pytest.mark.parametrize("source", SOURCES)
def test_a_call_that_a_handler_interrupts(source, record_mode):
    rows = [row for row in sleeps_in(record_mode("restart", source), "read") if "sleep_in_read" in row["stack"]]
    if source == "none":
        # Without the kernel's events a preempted read passes for a sleep, as the output says.
        rows = [row for row in rows if "storm" not in row["stack"]]
    assert sum(row["count"] for row in rows) == 2 and sum(row["ns"] for row in rows) > 2 * LONG_NS


@pytest.mark.parametrize("source", SOURCES)
def test_a_thread_that_is_asleep_at_the_end(source, record_mode):
    assert [row["count"] for row in sleeps_in(record_mode("stuck", source), "read") if row["max_ns"] > LONG_NS] == [1]


@pytest.mark.parametrize("source", SOURCES)
def test_every_futex_wait_is_counted(source, record_mode):
    trace = record_mode("futex", source)
    word = by_name(trace.json("locks"))["word"]
    assert (word["futex_waits"], word["slept"]) == (STORM + 1, None if source == "none" else 1)
    assert sum(row["count"] for row in word["waiters"]) == STORM + 1
    assert [row["count"] for row in word["waiters"] if not row["stack"]] > [0]
    assert sum(row["ns"] for row in word["waiters"] if "sleep_on_word" in row["stack"]) > LONG_NS
    assert by_name(trace.json("locks", "--under", "sleep_on_word"))["word"]["wait_max_ns"] > LONG_NS


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_frequent_sleeps_are_all_counted_and_some_lack_stacks(source, record_mode):
    trace = record_mode("naps", source, "--budget", "0.01%")
    rows = sleeps_in(trace, "nanosleep")
    # A pause of weft's counts as a sleep for the kernel alone.
    assert 0 <= int(trace.recording.stdout) - sum(row["count"] for row in rows) < NAPS / 100
    stackless = sum(row["count"] for row in rows if not row["stack"])
    assert 0 < stackless <= trace.json("sched")["without_stack"]["count"]
    assert "had no stack taken" in run([WEFT, "sched", trace.path]).stdout


def test_without_the_kernel_frequent_sleeps_are_said_to_be_unchecked(record_mode):
    trace = record_mode("naps", "none", "--budget", "0.01%")
    checked = sum(row["count"] for row in sleeps_in(trace, "nanosleep"))
    unchecked = trace.json("sched")["unchecked"]["count"]
    assert 0 < checked < NAPS and checked + unchecked >= 0.99 * NAPS
    assert "did not check whether" in run([WEFT, "sched", trace.path]).stdout


@pytest.mark.parametrize("source", SOURCES)
def test_waits_are_exact_and_acquisitions_are_null(source, tmp_path):
    require(source)
    trace = record(tmp_path, [build(tmp_path, "hot_quiet")], "--locks", "--budget", "20%", "--kernel", source)
    result = trace.json("locks")
    hot, = result["locks"]
    assert result["only_waits"] and result["order_edges"] == []
    assert (hot["name"], hot["kind"], hot["futex_waits"], hot["slept"]) == ("hot_lock", "mutex", 50, 50)
    assert [hot[field] for field in ("acquisitions", "contended", "failed", "hold_ns")] == [None] * 4
    assert sum(row["count"] for row in hot["waiters"] if "blocked_waiter" in row["stack"]) == 50
    assert sum(row["count"] for row in hot["holders"] if "slow_holder" in row["stack"]) >= 49
    assert "acquisitions were not counted" in run([WEFT, "locks", trace.path]).stdout


def test_each_kind_of_lock_is_known_by_its_stack(tmp_path):
    result = record(tmp_path, [build(tmp_path, "kinds", "-g")], "--locks", "--budget", "20%").json("locks")
    kinds = {row["name"].split(".")[0].split("+")[0]: row["kind"] for row in result["locks"] + result["idle"]}
    assert [kinds[name] for name in ("settings", "word", "ready")] == ["rwlock", "futex", "condition"]
    # In a stripped C library, the function that waits for a semaphore has no name.
    assert kinds["tokens"] in ("semaphore", "futex")
