"""A set-id program runs untraced, and what is left of the process that started it gets in nobody's way."""

import json
import os
import shutil

import pytest
from harness import WEFT, Trace, read, started, wait_until


@pytest.fixture
def cat(tmp_path):
    """A set-id copy, which gains nothing since it belongs to whoever runs it."""
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("set-id bits have no effect here")
    path = shutil.copy(shutil.which("cat"), tmp_path)
    os.chmod(path, 0o4700)
    return path


def test_leaving_a_process_that_has_become_one(cat, tmp_path):
    path = tmp_path / "trace"
    with started([WEFT, "record", "-o", path, "--", "sh", "-c", f"exec 3<&0; {cat} <&3 &"], stdin=-1) as weft:
        def echo():
            print("alive", file=weft.stdin, flush=True)
            assert weft.stdout.readline() == "alive\n"

        echo()
        weft.terminate()
        wait_until(lambda: weft.poll() is not None)
        echo()
    notices = Trace(path).json("info")["notices"]
    assert len(notices) == 1 and "cat ran untraced: it gains privileges" in notices[0]
    assert "could not be restored" not in read("report", path).stderr


def test_a_spawned_one_does_not_hold_up_the_budget(cat, programs, tmp_path):
    path = tmp_path / "trace"

    def demotions():
        result = read("info", "--json", path, status=None, reader=WEFT)
        return result.returncode == 0 and json.loads(result.stdout)["demotions"]

    with started([WEFT, "record", "-o", path, "--budget", "5%", "--", programs("paced.c"), cat], stdin=-1) as weft:
        wait_until(demotions)
        assert "cat ran untraced" in weft.communicate("")[1] and weft.returncode == 0
