"""The benchmarks of --args, --when and SQL."""

from measure import CALLS, RECORD, WEFT, Score, added_cost, clear_traces, medians, run

GROUPING = "select function, count(*), sum(self_ns) from calls group by function"
RARE = "select duration_ns from calls where function = 'work'"
INTEGERS = ("--args", "pair(long,long)")
STRING = ("--args", "pair(str)")
REJECTED = (*INTEGERS, "--when", "arg1 < 0")


def capture(score: Score) -> None:
    command = ("./calls", "pair", str(CALLS // 2), "1")
    ns, ratio = added_cost(command, (*RECORD, *INTEGERS, *command), 7)
    score.target("added with two integers", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 1.5 x", ratio <= 1.5)
    command = ("./calls", "noise", str(CALLS // 4), "1")
    ns, ratio = added_cost(command, (*RECORD, *INTEGERS, *command), 3)
    score.note("when one has 64 random bits", f"{ns:.1f} ns, {ratio:.2f} x floor")
    command = ("./calls", "text", str(CALLS // 10), "1")
    ns, ratio = added_cost(command, (*RECORD, *STRING, *command), 3)
    score.target("added with a short string", f"{ns:.1f} ns, {ratio:.2f} x floor", "at most 3 x", ratio <= 3)
    command = ("./calls", "pair", str(5 * CALLS), "1")
    ns, _ = added_cost(command, (*RECORD, *REJECTED, *command), 5)
    score.target("added to a call that --when rejects", f"{ns:.2f} ns", "at most 5 ns", ns <= 5)


def grouping(calls: int) -> tuple[float, float]:
    """Seconds and MiB."""
    clear_traces()
    run(*RECORD, "./calls", "fib", str(calls), "1")
    result = run("/usr/bin/time", "-f", "%M", WEFT, "sql", GROUPING)
    return result.wall_ns / 1e9, int(result.stderr) / 1024


def sql(score: Score) -> None:
    (_, large), (seconds, small) = grouping(80_000_000), grouping(20_000_000)
    score.target("group by function, 20M and 80M calls", f"{small:.0f} and {large:.0f} MiB; {seconds:.1f} s for 20M",
                 "bounded", large <= 1.5 * small)
    ns = medians({"sql": lambda: run(WEFT, "sql", RARE).wall_ns, "report": lambda: run(WEFT, "report").wall_ns}, 11)
    score.target("a query for one rare function", f"{ns['sql'] / 1e9:.2f} s, {ns['sql'] / ns['report']:.2f} x report",
                 "no longer", ns["sql"] <= ns["report"])
