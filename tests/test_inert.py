"""Names, labels and captured strings come from the traced program. No output may let them do anything."""

import csv
import gzip
import io
import json
import os
import re

import pytest
from consumers import ask_perfetto, needs_perfetto, viewing
from harness import READER, ROOT, SANITIZER_ENV, record, run

BYTES = b"=1;\x1b[31m\"'\n</script><img src=x onerror=alert(1)>,\xff\xc3\xe2\x80\xae\\|"
TEXT = os.fsdecode(BYTES)
SHOWN = "</script><img src=x onerror=alert(1)>"
TABLES = [["report"], ["report", "--by-thread"], ["tree"], ["replay"], ["sched"], ["locks"],
          ["sql", "select function, arg0, result, args from calls"], ["sql", "select * from threads"]]
OTHERS = [["info"], ["why", "*"], ["why", "--all", "*"], ["sql", "select * from waits"],
          ["goroutines"], ["gc"], ["sql", "select labels, function from goroutines"]]


@pytest.fixture(scope="module", params=["c", "go"])
def trace(request, newest_go, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inert")
    if request.param == "go":
        return record(folder, [newest_go.build("hostile"), TEXT], "--args", "main.carry", "--locks")
    program = folder / TEXT.replace("/", "")
    run(["gcc", "-O2", "-g", ROOT / "tests/programs/carrier.c", "-o", program])
    run(["objcopy", "--redefine-sym", f"carry={TEXT.replace('=', '')}",
         "--redefine-sym", f"lock=-{TEXT.replace('=', '')}", program])
    # objcopy cannot put an equals sign into a name.
    program.write_bytes(program.read_bytes().replace(b"\0formula\0", b"\0=1+1;x(\0"))
    return record(folder, [program, TEXT], "--args", "*", "--locks")


def output(trace, *arguments):
    """Fails for invalid UTF-8, and for a control character other than a newline."""
    result = run([READER, *arguments, trace.path], env={**os.environ, **SANITIZER_ENV}, errors="strict")
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e]", result.stdout + result.stderr)
    return result.stdout


def test_the_terminal(trace):
    texts = [output(trace, *command) for command in TABLES + OTHERS]
    assert not any(line.startswith("</script>") for text in texts for line in text.splitlines())
    assert sum(SHOWN in text for text in texts) >= 4


def test_json(trace):
    for command in TABLES + OTHERS:
        assert json.loads(output(trace, *command, "--json"))["complete"]
    expected = BYTES.decode(errors="replace")
    assert trace.rows("select arg0, result from calls where arg0 like '=1;%'") == [(expected, expected)]
    lines = output(trace, "export", "--format", "jsonl").splitlines()
    assert [expected] in [json.loads(line)["args"] for line in lines]
    events = json.loads(output(trace, "export", "--format", "chrome"))["traceEvents"]
    assert expected in [event.get("args", {}).get("text") for event in events]


def test_csv(trace):
    cells = []
    for command in TABLES:
        text = output(trace, *command, "--csv")
        rows = list(csv.reader(io.StringIO(text)))
        assert len(rows) == text.count("\n") and len({len(row) for row in rows}) == 1
        cells += [cell for row in rows for cell in row]
    assert any(cell.startswith("'=1") for cell in cells)
    assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell) or re.match(r"-\d+\D", cell)]


def test_folded(trace):
    lines = output(trace, "export", "--format", "folded", "--value", "calls", "--no-inline").splitlines()
    stacks = [line.rpartition(" ") for line in lines]
    assert sum(int(count) for _, _, count in stacks) == sum(trace.calls().values())
    assert len({frame for stack, _, _ in stacks for frame in stack.split(";")}) == len(trace.calls())


def test_pprof(trace, go_tools):
    path = trace.path.with_suffix(".pprof")
    trace.text("export", "--format", "pprof", "-o", path)
    raw = go_tools.run("tool", "pprof", "-raw", path)
    assert b"alert(1)" in gzip.decompress(path.read_bytes()) and r"\x1b[31m" in raw and "\x1b" not in raw


@needs_perfetto
def test_perfetto(trace):
    path = trace.path.with_suffix(".perfetto")
    trace.text("export", "--format", "perfetto", "-o", path)
    (text,), = ask_perfetto(path, "select distinct string_value from args where key = 'debug.text'")[0]
    assert text.startswith(r"=1;\x1b[31m") and SHOWN in text


def test_the_page(trace, driver):
    with viewing(driver, trace) as page:
        assert SHOWN not in trace.path.with_suffix(".html").read_text() and SHOWN in page.text()
        for tab in page.tabs():
            page.follow(tab)
        page.follow("Timeline")
        page.all("input")[0].send_keys("carry" if trace.json("goroutines")["goroutines"] else "alert", "\ue007")
        assert SHOWN in page.text(".details")
        text = driver.execute_script("return document.querySelector('main').textContent + document.title")
        assert not driver.find_elements("css selector", "img") and not re.search("[\x1b\u202e]", text)
