"""Recording stack samples with perf events.

The programs measure their work in CPU time, as the samples do, so a busy machine changes little. Bounds are wide all
the same: the recorder may fall behind, and a virtual machine may lose time to its host."""

import json
import os
import resource
import shutil
import signal
from collections import Counter

import pytest
from harness import (WEFT, Trace, compile_program, may_attach, one_line, record, record_unchanged, run, started,
                     wait_until)
from live import attached
from test_top import objects_in
from waiting import require

RATE = ("--sample", 2000)


@pytest.fixture(scope="module", autouse=True)
def perf_is_allowed():
    require("perf")


@pytest.fixture(scope="module")
def sampled(programs):
    return programs("sampled.c")


def stacks(trace, condition="1"):
    """Outermost first, for the samples in the program's own user code."""
    rows = trace.rows(f"select stack, count(*) from samples where not in_weft and not in_kernel and {condition} "
                      "group by 1")
    return Counter({tuple(reversed(stack.split(" < "))): count for stack, count in rows})


def by_function(trace, condition="1"):
    counts = Counter()
    for stack, count in stacks(trace, condition).items():
        counts[stack[-1]] += count
    return counts


def callers_of(trace, function):
    return {stack[stack.index("main"):-1] if "main" in stack else stack[:-1]
            for stack in stacks(trace) if stack[-1] == function}


def check_shares(trace, condition="1"):
    counts = by_function(trace, condition)
    assert counts["once"] >= 20 and 1.5 < counts["thrice"] / counts["once"] < 6, counts


def knows_kernel_names():
    with open("/proc/kallsyms") as symbols:
        return any(int(line.split()[0], 16) for line in symbols)


def needs_kernel(trace):
    if trace.json("info")["sample_source"] != "perf":
        pytest.skip("this user may not sample the kernel")


@pytest.mark.parametrize("value", ["10001", "-1", "fast", "1.5"])
def test_a_bad_rate_is_refused(value, tmp_path):
    one_line(run([WEFT, "record", "--sample", value, "--", "true"], 2, cwd=tmp_path), "from 1 to 10000")


@pytest.mark.parametrize("flags", [[], ["--budget", "5%", "--sample", 0]], ids=str)
def test_no_samples_unless_asked(flags, sampled, tmp_path):
    trace = record(tmp_path, [sampled, "shares", 10], *flags)
    assert not trace.json("info")["sample_source"] and trace.rows("select count(*) from samples") == [(0,)]


def test_a_budget_chooses_the_rate(tmp_path):
    low, high = (record(tmp_path, ["true"], "--budget", budget).json("info")["sample_hz"] for budget in ("0.1%", "50%"))
    assert 10 <= low and 10 * low < high <= 10000


def test_kernel_none_forbids_perf(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "shares", 1], "--budget", "5%", "--kernel", "none")
    assert "perf" not in (trace.json("info")["sample_source"] or "")


@pytest.mark.parametrize("flags", [[], ["--budget", "5%"], ["--count"], ["--min-duration", "10s"], ["--flight", "1M"],
                                   ["--sched"], ["-F", "main"], ["--args", "once(int)"]], ids=str)
def test_samples_divide_the_time(flags, sampled, tmp_path):
    trace = record_unchanged(tmp_path, [sampled, "shares", 50], *RATE, *flags)
    check_shares(trace)
    info = trace.json("info")
    assert info["sample_hz"] == 2000 and info["complete"] and len(info["threads"]) == 1
    assert not any(module["ran_unpatched"] for module in info["modules"])
    (total_ns,), = trace.rows("select sum(cpu_ns) from samples")
    assert 100e6 < total_ns < 400e6


