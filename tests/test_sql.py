"""weft sql."""

import csv
import math

import pytest
from harness import SQLITE_WORK, one_line, read, record

TOTALS = """select function, count(*), sum(iif(recursive, 0, duration_ns)), sum(self_ns), min(duration_ns),
    max(duration_ns) from calls group by function, module"""


@pytest.fixture(scope="module")
def orders(programs, tmp_path_factory):
    return record(tmp_path_factory.mktemp("orders"), [programs("orders.c", "-g"), 1000], "--args", "order")


@pytest.mark.parametrize("flags", [[], ["--raw"], ["-N", "sqlite3*Mem*"], ["--under", "sqlite3VdbeExec"]], ids=str)
def test_totals_are_the_reports(real, flags):
    fields = ["name", "calls", "total_ns", "self_ns", "min_ns", "max_ns"]
    expected = sorted(tuple(row[field] for field in fields) for row in real.json("report", *flags)["functions"])
    assert len(expected) > 100 and sorted(real.rows(TOTALS, *flags)) == expected
    assert sorted(real.rows(f"select {', '.join(fields)} from functions", *flags)) == expected


def test_a_trace_that_is_read_on_all_cores(tmp_path):
    trace = record(tmp_path, ["/usr/bin/sqlite3", ":memory:", SQLITE_WORK.format(40000)])
    row = trace.functions()["sqlite3BtreeInsert"]
    query = """select count(*), sum(duration_ns), count(distinct parent_id) from calls
        where function = 'sqlite3BtreeInsert'"""
    assert trace.json("info")["events"] > 9e6 and trace.rows(query) == [(row["calls"], row["total_ns"], 1)]


def test_a_histogram_of_allocations(real):
    sizes = [size for size, in real.rows("select arg0 from calls where function = 'malloc'")]
    query = "select histogram(arg0) as size from calls where function = 'malloc'"
    (buckets,), = real.rows(query)
    assert len(sizes) > 100 and sum(bucket["count"] for bucket in buckets) == len(sizes)
    for bucket in buckets:
        assert bucket["count"] == sum(bucket["from"] <= size < bucket["to"] for size in sizes)
    assert real.text("sql", query).split()[:4] == ["From", "Below", "Count", "size"]
    assert real.rows("select bucket(arg0), count(*) from calls where function = 'malloc' group by 1") == [
        (bucket["from"], bucket["count"]) for bucket in buckets if bucket["count"]]


def test_the_slowest_calls_with_their_arguments(real):
    exits = [event for event in real.json("replay", "-F", "sqlite3BtreeInsert")["events"] if event["type"] == "exit"]
    rows = real.rows("select duration_ns, arg0, result from calls where function = 'sqlite3BtreeInsert' "
                     "order by duration_ns desc, arg0 desc limit 10")
    calls = [(event["duration_ns"], *event["args"], *event["results"]) for event in exits]
    assert rows == sorted(calls, reverse=True)[:10]


def test_percentiles(orders):
    values = sorted(value for value, in orders.rows("select duration_ns from calls"))
    expected = values[0], *(values[math.ceil(len(values) * share) - 1] for share in (.5, .995))
    assert orders.rows("select percentile(duration_ns, 0), percentile(duration_ns, 50), percentile(duration_ns, 99.5) "
                       "from calls") == [expected]


def test_constraints_that_are_pushed_down_change_no_result(orders):
    (tid, middle), = orders.rows("select tid, start_ns from calls where function = 'order' "
                                 "order by 2 limit 1 offset 100")
    for column, test in [("function", "= 'order'"), ("function", "in ('order', 'descend', 'absent')"),
                         ("function", "glob 'pr*'"), ("function", "like 'ORD%'"),
                         ("function", "= 'ORDER' collate nocase"),
                         ("tid", f"= {tid}"), ("tid", f"= '{tid}'"), ("start_ns", f"> {middle}"),
                         ("start_ns", f"<= {middle}.5"), ("start_ns", f"between {middle} and {middle + 20000}")]:
        # SQLite does not hand a constraint on to a table whose rows it has gathered first.
        plain = f"with t as materialized (select * from calls) select * from t where {column} {test} order by id"
        rows = orders.rows(f"select * from calls where {column} {test} order by id")
        assert rows and rows == orders.rows(plain), test


def test_joins(orders):
    assert orders.rows("select p.function, count(*) from calls c join calls p on c.parent_id = p.id "
                       "where c.function = 'price' group by 1") == [("main", 1000), ("order", 320)]
    assert orders.rows("select command like '%orders 1000', count(*) from calls join threads using (tid) "
                       "where function = 'order' group by tid") == [(1, 160)] * 2


def test_goroutines(newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("typed")], "-F", "main.job")
    assert trace.rows("select g.function, count(*), count(distinct g.id) from calls c join goroutines g "
                      "on c.goroutine = g.id group by 1") == [("main.main.func1", 2000, 2000)]


def test_waits_and_sleeps(contention):
    hot = contention.json("locks")["locks"][0]
    assert contention.rows("select count(*), sum(duration_ns), min(stack like '%blocked_waiter%') from lock_waits "
                           "where lock = 'hot_lock'") == [(50, hot["wait_ns"], 1)]
    assert contention.rows("select count(*) from sched where lock = 'hot_lock' and cause = 'lock'") == [(50,)]


def test_output(orders):
    query = "select arg0 as amount, arg2 as item from calls where function = 'order' order by 1, 2 desc"
    assert list(csv.reader(orders.text("sql", "--csv", "--limit", "1", query).splitlines())) == [
        ["amount", "item"], [str(-2**63), "teapot"]]
    assert orders.text("sql", query).split()[:4] == ["amount", "item", str(-2**63), "teapot"]
    assert orders.rows("create temp table t as select 5 as x; select x from t") == [(5,)]
    assert orders.rows("select 1 from calls limit 1") == [(1,)]


def test_the_help_has_every_table_and_column(orders):
    text = read("sql", "--help").stdout
    for table in ["calls", "probes", "functions", "threads", "goroutines", "lock_waits", "sched", "waits"]:
        listed = text.partition(f"\n{table}(")[2].partition(")")[0].replace(",", " ").split()
        columns = {name for name, in orders.rows(f"select name from pragma_table_info('{table}')")}
        assert columns and set(listed) >= columns


@pytest.mark.parametrize("query, words", [
    ("select nothing_like_it from calls", ["column 8", "nothing_like_it"]),
    ("select * from cals", ["cals", "--help"]),
    ("select percentile(function, 50) from calls", ["take numbers"]),
    ("select percentile(depth, 101) from calls", ["0 to 100"]),
    ("", ["empty"]),
])
def test_a_wrong_query(orders, query, words):
    one_line(read("sql", query, orders.path, status=1), *words)
