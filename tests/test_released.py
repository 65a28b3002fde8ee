"""What a release has promised: its traces open in later ones, and its commands give the same fields and values.

Each VERSION.trace in tests/released was written by sampler.c. Never change one, nor a value in its VERSION.json unless
that was wrong.
"""

import json
import re
import shlex

import pytest
from harness import ROOT, SANITIZED_BUILD, Trace, run

FOLDER = ROOT / "tests" / "released"
NAMES = sorted(path.stem for path in FOLDER.glob("*.trace"))
VERSIONS = sorted(int(name) for name in NAMES if name.isdigit())


def expected_of(version):
    return json.loads((FOLDER / f"{version}.json").read_text())


def without_additions(found, expected):
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: without_additions(value, expected[key]) for key, value in found.items() if key in expected}
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return [without_additions(*pair) for pair in zip(found, expected)]
    return found


@pytest.mark.parametrize("version", NAMES)
def test_an_old_trace_reads_the_same(version):
    for command, expected in expected_of(version).items():
        assert without_additions(Trace(FOLDER / f"{version}.trace").json(*shlex.split(command)), expected) == expected


def test_the_newest_is_of_todays_format(tmp_path):
    headers = [*ROOT.glob("src/**/format.h"), ROOT / "src/features/table.h", ROOT / "src/trace/writer.h"]
    text = "".join(header.read_text() for header in headers)
    names = re.findall(r"^\t(EVENT_\w+) =", text, re.MULTILINE)
    names += re.findall(r"\btrace_write_(?!record|chunks|events)\w+", text)
    assert len(names) > 50 and set(names) <= set(re.findall(r"\w+", (FOLDER / "sampler.c").read_text()))
    run([SANITIZED_BUILD / "tests" / "sampler", tmp_path / "trace"])
    trace = Trace(tmp_path / "trace")
    assert trace.json("info")["format_version"] == VERSIONS[-1]
    assert trace.json("replay") == Trace(FOLDER / f"{VERSIONS[-1]}.trace").json("replay")
