"""A set-id program runs untraced, and what is left of the process that started it gets in nobody's way."""

import json
import os
import shutil

import pytest
from harness import WEFT, Trace, needs_root, read, started, wait_until


def set_id_cat(folder):
    if os.statvfs(folder).f_flag & os.ST_NOSUID:
        pytest.skip("set-id bits have no effect here")
    path = shutil.copy(shutil.which("cat"), folder)
    os.chmod(path, 0o4755)
    return path


@needs_root
def test_leaving_a_process_that_has_become_one(user):
    path = user.folder / "trace"
    script = f"exec 3<&0; {set_id_cat(user.folder)} <&3 &"
    with started([user.weft, "record", "-o", path, "--", "sh", "-c", script], stdin=-1, **user.options) as weft:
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


def test_a_spawned_one_does_not_hold_up_the_budget(programs, tmp_path):
    path, cat = tmp_path / "trace", set_id_cat(tmp_path)

    def demotions():
        result = read("info", "--json", path, status=None, reader=WEFT)
        return result.returncode == 0 and json.loads(result.stdout)["demotions"]

    with started([WEFT, "record", "-o", path, "--budget", "5%", "--", programs("paced.c"), cat], stdin=-1) as weft:
        wait_until(demotions)
        assert "cat ran untraced" in weft.communicate("")[1] and weft.returncode == 0
