"""Debug information in the forms that distributions ship, from debuginfod, and behind symlinks."""

import json
import lzma
import os
import pty
import re
import shutil
import signal
import struct
import time

import pytest
from harness import TIME_LIMIT_S, WEFT, Trace, compile_program, may_attach, needs_root, read, record, run, started
from live import attached, busy_process
from packages import build, build_id, check_described, compress, in_store, share, split


def record_alpha(folder, program, *flags):
    return record(folder, [program], "--args", "alpha", *flags)


def listed(program):
    """The functions, and what weft said. Damaged files are read under the sanitizers."""
    result = read("list", "--json", program)
    return {row["name"]: row for row in json.loads(result.stdout)["functions"]}, result.stderr


def check_problem(folder, program, *words):
    """The cause is given in place of "no debug information", and the calls are still recorded."""
    trace = record_alpha(folder, program)
    assert trace.calls()["alpha"] == 10
    assert trace.rows("select distinct arg0 from calls where function = 'alpha'") == [(None,)]
    for said in trace.recording.stderr, listed(program)[1]:
        assert "no debug information" not in said
        line, = (line for line in said.splitlines() if words[0] in line)
        assert all(word in line for word in words), line


def overwrite_section(path, name, offset, data):
    start = re.search(rf"{re.escape(name)} +\w+ +\w+ (\w+)", run(["readelf", "-SW", path]).stdout)[1]
    with path.open("r+b") as file:
        file.seek(int(start, 16) + offset)
        file.write(data)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_DEBUG_DIR", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.mark.parametrize("kind, compiler, separate", [
    ("zstd", "gcc", False), ("zstd", "clang", True), ("zlib", "gcc", True), ("zlib-gnu", "gcc", False)])
def test_compressed_sections(kind, compiler, separate, store, tmp_path):
    program = build(tmp_path, compiler=compiler)
    compress(split(program, in_store(store, program)) if separate else program, kind)
    check_described(record_alpha(tmp_path, program))
    functions, said = listed(program)
    assert functions["alpha"]["file"].endswith("packaged.c") and not said


@pytest.mark.parametrize("kind, offset, data, words", [
    ("zstd", 0, struct.pack("<I", 77), ["unknown compression (type 77)", "objcopy"]),
    ("zstd", 8, struct.pack("<Q", 1 << 50), ["damaged zstd data", "again"]),
    ("zstd", 24, bytes(8), ["damaged zstd data", "again"]),
    ("zlib", 24, bytes(8), ["damaged zlib data", "again"])], ids=["unknown", "huge", "zstd", "zlib"])
def test_compression_that_cannot_be_read(kind, offset, data, words, store, tmp_path):
    program = build(tmp_path)
    debug = split(program, in_store(store, program))
    compress(debug, kind)
    overwrite_section(debug, ".debug_info", offset, data)
    check_problem(tmp_path, program, *words, ".debug_info", "of packaged")


@pytest.mark.parametrize("way, kind", [("relative", "none"), ("build-id", "zstd"), ("unpacked", "zlib")])
def test_dwz_file(way, kind, store, tmp_path):
    program = build(tmp_path)
    link = "../types/common" if way == "relative" else "/usr/lib/debug/.dwz/x86_64-linux-gnu/packaged.debug"
    place = {"relative": tmp_path / "types/common", "build-id": tmp_path / "common",
             "unpacked": store / ".dwz/x86_64-linux-gnu/packaged.debug"}[way]
    compress(share(program, place, link), kind)
    if way == "build-id":
        place.rename(in_store(store, place))
    debug = split(program, tmp_path / "real/packaged.debug")
    compress(debug, kind)
    in_store(store, program).symlink_to(debug)
    check_described(record_alpha(tmp_path, program))
    assert listed(program)[1] == ""


def test_dwz_file_with_only_strings(tmp_path):
    program = build(tmp_path)
    other = tmp_path / "other.c"
    other.write_text("void number(void) {} void colour(void) {} void alpha(void) {}")
    run(["gcc", "-g", "-shared", "-nostdlib", other, "-o", tmp_path / "other"])
    run(["dwz", "-m", "common", program, "other"], cwd=tmp_path)
    assert ".debug_info" not in run(["readelf", "-SW", tmp_path / "common"]).stdout
    check_described(record(tmp_path, [program], "--args", "alpha", "--when", "number >= 40"))
    assert listed(program)[1] == ""


