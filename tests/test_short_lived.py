"""Under a budget, short-lived processes and libraries get no probes, and those that last get theirs late."""

import re
import signal

import pytest
from harness import (TIME_LIMIT_S, WEFT, Trace, compile_program, may_attach, record, record_unchanged, run, started,
                     wait_until)
from live import attached, code_of, mappings

# The credit grows so slowly under these that brood.c never earns another child or library.
BUDGET = ("--budget", "1%", "--sample", "0")
TINY_BUDGET = ("--budget", "0.001%", "--sample", "0")
CHILDREN, LOADS = 100, 3000


def left_alone(trace, pattern):
    counts = [re.search(pattern, notice) for notice in trace.json("info")["notices"]]
    return [int(count[1].replace(",", "")) for count in counts if count]


def has_calls(trace, condition):
    """In a trace that is still being written."""
    query = f"select count(*) from calls where {condition}"
    return run([WEFT, "sql", "--csv", query, trace.path], None).stdout.split()[-1:] not in ([], ["0"])


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    return (compile_program("plugin.c", folder, "-shared", "-fPIC", name="harmless"),
            compile_program("plugin.c", folder, "-shared", "-fPIC", "-DHOOKED", "-Dinner=deep", name="hooked"))


def test_most_children_are_left_alone_and_named(programs, tmp_path):
    trace = record(tmp_path, [programs("brood.c"), "none"], *BUDGET)
    info = trace.json("info")
    (count,) = left_alone(trace, r"at least ([\d,]+) processes from brood ran untraced")
    followed = trace.functions()["brief"]["seen_calls"]
    assert count > CHILDREN // 2 and count + followed == CHILDREN
    assert not info["complete"] and info["lost_events"] == 0
    assert trace.functions()["brief"]["calls"] is None


def test_first_workers_and_a_wrappers_exec_are_followed(programs, tmp_path):
    trace = record(tmp_path, ["sh", "-c", f"exec {programs('brood.c')} workers"], *BUDGET)
    assert trace.functions()["brief"]["calls"] == 3 and trace.json("info")["complete"]


def test_keep_follows_every_process(programs, tmp_path):
    trace = record(tmp_path, [programs("brood.c"), "none"], *BUDGET, "--keep", "brief")
    assert trace.functions()["brief"]["calls"] == CHILDREN and trace.json("info")["complete"]


@pytest.mark.parametrize("mode", ["fork", "spawn", "forked-daemon", "spawned-daemon"])
def test_one_that_lasts_is_patched_and_waited_for(programs, tmp_path, mode):
    trace = Trace(tmp_path / "trace")
    command = [programs("brood.c"), mode]
    with started([WEFT, "record", "-o", trace.path, *BUDGET, "--", *command], cwd=tmp_path) as weft:
        try:
            pid = int(weft.stdout.readline().split()[1])
            wait_until(lambda: has_calls(trace, "function = 'lasting'"))
            assert weft.poll() is None
        finally:
            (tmp_path / "done").touch()
        assert weft.wait(TIME_LIMIT_S) == 0
    assert trace.rows("select distinct pid from calls where function = 'lasting'") == [(pid,)]


def has_stubs(pid):
    return any("x" in permissions and len(rest) == 3 for _, permissions, *rest in mappings(pid))


def code_by_file(pid):
    return {key[-1]: digest for key, digest in code_of(pid).items()}


def untraced_code(program):
    with started([program, "attached"], stdin=-1) as process:
        return code_by_file(int(process.stdout.readline().split()[1]))


def test_a_fork_that_was_left_alone_is_restored_at_the_end(programs, tmp_path):
    command = [programs("brood.c"), "idle-daemon"]
    with started([WEFT, "record", "-o", tmp_path / "trace", *TINY_BUDGET, "--", *command], stdin=-1) as weft:
        pid = int(weft.stdout.readline().split()[1])
        assert has_stubs(pid)
        weft.send_signal(signal.SIGINT)
        assert weft.wait(TIME_LIMIT_S) == 0
        assert code_by_file(pid) == untraced_code(command[0])


@may_attach
def test_so_is_the_daemon_of_an_attached_process(programs, tmp_path):
    with started([programs("brood.c"), "attached"], stdin=-1) as process:
        process.stdout.readline()
        with attached(process.pid, tmp_path / "trace", *TINY_BUDGET) as weft:
            print(end="x", file=process.stdin, flush=True)
            pid = int(process.stdout.readline().split()[1])
            assert has_stubs(pid)
            weft.send_signal(signal.SIGINT)
            assert weft.wait(TIME_LIMIT_S) == 0
        assert code_by_file(pid) == untraced_code(programs("brood.c"))


def test_a_fork_is_restored_before_it_enters_a_sandbox(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("brood.c"), "sandbox"], *TINY_BUDGET)
    assert "was restored" not in trace.recording.stderr and left_alone(trace, r"at least (\d+) processes")


def test_only_a_harmless_library_is_left_alone(programs, plugins, tmp_path):
    trace = record(tmp_path, [programs("brood.c"), "none", *plugins], *BUDGET)
    (count,) = left_alone(trace, r"([\d,]+) loads of harmless ran untraced")
    rows = trace.functions()
    assert LOADS // 2 < count < LOADS and rows["inner"]["calls"] is None
    assert rows["deep"]["calls"] == 20


def test_a_library_that_stays_is_patched(programs, plugins, tmp_path):
    trace = Trace(tmp_path / "trace")
    command = [programs("brood.c"), "keep", *plugins]
    flags = [*BUDGET, "-F", "inner"]
    with started([WEFT, "record", "-o", trace.path, *flags, "--", *command], cwd=tmp_path) as weft:
        assert weft.stdout.readline().startswith("lasting")
        wait_until(lambda: has_calls(trace, "function = 'inner' and tid != pid"))
        (tmp_path / "done").touch()
        assert weft.wait(TIME_LIMIT_S) == 0
    assert left_alone(trace, r"([\d,]+) loads of harmless")[0] > LOADS // 2
