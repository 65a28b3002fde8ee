"""record --locks and --sched, with each source of the scheduler's events."""

import os
import re

import pytest
from harness import ROOT, WEFT, Trace, chunks_of, may_attach, one_line, read, record, record_unchanged, run
from live import busy_process, code_of
from waiting import LOCKS, build, by_name, require

RECORDS = 1
# Reading a binary reaches the table of features, and so all that they link with.
LIBRARIES = "-Wl,--as-needed -lelf -ldw -lz -liberty -lxxhash -lzstd -lZydis -lbpf -lsqlite3 -lncursesw -lm".split()


def funnel(row):
    return row["acquisitions"], row["contended"], row["futex_waits"], row["slept"]


def count_with(tallies, function):
    return sum(tally["count"] for tally in tallies if function in tally["stack"])


@pytest.fixture(params=["bpf", "perf", "none", "perf-user", "none-user", "bpf-alone", "none-user-alone"])
def record_locks(request, user):
    """Records a program from tests/locks with one source, perhaps as an ordinary user, or without any function."""
    source = request.param.split("-")[0]
    options = user.options if "user" in request.param else {}
    require(source, user.weft, **options)

    def recorded(name):
        flags = ["--locks", "--kernel", source, *["-N", "*"] * ("alone" in request.param)]
        trace = record_unchanged(user.folder, [build(user.folder, name)], *flags, weft=user.weft, **options)
        assert trace.json("info")["kernel"] == source and trace.json("sched")["misaligned"] == 0
        trace.has_functions = "alone" not in request.param
        return trace

    return recorded


def test_a_hot_lock_and_a_quiet_one(record_locks):
    trace = record_locks("hot_quiet")
    result = trace.json("locks")
    hot, quiet = result["locks"][0], by_name(result)["quiet_lock"]
    assert (hot["name"], funnel(hot), funnel(quiet)) == ("hot_lock", (100, 50, 50, 50), (100000, 0, 0, 0))
    assert count_with(hot["holders"], "slow_holder") == count_with(hot["wakers"], "slow_holder") == 50
    assert count_with(hot["waiters"], "blocked_waiter") == 50 and hot["wait_ns"] >= 250e6 and hot["wait_p50_ns"] > 4.9e6
    assert sum(row["futex_waits"] for row in result["locks"]) == 50 and result["order_cycles"] == []
    assert [row["kind"] for row in result["idle"]] in ([], ["join"])

    slept, = (row for row in trace.json("sched")["sleeps"] if row["lock"] == "hot_lock" and row["cause"] == "lock")
    assert slept["count"] == 50 and "blocked_waiter" in slept["stack"] and "slow_holder" in slept["waker_stack"]
    assert 245e6 < slept["ns"] <= 1.01 * hot["wait_ns"]
    functions = trace.functions()
    assert bool(functions) == trace.has_functions
    if trace.has_functions:
        waiter = functions["blocked_waiter"]
        assert slept["ns"] <= waiter["off_cpu_ns"] == waiter["total_ns"] - waiter["on_cpu_ns"]


def test_an_inversion_that_never_deadlocks(record_locks):
    result = record_locks("inversion").json("locks")
    assert [funnel(by_name(result)[f"lock_{letter}"]) for letter in "abcd"] == [(20, 0, 0, 0)] * 4
    edges = {(edge["held"], edge["taken"], edge["stack"][-3], edge["stack"][-2], edge["count"])
             for edge in result["order_edges"]}
    assert edges == {("lock_a", "lock_b", "player", "take_a_then_b", 10),
                     ("lock_b", "lock_a", "player", "take_b_then_a", 10),
                     ("lock_c", "lock_d", "player", "take_c_then_d", 20)}
    assert result["order_cycles"] == [["lock_a", "lock_b"]] and result["deadlocks"] == []


def test_the_loaders_lock(record_locks):
    lock = record_locks("loader_lock").json("locks")["locks"][0]
    assert (lock["name"], funnel(lock)) == ("_rtld_global._dl_load_write_lock", (40, 20, 20, 20))
    assert count_with(lock["holders"], "slow_walker") == count_with(lock["wakers"], "slow_walker") == 20
    assert count_with(lock["waiters"], "blocked_walker") == 20 and lock["wait_ns"] >= 100e6


