"""One small program for each hazard, with its known calls and stacks. Each folder's case.json describes it."""

import json
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import ending_in, record_unchanged, run

CASES = sorted(path.parent for path in (Path(__file__).parent / "cases").glob("*/case.json"))
SETUPS = {
    "gcc": ("gcc", "g++", []),
    "clang": ("clang", "clang++", []),
    "marked-entries": ("gcc -fcf-protection=full -Wl,-z,now", "g++ -fcf-protection=full -Wl,-z,now", ["--precise"]),
    "all-modules": ("gcc", "g++", ["-L", "*"]),
    "counted": ("gcc", "g++", ["--count"]),
    "elided": ("clang", "clang++", ["--min-duration", "1us"]),
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("source", CASES, ids=lambda path: path.name)
def test_case(source, setup, tmp_path):
    case = json.loads((source / "case.json").read_text())
    c, cxx, flags = SETUPS[setup]
    shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    run(["sh", "-c", case["build"]], cwd=tmp_path, env={**os.environ, "CC": c, "CXX": cxx})

    trace = record_unchanged(tmp_path, ["./prog", *case["args"]], *flags, status=case["exit"])

    calls = trace.calls()
    assert {name: calls[name] for name in case["calls"]} == case["calls"]
    assert trace.json("info")["complete"]
    # The expected stacks have every call but the runtime's.
    if case.get("stacks") and flags in ([], ["--precise"]):
        stacks = Counter()
        for stack, count in trace.stacks().items():
            stacks[";".join(name for name in stack.split(";") if name not in case.get("may_be_inlined", []))] += count
        assert {suffix: ending_in(stacks, suffix) for suffix in case["stacks"]} == case["stacks"]
