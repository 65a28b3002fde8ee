"""Calls that are open, and system calls that are asleep, when weft comes."""

import json
from pathlib import Path

import pytest
from harness import WEFT, Trace, may_attach, one_line, read, run, wait_until
from waiting import require
from watching import troubled, watching

pytestmark = may_attach
STUCK = ["serve", "handle_request", "planted_forever"]


@pytest.fixture
def server(programs, tmp_path):
    with troubled(programs("troubled.c", "-g"), tmp_path) as server:
        server.do("forever")
        wait_until(lambda: any(path.read_text().startswith("34 ")
                               for path in Path(f"/proc/{server.pid}/task").glob("*/syscall")))
        yield server
        server.do("count 100")


@pytest.mark.parametrize("kernel", ["bpf", "none"])
def test_a_recording_has_them(server, tmp_path, kernel):
    require(kernel)
    trace = Trace(tmp_path / "test.trace")
    run([WEFT, "record", "-o", trace.path, "-p", server.pid, "--sched", "--kernel", kernel, "--duration", "300ms"])
    assert ";".join(STUCK) in trace.text("export", "--format", "folded")
    assert "pause" in next(line for line in trace.text("sched").splitlines() if " < ".join(reversed(STUCK)) in line)
    row = trace.functions()["planted_forever"]
    assert row["calls"] == 0 and row["total_ns"] > 250e6


def stuck_stack(pid):
    tasks = json.loads(run([WEFT, "stacks", "--json", "-p", pid]).stdout)["tasks"]
    stack = next((task["stack"] for task in tasks if STUCK[-1] in task["stack"]), None)
    assert stack, str(tasks)
    return stack[stack.index(STUCK[0]):][:len(STUCK)]


def test_stacks_shows_them_with_or_without_probes(server, tmp_path):
    assert stuck_stack(server.pid) == STUCK
    assert "sleeping (pause)" in read("stacks", "-p", server.pid).stdout
    with watching(tmp_path, "-p", server.pid) as weft:
        assert stuck_stack(server.pid) == STUCK
        weft.stop()


def test_stacks_of_no_process():
    one_line(read("stacks", "-p", 2**22 + 1, status=1), "4194305")