@pytest.mark.parametrize("link, flags", [((), ()), (("-static",), ()), ((), ("-L", "*")), ((), ("--clock", "kernel"))],
                         ids=["dynamic", "static", "all-modules", "kernel-clock"])
def test_each_kind_of_lock(link, flags, tmp_path):
    trace = record(tmp_path, [build(tmp_path, "kinds", "-g", *link)], "--locks", *flags)
    result = trace.json("locks")
    locks = by_name(result)
    names = "settings", "tokens", "word", "nested", "ready"
    assert {name: (locks[name]["kind"], *funnel(locks[name])) for name in names} == {
        "settings": ("rwlock", 2, 1, 1, 1), "tokens": ("semaphore", 1, 1, 1, 1), "word": ("futex", None, None, 1, 1),
        "nested": ("mutex", 3, 0, 0, 0), "ready": ("condition", None, None, 1, 1)}
    assert all(count_with(locks[name]["wakers"], "main") == 1 for name in ("settings", "tokens", "word"))
    assert locks["ready"] in result["idle"] and locks["tokens"]["hold_ns"] is None
    # The mutex is not held during the wait for the condition, so both fit in the thread's life.
    life_ns = trace.functions("--raw")["other"]["total_ns"]
    assert locks["second"]["acquisitions"] == 2 and locks["second"]["hold_ns"] + locks["ready"]["wait_ns"] <= life_ns
    assert (locks["table.shards[1][0].guard"]["acquisitions"], locks["table.shards[1][0].guard"]["failed"]) == (1, 2)
    assert [row["acquisitions"] for row in result["locks"] if row["name"].endswith(" in use_once")] == [1, 1]


@pytest.mark.parametrize("link", [(), ("-static",), ("-static", "-s")], ids=["dynamic", "static", "stripped"])
def test_musls_locks(link, tmp_path):
    trace = record(tmp_path, [build(tmp_path, "portable", *link, compiler="musl-gcc")], "--locks")
    sleeps = [row for row in trace.json("sched")["sleeps"] if row["cause"] != "preempted"]
    assert [row["count"] for row in sleeps if row["syscall"] == "pause"] == [1]
    assert "no room" not in trace.recording.stderr
    result = trace.json("locks")
    if "-s" in link:
        assert sum(row["slept"] for row in result["locks"]) >= 4
        return
    locks = by_name(result)
    assert {name: (locks[name]["kind"], *funnel(locks[name])) for name in ("guard", "settings", "tokens", "ready")} == {
        "guard": ("mutex", 3, 1, 1, 1), "settings": ("rwlock", 2, 1, 1, 1), "tokens": ("semaphore", 1, 1, 1, 1),
        "ready": ("condition", None, None, 1, 1)}
    for name in "guard", "settings", "tokens":
        assert count_with(locks[name]["waiters"], "other") == count_with(locks[name]["wakers"], "main") == 1
    # The condition variable leaves its mutex held once, and not twice.
    assert locks["later"]["acquisitions"] == 1 and "later" not in {edge["taken"] for edge in result["order_edges"]}


@pytest.mark.parametrize("kernel", ["none", "perf"])
@pytest.mark.parametrize("ending", [[], ["handler"]], ids=["killed", "handler"])
def test_a_deadlock_is_shown_and_counted(ending, kernel, tmp_path):
    require(kernel)
    trace = record(tmp_path, [build(tmp_path, "deadlock"), *ending], "--locks", "--kernel", kernel, status=137)
    result = trace.json("locks")
    cycle, = result["deadlocks"]
    assert {(edge["held"], edge["taken"], edge["stack"][-3]) for edge in cycle} == {
        ("first", "second", "main"), ("second", "first", "other")}
    assert re.search(r"thread \d+ holds first and waits for second\n +pthread_mutex_lock < main", trace.text("locks"))
    for name, holder in ("first", "main"), ("second", "other"):
        lock = by_name(result)[name]
        assert funnel(lock) == (1, 1, 1, 1) and count_with(lock["holders"], holder) == 1
        assert lock["wait_ns"] > 19e6 and lock["hold_ns"] > 19e6


@pytest.fixture(scope="module")
def reused(tmp_path_factory):
    return build(tmp_path_factory.mktemp("reused"), "reused", compiler="g++")


@pytest.mark.parametrize("mode, flags, cycles", [
    ("heap", [], 0), ("heap", ["-N", "*"], 0), ("stack", [], 0), ("private", ["-N", "*"], 0),
    ("same-heap", [], 1), ("same-heap", ["-N", "*"], 1), ("same-stack", [], 1), ("same-stack", ["-N", "*"], 1)])
