"""Tells whether one build is slower than another, from pairs of runs on a machine whose speed drifts."""

import math
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import clear_traces

# Even, so that each build goes first equally often.
PAIRS_IN_ROUND = 6
MAX_PAIRS = 30
SECONDS_FOR_SUSPECT = 15
# How often an interval may miss the true median on one side.
RISK = 0.01
# Code that merely lies elsewhere in the executable can differ by this much, in every pair alike.
LEAST_NOISE = 0.02


@dataclass
class Build:
    weft: str
    cache: Path

    @property
    def record(self) -> tuple[str, str]:
        return self.weft, "record"


# Runs one build once. It gives one or more times by name, in the row's unit.
Trial = Callable[[Build], dict[str, float]]


@dataclass
class Figure:
    """The two builds' times, pair by pair."""
    this: list[float]
    other: list[float]

    @property
    def ratios(self) -> list[float]:
        return sorted(this / other for this, other in zip(self.this, self.other))

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def noise(self) -> float:
        """From the median to the end of its confidence interval that faces 1. The sign test gives that interval, so it
        assumes no distribution, and a few disturbed runs do not move it."""
        ratios = self.ratios
        count = len(ratios)
        outside = 0
        while sum(math.comb(count, k) for k in range(outside + 2)) <= RISK * 2**count:
            outside += 1
        end = ratios[outside] if self.ratio > 1 else ratios[-1 - outside]
        return max(abs(self.ratio - end), LEAST_NOISE)

    @property
    def is_suspect(self) -> bool:
        return self.ratio - 1 > LEAST_NOISE

    @property
    def is_slower(self) -> bool:
        return self.ratio - 1 > self.noise


class Comparison:
    def __init__(self, this: Build, other: Build) -> None:
        self.this = this
        self.other = other
        self.slower: list[str] = []
        print(f"  {'':<50}{'this':>10}{'other':>10}    {'ratio':>7}{'noise':>8}{'pairs':>7}")

    def run_trial(self, trial: Trial, build: Build) -> dict[str, float]:
        os.environ["XDG_CACHE_HOME"] = str(build.cache)
        clear_traces()
        return trial(build)

    def run_round(self, trial: Trial, figures: dict[str, Figure]) -> None:
        for pair in range(PAIRS_IN_ROUND):
            for build in (self.other, self.this) if pair % 2 else (self.this, self.other):
                for name, value in self.run_trial(trial, build).items():
                    figure = figures.setdefault(name, Figure([], []))
                    (figure.this if build is self.this else figure.other).append(value)

    def row(self, unit: str, trial: Trial) -> None:
        # These fill the caches.
        self.run_trial(trial, self.this)
        self.run_trial(trial, self.other)
        figures: dict[str, Figure] = {}
        self.run_round(trial, figures)
        deadline = time.monotonic() + SECONDS_FOR_SUSPECT
        for _ in range(PAIRS_IN_ROUND, MAX_PAIRS, PAIRS_IN_ROUND):
            if time.monotonic() > deadline or not any(figure.is_suspect for figure in figures.values()):
                break
            self.run_round(trial, figures)
        for name, figure in figures.items():
            self.judge(name, unit, figure)

    def judge(self, name: str, unit: str, figure: Figure) -> None:
        this, other = statistics.median(figure.this), statistics.median(figure.other)
        verdict = "  SLOWER" if figure.is_slower else ""
        print(f"  {name:<50}{this:>10.2f}{other:>10.2f} {unit:<3}{figure.ratio:>7.3f}{figure.noise:>8.3f}"
              f"{len(figure.this):>7}{verdict}", flush=True)
        if figure.is_slower:
            self.slower.append(name)
