"""Whatever part of a query weft's tables take over, they give the rows that ordinary copies of them give."""

import os
import random
import re

import pytest
from harness import compile_program, record, run

SEEDS = int(os.environ.get("WEFT_SEEDS", 4))
QUERIES_PER_SEED = 150
# The first column of each tells its rows apart. Those that a scan or a join can go by come more than once.
COLUMNS = {
    "calls": ["id", *["function", "tid", "start_ns", "arg0"] * 3, "parent_id", "arg1", "arg2", "arg6", "result"],
    "probes": ["time_ns", "name", "tid", "arg0", "arg1", "call_id"],
    "functions": ["self_ns", "name", "name", "calls", "address", "demoted"],
    "threads": ["tid", "name"],
    "sched": ["start_ns", "tid", "cause", "syscall"],
}
CONSTANTS = ["null", "7", "7.0", "7.5", "'7'", "'07'", "'7 '", "1000", "'1000'", "'1e3'", "'1E3'", "0.1 + 0.2", "-1",
             "0", "''", "'tea'", "'TEA'", "'word'", "'WORD'", "'word '", "x'776f7264'", "9007199254740993",
             "9007199254740992.0", "9e999", "-9e999"]
PATTERNS = ["'w%'", "'W_RD'", "'w*'", "'[wW]ord'", "'1%'", "'%'", "null", "7", "'tea'"]
DISGUISES = ["{}", "{}", "{}", "+{}", "cast({} as integer)", "cast({} as real)", "cast({} as text)",
             "cast({} as numeric)", "cast({} as blob)", "({}) collate nocase", "({}) collate rtrim", "({}) + 0.5",
             "({}) + 0.0", "upper({}) collate nocase", "({} || ' ') collate rtrim", "({} || '')"]
