"""The Parquet export, as DuckDB reads it."""

import pytest
from consumers import ask_duckdb, export, needs_duckdb
from harness import ROOT, Trace, record

pytestmark = needs_duckdb
COLUMNS = {
    "type": "VARCHAR", "host": "VARCHAR", "process": "VARCHAR", "pid": "BIGINT", "tid": "BIGINT", "goroutine": "BIGINT",
    "time": "TIMESTAMP", "start_ns": "BIGINT", "name": "VARCHAR", "module": "VARCHAR", "duration_ns": "BIGINT",
    "self_ns": "BIGINT", "elapsed_ns": "BIGINT", "depth": "BIGINT", "recursive": "BOOLEAN", "outcome": "VARCHAR",
    "cut": "BOOLEAN", "whole_ns": "BIGINT", "args": "VARCHAR[]", "results": "VARCHAR[]", "cpu_ns": "BIGINT",
    "stack": "VARCHAR[]", "inlined": "BOOLEAN",
}


def check_rows_are_those_of_jsonl(trace, *flags):
    (parquet, _), (lines, _) = (export(trace, form, *flags) for form in ("parquet", "jsonl"))
    assert {row[0]: row[1] for row in ask_duckdb(f"from (describe from '{parquet}')")} == COLUMNS
    theirs = f"select * replace (coalesce(stack, []) as stack) from read_json('{lines}', columns = {COLUMNS})"
    ours = f"select * from '{parquet}'"
    assert ask_duckdb(f"select (select count(*) from ({ours} except all {theirs})), count(*) from '{parquet}'") == [
        (0, lines.read_bytes().count(b"\n"))]


def test_values_and_several_groups_of_rows(real, programs, tmp_path):
    check_rows_are_those_of_jsonl(real)
    check_rows_are_those_of_jsonl(record(tmp_path, [programs("requests.c"), 90_000, 5], "--sample", "5000",
                                         "--args", "handle(long,long)"))


def test_goroutines(pipeline):
    check_rows_are_those_of_jsonl(pipeline)


def test_a_snapshot_and_every_kind_of_event(tmp_path):
    for path in (ROOT / "tests" / "released").rglob("*.trace"):
        copy = Trace(tmp_path / path.name)
        copy.path.write_bytes(path.read_bytes())
        if any(row["total_ns"] for row in copy.functions().values()):
            check_rows_are_those_of_jsonl(copy)
    assert list(tmp_path.glob("*.parquet"))


@pytest.mark.parametrize("flags", [["-N", "*"], ["-F", "main"]], ids=["none", "one"])
def test_few_rows(flags, sample):
    check_rows_are_those_of_jsonl(sample, *flags)


def test_grouping_gives_the_reports_numbers(real):
    path, _ = export(real, "parquet")
    rows = ask_duckdb("select name, count(*), sum(self_ns)::bigint, sum(duration_ns) filter (not recursive)::bigint "
                      f"from '{path}' where name like 'sqlite3%' group by name, module")
    assert sorted(rows) == sorted((row["name"], row["calls"], row["self_ns"], row["total_ns"])
                                  for row in real.json("report")["functions"] if row["name"].startswith("sqlite3"))
    (middle,), = real.rows("select start_ns from calls where function = 'sqlite3BtreeInsert' limit 1 offset 99")
    assert ask_duckdb(f"select count(*) from '{path}' where start_ns >= {middle}") == real.rows(
        f"select count(*) from calls where start_ns >= {middle}")
