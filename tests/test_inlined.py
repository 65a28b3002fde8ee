"""Inlined functions in samples, in stacks and between calls; -F on them; and annotate."""

import json
import re
import shutil

import pytest
from consumers import viewing
from harness import PROGRAMS, ROOT, WEFT, compile_program, one_line, read, record, record_unchanged, run
from waiting import require

ADDRESSES = 1000
SOURCES = {"c++": PROGRAMS / "inlining.cc", "rust": PROGRAMS / "inlining.rs", "go": ROOT / "tests/go/inlining/main.go"}
MARK = " [inlined]"


def hot_line(language):
    return next(number for number, line in enumerate(SOURCES[language].read_text().splitlines(), 1)
                if line.endswith("// hot"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    found = {}

    def build(compiler):
        if compiler not in found:
            folder = tmp_path_factory.mktemp("inlining")
            if compiler == "rustc":
                run(["rustc", "-g", "-Copt-level=3", SOURCES["rust"], "-o", folder / "inlining"])
            else:
                compile_program("inlining.cc", folder, "-O3", "-g", "-std=c++17", compiler=compiler)
            found[compiler] = folder / "inlining"
        return found[compiler]

    return build


@pytest.fixture(scope="module")
def whole(built, tmp_path_factory):
    """The program is gone by the time that the trace is read."""
    folder = tmp_path_factory.mktemp("whole")
    program = shutil.copy(built("g++"), folder)
    trace = record_unchanged(folder, [program], "--sample", "2000", "--locks")
    run(["rm", program])
    return trace


def sample_widely(folder, program, amount):
    """For each sampled address in the program: its file, its line, and its functions up to the one that has a frame."""
    require("perf")
    found = {}
    for _ in range(8):
        trace = record(folder, [program, "broad", amount], "--sample", "10000", "-N", "*")
        query = "select address, file, line, stack from samples where module = 'inlining' and address is not null"
        for address, file, line, stack in trace.rows(f"{query} group by address"):
            names = stack.split(" < ")
            count = 1 + next(i for i, name in enumerate(names) if not name.endswith(MARK))
            found[int(address, 16)] = file, line, [name.removesuffix(MARK) for name in names[:count]]
        if len(found) >= ADDRESSES:
            break
    assert len(found) >= ADDRESSES and sum(len(names) > 1 for _, _, names in found.values()) > ADDRESSES / 10
    return found


def ask_llvm(program, addresses, *flags):
    lines = run(["llvm-symbolizer", "--output-style=JSON", f"--obj={program}", *flags],
                input="".join(f"{address:#x}\n" for address in addresses)).stdout.splitlines()
    return {int(answer["Address"], 16): answer["Symbol"] for answer in map(json.loads, lines)}


def demangle(symbols):
    symbols = list(set(symbols))
    names = run(["c++filt", "--no-params", "--no-verbose"], input="\n".join(symbols)).stdout.splitlines()
    return dict(zip(symbols, names))


@pytest.mark.parametrize("compiler, amount", [("g++", "0.7"), ("clang++", "0.7"), ("rustc", "7000")])
def test_frames_equal_llvm_symbolizers(compiler, amount, built, tmp_path):
    program = built(compiler)
    found = sample_widely(tmp_path, program, amount)
    expected = ask_llvm(program, found, "--no-demangle")
    plain = demangle(frame["FunctionName"] for frames in expected.values() for frame in frames)
    described = 0
    for address, (file, line, names) in found.items():
        frames = expected[address]
        # Stubs of the linker's have no debug information.
        if not frames[0]["FileName"]:
            continue
        described += 1
        assert names[:-1] == [plain[frame["FunctionName"]] for frame in frames[:-1]], hex(address)
        assert (line or 0) == frames[0]["Line"], hex(address)
        assert not line or file.rpartition("/")[2] == frames[0]["FileName"].rpartition("/")[2], hex(address)
    assert described > 0.95 * len(found)


def test_frames_equal_those_of_gos_runtime(go, tmp_path):
    program = go.build("inlining")
    found = sample_widely(tmp_path, program, "3000")
    answers = run([program, "frames"], input=" ".join(map(str, found))).stdout.splitlines()
    for (address, (file, line, names)), frames in zip(found.items(), map(json.loads, answers), strict=True):
        assert (file, line) == (frames[0]["File"], frames[0]["Line"]), hex(address)
        # The runtime leaves out the arguments of generics.
        assert [re.sub(r"\[.*\]", "[...]", name) for name in names] == [
            re.sub(r"\[.*\]", "[...]", frame["Function"]) for frame in frames], hex(address)


def check_hot_line_first(trace, function, language):
    first, *_ = trace.json("annotate", function)["lines"]
    assert (first["file"], first["line"]) == (str(SOURCES[language]), hot_line(language))
    assert first["text"].endswith("// hot") and first["inlined"]
    assert "// hot" in next(line for line in trace.text("annotate", function).splitlines() if "%" in line)
    leader = trace.json("report", "--sort", "cpu")["functions"][0]
    assert leader["name"] == function and leader["inlined"]


@pytest.mark.parametrize("compiler", ["g++", "clang++", "rustc"])
def test_annotate_puts_the_hot_line_first(compiler, built, tmp_path):
    trace = record_unchanged(tmp_path, [built(compiler)], "--budget", "3%")
    check_hot_line_first(trace, *(("inlining::stir", "rust") if compiler == "rustc" else ("stir", "c++")))


def test_annotate_puts_gos_hot_line_first(go, tmp_path):
    check_hot_line_first(record_unchanged(tmp_path, [go.build("inlining")], "--budget", "3%"), "main.stir", "go")


def test_instructions_have_the_lines_of_the_function_that_was_asked_for(built, tmp_path):
    trace = record(tmp_path, [built("g++")], "--sample", "2000")
    annotation = trace.json("annotate", "--asm", "work")
    sampled = {int(row["address"], 16): row for row in annotation["instructions"] if row["samples"]}
    assert sum(row["samples"] for row in sampled.values()) == annotation["samples"] > 20
    assert any(row["text"].startswith("div ") for row in annotation["instructions"])
    for address, frames in ask_llvm(built("g++"), sampled).items():
        assert sampled[address]["line"] == frames[-1]["Line"]


def test_without_its_program_a_trace_has_lines_but_no_instructions(whole):
    assert whole.json("annotate", "stir")["lines"][0]["line"] == hot_line("c++")
    assert "inlining" in read("annotate", "--asm", "stir", whole.path, status=None).stderr


def test_annotate_refuses_what_it_cannot_show(whole, sample):
    one_line(read("annotate", "no_such_function", whole.path, status=1), "no_such_function")
    one_line(read("annotate", "main", sample.path, status=1), "--sample")


def paths_of(trace, *flags):
    paths = {None: ()}
    for node in trace.json("tree", *flags)["nodes"]:
        paths[node["id"]] = (*paths[node["parent_id"]], node["name"] + MARK * node["inlined"])
    return {path[path.index("main"):] for path in paths.values() if "main" in path}


def test_every_reader_marks_them(whole):
    assert {("main", "work", f"stir{MARK}"), ("main", "work", f"by_way_of{MARK}", "leaf")} <= paths_of(whole)
    assert f"stir{MARK}" in whole.text("report", "--sort", "cpu") and f"stir{MARK}" in whole.text("tree")
    assert "main;work;stir_[i] " in whole.text("export", "--format", "folded", "--value", "cpu")
    assert whole.rows("select distinct inlined from samples where function = 'stir'") == [(1,)]
    assert whole.rows(f"select count(*) from waits where stack like '%usleep < doze{MARK} < main%'") == [(1,)]
    assert f"take_turn{MARK} < rival" in whole.text("locks")


@pytest.mark.parametrize("served", [False, True], ids=["file", "served"])
def test_the_viewer_shows_the_source(served, driver, built, tmp_path):
    trace = record(tmp_path, [built("g++")], "--budget", "3%")
    with viewing(driver, trace, served=served) as page:
        page.go("functions")
        page.click("button.name", f"stir{MARK}")
        page.follow("Its source")
        assert page.text("h2") == f"The source of stir{MARK}"
        assert page.text("b.code").endswith("// hot") and "div " in page.text()


def test_no_inline_gives_their_time_to_the_functions_that_hold_them(whole):
    assert ("main", "work", "leaf") in paths_of(whole, "--no-inline")
    with_them, without = whole.functions(), whole.functions("--no-inline")
    assert not any(row["inlined"] for row in without.values())
    assert without["work"]["samples"] >= with_them["work"]["samples"] + with_them["stir"]["samples"]
    assert without["leaf"]["calls"] == with_them["leaf"]["calls"] == 1000


def test_go_calls_go_by_way_of_inlined_functions(go, tmp_path):
    trace = record(tmp_path, [go.build("inlining")], "-F", "main.work", "-F", "main.leaf")
    nodes = trace.json("tree")["nodes"]
    assert [(node["name"], node["inlined"], node["calls"]) for node in nodes] == [
        ("main.work", False, 1000), ("main.byWayOf", True, None), ("main.leaf", False, 1000)]


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("clang++", []), ("g++", ["--flight", "16M"])])
def test_inlined_copies_are_counted_and_timed(compiler, flags, built, tmp_path):
    trace = record_unchanged(tmp_path, [built(compiler), "20"], "-F", "stir", "-F", "doze", "-F", "work", *flags)
    assert re.search(r"is inlined in (work and main|main and work); .* estimates", trace.recording.stderr)
    assert "20,021 calls" in trace.recording.stderr
    rows = trace.functions()
    assert [rows[name]["calls"] for name in ("work", "stir", "doze")] == [20, None, None]
    assert [rows[name]["estimated_calls"] for name in ("stir", "doze")] == [20000, 1]
    assert rows["doze"]["total_ns"] > 19.9e6 and rows["stir"]["elapsed_ns"] < rows["work"]["elapsed_ns"]
    assert "~20,000" in trace.text("report") and "~20,000" in trace.text("tree")
    assert trace.stacks()["work;stir_[i]"] == 20000


