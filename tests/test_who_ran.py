"""What threads are called, and how many processes there were."""

import signal

import pytest
from harness import record


def names_by_role(trace):
    rows = trace.json("report", "--by-thread", "-F", "step")["functions"]
    return [row["thread_name"] for row in sorted(rows, key=lambda row: row["calls"])]


@pytest.mark.parametrize("flags", [[], ["--count"], ["--flight", "1M"]], ids=["timed", "counted", "flight"])
@pytest.mark.parametrize("arguments", [["exit"], ["exec"], ["crash"], ["exit", "filtered"], ["exec", "filtered"]],
                         ids="-".join)
def test_a_thread_has_its_last_name(arguments, flags, programs, tmp_path):
    crashes = "crash" in arguments
    trace = record(tmp_path, [programs("naming.c"), *arguments], *flags, status=128 + signal.SIGKILL if crashes else 0)
    assert names_by_role(trace) == ["main", "heirloom", "self-named, at ", "renamed", "by-parent",
                                    "main" if crashes else "outlived", "main"]


@pytest.mark.parametrize("way, origins", [("fork", ["new"]), ("vfork", ["new"]), ("exec", ["new", "exec"])])
def test_a_process_counts_once(way, origins, programs, tmp_path):
    trace = record(tmp_path, ["env", programs("churn.c"), way, 5])
    info = trace.json("info")
    assert [process["origin"] for process in info["processes"]] == ["new", "exec"] + 5 * origins
    assert info["process_count"] == 6 and "Processes  6\n" in trace.text("info")
    assert " in 6 processes" in trace.recording.stderr
