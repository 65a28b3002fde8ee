"""A short, seeded run of each fuzzer in tests/fuzz."""

import os
import random
import re

import pytest
from harness import ROOT, SANITIZED_BUILD, SANITIZER_ENV, record, run

SEED_SOURCE = ROOT / "tests" / "fuzz" / "seed.c"
# Without the usual padding, so that a mutation is likely to hit something.
COMPACT = ["-Wl,-z,noseparate-code,-z,norelro"]
SEED_BUILDS = {
    "debug": ["gcc", "-O2", "-g", "-fexceptions"],
    "fixed": ["gcc", "-Os", "-fno-pie", "-no-pie", "-s"],
    "marked": ["gcc", "-O2", "-fcf-protection=full", "-fno-plt", "-shared", "-fPIC"],
    "mangled": ["clang++", "-O2", "-x", "c++", "-Wl,--hash-style=sysv"],
}


def elf_seeds(corpus, _):
    for name, build in SEED_BUILDS.items():
        run([*build, *COMPACT, SEED_SOURCE, "-o", corpus / name])


def script_seeds(corpus, _):
    generator = random.Random(1)
    for number in range(32):
        (corpus / f"script-{number}").write_bytes(generator.randbytes(16 * (number + 1)))


def trace_seeds(corpus, scratch):
    script_seeds(corpus, scratch)
    run(["gcc", "-O2", "-g", SEED_SOURCE, "-o", scratch / "seed"])
    record(scratch, ["./seed"]).path.rename(corpus / "recorded")


FUZZERS = {"elf": (elf_seeds, 700), "trace": (trace_seeds, 800), "pool": (script_seeds, 600)}


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzer(name, tmp_path):
    make_seeds, runs = FUZZERS[name]
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    make_seeds(corpus, tmp_path)

    log = run([SANITIZED_BUILD / "tests" / f"fuzz_{name}", "-seed=1", f"-runs={runs}", "-timeout=30",
               "-malloc_limit_mb=256", corpus], cwd=tmp_path, env={**os.environ, **SANITIZER_ENV}).stderr

    # Inputs that were all refused at the door would reach far less.
    assert int(re.search(r"DONE +cov: (\d+)", log)[1]) > 500
