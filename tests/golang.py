"""Builds the programs in tests/go. WEFT_GO lists further go commands to test with, separated by colons."""

import os
import shutil
from pathlib import Path

from harness import ROOT, run

SOURCES = ROOT / "tests" / "go"
COMMANDS = [shutil.which("go") or "go", *filter(None, os.environ.get("WEFT_GO", "").split(":"))]


class Toolchain:
    def __init__(self, command, folder):
        self.command, self.folder, self.built = command, folder, {}
        self.release = int(self.run("env", "GOVERSION").split(".")[1].split()[0])

    def run(self, *arguments, cgo=True, folder=SOURCES):
        env = {**os.environ, "CC": "gcc", "CGO_ENABLED": str(int(cgo)), "GOTOOLCHAIN": "local", "GOFLAGS": ""}
        return run([self.command, *arguments], cwd=folder, env=env).stdout.strip()

    def build(self, name, *flags):
        if (name, flags) not in self.built:
            output = self.folder / str(len(self.built)) / name
            cgo = any('import "C"' in path.read_text() for path in (SOURCES / name).glob("*.go"))
            cgo |= any("mode=" in flag or "race" in flag for flag in flags)
            self.run("build", *["-buildvcs=false"] * (self.release >= 18), "-o", output, *flags, cgo=cgo,
                     folder=SOURCES / name)
            self.built[name, flags] = output
        return self.built[name, flags]

    def host(self, mode, *link_flags):
        """The C program that calls cgo_stages as an archive or a shared library."""
        library = self.build("cgo_stages", f"-buildmode={mode}")
        program = library.with_name("host" + "".join(link_flags))
        run(["gcc", "-O2", "-o", program, SOURCES / "cgo_stages/caller/caller.c", library, "-pthread", *link_flags])
        return program

    def path(self, variable):
        return Path(self.run("env", variable))
