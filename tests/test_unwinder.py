"""libweft-unwind, beside libgcc's unwinder."""

import os
import re
import shutil

import pytest
from harness import PROGRAMS, ROOT, WEFT, record, run
from waiting import build

SOURCES = ROOT / "tests" / "unwinder"
LIBRARY = WEFT.parent / "libweft-unwind.so"
ARCHIVE = WEFT.parent / "libweft-unwind.a"
PRELOADED = {**os.environ, "LD_PRELOAD": str(LIBRARY)}
LINKED = [f"-I{ROOT}/src/unwinder", "-Wl,--no-as-needed", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
STATIC = ["-Wl,-u,_Unwind_RaiseException", ARCHIVE]
# ./dev unpacks it there, since Debian's package of it conflicts with libunwind-dev.
LIBCXX = next((ROOT / "build" / "libc++").glob("usr/lib/llvm-*"), None)

BEHAVIOUR = 2 * """\
plain: ~fail/1 ~descend/1 ~descend/1 ~descend/1 caught error
nested: ~fail/1 ~descend/1 ~descend/1 ~fail/1 inner caught 7
rethrown: ~fail/1 ~descend/1 caught error
exception_ptr: ~fail/1 caught error
realigned: ~fail/1 ~fail/1 ~fail/1 caught error
C: ~fail/1 pop C clean C caught error
assembly: ~fail/1 caught error
qsort: ~fail/1 caught error
pthread_once: ~fail/1 ~descend/1 caught error
handler: ~fail/1 ~descend/1 caught error
alternate stack: ~fail/1 ~descend/1 caught error
pthread_exit: pop C clean C ~descend/0 ~descend/0 result 5
pthread_cancel: pop C clean C ~descend/0 ~descend/0 result -1
noexcept: terminated
uncaught: terminated
generated: ~descend/0 ~descend/0 result 3 ~fail/1 caught error
"""
JUMPS = """
plain: ~leave 1 ~target
moved: ~leave 1 ~target
C: pop C clean C -7 ~target
rethrown: ~leave seen 1 ~target
handler: ~leave ~interrupted 1 ~target
pthread_once: ~leave ~once 1 ~target"""


def check_behaviour(output):
    """C++ leaves it open whether the stack is unwound up to a noexcept function."""
    assert output.replace("noexcept: ~fail/1 ~descend/1", "noexcept:") == BEHAVIOUR


def compile_objects(folder, compiler, source, *flags):
    run([compiler, "-O2", "-c", "-fexceptions", "-x", "c", SOURCES / "between.c"], cwd=folder)
    run([compiler, "-O2", "-c", "-std=c++17", f"-I{ROOT}/src/unwinder", *flags, SOURCES / source], cwd=folder)
    return sorted(folder.glob("*.o"))


@pytest.fixture(scope="module", params=["g++", "clang++", "g++ libc++", "clang++ libc++"])
def linker(request, tmp_path_factory):
    """Links behaviour.cc with more flags."""
    compiler, _, uses_libcxx = request.param.partition(" ")
    if uses_libcxx and not LIBCXX:
        pytest.skip("needs libc++, which ./dev test fetches")
    folder = tmp_path_factory.mktemp("behaviour")
    headers = ["-nostdinc++", "-isystem", LIBCXX / "include/c++/v1"] if uses_libcxx else []
    objects = compile_objects(folder, compiler, "behaviour.cc", *headers)

    def link(*flags):
        is_static = "-static" in flags
        # libgcc comes first, or LLVM's libunwind would be the other unwinder.
        libcxx = [LIBCXX / "lib/libc++.a"] if uses_libcxx and is_static else [
            "-Wl,--no-as-needed", "-lgcc_s", "-l:libc++.so.1", "-l:libc++abi.so.1"]
        driver = "gcc" if compiler == "g++" else "clang"
        libraries = libcxx if uses_libcxx else ["-lstdc++"]
        run([driver, "-pthread", *objects, *flags, *libraries, "-o", folder / "program"])
        return folder / "program"

    return link


@pytest.mark.parametrize("way", ["preloaded", "linked", "archive", "static"])
def test_programs_behave_as_with_libgcc(way, linker):
    usual = run([linker(*["-static"] * (way == "static"))])
    flags = {"preloaded": [], "linked": LINKED, "archive": STATIC, "static": ["-static", *STATIC]}[way]
    ours = run([linker(*flags)], env=PRELOADED if way == "preloaded" else None)
    assert (usual.stderr, ours.stderr) == ("other\n", "weft\n")
    assert ours.stdout == usual.stdout
    check_behaviour(ours.stdout)


def test_beside_a_private_copy_of_libgcc(tmp_path):
    """The library's cleanups hand each exception to that copy."""
    objects = compile_objects(tmp_path, "g++", "behaviour.cc")
    run(["gcc", "-shared", "-fPIC", "-O2", "-fexceptions", "-static-libgcc", SOURCES / "between.c", "-o", "between.so"],
        cwd=tmp_path)
    run(["g++", "-pthread", objects[0], tmp_path / "between.so", "-o", tmp_path / "program"])
    result = run([tmp_path / "program"], env=PRELOADED)
    assert result.stderr == "weft\n"
    check_behaviour(result.stdout)


@pytest.mark.parametrize("compiler, flags", [("g++", LINKED), ("clang++", LINKED), ("g++", ["-static", ARCHIVE])],
                         ids=["gcc", "clang", "static"])
def test_jumps_and_backtraces(compiler, flags, tmp_path):
    run([compiler, "-pthread", *compile_objects(tmp_path, compiler, "jumping.cc"), *flags, "-o", tmp_path / "program"])
    assert run([tmp_path / "program"]).stdout == JUMPS
    assert "swallowed a weft_longjmp" in run([tmp_path / "program", "swallow"], 134, cwd=tmp_path).stderr


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_backtrace_at_every_instruction(compiler, tmp_path):
    run([compiler, "-O2", SOURCES / "stepping.cc", *LINKED, "-o", tmp_path / "program"])
    assert int(run([tmp_path / "program"]).stdout) > 1000


def test_with_musl(tmp_path):
    """It has no _dl_find_object either."""
    sources = [*(ROOT / "src").glob("unwinder/*.c"), *(ROOT / "src").glob("unwind/cfi_*.c"),
               *(ROOT / "src/arch/x86_64").glob("unwind*/*.[cS]"), SOURCES / "interrupted.c"]
    headers = [f"-I{ROOT}/src", f"-I{ROOT}/src/unwinder", "-idirafter/usr/include",
               "-idirafter/usr/include/x86_64-linux-gnu"]
    run(["musl-gcc", "-O1", "-fexceptions", "-D_GNU_SOURCE", "-Wl,--eh-frame-hdr", *headers, *sources], cwd=tmp_path)
    assert run([tmp_path / "a.out"]).stdout == "clean 7\nlanded\n"


def test_rust_panics(tmp_path):
    run(["rustc", "-O", SOURCES / "panics.rs", "-o", tmp_path / "panics"])
    expected = "3 ~0/true ~1/true ~2/true 2 ~0/true ~1/true Some(7) true\n"
    assert run([tmp_path / "panics"]).stdout == expected
    assert count_throws(tmp_path, [tmp_path / "panics"]) == (expected, 3)


def test_libraries_that_come_and_go_while_threads_throw_and_fork(tmp_path):
    plugins = [tmp_path / "a.so", tmp_path / "b.so"]
    for plugin, frame in zip(plugins, (24, 56)):
        run(["gcc", "-shared", f"-DFRAME={frame}", "-Wl,--build-id=none", SOURCES / "plugin.S", "-o", plugin])
    run(["g++", "-O2", "-pthread", SOURCES / "reloading.cc", *LINKED, "-ldl", "-o", tmp_path / "program"])
    assert int(run([tmp_path / "program", *plugins]).stdout) >= 15


@pytest.mark.parametrize("program", ["clang", "python", "rust"])
def test_real_stacks_have_libgccs_registers_in_every_frame(program, tmp_path):
    run(["gcc", "-O2", "-shared", "-fPIC", SOURCES / "twins.c", "-o", tmp_path / "twins.so", "-ldl", "-lrt"])
    if program == "rust":
        run(["rustc", "-O", PROGRAMS / "inlining.rs"], cwd=tmp_path)
    command = {"clang": ["clang++", "-O2", "-c", "-std=c++17", SOURCES / "behaviour.cc"],
               "python": ["/usr/bin/python3", "-c", "import ast, decimal, typing\nfor _ in range(10): "
                          "compile(ast.unparse(ast.parse(open(typing.__file__).read())), '', 'exec')"],
               "rust": ["./inlining", "broad", "5000"]}[program]
    env = {**os.environ, "LD_PRELOAD": str(tmp_path / "twins.so"), "UNWINDER": str(LIBRARY)}
    frames, addresses = map(int, run(command, cwd=tmp_path, env=env).stderr.split())
    assert frames > 1000 and addresses > 100


def count_throws(folder, command):
    """What the program prints when it is traced with the library preloaded, and how often that throws for it."""
    trace = record(folder, ["env", f"LD_PRELOAD={LIBRARY}", *command], "-L", "libweft-unwind*", status=None)
    assert trace.json("report")["complete"]
    return trace.recording.stdout, trace.calls()["_Unwind_RaiseException"]


@pytest.mark.parametrize("script", [
    "gdb -nx -batch -ex 'print missing' -ex 'print 1/0' -ex 'break nowhere' -ex 'print 6*7'",
    "echo 'math(EXPR x 1/0)' > a.cmake; cmake -P a.cmake",
    "apt list '?name(' '?bad'"], ids=["gdb", "cmake", "apt"])
def test_real_programs_that_throw(script, request, tmp_path):
    if not shutil.which(request.node.callspec.id):
        pytest.skip(f"needs {request.node.callspec.id}")
    command = ["sh", "-c", f"{script} 2>&1; echo $?"]
    usual = run(command, cwd=tmp_path).stdout
    assert run(command, cwd=tmp_path, env=PRELOADED).stdout == usual
    traced, throws = count_throws(tmp_path, command)
    assert traced == usual and throws > 0


def test_a_program_that_uses_it_can_be_traced(tmp_path):
    objects = compile_objects(tmp_path, "g++", "jumping.cc")
    run(["g++", "-pthread", *objects, *LINKED, "-o", tmp_path / "program"])
    trace = record(tmp_path, [tmp_path / "program"], "--sample", "1000")
    assert trace.recording.stdout == JUMPS
    assert trace.rows("select outcome, count(*) from calls where function in ('attempt', 'leave') group by 1") == [
        ("returned", 6), ("unwound", 5)]


def test_locks_names_it_as_the_cure_and_then_finds_none(contention, tmp_path):
    program = build(tmp_path, "forced_unwind", "-lunwind")
    trace = record(tmp_path, [program, 4, 100, "hold"], "--locks", "-N", "*")
    assert "LD_PRELOAD=libweft-unwind.so.1" in trace.text("locks") and trace.json("locks")["unwinder_wait_ns"] > 0
    assert "libweft-unwind" not in contention.text("locks")
    cured = record(tmp_path, ["env", f"LD_PRELOAD={LIBRARY}", program, 4, 100], "--locks", "-N", "*")
    assert cured.recording.stdout == "400 non-local returns\n"
    assert cured.json("locks", "--under", "descend")["locks"] == []


def test_once_an_address_has_been_seen_a_step_makes_no_system_call_and_writes_nothing_shared(tmp_path):
    run(["gcc", "-shared", "-DFRAME=24", SOURCES / "plugin.S", "-o", tmp_path / "plugin.so"])
    run(["g++", "-O2", SOURCES / "sealed.cc", *LINKED, "-ldl", "-o", tmp_path / "program"])
    assert run([tmp_path / "program", tmp_path / "plugin.so"]).stdout == "sealed\n"


def test_it_has_libgccs_symbols_and_needs_only_libc():
    def symbols(path):
        lines = run(["nm", "-D", "--defined-only", path]).stdout
        return set(re.findall(r" T ((?:_Unwind|__\w*register_frame|__gcc_personality|weft)\S*)", lines))

    libgcc = symbols(run(["gcc", "-print-file-name=libgcc_s.so.1"]).stdout.strip())
    own = {f"weft_{name}@@WEFT_UNWIND_1" for name in ("setjmp", "longjmp", "backtrace")}
    assert len(libgcc) > 25 and symbols(LIBRARY) == libgcc | own
    assert re.findall(r"NEEDED.*\[(.*)\]", run(["readelf", "-d", LIBRARY]).stdout) == ["libc.so.6"]
    archived = set(re.findall(r" [A-Z] (\S+)", run(["nm", "-g", "--defined-only", ARCHIVE]).stdout))
    assert archived == {name.partition("@")[0] for name in libgcc | own}
