"""The distribution's own programs, traced by an ordinary user."""

import glob
import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from callgrind import run_callgrind
from harness import PROGRAMS, WEFT, Trace, may_attach, record, record_unchanged, run, started, wait_until
from live import attached, code_of, mappings
from redis_control import answers, redis_cli, redis_server

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
# This depends on how tightly a distribution's compiler packs the smallest functions.
SKIPPED_SHARE = float(os.environ.get("WEFT_SKIPPED_SHARE", 0.005))
LUA = ["lua5.4", "-e", """
    local words = {}
    for i = 1, 5000 do words[i] = ("%x"):format(i * 7919):rep(2) end
    local sum, co = 0, coroutine.wrap(function() for i = 1, 1000 do coroutine.yield(i) end end)
    for i = 1, 1000 do sum = sum + co() + (pcall(error, i) and 0 or #words[i]:gsub("a", "bb")) end
    print(sum, #table.concat(words))"""]
SQLITE = ["/usr/bin/sqlite3", ":memory:", """
    create table t as with recursive n(i) as (values(1) union all select i + 1 from n where i < 3000)
    select i, hex(i * i) as h from n;
    create index by_h on t(h);
    select count(*), max(a.h) from t a join t b on a.h = b.h group by a.i % 3"""]
PYTHON = ["/usr/bin/python3", "-c", """if True:
    import concurrent.futures, decimal, hashlib, json, re, subprocess, zlib
    text = json.dumps([{"n": i, "d": str(decimal.Decimal(i) / 7)} for i in range(5000)])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        print(list(pool.map(lambda n: len(re.findall(str(n), text)), range(10))))
    print(hashlib.sha256(zlib.compress(text.encode())).hexdigest(), subprocess.check_output(["echo", "hi"]))"""]
NODE = ["node", "-e", """
    const {Worker} = require("worker_threads");
    let sum = 0;
    for (let i = 0; i < 3e6; i++) sum += JSON.stringify([i % 1000 ? 0 : {i}]).length;
    const wasm = new WebAssembly.Module(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]));
    new Worker("console.log(require('crypto').createHash('sha1').update('x').digest('hex'))", {eval: true})
        .on("exit", () => console.log(sum, WebAssembly.Module.exports(wasm)));"""]


def cc1():
    return run(["gcc", "-print-prog-name=cc1"]).stdout.strip()


def check_whole(trace, least_calls):
    info = json.loads(run([WEFT, "info", "--json", trace.path]).stdout)
    assert info["complete"] and not info["notices"] and info["calls"] > least_calls
    assert sum("may copy" not in row["reason"] for row in info["skipped"]) <= SKIPPED_SHARE * info["functions_selected"]
    return info


@pytest.mark.parametrize("flags", [[], ["-L", "*"]], ids=str)
@pytest.mark.parametrize("name", ["lua", "sqlite", "python", "cc1"])
def test_workload(name, flags, user):
    (user.folder / "input.i").write_text(run(["gcc", "-E", PROGRAMS / "busy.c"]).stdout)
    command = {"lua": LUA, "sqlite": SQLITE, "python": PYTHON,
               "cc1": [cc1(), "-quiet", "-O2", "-fpreprocessed", "input.i", "-o", "-"]}[name]
    trace = record_unchanged(user.folder, command, *flags, weft=user.weft, **user.options)
    info = check_whole(trace, 100000)
    assert info["size_bytes"] <= 4 * info["calls"]


@pytest.mark.parametrize("pattern", [
    "/usr/bin/lua5.4", "/usr/bin/python3", "/usr/bin/git", "/usr/bin/rg", "cc1",
    *[f"{LIBRARIES}/{name}" for name in ("libsqlite3.so.0", "libc.so.6", "libLLVM*.so*")]])
def test_nearly_every_function_is_traceable(pattern):
    path = Path(cc1()) if pattern == "cc1" else min(Path("/").glob(pattern[1:]))
    result = json.loads(run([WEFT, "list", "--json", path]).stdout)
    skipped = [row for row in result["functions"] if not row["traceable"]]
    assert all(row["reason"] for row in skipped)
    assert len(skipped) <= max(3, len(result["functions"]) / 1000)
    assert result["added_bytes"] <= 128 * len(result["functions"])


@pytest.mark.parametrize("command, module", [(LUA, "lua5.4"), (SQLITE, "libsqlite3")], ids=["lua", "sqlite"])
def test_counts_agree_with_callgrind(command, module, tmp_path):
    executed, called = run_callgrind(command, module, tmp_path)
    rows = [row for row in record(tmp_path, command).json("report")["functions"] if row["module"].startswith(module)]
    ours = {int(row["address"], 16): row["calls"] for row in rows}
    total = sum(called.values())
    assert total > 100000
    assert sum(count for address, count in called.items() if address in ours) >= 0.999 * total
    # Callgrind misses tail calls in stripped code, so a function's count is that of its first instruction.
    # Lua seeds its hashes from addresses and the time, so a few counts differ from run to run.
    assert sum(abs(count - executed[address]) for address, count in ours.items()) <= 0.001 * total


