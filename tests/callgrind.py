"""Counts calls with Valgrind, which shares nothing with weft."""

from collections import Counter
from pathlib import Path

from harness import run


def run_callgrind(command, module, folder):
    """How often callgrind saw each address of the module executed, and called."""
    run(["valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out", "--dump-instr=yes", "--compress-pos=no",
         "--compress-strings=no", "--skip-plt=no", *command], cwd=folder)
    executed, called, own, target = Counter(), Counter(), "", None
    lines = iter((folder / "callgrind.out").read_text().splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if key == "ob":
            own = value
        elif key == "cob":
            target = value
        elif key == "calls":
            count, address = value.split()[:2]
            if Path(target or own).name.startswith(module):
                called[int(address, 16)] += int(count)
            target = None
            next(lines)  # the call's inclusive cost
        elif line.startswith("0x") and Path(own).name.startswith(module):
            address, _, count = line.split()
            executed[int(address, 16)] += int(count)
    return executed, called
