"""The programs that several benchmarks trace."""

import re
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from measure import BENCH, run


def build_calls() -> None:
    run("gcc", "-O2", "-pthread", str(BENCH / "calls.c"), "-o", "calls")


def real_programs() -> dict[str, tuple[str, ...]]:
    Path("input.i").write_text(run("gcc", "-E", str(BENCH / "calls.c")).stdout)
    return {
        "lua5.4": ("lua5.4", "-e", "local t = {} for i = 1, 1e5 do t[i] = tostring(i * 7919) end table.sort(t)"),
        "sqlite3": ("/usr/bin/sqlite3", ":memory:",
                    "create table t as with recursive n(i) as (values(1) union all select i + 1 from n where i < 1e5) "
                    "select hex(i * i) h from n; create index i on t(h)"),
        "python3": ("/usr/bin/python3", "-c",
                    "import json; json.loads(json.dumps([{'a': i, 'b': str(i)} for i in range(200000)]))"),
        "cc1": (run("gcc", "-print-prog-name=cc1").stdout.strip(), "-quiet", "-O2", "input.i", "-o", "-"),
    }


@contextmanager
def busy_redis() -> Iterator[tuple[int, subprocess.Popen[bytes]]]:
    """A server's process id, and the client that keeps it busy."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    server = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    client = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-c", "8", "-n", "2000000000", "-q", "incr", "hits"]
    with subprocess.Popen(server, stdout=subprocess.DEVNULL) as redis:
        time.sleep(0.5)
        with subprocess.Popen(client, stdout=subprocess.DEVNULL) as load:
            try:
                time.sleep(1)
                yield redis.pid, load
            finally:
                load.kill()
                redis.kill()


def attach_pauses_ms(record: Sequence[str], pid: int) -> list[float]:
    """Attaches for a moment. Returns the longest pause to attach, and to detach."""
    text = run(*record, "-p", str(pid), "--duration", "20ms").stderr
    scale = {"us": 1e-3, "ms": 1, "s": 1e3}
    return [float(number) * scale[unit] for number, unit in re.findall(r"paused.*? for ([\d.]+) (\w+)", text)]
