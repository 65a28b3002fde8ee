"""Runs the weft commands in the README and in the docs' worked examples. A page's commands run in order."""

import os
import re
import shutil
import sys

import pytest
from harness import ROOT, run

sys.path.append(str(ROOT / "bench"))
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if "\n$ weft" in page.read_text()]


@pytest.fixture(scope="module")
def examples(newest_go, programs, tmp_path_factory):
    import scale
    folder = tmp_path_factory.mktemp("examples")
    for name, flags in (("hot_quiet", []), ("forced_unwind", ["-lunwind"])):
        run(["gcc", "-O2", "-w", "-pthread", ROOT / "tests" / "locks" / f"{name}.c", "-o", folder / name, *flags])
    shutil.copy(newest_go.build("slow_suspend"), folder)
    shutil.copy(newest_go.host("c-archive"), folder / "cgo_stages")
    shutil.copy(programs("requests.c"), folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        os.rename(scale.generate(1000), "many")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_example(page, examples, user):
    shutil.copytree(examples, user.folder, dirs_exist_ok=True)
    shutil.chown(user.folder, user.options.get("user", os.getuid()))
    user.folder.chmod(0o700)
    user.options["env"]["PATH"] += f":{user.folder}"
    text = page.read_text()
    for command, shown in re.findall(r"^\$ (weft .*)\n((?:(?!\$ |```).*\n)*)", text, re.MULTILINE):
        result = run(["sh", "-c", command], cwd=user.folder, **user.options)
        assert "matches no" not in result.stderr and "incomplete" not in result.stderr
        # A table's heading has no figures in it. Columns that stay empty are left out.
        headings = [line.split() for line in shown.splitlines() if re.fullmatch(r"([A-Za-z± ]|p50|p99)+", line)]
        assert not headings or len(set(headings[0]) - set(result.stdout.split())) <= 2, command
