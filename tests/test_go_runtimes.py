"""Two Go runtimes in one process."""

import shutil
from collections import Counter

import pytest
from golang import SOURCES
from harness import WEFT, Trace, may_attach, record_unchanged, run, started

IDS_PER_RUNTIME = 10**12
# The steps of each goroutine that runs main.worker, by its runtime.
STEPS = [(0, 11), (0, 101), (1, 201), (1, 1001)]
ONLY = ("-L", "first.so", "-L", "second.so", "-F", "main.*")


@pytest.fixture(scope="module")
def command(go, newest_go, tmp_path_factory):
    """The libraries are of different releases where there are several, and otherwise copies."""
    folder = tmp_path_factory.mktemp("runtimes")
    run(["gcc", "-O2", "-o", folder / "caller", SOURCES / "library/caller/caller.c", "-pthread", "-ldl"])
    flags = ("-buildmode=c-shared", "-ldflags=-extldflags=-Wl,-Bsymbolic")
    return [folder / "caller", shutil.copy(go.build("library", *flags), folder / "first.so"),
            shutil.copy(newest_go.build("library", *flags), folder / "second.so")]


def steps_by_runtime(trace):
    rows = trace.rows("select goroutine, count(*) from calls where function = 'main.step' group by 1")
    return sorted((goroutine // IDS_PER_RUNTIME, count) for goroutine, count in rows)


def test_each_runtime_has_its_own_goroutines_and_collections(command, tmp_path):
    trace = record_unchanged(tmp_path, command, *ONLY)
    assert f"second.so is a further Go runtime in its process, so {IDS_PER_RUNTIME} is added" in trace.recording.stderr
    assert steps_by_runtime(trace) == STEPS
    assert trace.stacks("-F", "main.worker", "-F", "main.step") == {"main.worker": 4, "main.worker;main.step": 1314}
    goroutines = trace.json("goroutines")["goroutines"]
    assert sorted(row["id"] for row in goroutines if row["function"] == "runtime.main") == [1, IDS_PER_RUNTIME + 1]
    workers = [row for row in goroutines if row["function"] == "main.worker"]
    assert [row["id"] // IDS_PER_RUNTIME for row in workers] == [row["parent_id"] // IDS_PER_RUNTIME for row in workers]
    steps = [(row["id"] // IDS_PER_RUNTIME, trace.calls("--goroutine", row["id"])["main.step"]) for row in workers]
    assert sorted(steps) == STEPS
    # The releases number their wait reasons differently.
    helpers = [row for row in goroutines if row["function"] == "runtime.forcegchelper"]
    assert [[wait["reason"] for wait in row["blocked"]] for row in helpers] == [["force gc (idle)"]] * 2
    cycles = trace.json("gc")["cycles"]
    assert Counter(cycle["runtime"] for cycle in cycles) == {0: 2, 1: 2}
    assert all(cycle["sweep_termination_ns"] and cycle["mark_termination_ns"] for cycle in cycles)


def test_choosing_goroutines_of_either_runtime(command, tmp_path):
    assert steps_by_runtime(record_unchanged(tmp_path, command, *ONLY, "--goroutine", "main.worker")) == STEPS
    # Each runtime hands out its first ids in batches of 16.
    ids = [word for number in range(1, 200) for word in ("--goroutine", IDS_PER_RUNTIME + number)]
    assert steps_by_runtime(record_unchanged(tmp_path, command, *ONLY, *ids)) == STEPS[2:]


@may_attach
def test_attaching_finds_the_goroutines_of_both(command, tmp_path):
    with started([*command, "wait"]) as process:
        process.stdout.readline()
        run([WEFT, "record", "-o", tmp_path / "test.trace", "-p", process.pid, "--duration", "10ms"])
    goroutines = Trace(tmp_path / "test.trace").json("goroutines")["goroutines"]
    assert sorted(row["id"] // IDS_PER_RUNTIME for row in goroutines if row["function"] == "runtime.bgsweep") == [0, 1]