@pytest.mark.parametrize("way", ["missing", "another-build"])
def test_dwz_file_that_is_not_there(way, tmp_path):
    program = build(tmp_path)
    share(program, tmp_path / "common", "common").unlink()
    if way == "another-build":
        share(compile_program("sample.c", tmp_path, "-g"), tmp_path / "common", "common")
    check_problem(tmp_path, program, "dwz file common", "missing or from another build", "DEBUGINFOD_URLS")
    assert listed(program)[0]["alpha"]["line"]


@needs_root
def test_dwz_file_in_a_container(tmp_path):
    if run(["unshare", "--mount", "true"], None).returncode:
        pytest.skip("needs a mount namespace")
    program = build(tmp_path)
    inside = tmp_path / "inside"
    share(program, inside / ".dwz/packaged.debug", "/usr/lib/debug/.dwz/packaged.debug")
    split(program, in_store(inside, program))
    script = f"mount --bind {inside} /usr/lib/debug && exec {program}"
    check_described(record(tmp_path, ["unshare", "--mount", "sh", "-c", script], "-L", "packaged", "--args", "alpha"))


@pytest.mark.parametrize("form", ["present", "missing", "package", "stale"])
def test_split_dwarf(form, tmp_path):
    program = build(tmp_path, "-gsplit-dwarf", "-gdwarf-4")
    dwo, = tmp_path.glob("*.dwo")
    if form == "present":
        compress(program, "zstd")
        return check_described(record_alpha(tmp_path, program))
    if form == "package":
        run(["dwp", "-o", f"{program}.dwp", dwo])
    dwo.unlink()
    if form == "stale":
        dwo.write_text("not the file")
    if form == "package" and not listed(program)[1]:
        # elfutils reads them from version 0.191.
        return check_described(record_alpha(tmp_path, program))
    words = {"missing": ["is missing", "-gsplit-dwarf"], "package": [f"package {program}.dwp", "-gsplit-dwarf"],
             "stale": ["from another build"]}[form]
    check_problem(tmp_path, program, *words, str(dwo))


def add_mini_debug_info(program, pack=lzma.compress):
    symbols = split(program, program.with_name("symbols"))
    run(["objcopy", "--strip-debug", symbols])
    symbols.write_bytes(pack(symbols.read_bytes()))
    run(["objcopy", f"--add-section=.gnu_debugdata={symbols}", program])


def test_mini_debug_info_names_functions_also_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # With the C library in it, it is large enough to be cached.
    program = build(tmp_path, "-static")
    add_mini_debug_info(program)
    functions, said = listed(program)
    assert functions["alpha"]["traceable"] and not said
    for _ in range(2):
        calls = record(tmp_path, [program], "-F", "alpha", "-F", "main").calls()
        assert calls == {"alpha": 10, "main": 1}
        assert any((tmp_path / "cache/weft").iterdir())


@pytest.mark.parametrize("pack", [lambda data: data, lambda data: lzma.compress(data)[:-20]], ids=["plain", "cut"])
def test_mini_debug_info_that_cannot_be_read(pack, tmp_path):
    program = build(tmp_path)
    add_mini_debug_info(program, pack)
    functions, said = listed(program)
    assert "alpha" not in functions and ".gnu_debugdata" in said and "install its debug file" in said
    assert ".gnu_debugdata" in record(tmp_path, [program]).recording.stderr


@pytest.fixture
def stripped(tmp_path):
    """A program, and its debug file where weft does not look."""
    program = build(tmp_path)
    return program, split(program, tmp_path / "elsewhere/debug")


def check_one_notice_and_no_loss(trace, *words):
    notice, = (line for line in trace.recording.stderr.splitlines() if "debug" in line.replace(str(trace.path), ""))
    assert all(word in notice for word in ("cannot fetch the debug file of packaged", *words)), notice
    assert trace.recording.stdout == "485\n" and trace.json("report")["complete"]
    assert [name.startswith("packaged+0x") for name, calls in trace.calls().items() if calls == 10] == [True]


def test_debuginfod_gives_names_and_types_the_first_time(debug_servers, tmp_path, monkeypatch):
    program = build(tmp_path)
    dwz_file = share(program, tmp_path / "elsewhere/common", "/usr/lib/debug/.dwz/packaged.debug")
    debug = split(program, tmp_path / "elsewhere/debug")
    compress(debug, "zstd")
    wanted = {(build_id(file), "debuginfo") for file in (debug, dwz_file)}
    debug_servers.real(debug, dwz_file)
    trace = record_alpha(tmp_path, program, "-F", "alpha")
    check_described(trace)
    assert debug_servers.cached() == wanted and "fetch" not in trace.recording.stderr

    shutil.rmtree(debug_servers.cache / build_id(program))
    assert listed(program)[0]["alpha"]["file"].endswith("packaged.c")

    debug_servers.empty()
    check_described(record_alpha(tmp_path, program))
    assert debug_servers.requests == []
    monkeypatch.setenv("DEBUGINFOD_URLS", " ")
    assert "alpha" not in listed(program)[0]


