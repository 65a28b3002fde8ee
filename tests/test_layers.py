"""Includes point one way."""

import re

from harness import ROOT

LAYERS = ["base", "machine", "trace", "agent", "binary", "arch", "plan", "inject", "kernel", "analysis", "record",
          "export", "cli"]
# The part of arch/ that only describes the machine.
MACHINE = {"arch/generated.h", "arch/machine.h",
           "arch/sample.h", "arch/unwind.h", "arch/x86_64/machine.h", "arch/x86_64/probe_state.h"}


def height(path):
    return LAYERS.index("machine" if path in MACHINE else path.split("/")[0])


def test_no_file_includes_one_from_a_higher_layer():
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".c", ".h", ".S", ".inc")]
    includes = [(str(path.relative_to(ROOT / "src")), header) for path in sources
                for header in re.findall(r'#include "(\w+/[^"]+)"', path.read_text())]
    assert len(includes) > 500
    assert [(path, header) for path, header in includes if height(header) > height(path)] == []