def test_each_sample_falls_in_its_own_call(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "periodic", 100], "--sample", 5000)
    pairs = trace.rows("select s.function, c.function as call, count(*) from samples s "
                       "join calls c on c.id = s.call_id where s.function in ('early', 'late') group by 1, 2")
    counts = {(sampled_in, call): count for sampled_in, call, count in pairs}
    assert counts["early", "early"] > 20 and counts["late", "late"] > 20
    # Between the call instruction and the entry's probe, the innermost call is still main.
    assert set(counts) <= {("early", "early"), ("late", "late"), ("early", "main"), ("late", "main")}


def test_a_programs_own_period_does_not_hide_half_of_it(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "periodic", 300], "--sample", 1000, "-F", "main")
    counts = dict(trace.rows("select stack like '%early%', count(*) from samples "
                             "where stack like '%early%' or stack like '%late%' group by 1"))
    assert 1 / 3 < counts[1] / counts[0] < 3
    (period_ns,), = trace.rows("select distinct cpu_ns from samples")
    assert 10_000 <= abs(period_ns - 1_000_000) <= 30_000


@pytest.mark.parametrize("build", [[], ["-O0"], ["-static"],
                                   ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-O0"]], ids=str)
def test_untraced_frames_are_unwound(build, programs, tmp_path):
    trace = record(tmp_path, [programs("sampled.c", *build), "nested", 50], *RATE, "-F", "main")
    assert callers_of(trace, "inner") == {("main", "outer", "middle")}


def test_samples_reach_the_c_library_and_the_vdso(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "elsewhere", 50], *RATE)
    assert sum(count for stack, count in stacks(trace).items()
               if "strlen" in stack[-1] and stack[-2] == "in_library") > 20
    in_vdso = stacks(trace, "module = '[vdso]'")
    assert sum(count for stack, count in in_vdso.items() if "in_vdso" in stack) > 10
    assert all("main" in stack for stack in in_vdso)


# With --sched, the system call's instruction lies in a stub.
@pytest.mark.parametrize("flags", [[], ["--sched"]], ids=str)
def test_time_in_the_kernel_is_its_callers(flags, sampled, tmp_path):
    trace = record(tmp_path, [sampled, "kernel", 100], *RATE, *flags)
    needs_kernel(trace)
    (own, everything), = trace.rows("select sum(in_kernel and stack like '%read < in_kernel < main%'), count(*) "
                                    "from samples")
    assert own > everything / 2
    if knows_kernel_names():
        assert trace.rows("select count(*) > 20 from samples where stack like '%vfs_read%'") == [(1,)]


def test_the_time_of_an_exec_is_not_wefts(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "exec", 0], "--sample", 5000)
    needs_kernel(trace)
    if not knows_kernel_names():
        pytest.skip("the kernel hides its addresses")
    assert trace.rows("select count(*) > 3 from samples where stack like '%exit_mmap%'") == [(1,)]


def test_time_in_probes_is_wefts(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "probes", 30], *RATE)
    (in_weft, everything), = trace.rows("select sum(in_weft), count(*) from samples")
    assert in_weft > everything / 2 and "[unknown]" not in by_function(trace)


def test_time_in_a_moved_instruction_is_the_functions(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "stub", 100], *RATE)
    assert trace.functions()["scan"]["calls"] > 0 and callers_of(trace, "scan") == {("main", "in_stub")}
    (everything,), = trace.rows("select count(*) from samples")
    assert by_function(trace)["scan"] > everything / 2


def test_a_thread_has_one_record_with_or_without_calls(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "threads", 50], *RATE, "-F", "once")
    threads = trace.json("info")["threads"]
    assert len({thread["tid"] for thread in threads}) == len(threads)
    worker, = (thread["tid"] for thread in threads if thread["name"] == "worker")
    own, others = by_function(trace, f"tid = {worker}"), by_function(trace, f"tid != {worker}")
    assert own["untraced_then_traced"] > 20 and own["once"] > 20 and others["untraced_only"] > 20
    assert trace.rows("select tid from calls") == [(worker,)]


