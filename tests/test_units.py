"""The cmocka programs in tests/unit, under ASan and UBSan."""

import os
import subprocess

import pytest
from harness import ROOT, SANITIZED_BUILD, SANITIZER_ENV, run

UNITS = sorted(path.stem for path in (ROOT / "tests" / "unit").glob("*.c") if "int main(" in path.read_text())


@pytest.mark.parametrize("name", UNITS)
def test_unit(name, tmp_path):
    result = run([SANITIZED_BUILD / "tests" / f"unit_{name}"], None, cwd=tmp_path, stderr=subprocess.STDOUT,
                 env={**os.environ, **SANITIZER_ENV})
    assert result.returncode == 0, result.stdout
