"""Real servers on loopback, and their own load generators."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import run

NOBODY = 65534
NGINX = """daemon off; worker_processes 1; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; keepalive_requests 100000; server {{ listen 127.0.0.1:{port}; root .; }} }}"""


@dataclass
class Server:
    pid: int
    load: Callable[[int], list[str]]  # a command that keeps it busy for about so many seconds
    rate_pattern: str  # finds the requests a second in that command's output

    def rate(self, seconds: int) -> float:
        return float(re.findall(self.rate_pattern, run(*self.load(seconds)).stdout)[-1])


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def redis() -> Iterator[Server]:
    port = str(free_port())
    client = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-c", "8", "-q"]
    with running(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]) as server:
        time.sleep(0.5)
        yield Server(server.pid, lambda seconds: [*client, "-n", str(seconds * 100_000), "incr", "hits"],
                     r"([\d.]+) requests per second")


@contextmanager
def nginx() -> Iterator[Server]:
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "index.html").write_text("x" * 2000)
        Path(folder, "nginx.conf").write_text(NGINX.format(port=port))
        with running(["/usr/sbin/nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as server:
            time.sleep(0.5)
            yield Server(server.pid, lambda seconds: ["wrk", "-t1", "-c8", f"-d{seconds}", f"http://127.0.0.1:{port}/"],
                         r"Requests/sec:\s+([\d.]+)")


@contextmanager
def postgresql() -> Iterator[Server]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as folder:
        # It refuses to run as root.
        options: dict[str, Any] = {"cwd": folder, **({} if os.geteuid() else {"user": NOBODY, "group": NOBODY})}
        shutil.chown(folder, options.get("user", os.geteuid()))
        subprocess.run([programs / "initdb", "-N", "-D", "data", "-A", "trust", "-U", "bench"], check=True,
                       stdout=subprocess.DEVNULL, **options)
        client = [str(programs / "pgbench"), "-h", folder, "-U", "bench", "postgres"]
        with running([str(programs / "postgres"), "-F", "-D", "data", "-k", folder, "-h", ""], **options) as server:
            time.sleep(1)
            run(*client, "-i", "-s", "4")
            yield Server(server.pid, lambda seconds: [*client, "-n", "-b", "select-only@9", "-b", "simple-update@1",
                                                      "-c", "2", "-T", str(seconds)], r"(?m)^tps = ([\d.]+)")


SERVERS: dict[str, Callable[[], AbstractContextManager[Server]]] = {
    "redis-server": redis, "nginx": nginx, "PostgreSQL": postgresql}