@pytest.mark.parametrize("variable, folder", [
    ("XDG_CACHE_HOME", "debuginfod_client"), ("HOME", ".cache/debuginfod_client"),
    ("HOME", ".debuginfod_client_cache")])
def test_debuginfods_usual_caches(variable, folder, stripped, debug_servers, tmp_path, monkeypatch):
    program, debug = stripped
    monkeypatch.delenv("DEBUGINFOD_CACHE_PATH")
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / folder).mkdir(parents=True)
    debug_servers.sending(debug.read_bytes())
    assert "alpha" in listed(program)[0] and (tmp_path / folder / build_id(program) / "debuginfo").exists()


@pytest.mark.parametrize("command", [["top", "--json"], ["watch", "--dir", "incidents"]], ids=lambda words: words[0])
def test_top_and_watch_fetch_too(command, stripped, debug_servers, tmp_path):
    program, debug = stripped
    debug_servers.sending(debug.read_bytes())
    assert "matches no" not in run([WEFT, *command, "-F", "alpha", "--", program], cwd=tmp_path).stderr
    assert debug_servers.requests == [build_id(program)]


def test_no_server_is_asked_for_a_program_with_dwarf(debug_servers, tmp_path):
    debug_servers.empty()
    check_described(record_alpha(tmp_path, build(tmp_path)))
    assert debug_servers.requests == [] and not debug_servers.cache.exists()


@pytest.mark.parametrize("server, limit, words", [
    ("absent", None, ["cannot be reached", "Connection refused", "check DEBUGINFOD_URLS"]),
    ("empty", None, ["does not have build id"]),
    ("silent", "DEBUGINFOD_TIMEOUT", ["set DEBUGINFOD_TIMEOUT"]),
    ("trickling", "DEBUGINFOD_MAXTIME", ["all of its 1 s", "set DEBUGINFOD_MAXTIME"])])
def test_server_that_does_not_deliver(server, limit, words, stripped, debug_servers, tmp_path, monkeypatch):
    getattr(debug_servers, server)()
    if limit:
        monkeypatch.setenv(limit, "1")
    start = time.monotonic()
    trace = record(tmp_path, [stripped[0]])
    assert time.monotonic() - start < 14, "the usual limits applied"
    check_one_notice_and_no_loss(trace, *words)
    assert debug_servers.cached() == set()
    debug_servers.sending(stripped[1].read_bytes())
    # Only a real miss is remembered.
    assert ("alpha" in listed(stripped[0])[0]) == (server != "empty")


@pytest.mark.parametrize("what", ["page", "another-build", "cut", "stripped"])
def test_server_that_sends_the_wrong_file(what, stripped, programs, debug_servers, tmp_path):
    program, debug = stripped
    debug_servers.sending({"page": b"<html>Log in</html>", "another-build": programs("sample.c", "-g").read_bytes(),
                           "cut": debug.read_bytes()[:2000], "stripped": program.read_bytes()}[what])
    check_one_notice_and_no_loss(record(tmp_path, [program]), "sent something other", build_id(program))
    assert debug_servers.cached() == set()
    debug_servers.sending(debug.read_bytes())
    assert "alpha" in listed(program)[0]


