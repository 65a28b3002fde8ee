"""weft itself under ThreadSanitizer, with each thing that makes its threads work together. `./dev races` runs this."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import TIME_LIMIT_S, Trace, chunks_of, may_attach, record, run, started, wait_until
from live import busy_process
from serving import serving

RACES = os.environ.get("WEFT_RACES")
CHECKPOINT = 3
ENOUGH_CHUNKS = 6

pytestmark = pytest.mark.skipif(not RACES, reason="needs WEFT_RACES to name a weft with ThreadSanitizer")

MODES = [[], ["--count"], ["--budget", "1%"], ["--min-duration", "5us"], ["--locks"], ["--sched", "--kernel", "none"],
         ["--flight", "256K", "--trigger", "*>1ms"], ["--flight", "256K", "--locks"]]


@pytest.fixture(autouse=True)
def no_race(tmp_path_factory, monkeypatch):
    """Reports go to files, so that they fail a test whatever it does with weft's status and output."""
    folder = tmp_path_factory.mktemp("reports")
    monkeypatch.setenv("TSAN_OPTIONS", f"log_path={folder}/report second_deadlock_stack=1")
    # With an empty cache, planning runs on all cores.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    yield
    reports = "".join(path.read_text() for path in folder.iterdir())
    assert not reports, reports


def test_it_has_the_sanitizer():
    assert "ThreadSanitizer" in run([RACES, "--version"], env={"TSAN_OPTIONS": "help=1"}).stderr


@pytest.mark.parametrize("flags", MODES, ids=" ".join)
def test_threads_processes_and_libraries(flags, programs, tmp_path):
    churn, plugin = programs("churn.c"), programs("plugin.c", "-shared", "-fPIC")
    jobs = [f"{churn} thread 300", f"{churn} fork 30", f"{churn} vfork 40", f"{churn} exec 10",
            f"{programs('busy.c')} 300", f"{programs('naming.c')} exec",
            f"for i in 1 2 3 4 5; do {programs('host.c')} {plugin}; done"]
    trace = record(tmp_path, ["sh", "-c", " & ".join([*jobs, "wait"])], *flags, weft=RACES)
    assert "ok\n" in trace.recording.stdout and trace.json("info")["complete"]


@may_attach
@pytest.mark.parametrize("flags", MODES, ids=" ".join)
def test_attaching(flags, programs, tmp_path):
    trace = Trace(tmp_path / "test.trace")
    with busy_process([programs("restless.c"), programs("plugin.c", "-shared", "-fPIC")]) as restless, \
            started([RACES, "record", "-o", trace.path, "-p", restless.pid, *flags]) as weft:
        assert "attached to process" in (line := weft.stderr.readline()), line
        if "--flight" in flags:
            weft.send_signal(signal.SIGUSR1)
            wait_until((tmp_path / "test.1.trace").exists)
        else:
            wait_until(lambda: len(list(chunks_of(trace.path))) > ENOUGH_CHUNKS)
        weft.send_signal(signal.SIGINT)
        weft.communicate(timeout=TIME_LIMIT_S)
        assert weft.returncode == 0


def test_go(newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("pipeline")], "--locks", weft=RACES)
    assert trace.json("info")["complete"]


def test_top(programs):
    run([RACES, "top", "--json", "--budget", "5%", "--", programs("busy.c"), 1000])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="readers work in parallel only on several cores")
def test_readers(programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 1_500_000, 5])
    assert [kind for kind, _ in chunks_of(trace.path)].count(CHECKPOINT) >= 2
    join = "select count(*) from calls a join calls b on b.parent_id = a.id where a.function = 'slow_path'"
    for command in (["report"], ["tree"], ["sql", "select count(*) from calls where function = 'fetch'"],
                    ["sql", f"{join} and b.function = 'fetch'"], ["view", "-o", tmp_path / "page.html"],
                    ["why"], ["why", "--all", "handle"], ["export", "--format", "parquet"],
                    ["sql", "select * from calls order by duration_ns desc limit 40"]):
        run([RACES, *command, trace.path], stdout=subprocess.DEVNULL)
    (slow,), = trace.rows("select id from calls where function = 'slow_path'")
    questions = [("timeline", {"from": 10**7, "to": 10**7 + 999}), ("timeline", {}), ("range", {"from": 10**7}),
                 ("trend", {"names": 0}), ("slowest", {"rank": 20}), ("path", {"id": slow}), ("call", {"id": slow})]
    with serving(trace, weft=RACES) as site, ThreadPoolExecutor(len(questions)) as pool:
        assert all(pool.map(lambda question: site.ask(question[0], **question[1]), 2 * questions))
