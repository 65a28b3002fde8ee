"""weft diff."""

import json

import pytest
from harness import compile_program, one_line, read, record


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    def recorded(*flags):
        folder = tmp_path_factory.mktemp("version")
        return record(folder, [compile_program("versions.c", folder, *flags)])

    old = recorded("-O0")
    # The new one is slower however long the old one had to wait for a core.
    return old, recorded("-DNEW", f"-DPARSE_US={4 * old.functions()['_start']['total_ns'] // 1000}")


def diff(old, new, *flags, status=0):
    result = read("diff", "--json", *flags, old.path, new.path, status=status)
    return {row["name"]: row for row in json.loads(result.stdout)["functions"]}, result.stderr


def test_functions_are_matched_across_builds(traces):
    rows, _ = diff(*traces)
    old, = (row for name, row in traces[0].functions().items() if name == "parse")
    new, = (row for name, row in traces[1].functions().items() if name.startswith("parse."))
    assert (rows["parse"]["old_total_ns"], rows["parse"]["new_total_ns"]) == (old["total_ns"], new["total_ns"])
    assert rows["parse"]["change_percent"] == pytest.approx(100 * (new["total_ns"] / old["total_ns"] - 1), abs=0.1)
    assert [(rows[name]["status"], rows[name]["old_calls"], rows[name]["new_calls"])
            for name in ("check_some", "check_all")] == [("removed", 10, 0), ("added", 0, 80)]
    changes = [abs((row["new_total_ns"] or 0) - (row["old_total_ns"] or 0)) for row in rows.values()]
    assert changes == sorted(changes, reverse=True)
    lines = read("diff", traces[0].path, traces[1].path).stdout.splitlines()[1:]
    assert "parse" in lines[list(rows).index("parse")]


def test_a_regression_fails(traces):
    growth = diff(*traces)[0]["parse"]["change_percent"]
    rows, message = diff(*traces, "-F", "parse*", "--fail-above", f"{growth - 1}%", status=3)
    assert rows["parse"]["regressed"] and "parse grew" in message
    assert not diff(*traces, "-F", "parse*", "--fail-above", f"{growth + 1}")[0]["parse"]["regressed"]
    diff(*traces, "--by", "calls", "--fail-above", "0")
    diff(traces[0], traces[0], "--fail-above", "0")


def test_counts_are_compared_where_there_are_no_times(programs, tmp_path_factory):
    old, new = (record(tmp_path_factory.mktemp("counts"), [programs("orders.c"), calls], "--count")
                for calls in (680, 1180))
    rows, _ = diff(old, new, "--fail-above", "49%", status=3)
    assert (rows["price"]["change_percent"], rows["price"]["new_total_ns"]) == (50, None)
    diff(old, new, "--fail-above", "49%", "--min-percent", "90")
    one_line(read("diff", "--by", "total", old.path, new.path, status=1), "--count")


def test_wrong_usage(traces):
    one_line(read("diff", traces[0].path, status=2), "two traces")
    one_line(read("diff", "--fail-above", "much", traces[0].path, traces[1].path, status=2), "percentage")
    one_line(read("diff", traces[0].path, "absent", status=1), "absent")
