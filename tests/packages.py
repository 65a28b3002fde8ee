"""Builds programs, and takes their debug information apart as distributions do."""

import re
import shutil

from harness import PROGRAMS, compile_program, run

ALPHA_LINE = next(number for number, line in enumerate((PROGRAMS / "packaged.c").read_text().splitlines(), 1)
                  if line.startswith("FN int alpha"))


def build(folder, *flags, name="packaged", **options):
    folder.mkdir(parents=True, exist_ok=True)
    return compile_program("packaged.c", folder, "-g", "-Wl,--build-id", *flags, name=name, **options)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run(["readelf", "-n", path], None).stdout)[1]


def in_store(store, path):
    """Where a folder like /usr/lib/debug keeps the file with this one's build id."""
    digits = build_id(path)
    place = store / ".build-id" / digits[:2] / f"{digits[2:]}.debug"
    place.parent.mkdir(parents=True, exist_ok=True)
    return place


def split(program, debug, link=False):
    """Strips the program, and returns its debug file."""
    debug.parent.mkdir(parents=True, exist_ok=True)
    run(["objcopy", "--only-keep-debug", program, debug])
    run(["objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program])
    return debug


def compress(path, kind):
    run(["objcopy", f"--compress-debug-sections={kind}", path])


def share(program, dwz_file, link):
    """Moves the program's types to a dwz file, which it names as `link`."""
    dwz_file.parent.mkdir(parents=True, exist_ok=True)
    twin = program.with_name("twin")
    shutil.copy(program, twin)
    run(["dwz", "-m", dwz_file, "-M", link, program, twin])
    twin.unlink()
    return dwz_file


def check_described(trace):
    """For a recording with --args alpha."""
    alpha = trace.functions()["alpha"]
    assert alpha["calls"] == 10 and alpha["file"].endswith("/packaged.c")
    assert alpha["line"] in (ALPHA_LINE, ALPHA_LINE + 1)
    assert trace.rows("select arg0, arg2 from calls where function = 'alpha' order by start_ns") == [
        (40 + i, "BLUE") for i in range(10)]