def test_a_reused_address_makes_no_cycle(mode, flags, cycles, reused, tmp_path):
    trace = record(tmp_path, [reused, mode], "--locks", *flags)
    assert len(set(trace.recording.stdout.split())) == 1
    result = trace.json("locks")
    edges = {(edge["held"], edge["taken"]) for edge in result["order_edges"]}
    assert len(edges) == 2 and edges == {(taken, held) for held, taken in edges}
    assert len(result["order_cycles"]) == cycles and ("can deadlock" in trace.text("locks")) == bool(cycles)


def test_a_flight_recorder_forgets_old_locks(tmp_path):
    """Its locks have a record each, which takes more than a byte even compressed."""
    count = 1000000
    trace = record(tmp_path, [build(tmp_path, "churn"), count], "--locks", "--flight", "1M", "-N", "*")
    assert sum(len(chunk) for kind, chunk in chunks_of(trace.path) if kind == RECORDS) < count / 2
    locks = by_name(trace.json("locks"))
    lasting, others = locks["lasting"], [row for name, row in locks.items() if name.startswith("0x")]
    addresses = sorted(int(row["address"], 16) for row in others)
    assert len(addresses) > 1000 and addresses == list(range(addresses[0], addresses[-1] + 1, 40))
    assert {row["acquisitions"] for row in others} == {1}
    assert abs(lasting["acquisitions"] - len(others) / 100) <= 1


def test_rusts_mutex(tmp_path):
    run(["rustc", "-O", LOCKS / "contended.rs", "-o", tmp_path / "contended"])
    lock = record(tmp_path, ["./contended"], "--locks").json("locks")["locks"][0]
    assert lock["name"].startswith("contended::COUNTER") and funnel(lock) == (None, None, 1, 1)
    assert count_with(lock["waiters"], "contended::add") == 1


def test_gos_locks(go, tmp_path):
    result = record(tmp_path, [go.build("waits")], "--locks").json("locks")
    waited = {row["kind"]: row for row in result["locks"] if count_with(row["waiters"], "main.waiter")}
    assert {kind: funnel(row) for kind, row in waited.items()} == dict.fromkeys(
        ("sync.Mutex", "sync.RWMutex", "channel"), (None, 1, None, 1))
    assert (waited["sync.Mutex"]["name"], waited["sync.RWMutex"]["name"]) == ("main.plain", "main.shared")
    assert all(row["wait_ns"] > 50e6 and count_with(row["wakers"], "main.main") == 1 for row in waited.values())


def test_unwinding_queues_on_hidden_locks(tmp_path):
    def taken_with(libraries, *arguments):
        program = build(tmp_path, "forced_unwind", *libraries)
        trace = record(tmp_path, [program, 4, 100, *arguments], "--locks", "-N", "*")
        assert trace.recording.stdout == "400 non-local returns\n"
        return by_name(trace.json("locks", "--under", "descend"))

    locks = taken_with(["-lunwind"], "hold")
    loader = locks["_rtld_global._dl_load_write_lock"]
    assert loader["acquisitions"] >= 400 * 33 and loader["slept"] > 0 and loader["waiters"]
    assert all("dl_iterate_phdr" in row["stack"] and "worker" in row["stack"] for row in loader["waiters"])
    assert any(name.startswith("libunwind") and row["acquisitions"] >= 400 for name, row in locks.items())
    # libgcc's unwinder may take locks while it sets itself up, and then no more.
    assert sum(row["acquisitions"] or row["futex_waits"] for row in taken_with([]).values()) <= 3 * 4


def test_futex_waits_agree_with_perfs_switches(tmp_path):
    """Every sleep that the kernel saw in a futex is one that the probes counted, and lies inside that call."""
    require("perf")
    script = ("import threading as t\ndef work():\n"
              "    for _ in range(10): sum(i for i in range(100000)), t.Event().wait(0.01)\n"
              "for _ in range(4): t.Thread(target=work).start()")
    trace = record(tmp_path, ["/usr/bin/python3", "-c", script], "--locks", "--kernel", "perf", "-N", "*")
    sched = trace.json("sched")
    by_kernel = sum(row["count"] for row in sched["sleeps"] if row["cause"] in ("lock", "idle"))
    result = trace.json("locks")
    assert by_kernel == sum(row["slept"] for row in result["locks"] + result["idle"]) > 20
    assert sched["misaligned"] == 0


