"""The programs that several benchmarks trace."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from golang import GO
from measure import BENCH, run
from servers import free_port

LUA = """for round = 1, {} do
    local t, words = {{}}, {{}}
    for i = 1, 5e4 do t[i] = tostring(i * 7919 % 100003) end
    table.sort(t, function(a, b) return a < b end)
    for word in table.concat(t, " "):gmatch("%d+") do words[word:sub(1, 3)] = (words[word:sub(1, 3)] or 0) + 1 end
end"""
SQL = """create table t as with recursive n(i) as (values(1) union all select i + 1 from n where i < {} * 5e4)
    select i, hex(i * i % 1000003) h from n; create index by_h on t(h);
    select count(*), max(length(a.h)) from t a join t b using (h) where a.i % 4 = 0"""
PYTHON = """import ast, json, re
source = open(ast.__file__).read()
for _ in range({}):
    rows = json.loads(json.dumps([{{'a': i, 'b': str(i)}} for i in range(20000)]))
    sorted(re.findall(r'\\w+', ast.dump(ast.parse(source))), key=str.lower)"""


def go_compiler(scale: int) -> tuple[str, ...]:
    Path("big.go").write_text("package big\n" + "".join(
        f"func F{n}(m map[string][]int, s []string) (r int) {{\nfor i, k := range s {{\n"
        f"switch v := m[k]; len(v) % 3 {{\ncase 0: m[k+\"{n}\"] = append(v, i*{n})\n"
        f"case 1: r += v[0] ^ F{n // 2}(m, s[i:])\ndefault: delete(m, k)\n}}\n}}\n"
        "return\n}\n" for n in range(scale * 150)))
    return (run(*GO, "env", "GOTOOLDIR").stdout.strip() + "/compile", "-p", "big", "-o", "big.o", "big.go")


def cc1(scale: int) -> tuple[str, ...]:
    Path("big.c").write_text("struct node { struct node *next; long key; char name[16]; };\n" + "".join(
        f"long f{n}(struct node *list, long *out, int count) {{\nlong sum = {n};\n"
        f"for (struct node *at = list; at; at = at->next)\nswitch (at->key % {n % 5 + 3}) {{\n"
        f"case 0: for (int i = 0; i < count; i++) out[i] += at->name[i & 15] * {n}; break;\n"
        f"case 1: sum += f{n // 2}(at->next, out, count - 1); break;\ndefault: sum ^= at->key / {n + 7};\n}}\n"
        "return sum;\n}\n" for n in range(scale * 15)))
    return (run("gcc", "-print-prog-name=cc1").stdout.strip(), "-quiet", "-O2", "big.c", "-o", "big.s")


# Each takes about a tenth of a second for each step of the scale.
SCALABLE: dict[str, Callable[[int], tuple[str, ...]]] = {
    "lua5.4": lambda scale: ("lua5.4", "-e", LUA.format(scale)),
    "sqlite3": lambda scale: ("/usr/bin/sqlite3", ":memory:", SQL.format(scale)),
    "python3.11": lambda scale: ("/usr/bin/python3", "-c", PYTHON.format(scale)),
    "cc1": cc1,
    "the Go compiler": go_compiler,
}


def small_build() -> tuple[str, ...]:
    for n in range(50):
        Path(f"small{n}.c").write_text(f"#include <stdio.h>\nint f{n}(int x) {{ return printf(\"%d\", x * {n}); }}\n")
    Path("Makefile").write_text("CFLAGS = -O2\nall: " + " ".join(f"small{n}.o" for n in range(50)) + "\n")
    return "make", "-B", "-s", "-j2"


def shell_loop(count: int) -> tuple[str, ...]:
    return "sh", "-c", f"for i in $(seq {count}); do /bin/true; done"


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
    port = str(free_port())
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
