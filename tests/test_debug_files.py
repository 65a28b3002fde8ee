"""Debug information in the forms that distributions ship, from debuginfod, and behind symlinks."""

import json
import lzma
import os
import re
import shutil
import struct

import pytest
from harness import WEFT, compile_program, needs_root, read, record, run
from packages import build, check_described, compress, in_store, share, split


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
    link = "../shared/common" if way == "relative" else "/usr/lib/debug/.dwz/x86_64-linux-gnu/packaged.debug"
    place = {"relative": tmp_path / "shared/common", "build-id": tmp_path / "common",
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
