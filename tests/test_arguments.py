"""record --args."""

import re

import pytest
from harness import PROGRAMS, compile_program, one_line, record, record_unchanged, run

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2")]
CUT = "\u2026"
QUERIES = ["create table t(a, b)", "insert into t values(1, 'caf\u00e9')", "select b from t"]


class Address:
    def __eq__(self, other):
        return bool(re.fullmatch("0x[0-9a-f]{5,}", other))


def is_right_or_unknown(found, expected):
    return len(found) == len(expected) and all(value in (None, right) for value, right in zip(found, expected))


@pytest.mark.parametrize("compiler, level", BUILDS)
def test_c_types_from_dwarf(compiler, level, tmp_path):
    program = compile_program("typed.c", tmp_path, level, "-g", compiler=compiler)
    trace = record_unchanged(tmp_path, [program], "--args", "*")
    calls = trace.values()
    assert calls["integers"] == [([-1, 65535, -7, 4000000000, -5000000000, 2**64 - 1], [-8]),
                                 ([0, 0, 20, 0, 0, 0], [19])]
    assert calls["reals"] == [([0.1, 3, -2.5, True, "BLUE"], [pytest.approx(-2.4)])]
    assert calls["strings"] == [(['a "b"\n', None, None, "0x1234"], [' "b"\n'])]
    assert calls["many"] == [([1, 2, 3, 4, 5, 6, -7, "h", 9.5], [127])]
    assert calls["after_structs"] == [([None, 3, None, 6.5, None, None, 9], [12])]
    assert calls["returns_large"] == [([11, "large"], [None])]
    assert calls["narrow"] == [([1.5], [3])] and calls["next_colour"] == [(["RED"], ["GREEN"])]
    # These two end in tail calls at -O2.
    assert calls["forwards"] == [(["four"], [4])] and calls["forwards_again"] == [([20], [19])]
    assert [arguments for arguments, _ in calls["edge"]] == [["end"], ["open" + CUT], ["x" * 1024 + CUT], [""]]

    private = [call for name in calls if name.startswith("private") for call in calls[name]]
    for (arguments, results), expected in zip(private, ([1, 42, 6, 7], [2, 42, 8, 9]), strict=True):
        assert is_right_or_unknown(arguments + results, expected)
        assert level == "-O2" or arguments + results == expected
    (arguments, results), = (call for name in calls if name.startswith("ignored") for call in calls[name])
    assert is_right_or_unknown(arguments + (results or [None]), [5, 385])

    text = trace.text("replay", "-F", "strings", "-F", "after_structs")
    assert r'strings(text="a \"b\"\n", bad=0x8 (unreadable), none=NULL, pointer=0x1234) = " \"b\"\n"' in text
    assert "after_structs(p=?, a=3, m=?, d=6.5, l=?, e=?, b=9) = 12" in text


