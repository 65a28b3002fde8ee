"""Runs each row of the table of DTrace's and bpftrace's one-liners in the docs."""

import re
import shlex

import pytest
from harness import ROOT, record

SCRIPT = """import ctypes, os, sys
libc = ctypes.CDLL(None)
def work(n):
    libc.getenv(b"HOME")
    os.path.exists("absent") or libc.open(b"absent", 0)
    return len(bytearray(70000)) + len(os.read(zero, 100))
zero = os.open("/dev/zero", os.O_RDONLY)
sys.setprofile(lambda *_: None)
list(map(work, range(50)))
libc.clock_nanosleep(1, 0, (ctypes.c_long * 2)(0, 50_000_000), None)"""
TABLE = (ROOT / "docs" / "asking.md").read_text().partition("## From DTrace")[2].partition("\n## ")[0]
ROWS = re.findall(r"^\| `.*` \| `(.*)` \| `(.*)` \|$", TABLE, re.MULTILINE)


def count_in(buckets, value=None):
    return sum(bucket["count"] for bucket in buckets if value is None or bucket["from"] <= value < bucket["to"])


CHECKS = [
    lambda rows: rows[0][1] > 10000 and ("Py_BytesMain", 1) in rows,
    lambda rows: count_in(rows[0][0], 70001) >= 50,
    lambda rows: rows.count((70001,)) == 50 and min(rows) > (4096,),
    lambda rows: max(size for _, size in rows) >= 50 * 70001,
    lambda rows: rows.count(("absent",)) == 50 and ("/dev/zero",) in rows,
    lambda rows: ("absent", 50) in rows and "/dev/zero" not in dict(rows),
    lambda rows: rows == [(50,)],
    lambda rows: dict(rows)["python3.11"] >= 5000,
    lambda rows: count_in(rows[0][0]) >= 50,
    lambda rows: sum(count for _, count in rows) >= 50,
    lambda rows: ("work", 50) in rows,
    lambda rows: any("clock_nanosleep" in (stack or "") and ns >= 45e6 for stack, ns in rows),
]


@pytest.mark.parametrize("row, check", zip(ROWS, CHECKS, strict=True), ids=range(len(ROWS)))
def test_one_liner(row, check, tmp_path):
    options, query = row
    trace = record(tmp_path, ["/usr/bin/python3.11", "-I", "-S", "-c", SCRIPT], *shlex.split(options))
    assert check(trace.rows(query))