def test_samples_lie_between_a_threads_sleeps(sampled, tmp_path):
    trace = record(tmp_path, [sampled, "naps", 60], *RATE, "--kernel", "perf")
    sleeps = trace.rows("select start_ns, start_ns + duration_ns from sched where syscall like '%sleep'")
    assert len(sleeps) == trace.functions()["nap"]["calls"]
    times = trace.rows("select time_ns from samples where function = 'work'")
    assert len(times) > 20 and not [time for time, in times for start, end in sleeps if start < time < end]


def test_processes_without_probes_are_sampled_and_count_once(sampled, tmp_path):
    script = f"for i in $(seq 40); do {sampled} shares 1; done; {sampled} nested 400; :"
    trace = record(tmp_path, ["sh", "-c", script], "--budget", "1%", "--sample", 5000)
    check_shares(trace)
    assert callers_of(trace, "inner") == {("main", "outer", "middle")}
    assert trace.rows("select count(distinct pid) > 30 from samples where function = 'thrice'") == [(1,)]
    rows = [row for row in trace.json("report")["functions"] if row["name"] == "thrice"]
    assert len(rows) == 1 and rows[0]["calls"] is None

    info = trace.json("info")
    births = Counter(process["pid"] for process in info["processes"] if process["origin"] == "new")
    assert set(births.values()) == {1} and set(births) == {process["pid"] for process in info["processes"]}
    assert sum(process["command"].endswith("nested 400") for process in info["processes"]) <= 1
    assert [module["ran_unpatched"] for module in info["modules"] if module["name"] == "sampled"] == [True]


def test_a_program_that_is_rebuilt_keeps_its_own_names(sampled, tmp_path):
    other = compile_program("sampled.c", tmp_path, "-Donce=first", "-Dthrice=second", "-Dinner=core", name="other")
    script = f"for i in $(seq 10); do cp {sampled} x; ./x shares 5; rm x; cp {other} x; ./x nested 20; rm x; done"
    counts = by_function(record(tmp_path, ["sh", "-c", script], "--budget", "1%", *RATE))
    assert counts["thrice"] and not counts["first"] and not counts["second"] and not counts["inner"]


def test_a_library_without_probes_is_sampled(programs, tmp_path):
    plugin = programs("plugin.c", "-shared", "-fPIC")
    trace = record(tmp_path, [programs("borrower.c"), plugin], "--budget", "1%", *RATE)
    assert callers_of(trace, "plugin") == {("main",)}


def test_short_lives_are_admitted(tmp_path):
    trace = record(tmp_path, ["sh", "-c", "for i in $(seq 60); do /bin/true; done"], "--budget", "1%", "--sample", 10)
    assert "CPU time went unsampled" in trace.recording.stderr


@pytest.mark.parametrize("flags", [[], ["--budget", "5%"], ["-F", "main.repeat"]], ids=str)
def test_a_goroutine_gets_its_own_samples(flags, go, tmp_path):
    trace = record(tmp_path, [go.build("hogs")], *RATE, *flags)
    rows = trace.rows("select function, goroutine, count(*) from samples where function in ('main.add', "
                      "'main.multiply') and goroutine group by 1, 2 order by 1")
    assert [function for function, *_ in rows] == ["main.add", "main.multiply"] and rows[0][1] != rows[1][1]
    assert min(count for *_, count in rows) > 20
    assert {stack[-2] for stack in stacks(trace) if stack[-1] == "main.add"} == {"main.repeat"}


def test_a_resolver_that_runs_before_the_probes_is_not_laid_to_the_budget(tmp_path):
    library = compile_program("slow_resolver.c", tmp_path, "-DLIBRARY", "-shared", "-fPIC", name="libresolver.so")
    trace = record(tmp_path, [compile_program("slow_resolver.c", tmp_path, library, "-Wl,-z,now")], *RATE,
                   "--budget", "5%")
    assert trace.rows("select count(*) >= 10 from samples where module = 'libresolver.so'") == [(1,)]
    assert not any(module["ran_unpatched"] for module in trace.json("info")["modules"])


