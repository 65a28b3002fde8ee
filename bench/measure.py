"""Runs commands for the benchmarks, and keeps score."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCH = Path(__file__).resolve().parent
WEFT = str(BENCH.parent / "build" / "weft")
REPEATS = 5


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


class Score:
    def __init__(self) -> None:
        self.missed = 0

    def note(self, what: str, figure: str) -> None:
        print(f"  {what:<52}{figure}", flush=True)

    def target(self, what: str, figure: str, goal: str, met: bool) -> None:
        self.missed += not met
        self.note(what, f"{figure:<34}{'met' if met else 'MISSED'}: {goal}")