def test_a_thread_has_only_its_own_waits(contention):
    pid = contention.json("info")["processes"][0]["pid"]
    hot = by_name(contention.json("locks", "--thread", pid))["hot_lock"]
    assert (hot["acquisitions"], hot["contended"], hot["wait_ns"], hot["waiters"]) == (50, 0, 0, [])


@pytest.mark.parametrize("flags", [[], ["-N", "*"]], ids=["traced", "untraced"])
def test_under_chooses_locks_and_sleeps(flags, tmp_path):
    trace = record(tmp_path, [build(tmp_path, "hot_quiet")], "--locks", *flags)
    waiter, = trace.json("locks", "--under", "blocked_waiter")["locks"]
    assert (waiter["name"], funnel(waiter)) == ("hot_lock", (50, 50, 50, 50)) and waiter["holders"] == []
    holder = by_name(trace.json("locks", "--under", "slow_holder"))["hot_lock"]
    assert funnel(holder) == (50, 0, 0, 0) and holder["hold_ns"] > 245e6
    assert count_with(holder["holders"], "slow_holder") == 50
    sleeps = trace.json("sched", "--under", "blocked_waiter")["sleeps"]
    assert all("blocked_waiter" in row["stack"] for row in sleeps)
    assert sum(row["count"] for row in sleeps if row["cause"] == "lock") == 50


def test_under_trusts_traced_calls_over_an_assumed_stack(tmp_path):
    trace = record(tmp_path, [build(tmp_path, "two_callers")], "--locks")
    for caller, count in {"first": 30, "second": 70}.items():
        assert by_name(trace.json("locks", "--under", caller))["shared"]["acquisitions"] == count


@pytest.mark.parametrize("command, option", [("locks", "-F"), ("sched", "-N"), ("goroutines", "--under"),
                                             ("gc", "--thread")])
def test_a_filter_that_does_nothing_is_pointed_out(command, option, contention):
    result = read(command, option, "main", contention.path)
    assert option in result.stderr and "choose with" in result.stderr and "matches no" not in result.stderr


def test_traces_without_locks_say_so(sample):
    one_line(read("locks", sample.path, status=1), "record --locks")
    one_line(read("sched", sample.path, status=1), "record --sched")
    assert sample.functions()["main"]["off_cpu_ns"] is None


def test_a_forbidden_source_is_refused(user):
    result = run([user.weft, "record", "--kernel", "bpf", "true"], 125, cwd=user.folder, **user.options)
    one_line(result, "eBPF")


@may_attach
def test_attaching_for_locks(programs, tmp_path):
    path = tmp_path / "test.trace"
    with busy_process([programs("busy.c")]) as process:
        before = code_of(process.pid)
        for _ in range(int(os.environ.get("WEFT_CYCLES", 10))):
            run([WEFT, "record", "-o", path, "-p", process.pid, "--duration", "50ms", "--locks", "-N", "*"])
            assert Trace(path).json("sched")["misaligned"] == 0
        assert code_of(process.pid) == before


def test_frames_equal_glibcs(tmp_path):
    run(["gcc", "-O2", "-shared", "-fPIC", "-DPRELOADED", "-D_GNU_SOURCE", "-I", ROOT / "src",
         "-o", tmp_path / "compare.so",
         ROOT / "tests/programs/unwound.c", WEFT.parent / "src/libweft.a", *LIBRARIES])
    (tmp_path / "input.i").write_text(run(["gcc", "-E", LOCKS / "kinds.c"]).stdout)
    for command in (
        ["lua5.4", "-e", "local t = {} for i = 1, 3e5 do t[i] = tostring(i * 7919) end table.sort(t)"],
        ["/usr/bin/python3", "-c", "import ast; [ast.dump(ast.parse(open(ast.__file__).read())) for _ in range(9)]"],
        [run(["gcc", "-print-prog-name=cc1"]).stdout.strip(), "-quiet", "-O2", "input.i", "-o", "/dev/null"],
    ):
        tallies = run(command, cwd=tmp_path, env={**os.environ, "LD_PRELOAD": str(tmp_path / "compare.so")}).stderr
        equal, different, frames = map(int, tallies.split()[-3:])
        assert different == 0 and frames > 5 * equal > 0
