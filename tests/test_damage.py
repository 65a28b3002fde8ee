"""A damaged trace or program gives what can be trusted of it, or one clear line, and never a crash."""

import json
import random
import struct

import pytest
from harness import ROOT, WEFT, Trace, chunks_of, read, record, run, started, wait_until

READERS = [["report"], ["tree"], ["replay", "--limit", "1000"], ["info"], ["export", "--format", "folded"]]
FILE_HEADER = struct.Struct("<8sII")
CHUNK_HEADER = struct.Struct("<IIQ")
CHUNK_EVENTS = 2
# Each burst waits for a line, which comes once its events are in the file. So they fall into several chunks.
BURSTS = """
#include <unistd.h>
__attribute__((noipa)) int leaf(int n) { return n * n + 12345; }
int main(void) { for (int i = 0; i < 300; i++) if (leaf(i) && i % 100 == 99) read(0, &(char){0}, 1); }
"""


def assert_refused(result, *words, status=1):
    assert (result.returncode, result.stdout) == (status, "")
    [line] = result.stderr.splitlines()
    assert line.startswith("weft: ") and all(str(word) in line for word in words), line


def flipped(data, offset, mask):
    return data[:offset] + bytes([data[offset] ^ mask]) + data[offset + 1:]


class Recording:
    """A whole trace, and what its chunks hold."""

    def __init__(self, trace):
        self.data = trace.path.read_bytes()
        self.chunks = []
        start = FILE_HEADER.size
        for kind, chunk in list(chunks_of(trace.path))[1:]:
            self.chunks.append((kind, start, start + len(chunk)))
            start += len(chunk)
        self.calls_before = {}
        for _, _, end in self.chunks:
            trace.path.write_bytes(self.data[:end])
            self.calls_before[end] = trace.calls()

    def check(self, path, data, damage_at):
        """Everything in the whole chunks before the damage is read, and nothing after it."""
        path.write_bytes(data)
        result = read("report", "--json", path, status=None)
        ends = [end for _, _, end in self.chunks if end <= damage_at]
        if not ends:
            return assert_refused(result, path)
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert report["complete"] is False
        assert {row["name"]: row["calls"] for row in report["functions"]} == self.calls_before[ends[-1]]
        [line] = result.stderr.splitlines()
        assert f"{path} is incomplete: " in line


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    run(["gcc", "-O2", "-x", "c", "-", "-o", folder / "bursts"], input=BURSTS)
    trace = Trace(folder / "test.trace")

    def leaves_written():
        result = read("report", "--json", trace.path, status=None)
        rows = json.loads(result.stdout)["functions"] if result.returncode == 0 else []
        return sum(row["calls"] for row in rows if row["name"] == "leaf")

    with started([WEFT, "record", "-o", trace.path, folder / "bursts"], stdin=-1) as weft:
        for count in 100, 200, 300:
            wait_until(lambda: leaves_written() == count)
            print(file=weft.stdin, flush=True)
        assert weft.wait() == 0
    return Recording(trace)


def test_each_chunk_adds_to_the_result(recording, tmp_path):
    counts = [calls["leaf"] for calls in recording.calls_before.values()]
    assert counts == sorted(counts) and counts[-1] == 300 and len(set(counts)) > 2
    (tmp_path / "whole").write_bytes(recording.data)
    assert Trace(tmp_path / "whole").json("report")["complete"] is True