def test_parallel_build(user):
    for name in ("sample.c", "naps.c", "copies.c", "common.h"):
        shutil.copy(PROGRAMS / name, user.folder)
    (user.folder / "Makefile").write_text("LDLIBS = -pthread\nall: sample naps copies\n\t@cksum $^\n")
    trace = record_unchanged(user.folder, ["make", "-sB", "-j3"], "-L", "*", weft=user.weft, **user.options)
    libc = (LIBRARIES / "libc.so.6").resolve().name
    assert {"cc1", libc, "make"} <= {module["name"] for module in check_whole(trace, 100000)["modules"]}


def test_a_program_that_is_run_again_has_the_same_calls(tmp_path):
    """From its third process on, a library's stubs are copied. Python loads this one too, among other files."""
    again, other = shlex.join(SQLITE), "/usr/bin/python3 -c 'import sqlite3; sqlite3.connect(\":memory:\")'"
    script = "; ".join([again, again, again, other, again, other, other, again, again])
    alone = record(tmp_path, SQLITE, "-L", "libsqlite3*").calls()
    trace = record_unchanged(tmp_path, ["sh", "-c", script], "-L", "libsqlite3*")
    pids = [pid for pid, in trace.rows("select distinct pid from calls where function = 'sqlite3_step'")]
    assert [trace.calls("--thread", pid) == alone for pid in pids].count(True) == 6
    assert trace.json("info")["complete"]


@pytest.mark.parametrize("command", [LUA, SQLITE], ids=["lua", "sqlite"])
def test_a_filter_that_hides_the_outermost_call_changes_no_other(command, tmp_path):
    """With nothing hidden, another loop adds the calls up."""
    trace = record(tmp_path, command)
    rows = trace.json("report")["functions"]
    outermost = max(rows, key=lambda row: row["total_ns"])
    assert trace.json("report", "-N", glob.escape(outermost["name"]))["functions"] == [
        row for row in rows if row is not outermost]


def test_git(user):
    script = """export GIT_AUTHOR_DATE=2020-01-01T00:00:00Z GIT_COMMITTER_DATE=2020-01-01T00:00:00Z
        rm -rf r; git init -q -b main r; cd r; seq 20000 > n; git add n
        git -c user.name=t -c user.email=t@invalid commit -qm first; git gc -q; git log --stat; git grep -c 77"""
    check_whole(record_unchanged(user.folder, ["sh", "-ec", script], "-L", "*", weft=user.weft, **user.options), 10000)


def test_node(tmp_path):
    check_whole(record_unchanged(tmp_path, NODE, "-L", "*"), 100000)


def test_openssl(tmp_path):
    (tmp_path / "data").write_bytes(bytes(range(256)) * 4000)
    script = """for cipher in aes-128-ctr aes-256-cbc chacha20; do
        openssl enc -$cipher -pbkdf2 -S 0011223344556677 -k key -in data | openssl dgst -sha512; done
        openssl speed -seconds 1 -bytes 1024 -evp aes-128-gcm ecdhp256 >/dev/null"""
    check_whole(record_unchanged(tmp_path, ["sh", "-ec", script], "-L", "*"), 100000)


def benchmark(port, requests):
    return ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-c", "8", "-n", requests, "-q", "incr", "hits"]


def test_redis(tmp_path):
    port, server = redis_server()
    with started([WEFT, "record", "-L", "*", *server], cwd=tmp_path) as weft:
        wait_until(lambda: answers(port))
        run(benchmark(port, 20000))
        assert redis_cli(port, "get", "hits") == "20000"
        redis_cli(port, "bgsave")
        wait_until((tmp_path / "dump.rdb").exists)
        redis_cli(port, "shutdown", "nosave")
        assert weft.wait() == 0
    assert Trace(tmp_path / "weft.trace").calls("-F", "incrCommand") == {"incrCommand": 20000}


@may_attach
def test_attaching_to_a_loaded_redis_again_and_again(tmp_path):
    port, server = redis_server()
    with started(server, cwd=tmp_path) as redis:
        wait_until(lambda: answers(port))
        run(benchmark(port, 20000))
        with started(benchmark(port, 1_000_000_000)) as load:
            code, count = code_of(redis.pid), len(mappings(redis.pid))
            for _ in range(25):
                with attached(redis.pid, tmp_path / "trace", "-L", "*") as weft:
                    assert redis_cli(port, "echo", "traced") == "traced"
                    weft.terminate()
                    assert weft.wait() == 0
                assert Trace(tmp_path / "trace").calls("-F", "echoCommand") == {"echoCommand": 1}
            assert load.poll() is None
            assert (code_of(redis.pid), len(mappings(redis.pid))) == (code, count)
            assert "total_error_replies:0" in redis_cli(port, "info", "stats")
