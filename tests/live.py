"""Looks at running processes."""

import hashlib
from contextlib import contextmanager
from pathlib import Path

from harness import TIME_LIMIT_S, WEFT, started


def mappings(pid):
    return [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]


def code_of(pid):
    """Every executable mapping, with a digest of its bytes."""
    code = {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for addresses, permissions, *rest in mappings(pid):
            if "x" in permissions and rest[-1] != "[vsyscall]":
                start, end = (int(address, 16) for address in addresses.split("-"))
                memory.seek(start)
                code[addresses, permissions, *rest] = hashlib.sha256(memory.read(end - start)).digest()
    return code


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{key}:"))


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def busy_process(command, **options):
    """Runs tests/programs/busy.c, and afterwards checks that it found nothing wrong."""
    with started(command, stdin=-1, **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        assert process.communicate("", timeout=TIME_LIMIT_S)[0] == "ok\n"


@contextmanager
def attached(pid, path, *flags):
    with started([WEFT, "record", "-o", path, "-p", pid, *flags]) as weft:
        assert "attached to process" in (line := weft.stderr.readline()), line
        yield weft
