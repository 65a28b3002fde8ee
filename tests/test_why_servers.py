"""weft why, on real stalls in unmodified servers."""

import os
import shutil
import urllib.request
from http.client import RemoteDisconnected
from pathlib import Path

import pytest
from harness import PROGRAMS, WEFT, Trace, needs_root, record, run, started, wait_until
from waiting import require

POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
UPDATE = "update stock set n = n + 1 where id = 1;"


def main_cause(call):
    """Other work on the machine may take the CPU from the server."""
    return next(cause for cause in call["causes"] if cause["state"] != "runnable")


def test_a_redis_client_waits_for_anothers_keys(tmp_path):
    trace = record(tmp_path, ["sh", PROGRAMS / "keys.sh"], "--waits", "-F", "redisGetReply", "-F", "*Command")
    (client,), = trace.rows("select tid from calls where function = 'redisGetReply' group by 1 having count(*) >= 1000")
    call = trace.json("why", "--thread", client, "redisGetReply")["calls"][0]
    cause = main_cause(call)
    assert cause["state"] == "running" and "keysCommand" in cause["stack"] and cause["pid"] != call["pid"]


@needs_root
@pytest.mark.skipif(not POSTGRES, reason="needs PostgreSQL")
def test_a_query_waits_for_another_backends_row_lock(user):
    require("bpf")
    run([POSTGRES / "initdb", "-N", "-D", "data", "-A", "trust", "-U", "shop"], cwd=user.folder, **user.options)
    psql = [POSTGRES / "psql", "-qAt", "-h", user.folder, "-U", "shop", "postgres"]
    path = user.folder / "test.trace"
    with started([POSTGRES / "postgres", "-F", "-D", "data", "-k", user.folder, "-h", ""], cwd=user.folder,
                 **user.options) as server:
        wait_until(lambda: not run([*psql, "-c", "create table stock as select 1 id, 0 n"], None).returncode)
        with started([WEFT, "record", "-o", path, "--waits", "-F", "PortalRun", "-p", server.pid]) as weft:
            assert "attached" in weft.stderr.readline()
            run(psql, input=UPDATE * 200)
            waiter = "select count(*) from pg_locks where not granted"
            with started([*psql, "-c", f"begin; {UPDATE}", "-c", "select pg_backend_pid()", "-c", f"""do $$ begin
                    while ({waiter}) = 0 loop perform pg_sleep(0.01); end loop; perform pg_sleep(0.4); end $$""",
                          "-c", "commit"]) as holder:
                holder_pid = int(holder.stdout.readline())
                waiter_pid = int(run([*psql, "-c", "select pg_backend_pid()", "-c", UPDATE]).stdout)
            weft.terminate()
            weft.wait()
        server.send_signal(3)
        server.wait()
    call = Trace(path).json("why", "--thread", waiter_pid, "PortalRun")["calls"][0]
    cause = call["causes"][0]
    assert (cause["pid"], cause["state"]) == (holder_pid, "sleeping") and "pg_sleep" in cause["stack"]
    assert "XactLockTableWait" in call["summary"] and cause["excess_ns"] > 0.8 * call["duration_ns"]


def test_a_go_handler_is_held_up_by_the_collector(newest_go, tmp_path):
    path = tmp_path / "test.trace"
    program = shutil.copy(newest_go.build("pages"), tmp_path)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with started([WEFT, "record", "-o", path, "--waits", "-F", "main.*", "--", program],
                 env={**os.environ, "GOMAXPROCS": "1"}) as weft:
        address = weft.stdout.readline().strip()
        for _ in range(200):
            opener.open(f"http://{address}/").close()
        with pytest.raises((RemoteDisconnected, ConnectionResetError)):
            opener.open(f"http://{address}/quit")
        assert weft.wait() == 0
    cause = main_cause(Trace(path).json("why", "--all", "main.servePage"))
    assert cause["state"] == "gc" and "main.servePage" in cause["stack"]
