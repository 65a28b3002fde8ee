"""Runs commands for the benchmarks, and keeps score."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
WEFT = str(BENCH.parent / "build" / "weft")
RECORD = (WEFT, "record")
UFTRACE = ("uftrace", "record", "-P.", "--no-libcall", "--no-event")
REPEATS = 5
CALLS = 100_000_000


@dataclass
class Run:
    wall_ns: int
    stdout: str
    stderr: str


def run(*command: str) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.monotonic_ns()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err) as process:
            status = process.wait()
            wall_ns = time.monotonic_ns() - start
        out.seek(0)
        err.seek(0)
        result = Run(wall_ns, out.read(), err.read())
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result


def read(*arguments: str) -> Any:
    return json.loads(run(WEFT, *arguments, "--json").stdout)


def medians(trials: dict[str, Callable[[], float]], repeats: int = REPEATS) -> dict[str, float]:
    """The trials take turns, so that a noisy spell falls on all of them."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(repeats)]
    return {name: statistics.median(results[name] for results in rounds) for name in trials}


def clear_traces() -> None:
    for path in [*Path().glob("weft.*trace*"), *Path().glob("xray-log.*")]:
        path.unlink()
    shutil.rmtree("uftrace.data", ignore_errors=True)


def wall_per_call(*command: str) -> float:
    clear_traces()
    result = run(*command)
    return result.wall_ns / int(result.stdout.split()[0])


def floor_ns() -> float:
    return wall_per_call("./calls", "floor", str(CALLS // 4), "1")


def added_cost(untraced: Sequence[str], traced: Sequence[str], repeats: int) -> tuple[float, float]:
    """Nanoseconds added to a call, and their ratio to the floor. The machine's speed drifts, so each traced run is
    compared with floors taken just before and after it."""
    base, added, ratios = wall_per_call(*untraced), [], []
    for _ in range(repeats):
        before = floor_ns()
        added.append(wall_per_call(*traced) - base)
        ratios.append(2 * added[-1] / (before + floor_ns()))
    return statistics.median(added), statistics.median(ratios)


class Score:
    def __init__(self) -> None:
        self.missed = 0

    def note(self, what: str, figure: str) -> None:
        print(f"  {what:<52}{figure}", flush=True)

    def target(self, what: str, figure: str, goal: str, met: bool) -> None:
        self.missed += not met
        self.note(what, f"{figure:<34}{'met' if met else 'MISSED'}: {goal}")
