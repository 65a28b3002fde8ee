"""Runs the end-to-end tests on other kernels, C libraries and compilers. `./dev matrix` starts it, as root."""

import argparse
import fcntl
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import choice
import fresh
import guests
from results import Log, Result, SetupError, judge_pytest, print_table
from roots import CHECKOUT, USER, Root, pytest_command

# The longest come first, so that the cores finish together.
NAMES = ["csmith", "kernel11", "kernel13", "fresh", "debian13", "debian11", "go", "races"]
USERS = "root", USER
# What the tests compile with, and trace. Debian 11 lacks some of the packages that `./dev test` installs.
OLD_PACKAGES = """gcc g++ clang lld libc6-dev libc6-dbg rustc nodejs python3 lua5.4 sqlite3 redis-server redis-tools git
    ripgrep make openssl valgrind gdb musl-tools libunwind-dev strace systemtap-sdt-dev""".split()
EXTRA_PACKAGES = ["rustc", "nodejs", "iproute2"]


class Matrix:
    def __init__(self, cache: Path, packages: list[str], names: list[str]) -> None:
        self.logs = cache / "logs"
        self.logs.mkdir(exist_ok=True)
        self.old = Root(cache, 11, "bullseye")
        self.minimal = Root(cache, 12, "bookworm")
        self.new = Root(cache, 13, "trixie")
        self.packages = packages
        self.names = set(names)

    def prepare_old(self, log: Log) -> None:
        self.old.install(log, OLD_PACKAGES)
        self.old.fetch_kernel(log)
        self.old.copy_checkout(log)
        self.old.borrow_weft_and_python(log)

    def prepare_new(self, log: Log) -> None:
        self.new.install(log, self.packages + EXTRA_PACKAGES, with_newest_go=True)
        self.new.fetch_kernel(log)
        self.new.copy_checkout(log)
        self.new.build_and_install_weft(log)
        if self.names & {"kernel11", "kernel13"}:
            further_tests = [test for tests in choice.BEYOND_PERMISSIONS.values() for test in tests]
            guests.prepare(log, self.new, choice.PERMISSIONS + further_tests)

    def test_kernel(self, release: Root, log: Log) -> list[Result]:
        tests = {(scope, user): choice.PERMISSIONS for scope in guests.SCOPES for user in USERS}
        for place, further_tests in choice.BEYOND_PERMISSIONS.items():
            tests[place] = choice.PERMISSIONS + further_tests
        return guests.run(log, release.kernel, self.new, tests)

    def test_in_root(self, root: Root, system: str, tests: dict[str, list[str]], log: Log) -> list[Result]:
        results = []
        for user in USERS:
            command = pytest_command(user, tests[user], borrowed=root is self.old,
                                     WEFT_SKIPPED_SHARE=str(choice.SKIPPED_SHARE))
            results.append(judge_pytest(system, user, log.path, *log.capture(root.command(*command))))
        return results

    def test_here(self, system: str, tests: list[str], log: Log) -> list[Result]:
        command = ["/usr/bin/python3", "-B", "-m", "pytest", "-p", "no:cacheprovider", *tests]
        environment = {**os.environ, "WEFT_SEEDS": os.environ.get("WEFT_SEEDS") or str(choice.SEEDS)}
        return [judge_pytest(system, "root", log.path, *log.capture(command, environment))]

    def test(self, name: str, log: Log) -> list[Result]:
        match name:
            case "kernel11":
                return self.test_kernel(self.old, log)
            case "kernel13":
                return self.test_kernel(self.new, log)
            case "debian11":
                return self.test_in_root(self.old, self.old.describe(), choice.OLD_ROOT, log)
            case "debian13":
                return self.test_in_root(self.new, self.new.describe(), choice.NEW_ROOT, log)
            case "go":
                return self.test_in_root(self.new, self.new.describe_go(), choice.GO, log)
            case "fresh":
                return fresh.run(log, self.minimal)
            case "csmith":
                return self.test_here("Random programs from csmith", choice.DIFFERENTIAL, log)
            case _:
                assert name == "races"
                return self.test_here("The recorder under ThreadSanitizer", choice.RACES, log)

    def step(self, name: str, action: Callable[[Log], list[Result] | None]) -> list[Result]:
        log = Log(self.logs / f"{name}.log")
        sys.stderr.write(f"matrix: {name} began; its log is {log.path}\n")
        start = time.monotonic()
        try:
            results = action(log) or []
        except SetupError as error:
            results = [Result(name, "root", log.path, problems=tuple(str(error).splitlines()))]
        verdict = "failed" if any(result.problems for result in results) else "passed"
        sys.stderr.write(f"matrix: {name} {verdict} after {time.monotonic() - start:.0f} s\n")
        return results

    def run(self) -> list[Result]:
        setups = {
            "setup13": (self.prepare_new, {"kernel11", "kernel13", "debian13", "go"}),
            "setup11": (self.prepare_old, {"kernel11", "debian11"}),
        }
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            started = [(pool.submit(self.step, setup, action), served)
                       for setup, (action, served) in setups.items() if served & self.names]

            def test_when_ready(name: str) -> list[Result]:
                failures = [failure for setup, served in started if name in served for failure in setup.result()]
                if failures:
                    return [Result(name, "root", failures[0].log, problems=("its system could not be set up",))]
                return self.step(name, partial(self.test, name))

            parts = [pool.submit(test_when_ready, name) for name in NAMES if name in self.names]
            steps = [setup for setup, _ in started] + parts
            return [result for step in steps for result in step.result()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev matrix", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; all by default")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--packages", type=str.split, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.names) - set(NAMES):
        parser.error(f"there is no part named {name}; choose from {', '.join(NAMES)}")

    os.chdir(CHECKOUT)
    os.umask(0o022)
    options.cache.mkdir(parents=True, exist_ok=True)
    with (options.cache / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"matrix: another run is using {options.cache}; wait for it to end")
        results = Matrix(options.cache, options.packages, options.names or NAMES).run()
    print_table(results)
    return int(any(result.problems for result in results))


if __name__ == "__main__":
    sys.exit(main())