def test_without_libdebuginfod(stripped, debug_servers, tmp_path, monkeypatch):
    assert "libcurl" not in run(["ldd", WEFT]).stdout
    debug_servers.empty()
    (tmp_path / "libdebuginfod.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    check_one_notice_and_no_loss(record(tmp_path, [stripped[0]]), "libdebuginfod cannot be loaded", "install")
    checks = {check["name"]: check for check in json.loads(run([WEFT, "doctor", "--json"]).stdout)["checks"]}
    assert not checks["debuginfod"]["ok"] and not checks["debuginfod"]["required"]


def test_progress_on_a_terminal_and_ctrl_c(stripped, debug_servers):
    debug_servers.trickling()
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal, started([WEFT, "list", stripped[0]], stderr=theirs) as weft:
        os.close(theirs)
        shown = b""
        while not re.search(rb"fetching the debug file of packaged, [\d.]+ \w+ of 1", shown):
            shown += terminal.read(100)
        weft.send_signal(signal.SIGINT)
        assert weft.communicate(timeout=TIME_LIMIT_S)[0] == "" and weft.returncode == -signal.SIGINT


@may_attach
@pytest.mark.parametrize("server", ["sending", "silent"])
def test_attaching_asks_for_the_libraries_unless_the_server_has_failed(server, debug_servers, tmp_path, monkeypatch):
    library = build(tmp_path, "-shared", "-fPIC", "-Dmain=unused", name="libpackaged.so")
    split(library, tmp_path / "elsewhere/library")
    program = compile_program("busy.c", tmp_path, "-g", "-Wl,--no-as-needed", library)
    debug = split(program, tmp_path / "elsewhere/program")
    if server == "silent":
        monkeypatch.setenv("DEBUGINFOD_MAXTIME", "1")
        debug_servers.silent()
    else:
        debug_servers.sending(debug.read_bytes())
    with busy_process([program]) as process:
        result = run([WEFT, "record", "-o", tmp_path / "trace", "-p", process.pid, "--duration", "20ms"])
    assert result.stderr.count("cannot fetch") == 1
    assert debug_servers.requests == [build_id(program), *([build_id(library)] if server == "sending" else [])]
    names = Trace(tmp_path / "trace").calls()
    assert names and all(name.startswith("busy+0x") for name in names) == (server == "silent")


def link_to(program, link):
    link.parent.mkdir(exist_ok=True)
    link.symlink_to(program)
    return link


def modules_of(trace):
    return {row["name"]: row["path"] for row in trace.json("info")["modules"] if ".so" not in row["name"]}


def alpha_calls(trace):
    return dict(trace.rows("select module, count(*) from calls where function = 'alpha' group by module"))


@pytest.mark.parametrize("typed, flags", [
    ("typed", []), ("./bin/../bin/typed", ["-L", "typed"]), ("bin/typed", ["-L", "packaged"])])
def test_program_goes_by_the_name_that_was_typed(typed, flags, tmp_path, monkeypatch):
    program = build(tmp_path / "real")
    split(program, tmp_path / "real/packaged.debug", link=True)
    link = link_to(program, tmp_path / "bin/typed")
    monkeypatch.setenv("PATH", f"{link.parent}:{os.environ['PATH']}")
    trace = record_alpha(tmp_path, typed, *flags)
    check_described(trace)
    assert modules_of(trace) == {"typed": str(link)} and "matches no" not in trace.recording.stderr


def test_nameless_functions_go_by_it_also_when_the_plan_was_cached_under_another(tmp_path):
    program = build(tmp_path, "-static")
    address = listed(program)[0]["alpha"]["address"]
    run(["strip", program])
    for path in program, link_to(program, tmp_path / "typed"):
        name, = (name for name, row in listed(path)[0].items() if row["address"] == address)
        assert name.startswith(f"{path.name}+0x")
        assert record(tmp_path, [path], "-F", name).calls() == {name: 10}


def test_one_file_under_several_names(tmp_path):
    program = build(tmp_path)
    for name in "first", "second":
        link_to(program, tmp_path / name)
    (tmp_path / "script").write_text(f"#!{tmp_path}/second\n")
    (tmp_path / "script").chmod(0o755)
    command = ["sh", "-c", "./first; ./second; ./script; ./packaged; /dev/fd/3 3<first; ./first"]
    assert alpha_calls(record(tmp_path, command)) == {"first": 20, "second": 20, "packaged": 20}
    assert alpha_calls(record(tmp_path, command, "-L", "second")) == {"second": 20}
    assert alpha_calls(record(tmp_path, command, "--sample", "100")) == {"first": 60}


@may_attach
def test_attaching_finds_the_name(programs, tmp_path):
    program = shutil.copy(programs("busy.c"), tmp_path)
    run(["strip", program])
    link = link_to(program, tmp_path / "bin/typed")
    with busy_process(["./typed"], cwd=link.parent) as process:
        with attached(process.pid, tmp_path / "trace", "--duration", "20ms") as weft:
            assert weft.wait(TIME_LIMIT_S) == 0
        assert "typed+0x" in run([WEFT, "stacks", "-p", process.pid]).stdout
    assert modules_of(Trace(tmp_path / "trace")) == {"typed": str(link)}
