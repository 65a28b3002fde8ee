"""Random programs from csmith keep their output under weft, and callgrind counts the same calls.

WEFT_SEEDS sets how many are tried. Each seed has a compiler, flags and a way of recording of its own.
"""

import json
import os
import random

import pytest
from callgrind import run_callgrind
from harness import WEFT, record_unchanged, run

SEEDS = range(int(os.environ.get("WEFT_SEEDS", 6)))
LEVELS = ["-O0", "-O2", "-Os", "-O1", "-O3"]
EXTRAS = [["-fno-pie", "-no-pie"], ["-fcf-protection=full"], ["-fno-omit-frame-pointer"], ["-fstack-protector-all"],
          ["-fno-plt"], ["-falign-functions=1"], ["-fno-asynchronous-unwind-tables"], ["-fuse-ld=lld"]]
RECORDINGS = [[], [], ["--count"], ["--precise"], ["--args", "func_*"]]
# Some of csmith's programs never end. Which ones does not depend on the machine, since this counts their blocks.
STEP_LIMIT = """
#include <unistd.h>
void __sanitizer_cov_trace_pc(void) { static long steps; if (++steps > 2000000) _exit(3); }
"""
# Callgrind takes what has no size in the symbol table for part of another function, or of none.
STARTUP = {"_start", "_init", "_fini", "frame_dummy", "register_tm_clones", "deregister_tm_clones",
           "__do_global_dtors_aux"}
COMPILE = ["-w", "-I/usr/include/csmith"]


def generate(seed, folder):
    """Writes the first program of this seed's series that ends soon, and is not trivial."""
    (folder / "limit.c").write_text(STEP_LIMIT)
    run(["gcc", "-c", "limit.c"], cwd=folder)
    for attempt in range(100):
        run(["csmith", "--seed", 100 * seed + attempt, "--max-funcs", 12, "--max-block-depth", 3, "--no-packed-struct",
             "-o", "random.c"], cwd=folder)
        run(["gcc", *COMPILE, "-fsanitize-coverage=trace-pc", "random.c", "limit.o", "-o", "trial"], cwd=folder)
        trial = run(["./trial", "1"], status=None, cwd=folder)
        if trial.returncode == 0 and trial.stdout.count("\n") > 10:
            return
    pytest.fail("none of csmith's programs ends")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, tmp_path):
    choices = random.Random(seed)
    compiler, level = ("gcc", "clang")[seed % 2], LEVELS[seed // 2 % len(LEVELS)]
    extras = [flag for extra in choices.sample(EXTRAS, 2) for flag in extra]
    generate(seed, tmp_path)
    # Valgrind cannot read all of clang's DWARF 5.
    run([compiler, *COMPILE, level, "-gdwarf-4", "-fno-inline", *extras, "random.c", "-o", "random"], cwd=tmp_path)

    # With this argument it prints every variable's checksum.
    command = ["./random", "1"]
    trace = record_unchanged(tmp_path, command, *choices.choice(RECORDINGS))
    _, called = run_callgrind(command, "random", tmp_path)

    listed = json.loads(run([WEFT, "list", "--json", "random"], cwd=tmp_path).stdout)["functions"]
    ours = {int(row["address"], 16): row["calls"] for row in trace.json("report")["functions"]}
    starts = {row["name"]: int(row["address"], 16) for row in listed if row["traceable"]}
    compared = {name: start for name, start in starts.items() if name not in STARTUP}
    expected = {name: called[start] for name, start in compared.items()}
    assert {name: ours.get(start, 0) for name, start in compared.items()} == expected
    assert ours[compared["main"]] == 1 and sum(ours.values()) > 10
    # A function that is a lone `ret`, with the next one straight after it, has no room for any jump.
    assert [row["name"] for row in listed if not row["traceable"] and row["size"] > 1] == []
    assert trace.json("info")["complete"]