@may_attach
def test_an_attached_process_is_sampled(sampled, tmp_path):
    with started([sampled, "shares", 50, "prompted"], stdin=-1) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process.pid, tmp_path / "test.trace", *RATE, "--budget", "5%") as weft:
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "done\n"
            weft.send_signal(signal.SIGINT)
            assert weft.wait() == 0
    trace = Trace(tmp_path / "test.trace")
    check_shares(trace)
    assert not any(module["ran_unpatched"] for module in trace.json("info")["modules"])


def test_a_snapshot_has_its_samples(sampled, tmp_path):
    command = [WEFT, "record", "--flight", "1M", *RATE, "--", sampled, "shares", 50, "prompted"]
    with started(command, stdin=-1, cwd=tmp_path) as weft:
        assert weft.stdout.readline() == "ready\n"
        print(file=weft.stdin, flush=True)
        assert weft.stdout.readline() == "done\n"
        wait_until(lambda: weft.send_signal(signal.SIGUSR1) or (tmp_path / "weft.1.trace").exists())
        weft.communicate("")
    check_shares(Trace(tmp_path / "weft.1.trace"))


def test_a_flight_recorder_drops_old_samples(sampled, tmp_path):
    script = f"{sampled} nested 50; exec {sampled} probes 50"
    trace = record(tmp_path, ["sh", "-c", script], "--flight", "8M", "--sample", 10000)
    from_ns = trace.json("info")["from_ns"]
    (count, first_ns), = trace.rows("select count(*), min(time_ns) from samples")
    assert count > 0 and first_ns >= from_ns > 0 and "inner" not in by_function(trace)


def test_lost_samples_are_said(sampled, tmp_path):
    command = [WEFT, "record", "--sample", 10000, "-F", "main", "--", sampled, "shares", 200, "prompted"]
    with started(command, stdin=-1, cwd=tmp_path) as weft:
        assert weft.stdout.readline() == "ready\n"
        weft.send_signal(signal.SIGSTOP)
        os.waitpid(weft.pid, os.WUNTRACED)
        print(file=weft.stdin, flush=True)
        assert weft.stdout.readline() == "done\n"
        weft.send_signal(signal.SIGCONT)
        assert "lost at least" in weft.communicate("")[1]
    assert "lost at least" in Trace(tmp_path / "weft.trace").json("info")["notices"][0]


def test_top_samples(sampled, tmp_path):
    output = run([WEFT, "top", "--json", *RATE, "-F", "main", "--", sampled, "shares", 50], cwd=tmp_path).stdout
    counts = Counter()
    for table in objects_in(output.replace("done\n", "")):
        counts.update({row["name"]: row["samples"] for row in table["functions"]})
    assert counts["thrice"] > counts["once"] > 20


def test_an_ordinary_user_has_room_for_both_sets_of_rings(sampled, user):
    require("perf", user.weft, **user.options)
    program = shutil.copy(sampled, user.folder)
    trace = record(user.folder, [program, "shares", 50], *RATE, "--kernel", "perf", weft=user.weft, **user.options,
                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10, 64 << 10)))
    info = trace.json("info")
    assert info["kernel"] == "perf" and info["sample_source"].startswith("perf")
    check_shares(trace)


def test_doctor_says_how_samples_are_taken():
    checks = json.loads(run([WEFT, "doctor", "--json"]).stdout)["checks"]
    check, = (check for check in checks if check["name"] == "samples")
    assert "perf events sample the program" in check["detail"] and not check["required"]


def test_timers_on_whole_cores_sample_the_descendants_and_nobody_else(sampled, tmp_path):
    require("bpf")
    with started(["sh", "-c", "while :; do :; done"]) as stranger:
        trace = record(tmp_path, ["sh", "-c", f"{sampled} shares 400; true"], "--budget", "2%", "--sched", *RATE)
    check_shares(trace)
    assert trace.rows(f"select count(*) from threads where tid = {stranger.pid}") == [(0,)]
