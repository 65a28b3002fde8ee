"""Runs weft and the programs that it traces."""

import json
import os
import signal
import struct
import subprocess
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "tests" / "programs"
WEFT = Path(os.environ.get("WEFT", ROOT / "build" / "weft"))
SANITIZED_BUILD = ROOT / "build-sanitized"
# Traces are read under ASan and UBSan, unless they are large. Their own status must differ from any of weft's.
READER = SANITIZED_BUILD / "weft"
SANITIZER_ENV = {"ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99"}
TIME_LIMIT_S = 120
LARGE_TRACE_SIZE = 2 << 20
SQLITE_WORK = ("with recursive n(i) as (values(1) union all select i + 1 from n where i < {}) "
               "select count(distinct hex(i)) from n")
LUA_WORK = """local n = 0 for round = 1, {} do
    local t = {{}} for i = 1, 2e4 do t[i] = tostring(i * 7919 % 10007) end
    table.sort(t) n = n + #table.concat(t) + select('#', pcall(error, round))
end print(n)"""
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")

# Only the tests that start a server of their own may reach one.
for variable in [name for name in os.environ if name.startswith("DEBUGINFOD_")]:
    del os.environ[variable]


@contextmanager
def started(command, **options):
    """A process in a session of its own. Whatever is left of that session is killed afterwards."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True,
               "errors": "replace", "start_new_session": True, **options}
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass


def run(command, status=0, input=None, **options):
    """Runs a command to its end, and checks its status as a shell would show it, unless that is None."""
    with started(command, stdin=subprocess.DEVNULL if input is None else subprocess.PIPE, **options) as process:
        out, err = process.communicate(input, timeout=TIME_LIMIT_S)
    code = process.returncode if process.returncode >= 0 else 128 - process.returncode
    assert status in (None, code), f"{command} exited {code}, not {status}:\n{err}"
    return subprocess.CompletedProcess(command, code, out, err)


def read(*arguments, status=0, reader=READER, **options):
    return run([reader, *arguments], status, env={**os.environ, **SANITIZER_ENV}, **options)


def compile_program(source, folder, *flags, compiler="gcc", name=None):
    """Builds a file from tests/programs."""
    output = folder / (name or Path(source).stem)
    # Before glibc 2.34, dlopen has a library of its own.
    run([compiler, "-O2", "-pthread", PROGRAMS / source, "-o", output, *flags, "-ldl"])
    return output


class Trace:
    def __init__(self, path, recording=None):
        self.path = path
        self.recording = recording

    def text(self, *arguments):
        reader = WEFT if self.path.stat().st_size > LARGE_TRACE_SIZE else READER
        return read(*arguments, self.path, reader=reader).stdout

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def functions(self, *arguments):
        return {row["name"]: row for row in self.json("report", *arguments)["functions"]}

    def calls(self, *arguments):
        calls = Counter()
        for row in self.json("report", *arguments)["functions"]:
            calls[row["name"]] += row["calls"]
        return calls

    def skipped(self):
        return {row["name"]: row["reason"] for row in self.json("info")["skipped"]}

    def rows(self, query, *arguments):
        return [tuple(row.values()) for row in self.json("sql", *arguments, query)["rows"]]

    def values(self):
        """The arguments and results of each function's calls, in the order of their ends."""
        calls = defaultdict(list)
        for event in self.json("replay")["events"]:
            if event["type"] == "exit":
                calls[event["name"]].append((event["args"], event["results"]))
        return calls

    def stacks(self, *arguments):
        lines = self.text("export", "--format", "folded", "--value", "calls", *arguments).splitlines()
        return Counter({stack: int(count) for stack, _, count in (line.rpartition(" ") for line in lines)})


def chunks_of(path):
    data, at = path.read_bytes(), 16
    yield None, data[:at]
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        yield kind, data[at:at + 16 + size]
        at += 16 + size


def ending_in(stacks, suffix):
    return sum(count for stack, count in stacks.items() if f";{stack}".endswith(f";{suffix}"))


def record(folder, command, *flags, status=0, weft=WEFT, **options):
    path = folder / "test.trace"
    return Trace(path, run([weft, "record", "-o", path, *flags, "--", *command], status, **{"cwd": folder, **options}))


def record_unchanged(folder, command, *flags, status=0, weft=WEFT, **options):
    """Also checks that the program prints what it prints untraced."""
    untraced = run(command, status, **{"cwd": folder, **options})
    trace = record(folder, command, *flags, status=status, weft=weft, **options)
    assert trace.recording.stdout == untraced.stdout
    return trace


def one_line(result, *words):
    """Checks that a failure is explained in a single line that has these words."""
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("weft: "), result.stderr
    for word in words:
        assert word in result.stderr


def wait_until(condition):
    """For what another process does without announcing it."""
    deadline = time.monotonic() + TIME_LIMIT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
may_attach = pytest.mark.skipif(
    os.geteuid() != 0 and YAMA.exists() and YAMA.read_text().strip() != "0", reason="Yama forbids attaching")
