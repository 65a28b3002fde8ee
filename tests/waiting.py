"""For the tests of locks and of sleeps."""

import json

import pytest
from harness import ROOT, WEFT, run

LOCKS = ROOT / "tests" / "locks"


def build(folder, name, *flags, compiler="gcc"):
    source, = LOCKS.glob(f"{name}.c*")
    run([compiler, "-O2", "-w", "-pthread", "-Wl,-z,now", source, "-o", folder / name, *flags])
    return folder / name


def by_name(result):
    return {row["name"]: row for row in result["locks"] + result["idle"]}


def require(source, weft=WEFT, **options):
    findings = json.loads(run([weft, "doctor", "--json"], None, **options).stdout)["checks"]
    if any(row["name"] == source and not row["ok"] for row in findings):
        pytest.skip(f"this user may not use {source} here")
