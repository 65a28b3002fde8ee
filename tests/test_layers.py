"""Includes point one way, and the core does not know its features. docs/architecture.md gives the reasons."""

import graphlib
import re
from pathlib import PurePath

import pytest
from harness import ROOT

CORE = ["base", "machine", "unwind", "unwinder", "protocol", "trace", "agent", "code", "instructions", "naming",
        "layout", "probes", "target", "kernel", "model", "analysis", "index", "capture", "control", "present", "viewer",
        "query", "cli"]
FEATURES = re.findall(r"ROW\(\w+, (\w+)\)", (ROOT / "src/features/table.h").read_text())
LAYERS = [*CORE, "features", *(f"features/{name}" for name in FEATURES)]
# The words by which the core would give away that it knows a feature.
WORDS = {
    "go": r"(?<![A-Za-z])(Go\b|GO_|go_|(?i:goroutine|cgo|gc\b|gc_))|_(go|GO)\b|(->|\.)go\b",
    "locks": r"\bLOCK_(?!SCOPE|EX|NB)|_LOCKS?\b|\blocks?_\w|\w_locks\b|struct \w*_lock\b|--locks|(->|\.)locks\b",
    "values": r"--(args|when|usdt)\b|(?i:usdt|static.probe|marker|recipe|enumerator)|parameter_|_parameters?\b",
}

TEXTS = {path.relative_to(ROOT / "src"): path.read_text() for path in (ROOT / "src").rglob("*")
         if path.suffix in (".c", ".h", ".S", ".inc", ".js", ".html", ".css")}
INCLUDES = [(path, PurePath(header)) for path, text in TEXTS.items()
            for header in re.findall(r'#include "(\w+/[^"]+)"', text)]


def layer_of(path):
    """A folder of arch/x86_64 belongs to the layer or feature that it is named after."""
    folders = path.parts[:-1]
    if folders[0] == "arch":
        name = folders[2] if len(folders) > 2 else "machine"
        return f"features/{name}" if name in FEATURES else name
    return "/".join(folders[:2]) if folders[0] == "features" else folders[0]


def find_circle(node_of):
    graph = {}
    for path, header in INCLUDES:
        if node_of(path) != node_of(header):
            graph.setdefault(node_of(path), set()).add(node_of(header))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(node) for node in reversed(error.args[1])]
    return []


def test_no_file_includes_one_from_a_higher_layer():
    assert len(INCLUDES) > 500
    assert [f"{path}: {header}" for path, header in INCLUDES
            if LAYERS.index(layer_of(header)) > LAYERS.index(layer_of(path))] == []


def test_no_circle_of_files():
    """A source and its header count as one."""
    assert find_circle(lambda path: path.with_suffix("")) == []


def test_no_circle_of_folders():
    assert find_circle(lambda path: path.parent) == []


def test_a_header_declares_only_what_its_own_source_defines():
    """Or a header that several sources share could hide a circle. But arch/ defines what an arch.h
    declares, and the table of features what a hooks.h does. The unwinder's public header is only for programs."""
    def functions(path, ending):
        return re.findall(rf"^(?!static|typedef)\w[^=;(){{}}\n]*?\b(\w+)\([^;{{}}]*\){ending}", TEXTS[path], re.M)

    homes = {}
    for path in TEXTS:
        for name in functions(path, r"\n\{") if path.suffix == ".c" else []:
            homes.setdefault(name, []).append(path.with_suffix(".h"))
    assert len(homes) > 500
    assert [f"{path}: {name}" for path in TEXTS if path.suffix == ".h"
            and not path.stem.endswith(("arch", "hooks", "weft-unwind"))
            for name in functions(path, ";") if path not in homes.get(name, [path])] == []


def test_only_the_machines_facts_are_included_from_arch():
    assert [f"{path}: {header}" for path, header in INCLUDES
            if header.parts[0] == "arch" != path.parts[0] and header != PurePath("arch/machine.h")] == []


@pytest.mark.parametrize("feature", WORDS)
def test_a_feature_is_named_only_in_its_own_folders(feature):
    """Those are its own, the table's, arch/, the reader of its binaries, and the features that build on it."""
    allowed = ["features", *(f"features/{name}" for name in FEATURES[FEATURES.index(feature):])]
    found = {str(path): match[0] for path, text in TEXTS.items()
             if layer_of(path) not in allowed and path.parts[0] != "arch" and path.parts[:2] != ("code", feature)
             and (match := re.search(WORDS[feature], text))}
    assert found == {}
