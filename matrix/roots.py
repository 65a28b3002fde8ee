"""Root folders of other Debian releases. They are made once, and kept in the cache."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from results import Log, SetupError

CHECKOUT = Path(__file__).resolve().parent.parent
# Where `enter` and `boot` mount a root's work folder, and the host's /usr.
WORK = Path("/srv/matrix")
HOST_USR = Path("/host/usr")
GO_ROOT = Path("/opt/go")
USER = "tester"
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "HOME": "/root"}


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def find_mirror() -> str:
    if os.environ.get("WEFT_MIRROR"):
        return os.environ["WEFT_MIRROR"]
    mirrors = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not mirrors:
        raise SetupError("apt knows no Debian mirror; run 'apt-get update', or name one in WEFT_MIRROR")
    return mirrors[0]


def download_environment() -> dict[str, str]:
    proxies = {name: value for name, value in os.environ.items() if name.endswith("_proxy")}
    setting = output_of("apt-config", "dump", "--format", "%v", "Acquire::http::Proxy")
    if setting.startswith("http"):
        proxies["http_proxy"] = setting
    return {**ENVIRONMENT, **proxies, "DEBIAN_FRONTEND": "noninteractive"}


def pytest_command(user: str, arguments: list[str], *, borrowed: bool = False, first_on_path: Path | None = None,
                   **variables: str) -> list[str]:
    """For the inside of a root. `borrowed` chooses the host's Python."""
    home = "/root" if user == "root" else f"/home/{user}"
    path = f"{GO_ROOT}/bin:{ENVIRONMENT['PATH']}"
    if first_on_path:
        path = f"{first_on_path}:{path}"
    environment = {**ENVIRONMENT, "PATH": path, "HOME": home, "GOCACHE": f"{home}/go-cache", **variables,
                   "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    python = f"{WORK}/python/bin/python3" if borrowed else "/usr/bin/python3"
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups",
            "env", "--ignore-environment", f"--chdir={WORK}/checkout",
            *(f"{name}={value}" for name, value in environment.items()),
            python, "-m", "pytest", "-p", "no:cacheprovider", "--color=no", "--tb=short", "--durations=10",
            *arguments]


