"""Plans come from the cache only when that is right, and it stays within its size."""

import os
import shutil
import time

import pytest
from harness import LUA_WORK, compile_program, needs_root, one_line, record, run

LUA = ["-e", "local t = {} for i = 1, 500 do t[i] = ('%d'):format(i) end print(#table.concat(t))"]


class Cache:
    def __init__(self, folder):
        self.folder, self.own = folder, folder / "cache" / "weft"
        self.program = self.install("lua5.4")

    def install(self, name):
        """Overwrites the program in place."""
        shutil.copy(shutil.which(name), self.folder / "program")
        # A file that is younger than the clock's step could change again unnoticed, and is not cached.
        time.sleep(0.05)
        return self.folder / "program"

    def record(self, arguments=LUA, *flags, status=0, **env):
        return record(self.folder, [self.program, *arguments], *flags, status=status,
                      env={**os.environ, "XDG_CACHE_HOME": str(self.own.parent), **env})

    def outcome(self, *flags, **env):
        trace = self.record(LUA, *flags, **env)
        calls = trace.calls()
        return trace.recording.stdout, trace.json("info")["functions_traced"], calls["lua_tolstring"], calls["lua_geti"]

    def entries(self):
        """An entry that is written again gets a new inode."""
        return {path: path.stat().st_ino for path in self.own.glob("*")}


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def test_entries_are_private_and_used_again(cache):
    first, entries = cache.outcome(), cache.entries()
    assert entries and first[3] == 500
    assert {path.stat().st_mode & 0o077 for path in [cache.own, *entries]} == {0}
    assert cache.outcome() == first and cache.entries() == entries


def test_other_options_get_other_plans(cache):
    everything = cache.outcome()
    assert cache.outcome("-N", "lua_geti")[2:] == (everything[2], 0)
    assert cache.outcome("--count") == cache.outcome("--precise") == cache.outcome() == everything


def test_plans_from_the_cache_can_be_solved_further(cache):
    """Another library's tail calls need more of the C library than the group in the cache did."""
    preload = {"LD_PRELOAD": "libsqlite3.so.0"}
    uncached = cache.outcome(WEFT_CACHE_SIZE="0", **preload), cache.record(WEFT_CACHE_SIZE="0", **preload).skipped()
    cache.outcome()
    for _ in range(2):
        assert (cache.outcome(**preload), cache.record(**preload).skipped()) == uncached


def test_positions_in_a_compressed_debug_file_are_kept(cache):
    program = compile_program("sample.c", cache.folder, "-g")
    run(["objcopy", "--only-keep-debug", "--compress-debug-sections", program, "sample.debug"], cwd=cache.folder)
    run(["objcopy", "--strip-debug", "--add-gnu-debuglink=sample.debug", program], cwd=cache.folder)
    cache.program = cache.install(program)

    def positions(*flags, **env):
        return {name: (row["file"], row["line"]) for name, row in cache.record([], *flags, **env).functions().items()}

    uncached = positions(WEFT_CACHE_SIZE="0")
    assert uncached["leaf"][0].endswith("sample.c")
    assert positions("-F", "leaf") == {"leaf": uncached["leaf"]} and positions() == uncached


def test_a_budget_starts_from_what_the_same_command_learnt(cache):
    work = ["-e", LUA_WORK.format(10)]

    def compare(arguments, *flags):
        return cache.record(arguments, "--budget", "2%", *flags).functions()["lua_compare"]

    def first_demotion_ns(arguments):
        trace = cache.record(arguments, "--budget", "2%")
        (began_ns,), = trace.rows("select min(start_ns) from calls where function = 'luaL_newstate'")
        return min(row["time_ns"] for row in trace.json("info")["demotions"]
                   if row["name"] == "lua_compare") - began_ns

    assert first_demotion_ns(work) > 0 > first_demotion_ns(work)
    assert first_demotion_ns([*work, "-e", ""]) > 0
    kept = compare(work, "--keep", "lua_compare")
    assert not kept["demoted"] and kept["timed_calls"] == kept["calls"] > 100_000


def test_changed_file_is_planned_again(cache):
    cache.outcome()
    before = cache.program.stat()
    cache.install("make")
    os.utime(cache.program, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.program.stat().st_ino == before.st_ino
    assert cache.record(["--version"]).recording.stdout == run(["make", "--version"]).stdout


@pytest.mark.parametrize("harm", ["flip", "cut", "empty", "swap", "open", pytest.param("give", marks=needs_root)])
def test_bad_entry_is_replaced(cache, harm):
    first, entries = cache.outcome(), cache.entries()
    contents = [path.read_bytes() for path in entries]
    for index, (path, data) in enumerate(zip(entries, contents)):
        # The link keeps the inode's number from being used again.
        os.link(path, cache.folder / path.name)
        at = len(data.rstrip(b"\0")) - 1
        path.write_bytes({"flip": data[:at] + bytes([data[at] ^ 1]) + data[at + 1:], "cut": data[:at], "empty": b"",
                          "swap": contents[index - 1]}.get(harm, data))
        if harm == "open":
            path.chmod(0o620)
        if harm == "give":
            os.chown(path, 65534, -1)
    assert cache.outcome() == first
    assert cache.entries().keys() == entries.keys() and not cache.entries().items() & entries.items()


def test_folder_that_others_can_write_is_not_used(cache):
    cache.own.mkdir(parents=True)
    cache.own.chmod(0o777)
    assert cache.outcome()[3] == 500 and not cache.entries()


def test_size_is_bounded(cache):
    assert cache.outcome(WEFT_CACHE_SIZE="0")[3] == 500 and not cache.own.exists()
    cache.outcome()
    limit = 2 * sum(path.stat().st_size for path in cache.entries())
    for name in ("lua_close", "lua_error", "lua_next", "lua_concat", "lua_len", "lua_type", "lua_gc", "lua_dump"):
        before = cache.entries()
        cache.record(LUA, "-N", name, WEFT_CACHE_SIZE=str(limit))
        assert cache.entries().keys() - before.keys()
        assert sum(path.stat().st_size for path in cache.entries()) <= limit
    one_line(cache.record(status=125, WEFT_CACHE_SIZE="lots").recording, "WEFT_CACHE_SIZE", "lots")
