"""For the tests of weft watch."""

import json
import re
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from harness import WEFT, started, wait_until

# On a busy machine, a request may really wait this long for a CPU.
FLAGS = ("--min-stall", "100ms")


class Watcher:
    def __init__(self, process, folder, log):
        self.process, self.folder, self.log = process, folder, log

    def said(self):
        return self.log.read_text(errors="replace")

    def await_words(self, words, times=1):
        def has_said():
            has_ended = self.process.poll() is not None
            assert self.said().count(words) >= times or not has_ended, self.said()
            return self.said().count(words) >= times
        wait_until(has_said)

    def incidents(self):
        found = []
        for trace in sorted(self.folder.glob("2*.trace")):
            try:
                found.append({**json.loads(trace.with_suffix(".json").read_text())["incident"], "trace": trace})
            except FileNotFoundError:
                pass
        return found

    def await_incident(self, **wanted):
        """Each value is a part of that field's text."""
        def matching():
            return [row for row in self.incidents() if all(text in str(row[key]) for key, text in wanted.items())]
        try:
            wait_until(lambda: matching() or self.process.poll() is not None)
            return matching()[0]
        except (AssertionError, IndexError):
            raise AssertionError(self.said()) from None

    def snapshot(self):
        """Returns once weft has said what became of it."""
        before = self.said().count("weft got SIGUSR1")
        self.process.send_signal(signal.SIGUSR1)
        self.await_words("weft got SIGUSR1", before + 1)

    def port(self):
        return int(re.search(r":(\d+)/metrics", self.said())[1])

    def metrics(self):
        return fetch(f"http://127.0.0.1:{self.port()}/metrics")

    def stop(self):
        self.process.terminate()
        assert self.process.wait() == 0, self.said()


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


@contextmanager
def watching(folder, *flags, launcher=(), weft=WEFT, **options):
    log = folder / f"weft-{time.monotonic_ns()}.log"
    command = [*launcher, weft, "watch", "--dir", folder / "incidents", *FLAGS, *flags]
    with log.open("w") as errors, started(command, **{"cwd": folder, "stderr": errors, **options}) as process:
        watcher = Watcher(process, folder / "incidents", log)
        watcher.await_words("incidents go to")
        yield watcher


class Troubled:
    """tests/programs/troubled.c"""

    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)

    def do(self, line):
        self.tell(line)
        assert self.process.stdout.readline() == "done\n"

    def show_habits(self):
        """Half a second of them is needed."""
        for _ in range(4):
            self.do("count 200")
            time.sleep(0.3)


@contextmanager
def troubled(program, folder, launcher=(), **options):
    with started([*launcher, program], stdin=subprocess.PIPE, cwd=folder, **options) as process:
        yield Troubled(process)