@dataclass(frozen=True)
class Root:
    cache: Path
    version: int
    suite: str

    @property
    def folder(self) -> Path:
        return self.cache / f"debian{self.version}"

    @property
    def work(self) -> Path:
        """Holds all that changes with the checkout, so that the root itself does not."""
        return self.cache / f"debian{self.version}.work"

    @property
    def package_list(self) -> Path:
        """Is written once those packages are installed."""
        return self.cache / f"debian{self.version}.packages"

    @property
    def kernel(self) -> Path:
        return self.cache / f"debian{self.version}.kernel"

    def command(self, *words: str | Path) -> list[str | Path]:
        return [CHECKOUT / "matrix/enter", self.folder, self.work, *words]

    def run(self, log: Log, *words: str | Path) -> None:
        log.run(self.command(*words), ENVIRONMENT)

    def bootstrap(self, log: Log) -> None:
        unfinished = self.folder.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        self.package_list.unlink(missing_ok=True)
        debootstrap: list[str | Path] = ["debootstrap", "--variant=minbase", self.suite, unfinished, find_mirror()]
        log.run(["unshare", "--mount", "--propagation", "private", *debootstrap], download_environment())
        unfinished.rename(self.folder)

    def install(self, log: Log, packages: list[str], with_newest_go: bool = False) -> None:
        self.work.mkdir(exist_ok=True)
        if not self.folder.exists():
            self.bootstrap(log)
        wanted = "\n".join(sorted(set(packages)))
        if self.package_list.exists() and self.package_list.read_text() == wanted:
            return
        # This status tells packages not to start their servers.
        policy = self.folder / "usr/sbin/policy-rc.d"
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        script = f"""
            dpkg --configure --pending
            apt-get update -qq
            apt-get install -y -qq --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "$@"
            apt-get clean
            id {USER} || useradd --create-home {USER}"""
        log.run(self.command("sh", "-ec", script, "sh", *packages), download_environment())
        if with_newest_go:
            self.install_newest_go(log)
        self.package_list.write_text(wanted)

    def install_newest_go(self, log: Log) -> None:
        backports = self.folder / "etc/apt/sources.list.d/backports.list"
        backports.write_text(f"deb {find_mirror()} {self.suite}-backports main\n")
        script = r"""
            apt-get update -qq
            release=$(apt-cache pkgnames golang-1. | sed -n 's/^golang-\(1\.[0-9]*\)-go$/\1/p' | sort -V | tail -n 1)
            apt-get install -y -qq --no-install-recommends "golang-$release-go"
            apt-get clean
            ln -sfn "../usr/lib/go-$release" "$0"
            """
        log.run(self.command("sh", "-ec", script, GO_ROOT), download_environment())

    def fetch_kernel(self, log: Log) -> None:
        """The release's cloud kernel. It has the drivers for its disks built in, so it needs no modules."""
        if self.kernel.exists():
            return
        script = """
            cd /tmp
            apt-get update -qq
            apt-get download "$(apt-cache depends linux-image-cloud-amd64 | grep -om 1 'linux-image-[0-9].*')"
            dpkg-deb --extract linux-image-*.deb .
            cp boot/vmlinuz-* "$0"
            """
        log.run(self.command("sh", "-ec", script, WORK / "kernel"), download_environment())
        (self.work / "kernel").rename(self.kernel)

    def copy_checkout(self, log: Log) -> None:
        """Files that have not changed keep their times, so the next build there is short."""
        leave_out = [f"--exclude={pattern}" for pattern in ("/build*", "/.git", "__pycache__", ".*_cache", "*.trace")]
        log.run(["rsync", "--recursive", "--links", "--checksum", "--perms", "--chmod=a+rX", "--delete", *leave_out,
                 f"{CHECKOUT}/", self.work / "checkout"])
        # The tests read traces with the sanitized build. Here the plain one stands in for it.
        reader = self.work / "checkout/build-sanitized/weft"
        if not reader.is_symlink():
            reader.parent.mkdir(exist_ok=True)
            reader.symlink_to("../build/weft")

    def build_and_install_weft(self, log: Log) -> None:
        script = """
            cd checkout
            [ -f build/build.ninja ] || meson setup build -Dwerror=true
            ninja -C build
            dpkg --install "$(packaging/make-deb build /tmp)"
            trap 'dpkg --purge weft' EXIT
            cd /tmp
            weft record -- sqlite3 :memory: 'select 1'
            weft report | grep sqlite3_"""
        self.run(log, "sh", "-ec", script)

    def borrow(self, log: Log, program: Path, place: str) -> None:
        """Copies a program of the host's into the work folder. The copy uses the host's loader and libraries."""
        libraries = HOST_USR / "lib/x86_64-linux-gnu"
        copy = self.work / place
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(program, copy)
        log.run(["patchelf", "--set-interpreter", libraries / "ld-linux-x86-64.so.2", copy])
        log.run(["patchelf", "--force-rpath", "--set-rpath", libraries, copy])

    def borrow_weft_and_python(self, log: Log) -> None:
        """For a release that is too old to build weft or to run its tests."""
        self.borrow(log, CHECKOUT / "build/weft", "checkout/build/weft")
        self.borrow(log, Path("/usr/bin/python3"), "python/bin/python3")
        modules = self.work / "python/lib"
        if not modules.is_symlink():
            modules.symlink_to(HOST_USR / "lib")

    def describe(self) -> str:
        status = (self.folder / "var/lib/dpkg/status").read_text()
        versions = []
        for name, package in {"glibc": "libc6", "gcc": "gcc", "clang": "clang"}.items():
            found = re.search(rf"^Package: {package}\n(?:.+\n)*?Version: (?:\d+:)?(\d+\.\d+)", status, re.MULTILINE)
            assert found
            versions.append(f"{name} {found[1]}")
        return f"Debian {self.version}: {', '.join(versions)}"

    def describe_go(self) -> str:
        version = (self.folder / GO_ROOT.relative_to("/") / "VERSION").read_text().split()[0]
        return f"Go {version.removeprefix('go')}"
