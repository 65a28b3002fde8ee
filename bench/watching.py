"""The benchmarks of `weft watch`."""

import json
import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from always_on import usage_of
from budget import times_of
from measure import BENCH, WEFT, Score, run
from servers import SERVERS, Server, free_port, running

ROUNDS = int(os.environ.get("WATCH_ROUNDS", 9))
VIGIL_SECONDS = int(os.environ.get("VIGIL_SECONDS", 600))
SOAK_MINUTES = int(os.environ.get("SOAK_MINUTES", 60))
MAX_DISK = 32 << 20
# The troubles of tests/programs/troubled.c, and the state that each is to be blamed on.
TROUBLES = {
    "sleep": "sleeping", "loop": "running", "sleeping_holder": "sleeping", "busy_holder": "running",
    "writer": "sleeping", "condition": "sleeping", "semaphore": "running", "join": "sleeping", "pipe": "sleeping",
    "full_pipe": "sleeping", "eventfd": "running", "unix_socket": "sleeping", "tcp": "running",
    "poll": "sleeping", "file_lock": "sleeping", "timeout": "sleeping", "child": "sleeping", "faults": "faults",
    "sync": "disk", "forever": "unknown",
}


@contextmanager
def watching(pid: int, folder: str, *flags: str) -> Iterator[int]:
    command = [WEFT, "watch", "-p", str(pid), "--dir", folder, "--listen", str(free_port()), *flags]
    with open(f"{folder}.log", "w") as log, running(command, stderr=log) as weft:
        while weft.poll() is None and "watching" not in Path(log.name).read_text():
            time.sleep(0.05)
        yield weft.pid
        if weft.poll() is not None:
            raise SystemExit(f"{' '.join(command)} ended early")


def incidents_in(folder: str) -> list[Any]:
    return [json.loads(path.read_text())["incident"] for path in sorted(Path(folder).glob("*.json"))]


def throughput(score: Score) -> None:
    for name, start in SERVERS.items():
        ratios = []
        with start() as server:
            after = server.rate(3)
            for _ in range(ROUNDS):
                before = after
                with watching(server.pid, "passing"):
                    server.rate(3)
                    watched = server.rate(3)
                after = server.rate(3)
                ratios.append(2 * watched / (before + after))
        score.target(f"{name}: throughput", times_of(ratios), "over 0.97 x", statistics.median(ratios) > 0.97)


@contextmanager
def troubled() -> Iterator[subprocess.Popen[str]]:
    run("gcc", "-O2", "-g", "-pthread", str(BENCH.parent / "tests/programs/troubled.c"), "-o", "troubled")
    with running(["./troubled"], stdin=subprocess.PIPE, text=True) as server:
        yield server


def stalls(score: Score) -> None:
    pause = VIGIL_SECONDS / (len(TROUBLES) + 1)
    with troubled() as server, watching(server.pid, "planted"):
        for name in TROUBLES:
            time.sleep(pause)
            print(name, file=server.stdin, flush=True)
        time.sleep(pause)
    found = incidents_in("planted")
    named = sum(any(f"planted_{name}" in incident["cause"].split() and incident["state"] == state for incident in found)
                for name, state in TROUBLES.items())
    score.target(f"{len(TROUBLES)} stalls in {VIGIL_SECONDS} s", f"{named} named, in {len(found)} incidents",
                 "one for each", named == len(found) == len(TROUBLES))


def watch_all(stack: ExitStack, prefix: str, *flags: str) -> dict[str, tuple[Server, int]]:
    """Each server, and its recorder's process id."""
    servers = {name: stack.enter_context(start()) for name, start in SERVERS.items()}
    return {name: (server, stack.enter_context(watching(server.pid, prefix + name, *flags)))
            for name, server in servers.items()}


def steady(score: Score) -> None:
    """All at once. Whether an incident was a real stall is for a reader to say, so each is shown."""
    with ExitStack() as stack:
        for server, _ in watch_all(stack, "steady-").values():
            stack.enter_context(running(server.load(3 * VIGIL_SECONDS)))
        time.sleep(VIGIL_SECONDS)
    for name in SERVERS:
        found = incidents_in(f"steady-{name}")
        score.note(f"{name}: {VIGIL_SECONDS} s under load", f"{len(found)} incidents")
        for incident in found:
            print(f"    {incident['time'][11:23]} {incident['summary']}")


def soak(score: Score) -> None:
    """Every minute each server gets a burst of new clients, and its recorder a signal, which soon fills the folders."""
    kibs: dict[str, list[int]] = {name: [] for name in SERVERS}
    sizes = dict.fromkeys(SERVERS, 0)
    with ExitStack() as stack:
        watched = watch_all(stack, "soak-", "--max-disk", str(MAX_DISK))
        began = time.monotonic()
        for minute in range(1, SOAK_MINUTES + 1):
            for name, (server, pid) in watched.items():
                kibs[name].append(usage_of(pid)[1])
                sizes[name] = max(sizes[name], sum(path.stat().st_size for path in Path(f"soak-{name}").glob("2*")))
                run(*server.load(4))
                os.kill(pid, signal.SIGUSR1)
            time.sleep(max(began + 60 * minute - time.monotonic(), 0))
    sixth = max(SOAK_MINUTES // 6, 1)
    for name, readings in kibs.items():
        early, late = statistics.median(readings[sixth:2 * sixth]), statistics.median(readings[-sixth:])
        score.target(f"{name}: memory early and late in {SOAK_MINUTES} min",
                     f"{early / 1024:.1f} and {late / 1024:.1f} MiB", "flat", late <= early + 2048)
        score.target("  its folder at its largest", f"{sizes[name] / 2**20:.1f} MiB", f"at most {MAX_DISK >> 20} MiB",
                     sizes[name] <= MAX_DISK)
