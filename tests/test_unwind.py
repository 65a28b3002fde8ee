"""The reader of call frame information, on real stacks. tests/unit/cfi.c has what compilers do not write."""

import pytest
from harness import ROOT, run

SOURCES = [*sorted(ROOT.glob("src/unwind/*.c")), *sorted(ROOT.glob("src/arch/x86_64/unwind/*.c"))]
INCLUDE = ["-std=gnu11", "-D_GNU_SOURCE", "-I", ROOT / "src"]


@pytest.mark.parametrize("build", ["gcc -O2", "gcc -O0 -fno-pie -no-pie", "clang -O2"])
def test_every_frame_has_libgccs_registers(build, tmp_path):
    """At every instruction: in libc, in the loader's lazy binding, and in a function that realigns its stack."""
    run([*build.split(), *INCLUDE, "-fexceptions", "-pthread", "-Wl,-z,lazy", ROOT / "tests/programs/self_unwinding.c",
         *SOURCES, "-o", tmp_path / "stepped"])
    walks, frames, interrupted, expressions, with_lsda = map(int, run([tmp_path / "stepped"]).stdout.split())
    assert walks > 2000 and frames > 5 * walks
    assert interrupted == walks - 1
    assert with_lsda > 1000
    assert expressions > 1000 or "clang" in build


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_needs_no_library(compiler, tmp_path):
    """Any compiler may call memcpy() and memset() for a struct, so the agent has its own."""
    run([compiler, *INCLUDE, "-O2", "-ffreestanding", "-fPIE", "-fvisibility=hidden", "-mgeneral-regs-only",
         "-mno-red-zone", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-nostdlib", "-r", *SOURCES,
         "-o", tmp_path / "unwind.o"])
    symbols = [line.split()[:2] for line in run(["nm", "-P", tmp_path / "unwind.o"]).stdout.splitlines()]
    assert {name for name, kind in symbols if kind == "U"} <= {"memcpy", "memset", "_GLOBAL_OFFSET_TABLE_"}
    assert [name for name, kind in symbols if kind in "bBdD"] == []
    assert ["cfi_step", "T"] in symbols