COMPARISONS = ["=", "=", "=", "=", "is", "<", "<=", ">", ">=", "!=", "is not"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookalikes")
    program = compile_program("lookalikes.c", folder, "-g")
    run(["objcopy", "--redefine-sym", "thousand=1e3", program])
    return record(folder, [program], "--args", "*", "--usdt", "words:said(str,long)", "--sched")


class Queries:
    """Makes random queries, in which each table's name follows an @."""

    def __init__(self, seed, trace):
        self.random = random.Random(seed)
        self.values = {
            (table, column): [value for value, in rows]
            for table, column in [("calls", "tid"), ("calls", "start_ns"), ("probes", "tid"), ("probes", "time_ns")]
            for rows in [trace.rows(f"select distinct {column} from {table}")]}

    def pick(self, choices):
        return self.random.choice(choices)

    def table(self):
        return self.pick(["calls"] * 5 + list(COLUMNS))

    def constant(self, table, column):
        known = self.values.get((table, column))
        return self.pick(DISGUISES).format(self.pick(known if known and self.random.random() < 0.8 else CONSTANTS))

    def like(self, table, column):
        """A column of the table that is likely to have some of the same values."""
        same = column in COLUMNS[table] and self.random.random() < 0.7
        return column if same else self.pick(COLUMNS[table])

    def condition(self, table, alias):
        column, second = self.pick(COLUMNS[table]), self.pick(COLUMNS[table])
        other = self.table()

        def value():
            return self.constant(table, column)

        def inner(name):
            return self.pick(DISGUISES).format("i." + self.like(other, name))

        name = f"{alias}.{column}"
        return self.pick([
            lambda: f"{name} {self.pick(COMPARISONS)} {value()}",
            lambda: f"{value()} {self.pick(COMPARISONS)} {name}",
            lambda: f"{name} between {value()} and {value()}",
            lambda: f"{name} {self.pick(['in', 'in', 'not in'])} ({value()}, {value()}, {value()})",
            lambda: f"{name} in (select {value()})",
            lambda: f"{name} in (select {inner(column)} from @{other} i)",
            lambda: f"({name}, {alias}.{second}) in (select {inner(column)}, {inner(second)} from @{other} i)",
            lambda: f"({name}, {alias}.{second}) {self.pick(['=', '>', '<='])} ({value()}, {value()})",
            lambda: f"{name} {self.pick(['like', 'glob', 'not like'])} {self.pick(PATTERNS)}",
            lambda: f"{name} is {self.pick(['null', 'not null'])}",
            lambda: f"exists (select 1 from @{other} i where i.{self.like(other, column)} = {name})",
            lambda: f"({self.condition(table, alias)} {self.pick(['and', 'or'])} {self.condition(table, alias)})",
        ])()

    def join(self):
        left, right = self.table(), self.table()
        column = self.pick(COLUMNS[right])
        sides = [f"b.{column}", self.pick(DISGUISES).format("a." + self.like(left, column))]
        self.random.shuffle(sides)
        test = f" {self.pick(COMPARISONS)} ".join(sides) + self.pick(["", "", f" and {self.condition(right, 'b')}"])
        kind = self.pick(["cross join", "cross join", "join", "left join", "full join"])
        return (f"select count(*) || ' ' || total(a.{COLUMNS[left][0]} % 1009) || ' ' "
                f"|| total(b.{COLUMNS[right][0]} % 1013) from @{left} a {kind} @{right} b on {test}")

    def scan(self):
        table = self.table()
        key, column = COLUMNS[table][0], self.pick(COLUMNS[table])
        rows = f"from @{table} a where {self.condition(table, 'a')}"
        return self.pick([
            f"select count(*) || ' ' || total({key}) {rows}",
            f"select count(*) || ' ' || min({key}) || ' ' || max({key}) || ' ' || count(distinct {column}) {rows}",
            f"select group_concat({key}) from (select {key} {rows} order by {column} desc, {key} limit 5 offset 1)"])

    def make(self):
        return self.join() if self.random.random() < 0.4 else self.scan()


def answers(trace, queries, *flags):
    """Each query's answer from weft's tables, and from the copies."""
    # SQLite's own indexes have had faults with collations, and the copies are the reference.
    statements = ["pragma automatic_index = off", "create temp table answers(ours, theirs)"]
    statements += [f"create temp table plain_{table} as select {', '.join(set(columns))} from {table}"
                   for table, columns in COLUMNS.items()]
    statements += [f"insert into answers values(({query.replace('@', '')}), ({query.replace('@', 'plain_')}))"
                   for query in queries]
    return trace.rows("; ".join([*statements, "select * from answers order by rowid"]), *flags)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_queries(seed, trace):
    maker = Queries(seed, trace)
    queries = [maker.make() for _ in range(QUERIES_PER_SEED)]
    starts = sorted(maker.values["calls", "start_ns"])
    flags = ["--from", f"{starts[len(starts) // 4]}ns"] if seed % 4 == 3 else []
    # One query with a row value before IN changes the plans of all that are run with it.
    batches = [[query for query in queries if bool(re.search(r"\w\) in ", query)) == kind] for kind in (False, True)]
    queries = batches[0] + batches[1]
    results = [pair for batch in batches for pair in answers(trace, batch, *flags)]
    assert [(query, *pair) for query, pair in zip(queries, results, strict=True) if pair[0] != pair[1]] == []
    assert len({theirs for _, theirs in results}) > QUERIES_PER_SEED / 4


def test_affinities_and_collations(trace):
    joined = "from (select 0 as n union all select 7 union all select 1000) cross join @calls"
    counts = {
        f"{joined} on arg0 = cast(n as integer) and function = 'word'": 12,
        f"{joined} on function = cast(n as integer)": 26,
        f"{joined} on arg6 = n + 0": 0,
        "from @calls where function in (select 'WORD' collate nocase)": 52,
        "from @calls where function in (select 'word  ' collate rtrim)": 26,
        "from @calls where function = cast(1000 as real)": 26,
        "from @calls where arg6 = '7'": 2,
    }
    results = answers(trace, [f"select count(*) {rows}" for rows in counts])
    assert results == [(count, count) for count in counts.values()]
    pairs = "select count(*) from @calls where (function, ')') /* , */ IN (select cast(1000 as real), ')')"
    assert answers(trace, [pairs]) == [(26, 26)]