@pytest.mark.parametrize("compiler, level", [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2")])
def test_cxx_types_from_dwarf(compiler, level, tmp_path):
    program = compile_program("classes.cc", tmp_path, level, "-g", "-std=c++17", compiler=compiler)
    calls = record_unchanged(tmp_path, [program], "--args", "Cart::add", "--args", "make", "--args", "*fold*").values()
    assert calls["Cart::add"] == [([Address(), None, None, 3, None, Address(), "Write"], [6])]
    assert calls["make"] == [([4], [None])]
    assert [calls[name] for name in calls if "fold" in name] == [[([5, 6], [11])]]


@pytest.mark.parametrize("compiler, flags", [
    ("g++", "-O0"), ("g++", "-O2"), ("g++", "-O2 -gdwarf-4"), ("clang++", "-O0"), ("clang++", "-O2")])
def test_no_type_hides_or_shifts_what_follows(compiler, flags, tmp_path):
    program = compile_program("passing.cc", tmp_path, "-g", *flags.split(), "-std=c++17", "-w", compiler=compiler)
    calls = record_unchanged(tmp_path, [program], "--args", "*").values()
    numbers = [1, 2.5, 3, 4, 5, 6, 7, 8]
    shown = {"Member": -1, "Null": "0x0"}
    types = re.findall(r"X\((\w+)\)", (PROGRAMS / "passing.cc").read_text())
    expected = {"foreign": [1, 2.5, 3, 9], "private_after_class": [None, None, *numbers, 9]}
    for name in types:
        expected[f"after_{name}"] = [shown.get(name), *numbers, 9]
        expected[f"gives_{name}"] = [*numbers, shown.get(name)]
    found = {re.sub(r"\[abi:.*", "", name): sum(calls[name][0], []) for name in calls
             if name.startswith(("after_", "gives_", "foreign", "private_"))}
    assert found.keys() == expected.keys() and len(types) == 28
    # Nothing says how the optimiser's flags, or its attributes, had these passed.
    for name in () if flags == "-O0" else ("after_Vector32", "gives_Vector32", "foreign", "private_after_class"):
        assert is_right_or_unknown(found.pop(name), expected.pop(name))
    assert found == expected
    assert [results for _, results in calls["Deduced::nothing"]] == [None]


@pytest.mark.parametrize("level", ["0", "3"])
def test_rust_types_from_dwarf(level, tmp_path):
    run(["rustc", "-g", f"-Copt-level={level}", PROGRAMS / "typed.rs", "-o", tmp_path / "typed"])
    calls = record_unchanged(tmp_path, [tmp_path / "typed"], "-F", "typed::*", "--args", "typed::*").values()
    expected = {
        "scalars": [-1, 65535, 1.5, True, 2.5, "Blue", 97, 65534],
        "after_compounds": [None, 3, None, None, None, None, 6, 7, 0.5],
        "slices": ["text", 3, 4, None],
        "gives_text": ["text", None],
        "Cart::add": [Address(), 13, True],
        "swaps": [1, 5, 4],
        "large_frame": [None, 3, 3],
        "ignored": [7],
    }
    for name, values in expected.items():
        (arguments, results), = calls[f"typed::{name}"]
        found = (arguments or []) + results
        assert found == values if level == "0" else is_right_or_unknown(found, values), name


@pytest.mark.parametrize("flags", [(), ("-gcflags=-N -l",)], ids=["plain", "unoptimised"])
def test_go_generics_and_closures(go, flags, tmp_path):
    if go.release < 18:
        pytest.skip("generics came with Go 1.18")
    trace = record_unchanged(tmp_path, [go.build("generic", *flags)], "-F", "main.*", "--args", "main.*")
    calls = [(re.sub(r"\[.*\]", "", name), *call) for name, each in trace.values().items() for call in each]
    assert [call for call in calls if call[0] not in ("main.main", "main.apply")] == [
        ("main.subtract", [77, 5], [72]),
        ("main.subtract", [2.5, 1], [1.5]),
        ("main.second", ["key", 8, 9], [8]),
        ("main.(*stack).push.func1", [10, 3], [8]),
        ("main.(*stack).push", [Address(), "item", 10], [8]),
        ("main.pair.pick", [None, 4], [2]),
        ("main.closes.func1", [7, 3], [21]),
        ("main.closes", [6, 7], [21]),
        ("main.escapes", [1, 2, 3], [6]),
        ("main.(*counter).unnamed", [Address(), 4, "five"], [8]),
        ("main.sizeless", [None, None, 6, 7.5], [6]),
    ]


def test_go_generics_from_a_spec(go, tmp_path):
    if go.release < 18:
        pytest.skip("generics came with Go 1.18")
    trace = record(tmp_path, [go.build("generic", "-ldflags=-s -w")], "-F", "main.second*", "-F", "main.*.push",
                   "--args", "main.second*(str,int,int)->int", "--args", "main.*.push(_,str,int)->int")
    assert list(trace.values().values()) == [[(["key", 8, 9], [8])], [([None, "item", 10], [8])]]


def test_go_methods_with_type_parameters(newest_go, tmp_path):
    if newest_go.release < 27:
        pytest.skip("they came with Go 1.27")
    # An older gofmt cannot parse this.
    (tmp_path / "main.go").write_text("""package main
        type factor int
        //go:noinline
        func (f factor) scale[T any](item T, n int) int { return int(f) * n }
        func main() { println(factor(2).scale("item", 21)) }""")
    newest_go.run("build", "main.go", folder=tmp_path, cgo=False)
    calls = record(tmp_path, ["./main"], "-F", "main.factor.*", "--args", "main.factor.*").values()
    assert list(calls.values()) == [[([2, "item", 21], [42])]]


def test_go_types_from_dwarf(go, tmp_path):
    trace = record_unchanged(tmp_path, [go.build("typed")], "-F", "main.*", "-N", "main.grow", "--args", "main.*")
    calls = trace.values()
    assert calls["main.scalars"] == [([-1, 65535, -5000000000, 0.1, True, 2.5], [-4999934464])]
    assert calls["main.texts"] == [(["a\\x00b", 3, ""], ["\\x00b", Address()]),
                                   (["x" * 1024 + CUT, 0, ""], ["x" * 1024 + CUT, Address()])]
    assert calls["main.(*cart).add"] == [([Address(), 13], [True])]
    (arguments, results), = calls["main.crowded"]
    # Some releases leave a blank parameter out of DWARF, and then no later one can be placed.
    assert arguments[-7:] + results == [7, 8, 9, 10, 11, 12, "last", 67, 1.5] or not any(arguments + results)
    assert any(arguments) or go.release < 22
    assert sorted(calls["main.job"]) == [([n, ("even", "odd")[n % 2]], [n * 7 % 500 + 4 - n % 2]) for n in range(2000)]


def test_go_types_from_a_spec(go, tmp_path):
    program = go.build("typed", "-ldflags=-s -w")
    calls = record(tmp_path, [program], "-N", "*", "--args", "main.texts(str,slice,str)->str",
                   "--args", "main.(*cart).add(_,int)->bool").values()
    assert calls["main.texts"][0] == (["a\\x00b", 3, ""], ["\\x00b"])
    assert calls["main.(*cart).add"] == [([None, 13], [True])]


def test_c_types_from_a_spec(programs, tmp_path):
    calls = record_unchanged(tmp_path, [programs("typed.c")], "--args", "integers(i8,u16,int,uint,long,hex)->int",
                             "--args", "many(_,_,_,_,_,long,i16,str,double)", "--args", "narrow(float)->float").values()
    assert calls["integers"][0] == ([-1, 65535, -7, 4000000000, -5000000000, 2**64 - 1], [-8])
    assert calls["many"] == [([None] * 5 + [6, -7, "h", 9.5], None)] and calls["narrow"] == [([1.5], [3])]
    assert calls["reals"] == [(None, None)]


def test_without_types_nothing_is_guessed(programs, tmp_path):
    trace = record_unchanged(tmp_path, [programs("typed.c")], "--args", "integers")
    assert trace.values()["integers"] == [(None, None)] * 2
    assert "integers" in trace.recording.stderr and "(" in trace.recording.stderr


def test_the_statements_of_a_stripped_sqlite(tmp_path):
    trace = record_unchanged(tmp_path, ["/usr/bin/sqlite3", ":memory:", *QUERIES],
                             "--args", "sqlite3_prepare_v2(ptr,str)->int")
    rows = trace.rows("select arg1, result from calls where function = 'sqlite3_prepare_v2' order by start_ns")
    assert [row for row in rows if row[0] in QUERIES] == [(query, 0) for query in QUERIES]


def test_values_survive_the_ways_to_record_less(programs, tmp_path):
    for flags in (["--flight", "1M"], ["--under", "forwards_again"], ["--precise"], ["--clock", "kernel"]):
        trace = record(tmp_path, [programs("typed.c", "-g")], "--args", "*", *flags)
        assert trace.values()["integers"][-1] == ([0, 0, 20, 0, 0, 0], [19]), flags


def test_a_flood_of_values_is_exact(programs, tmp_path):
    trace = record(tmp_path, [programs("flood.c", "-pthread")], "--args", "mix(long,long)->long")
    assert trace.rows("select sum(arg0), sum(arg1 % 1000003), sum(result % 1000003) from calls "
                      "where function = 'mix'") == [tuple(map(int, trace.recording.stdout.split()))]


def test_a_star_does_not_cancel_an_earlier_glob(programs, tmp_path):
    assert record(tmp_path, [programs("naps.c")], "--args", "uslee?", "--args", "*").calls()["usleep"] == 72


def test_long_calls_keep_their_values_and_short_ones_go(programs, tmp_path):
    trace = record(tmp_path, [programs("naps.c")], "--args", "usleep(int)->int", "--min-duration", "1ms")
    assert sorted(trace.values()["usleep"]) == [([3000], [0])] * 36 + [([10000], [0])] * 36
    trace = record(tmp_path, [programs("typed.c", "-g")], "--args", "*", "--min-duration", "100s")
    assert trace.calls()["integers"] == 2 and not trace.values()
    # A call stays in the file if the recorder reads its two ends in different rounds.
    assert trace.rows("select count(*) from calls where function in ('integers', 'reals', 'many')")[0][0] < 4


@pytest.mark.parametrize("flags, words", [
    (["--args", "f(quad)"], ["quad", "is not a type"]),
    (["--args", "f(int"], ["closing parenthesis"]),
    (["--args", "(int)"], ["name"]),
    (["--args", "f", "--count"], ["--args", "--count"]),
    (["--when", "arg0"], ["--when needs --args"]),
    (["--usdt", "a:b->int"], ["no result"]),
])
def test_wrong_usage(flags, words, tmp_path):
    one_line(record(tmp_path, ["true"], *flags, status=2).recording, *words)
