"""Logs of commands, and what pytest said in them."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


class SetupError(Exception):
    """A system could not be made ready for its tests."""


class Log:
    """A file that takes the output of one command after another."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_text("")

    def capture(self, command: Command, environment: Mapping[str, str] | None = None) -> tuple[int, str]:
        """Gives the command's exit status and output."""
        with self.path.open("ab", buffering=0) as file:
            file.write(f"$ {shlex.join(map(str, command))}\n".encode())
            start = file.tell()
            status = subprocess.call(command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        return status, self.path.read_bytes()[start:].decode(errors="replace")

    def run(self, command: Command, environment: Mapping[str, str] | None = None) -> None:
        status, output = self.capture(command, environment)
        if status:
            last_lines = "\n".join(output.splitlines()[-10:])
            raise SetupError(f"{Path(command[0]).name} exited with status {status}:\n{last_lines}")


@dataclass(frozen=True)
class Result:
    system: str
    user: str
    log: Path
    passed: int = 0
    skipped: int = 0
    failed: int = 0
    problems: tuple[str, ...] = ()


def judge_pytest(system: str, user: str, log: Path, status: int | None, output: str) -> Result:
    """The status is None if pytest never ended."""
    summaries = re.findall(r"^\d+ \w+.* in \d+\.\d+s", output, re.MULTILINE)
    counts = {word: int(count) for count, word in re.findall(r"(\d+) (\w+)", summaries[-1] if summaries else "")}
    problems = re.findall(r"^(?:FAILED|ERROR):? .*", output, re.MULTILINE)
    if status is None:
        problems.append("the tests did not come to their end")
    elif status and not problems:
        problems.append(f"pytest exited with status {status}")
    if not counts.get("passed"):
        problems.append("no test passed")
    failed = sum(counts.get(word, 0) for word in ("failed", "error", "errors"))
    return Result(system, user, log, counts.get("passed", 0), counts.get("skipped", 0), failed, tuple(problems))


def print_table(results: Sequence[Result]) -> None:
    for result in results:
        if result.problems:
            print(f"\n{result.system}, as {result.user}: see {result.log}", *result.problems, sep="\n  ")
    width = max(len(result.system) for result in results)
    print(f"\n{'System':{width}}  {'User':8}  Passed  Skipped  Failed  Result")
    for result in results:
        counts = f"{result.passed:6}  {result.skipped:7}  {result.failed:6}"
        print(f"{result.system:{width}}  {result.user:8}  {counts}  {'FAILED' if result.problems else 'ok'}")
