"""Runs tests under another kernel, in QEMU. A guest is emulated in software, and has no network."""

import re
import shlex
import struct
import tempfile
from pathlib import Path

from results import Log, Result, judge_pytest
from roots import USER, WORK, Root, output_of, pytest_command

SCOPES = range(4)
TIME_LIMIT_S = 3600
# Wider vectors are slow to emulate.
CPU = "Nehalem,+fsgsbase,+rdtscp"
COMPILERS = WORK / "compilers"
# The kernel numbers disks in the order in which they answer, so they are found by their ids.
ROOT_DISK, WORK_DISK = 1, 2
INIT = ("mount -t proc proc /proc && mount -t sysfs sysfs /sys && "
        f"mount PARTUUID={WORK_DISK:08x}-01 {WORK} && exec {WORK}/checkout/matrix/boot")
# When the first process ends the kernel panics, and so QEMU ends.
KERNEL_OPTIONS = (f"root=PARTUUID={ROOT_DISK:08x}-01 rw rootwait devtmpfs.mount=1 console=ttyS0 quiet panic=-1 "
                  f'tsc=reliable mitigations=off init=/bin/sh -- -c "{INIT}"')


def write_partition_table(image: Path, disk_id: int, size_mib: int) -> None:
    """One partition, which begins after the first MiB."""
    sectors_per_mib, linux_type, id_offset, signature = 2048, 0x83, 440, b"\x55\xaa"
    partition = struct.pack("<4xB3xII", linux_type, sectors_per_mib, size_mib * sectors_per_mib)
    with image.open("wb") as file:
        file.seek(id_offset)
        file.write(struct.pack("<I2x64s2s", disk_id, partition, signature))
        file.truncate((size_mib + 1) << 20)


def make_image(log: Log, folder: Path, image: Path, disk_id: int) -> None:
    used_mib = int(output_of("du", "--summarize", "--block-size=1M", str(folder)).split()[0])
    size_mib = used_mib * 5 // 4 + 256
    unfinished = image.with_suffix(".image.unfinished")
    write_partition_table(unfinished, disk_id, size_mib)
    log.run(["/sbin/mke2fs", "-q", "-F", "-t", "ext4", "-O", "^has_journal", "-E", f"offset={1 << 20},nodiscard",
             "-d", folder, unfinished, f"{size_mib}M"])
    unfinished.rename(image)


def root_image(root: Root) -> Path:
    return root.folder.with_suffix(".image")


def prepare(log: Log, root: Root, tests: list[str]) -> None:
    """Makes the root a disk, and runs the tests once outside QEMU to build their programs."""
    image = root_image(root)
    if not image.exists() or image.stat().st_mtime < root.package_list.stat().st_mtime:
        make_image(log, root.folder, image, ROOT_DISK)
    script = """
        rm -rf "$0"
        mkdir -p "$0/made"
        chmod a+w "$0/made"
        for name in gcc g++ clang clang++ musl-gcc rustc go; do ln -s ../checkout/matrix/remember "$0/$name"; done"""
    root.run(log, "sh", "-ec", script, COMPILERS)
    # A test that fails here gets its say in the guest.
    log.capture(root.command(*pytest_command("root", tests, first_on_path=COMPILERS)))


def plan_scope(scope: int, tests: dict[tuple[int, str], list[str]]) -> list[str]:
    # Debian's own setting is 3, which keeps ordinary users from perf.
    perf_paranoia = 3 if scope == 1 else 2
    sources = {"root": "bpf perf", USER: "perf" if perf_paranoia == 2 else ""}
    lines = [f"echo {scope} >/proc/sys/kernel/yama/ptrace_scope || exit",
             f"echo {perf_paranoia} >/proc/sys/kernel/perf_event_paranoid || exit"]
    for user in (user for its_scope, user in tests if its_scope == scope):
        # QEMU translates code anew at each address, so random addresses are slow. One run has them.
        randomness = 2 if (scope, user) == (0, USER) else 0
        lines.append(f"echo {randomness} >/proc/sys/kernel/randomize_va_space")
        command = pytest_command(user, tests[scope, user], first_on_path=COMPILERS, WEFT_SOURCES=sources[user],
                                 WEFT_CYCLES="3")
        lines += [f"echo '@begin {scope} {user}'", shlex.join(command), 'echo "@end $?"']
    return lines


def boot(log: Log, kernel: Path, root: Root, plan: list[str], output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=root.cache) as temporary:
        work, work_image = Path(temporary, "work"), Path(temporary, "work.image")
        log.run(["cp", "--archive", root.work, work])
        (work / "plan").write_text("\n".join(plan) + "\n")
        make_image(log, work, work_image, WORK_DISK)
        command = ["timeout", "--foreground", str(TIME_LIMIT_S), "qemu-system-x86_64", "-nodefaults", "-nic", "none",
                   "-display", "none", "-no-reboot", "-accel", "tcg", "-cpu", CPU, "-m", "3G",
                   "-kernel", str(kernel), "-append", KERNEL_OPTIONS, "-serial", "stdio", "-serial", f"file:{output}",
                   "-device", "nvme,serial=weft"]
        for number, image in enumerate([root_image(root), work_image], start=1):
            command += ["-drive", f"file={image},format=raw,if=none,id=disk{number},snapshot=on",
                        "-device", f"nvme-ns,drive=disk{number},nsid={number}"]
        log.capture(command)


def run(log: Log, kernel: Path, root: Root, tests: dict[tuple[int, str], list[str]]) -> list[Result]:
    """One boot serves all scopes, in rising order, since the last cannot be undone."""
    output = log.path.with_suffix(".tests.log")
    output.write_text("")
    plan = ['echo "@kernel $(uname -r)"']
    for scope in SCOPES:
        plan += plan_scope(scope, tests)
    boot(log, kernel, root, plan, output)

    text = output.read_text(errors="replace")
    release = re.search(r"^@kernel (\d+\.\d+)", text, re.MULTILINE)
    if not release:
        return [Result(kernel.name, "root", log.path, problems=("the guest did not boot",))]
    results = []
    for scope, user in tests:
        said = text.partition(f"@begin {scope} {user}\n")[2]
        end = re.search(r"@end (\d+)", said)
        status, said = (int(end[1]), said[:end.start()]) if end else (None, said)
        results.append(judge_pytest(f"Linux {release[1]}, ptrace_scope {scope}", user, output, status, said))
    return results
