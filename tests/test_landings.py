"""An exception's landing ends the calls that it leaves, however the unwinder gets there."""

import pytest
from harness import PROGRAMS, compile_program, ending_in, record_unchanged


@pytest.mark.parametrize("flags", [[], ["-N", "land"]], ids=["traced", "untraced"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_unwinder_that_lands_by_returning(compiler, flags, tmp_path):
    program = compile_program("landing.c", tmp_path, PROGRAMS / "landing.S", "-fcf-protection=none", compiler=compiler)
    trace = record_unchanged(tmp_path, [program], *flags)
    assert ending_in(trace.stacks(), "main;attempt;caught") == 100
    functions = trace.functions()
    assert (functions["fail"]["unwound"], functions["attempt"]["unwound"]) == (100, 0)
