"""Runs the weft commands in the README and in the docs' worked examples. A page's commands run in order."""

import os
import re
import shlex
import shutil
import sys

import pytest
from harness import ROOT, WEFT, Trace, may_attach, run, started, wait_until
from redis_control import answers, redis_cli, redis_server

sys.path.append(str(ROOT / "bench"))
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
         if "\n$ weft" in page.read_text() and page != TUTORIAL]


@pytest.fixture(scope="module")
def examples(newest_go, programs, tmp_path_factory):
    import scale
    folder = tmp_path_factory.mktemp("examples")
    for name, flags in (("hot_quiet", []), ("forced_unwind", ["-lunwind"])):
        run(["gcc", "-O2", "-w", "-pthread", ROOT / "tests" / "locks" / f"{name}.c", "-o", folder / name, *flags])
    shutil.copy(newest_go.build("slow_suspend"), folder)
    shutil.copy(newest_go.host("c-archive"), folder / "cgo_stages")
    for name in ("requests.c", "shares.c"):
        shutil.copy(programs(name), folder)
    shutil.copy(programs("stalls.c", "-g"), folder)
    shutil.copy(programs("inlining.cc", "-g", "-std=c++17"), folder)
    shutil.copy(ROOT / "tests" / "programs" / "keys.sh", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        os.rename(scale.generate(1000), "many")
    return folder


def commands_of(page):
    """Each command, with the output that the page shows for it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page.read_text(), re.MULTILINE)


def check_example(command, shown, **options):
    result = run(["sh", "-c", command], **options)
    assert "matches no" not in result.stderr and "incomplete" not in result.stderr
    # A table's heading has no figures in it. Columns that stay empty are left out.
    headings = [line.split() for line in shown.splitlines() if re.fullmatch(r"([A-Za-z± ]|p50|p99)+", line)]
    assert not headings or len(set(headings[0]) - set(result.stdout.split())) <= 2, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_example(page, examples, user):
    shutil.copytree(examples, user.folder, dirs_exist_ok=True)
    shutil.chown(user.folder, user.options.get("user", os.getuid()))
    user.folder.chmod(0o700)
    user.options["env"]["PATH"] += f":{user.folder}"
    for command, shown in commands_of(page):
        names_a_process = re.search(r" (-p|detach) \d", command)
        if command.startswith("weft ") and not names_a_process and "--serve" not in command:
            check_example(command, shown, cwd=user.folder, **user.options)


def freed_everything(port):
    return "lazyfree_pending_objects:0" in redis_cli(port, "info", "memory")


def add_expiring_set(port):
    """False if the set expired during the command, which then deletes it."""
    redis_cli(port, "sadd", "visitors", *(f"user{number}" for number in range(1000)))
    redis_cli(port, "pexpire", "visitors", 10)
    return redis_cli(port, "dbsize") == "1"


def record_an_expiry(command, redis, port, folder):
    """Stands in for the tutorial's job and its five seconds: the recording ends once the set has been freed."""
    words = shlex.split(command.replace("$(cat redis.pid)", str(redis.pid)).replace(" --duration 5s", ""))
    assert redis_cli(port, "debug", "set-active-expire", 0) == "OK"
    wait_until(lambda: add_expiring_set(port))
    wait_until(lambda: freed_everything(port))
    with started([WEFT, *words[1:]], cwd=folder) as weft:
        assert "attached to process" in (line := weft.stderr.readline()), line
        redis_cli(port, "debug", "set-active-expire", 1)
        wait_until(lambda: redis_cli(port, "dbsize") == "0")
        wait_until(lambda: freed_everything(port))
        weft.terminate()
        assert weft.wait() == 0


@may_attach
def test_tutorial(tmp_path):
    if " v=7.0." not in run(["redis-server", "--version"]).stdout:
        pytest.skip("the tutorial names functions of Redis 7.0")
    port, server = redis_server()
    env = {**os.environ, "PATH": f"{WEFT.parent}:{os.environ['PATH']}"}
    with started([*server, "--enable-debug-command", "local"], cwd=tmp_path) as redis:
        wait_until(lambda: answers(port))
        for command, shown in commands_of(TUTORIAL):
            if command.startswith("weft record "):
                record_an_expiry(command, redis, port, tmp_path)
            elif command.startswith("weft "):
                check_example(command, shown, cwd=tmp_path, env=env)
            elif command.startswith("redis-cli -p 7777 config "):
                assert redis_cli(port, *command.split()[3:]) == shown.strip()

    assert Trace(tmp_path / "weft.trace").calls("--under", "serverCron")["dictSdsDestructor"] >= 1000
    assert '"visitors"' in Trace(tmp_path / "keys.trace").text("replay")
    freeing = Trace(tmp_path / "fixed.trace").calls("--thread", "bio_lazy_free")
    assert freeing["dictSdsDestructor"] == 1000
