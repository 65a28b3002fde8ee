"""Installs weft as the README says, on a minimal Debian that is made anew each time."""

import shutil

from results import Log, Result
from roots import CHECKOUT, USER, WORK, Root, download_environment


def run(log: Log, root: Root) -> list[Result]:
    """It clones the checkout's last commit."""
    for folder in (root.folder, root.work):
        shutil.rmtree(folder, ignore_errors=True)
    root.install(log, ["git", "sudo"])
    (root.folder / "etc/sudoers.d" / USER).write_text(
        f'Defaults env_keep += "http_proxy DEBIAN_FRONTEND"\n{USER} ALL=NOPASSWD: ALL\n')
    log.run(["git", "-c", "safe.directory=*", "clone", "--quiet", "--bare", "--no-hardlinks", CHECKOUT,
             root.work / "weft.git"])
    shutil.copy(CHECKOUT / "matrix/first-steps", root.work)
    root.run(log, "chown", "-R", USER, "weft.git")
    steps = root.command("setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups",
                         "./first-steps", f"file://{WORK}/weft.git")
    log.run(steps, {**download_environment(), "HOME": f"/home/{USER}"})
    return [Result(f"Installing on a minimal Debian {root.version}", USER, log.path, passed=1)]