def test_inlined_copies_in_go(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("inlining")], "-F", "main.byWayOf", "-F", "main.leaf")
    assert "is inlined in main.work" in trace.recording.stderr
    assert trace.stacks() == {"main.byWayOf_[i]": 1000, "main.byWayOf_[i];main.leaf": 1000}


def test_copies_that_are_not_traced_are_located(built, tmp_path):
    said = run([WEFT, "record", "--count", "-F", "stir", built("g++"), "1"], cwd=tmp_path).stderr
    assert "is inlined in work; its copies are not traced with --count" in said


def test_diff_compares_the_copies(built, tmp_path):
    for rounds in "2", "8":
        run([WEFT, "record", "-o", rounds, "-F", "stir", built("g++"), rounds], cwd=tmp_path)
    table = read("diff", "--by", "calls", "2", "8", cwd=tmp_path).stdout
    row, = (line for line in table.splitlines() if "stir" in line)
    assert "2,000" in row and "8,000" in row and "estimated" in row


def test_a_copy_that_begins_with_a_call_and_a_function_that_is_also_inlined(tmp_path):
    (tmp_path / "a.c").write_text("""#include <unistd.h>
        volatile int sum;
        static inline void nap(int us) { usleep(us); sum++; }
        static void both(int n) { sum += n * sum; }
        void (*volatile pointer)(int) = both;
        __attribute__((noipa)) void work(int i) { both(i); nap(i == sum ? 20 : 10); }
        int main(void) { for (int i = 0; i < 5; i++) work(i); pointer(1); }""")
    run(["gcc", "-O2", "-g", "a.c"], cwd=tmp_path)
    trace = record(tmp_path, ["./a.out"], "-F", "nap", "-F", "work", "-F", "both")
    assert trace.stacks() == {"work": 5, "work;nap_[i]": 5, "both": 1}
    assert re.findall(r"also have inlined (\w+)", trace.recording.stderr) == ["both"]