def test_truncated_trace(recording, tmp_path):
    lengths = {0, 1, 8, FILE_HEADER.size - 1}
    for _, start, end in recording.chunks:
        lengths |= {start, start + 1, start + CHUNK_HEADER.size, (start + end) // 2, end - 1}
    for length in sorted(lengths):
        recording.check(tmp_path / "cut", recording.data[:length], length)


def test_flipped_trace(recording, tmp_path):
    generator = random.Random(1)
    offsets = {0, 7, 8, 11, 12, 15}
    for _, start, end in recording.chunks:
        # The type, both ends of the size, the checksum and the payload.
        offsets |= {start, start + 4, start + 7, start + 8, generator.randrange(start + CHUNK_HEADER.size, end)}
    for offset in sorted(offsets):
        recording.check(tmp_path / "flipped", flipped(recording.data, offset, generator.randrange(1, 256)), offset)


def test_bytes_after_the_end(recording, tmp_path):
    for extra in (b"x", bytes(100), b"\xff" * 100):
        recording.check(tmp_path / "longer", recording.data + extra, len(recording.data))


@pytest.mark.parametrize("reader", READERS, ids=lambda words: words[0])
def test_every_reader_notices(reader, recording, tmp_path):
    path = tmp_path / "damaged"
    end = [end for kind, _, end in recording.chunks if kind == CHUNK_EVENTS][1]
    for data, reason in ((recording.data[:end - 1], "cut short"), (flipped(recording.data, end - 1, 1), "damaged"),
                         (recording.data[:end], "no end")):
        path.write_bytes(data)
        assert Trace(path).json(*reader)["complete"] is False
        result = read(*reader, path)
        assert result.stdout and "is incomplete" in result.stderr and reason in result.stderr


@pytest.mark.parametrize("reader", READERS, ids=lambda words: words[0])
def test_every_reader_refuses(reader, recording, tmp_path):
    magic, version, _ = FILE_HEADER.unpack_from(recording.data)
    newer = tmp_path / "newer"
    newer.write_bytes(FILE_HEADER.pack(magic, version + 1, 0) + recording.data[FILE_HEADER.size:])
    assert_refused(read(*reader, "--json", newer, status=None), newer, f"version {version + 1}", "use a newer weft")
    (tmp_path / "empty").touch()
    assert_refused(read(*reader, status=None, cwd=tmp_path), "weft.trace", "weft record")
    for path in (WEFT, tmp_path, tmp_path / "empty"):
        assert_refused(read(*reader, path, status=None), path, "not a weft trace")
    assert_refused(read(*reader, tmp_path / "missing", status=None), "missing", "No such file")


class Program:
    """An ELF file, and the offsets of its parts."""

    SEGMENT = struct.Struct("<IIQQQQQQ")
    SECTION = struct.Struct("<IIQQQQIIQQ")

    def __init__(self, data):
        self.data = data
        segments_at, self.sections_at, _, _, _, segment_count, _, section_count, names = struct.unpack_from(
            "<QQIHHHHHH", data, 32)
        segments = (segments_at + i * self.SEGMENT.size for i in range(segment_count))
        self.loads = {at: self.SEGMENT.unpack_from(data, at) for at in segments if data[at:at + 4] == b"\1\0\0\0"}
        self.loaded_end = max(offset + size for _, _, offset, _, _, size, _, _ in self.loads.values())
        headers = [self.SECTION.unpack_from(data, self.sections_at + i * self.SECTION.size)
                   for i in range(section_count)]
        self.sections = {data[headers[names][4] + name:].partition(b"\0")[0].decode(): range(offset, offset + size)
                         for name, _, _, _, offset, size, *_ in headers}

    def with_field(self, offset, layout, value):
        data = bytearray(self.data)
        struct.pack_into(layout, data, offset, value)
        return data

    def scrambled(self, offsets, generator):
        data = bytearray(self.data)
        for offset in generator.choices(offsets, k=generator.choice([1, 4, 32])):
            data[offset] = generator.choice([0, 255, generator.randrange(256)])
        return data


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "seed"
    run(["gcc", "-O2", "-g", "-fexceptions", ROOT / "tests" / "fuzz" / "seed.c", "-o", path])
    return Program(path.read_bytes())


def install(folder, data):
    path = folder / "damaged"
    path.write_bytes(data)
    path.chmod(0o700)
    return path


def test_list_truncated(program, tmp_path):
    for length in (0, 3, 16, 63, 64, 200, *range(1000, program.loaded_end, 1500), program.loaded_end - 1):
        path = install(tmp_path, program.data[:length])
        assert_refused(read("list", path, status=None), path)
    # Names go with the section headers, but the unwind table still shows the functions.
    for length in (program.loaded_end, program.sections_at, len(program.data) - 1):
        functions = json.loads(read("list", "--json", install(tmp_path, program.data[:length])).stdout)["functions"]
        assert sum(function["traceable"] for function in functions) >= 4


def test_list_names_what_is_wrong(program, tmp_path):
    last_load = max(program.loads)
    for offset, layout, value, reason in (
        (0, "B", 0, "not an ELF"),
        (4, "B", 1, "32-bit"),
        (16, "<H", 1, "not a linked program"),
        (18, "<H", 183, "built for"),
        (32, "<Q", 1 << 60, "damaged"),
        (56, "<H", 0, "nothing to load"),
        (last_load + 8, "<Q", (1 << 64) - 1, "past the end"),
        (last_load + 16, "<Q", 0, "overlap"),
        (last_load + 40, "<Q", (1 << 64) - 1, "outside memory"),
    ):
        path = install(tmp_path, program.with_field(offset, layout, value))
        assert_refused(read("list", path, status=None), path, reason)


def test_list_refuses_segments_that_repeat_the_file(program, tmp_path):
    count, size = 1000, len(program.data)
    data = program.with_field(32, "<Q", size)
    struct.pack_into("<H", data, 56, count)
    data += b"".join(Program.SEGMENT.pack(1, 5, 0, i << 20, 0, size, size, 4096) for i in range(count))
    assert_refused(read("list", install(tmp_path, data), status=None), "same bytes")


def test_list_scrambled(program, tmp_path):
    generator = random.Random(1)
    parts = [range(64), range(64, max(program.loads)), range(program.sections_at, len(program.data))]
    for offsets in [*parts, *filter(None, program.sections.values())] * 2:
        path = install(tmp_path, program.scrambled(offsets, generator))
        result = read("list", "--json", path, status=None)
        if result.returncode:
            assert_refused(result, path)
        else:
            assert "functions" in json.loads(result.stdout)


def test_record_what_cannot_run(program, tmp_path):
    files = [program.data[:length] for length in (40, 200, *range(1000, program.loaded_end, 3000))]
    for data in (*files, program.with_field(16, "<H", 1), program.with_field(56, "<H", 0)):
        path = install(tmp_path, data)
        assert_refused(record(tmp_path, [path], status=None).recording, path, status=126)
        assert list(tmp_path.iterdir()) == [path]


def test_record_with_damage_that_the_loader_never_reads(program, tmp_path):
    generator = random.Random(1)
    files = [program.data[:program.loaded_end], program.data[:-1], program.with_field(40, "<Q", 1 << 60)]
    files += [program.scrambled(program.sections[name], generator)
              for name in (".strtab", ".shstrtab", ".debug_info", ".debug_abbrev", ".debug_line")]
    whole = record(tmp_path, [install(tmp_path, program.data)])
    fib_calls = whole.calls()["fib"]
    for data in files:
        trace = record(tmp_path, [install(tmp_path, data)])
        assert trace.recording.stdout == whole.recording.stdout
        assert trace.json("info")["complete"] is True
        assert max(trace.calls().values()) == fib_calls
