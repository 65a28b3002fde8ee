"""The Debian package: the program, its manual and its completions."""

import gzip
import re
import shutil

import pytest
from harness import ROOT, WEFT, Trace, one_line, run

COMMANDS = re.findall(r"^  (\w+)  ", run([WEFT, "--help"]).stdout.partition("Commands:")[2], re.MULTILINE)
# Prints what zsh would offer. Its completion runs only on a terminal, and compadd is where all offers pass.
ZSH = r"""setup='fpath=('$1' $fpath); autoload compinit; compinit -u -D
compadd() {
  local -a found
  (( ${@[(I)-[OAD]]} )) || { builtin compadd -O found "$@"; print -rl -- "" "="$^found }
  builtin compadd "$@"
}
offer() { _main_complete; print; kill -9 $$ }; zle -C offer complete-word offer; bindkey "^I" offer; print READY'
export setup; zmodload zsh/zpty; zpty shell zsh -f -i
zpty -w shell 'eval $setup'; zpty -r shell seen '*READY*'
zpty -wn shell "$2"$'\t'; zpty -r shell; true"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return run([ROOT / "packaging" / "make-deb", WEFT.parent, tmp_path_factory.mktemp("package")]).stdout.strip()


@pytest.fixture(scope="module")
def prefix(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(["dpkg-deb", "--extract", package, folder])
    return folder / "usr"


def options_of(command):
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", run([WEFT, command, "--help"]).stdout, re.MULTILINE))


def test_the_packaged_program_needs_nothing_of_the_build(package, user):
    run(["dpkg-deb", "--extract", package, user.folder / "root"])
    weft = user.folder / "root/usr/bin/weft"
    run([weft, "record", "--", "/usr/bin/sqlite3", ":memory:", "select 1"], cwd=user.folder, **user.options)
    run([weft, "view"], cwd=user.folder, **user.options)
    assert Trace(user.folder / "weft.trace").calls()["sqlite3_step"] >= 2
    # The cache's "%s/weft" does not name a checkout at /weft.
    assert bytes(ROOT) not in weft.read_bytes().replace(b"%s/weft\0", b"")
    control = run(["dpkg-deb", "--field", package]).stdout
    assert "libzydis" in control and f"Version: {run([weft, '--version']).stdout.split()[1]}" in control


def test_every_command_has_help_and_a_manual_page(prefix):
    assert len(COMMANDS) >= 18
    for command in [*COMMANDS, None]:
        source = gzip.decompress((prefix / f"share/man/man1/weft{f'-{command}' if command else ''}.1.gz").read_bytes())
        page = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"], input=source.decode())
        assert page.stderr == ""
        if command:
            assert re.search(rf"EXAMPLE\n +weft {command}\b", page.stdout)
        assert set(page.stdout.split()) >= (options_of(command) if command else set(COMMANDS))


def test_the_systemd_unit_runs_the_packaged_program(prefix, tmp_path):
    unit = (prefix / "lib/systemd/system/weft-watch@.service").read_text()
    program, command, *arguments = re.search("(?m)^ExecStart=(.*)", unit)[1].split()
    assert (program, command) == ("/usr/bin/weft", "watch")
    assert {word for word in arguments if word.startswith("--")} == {"--cgroup", "--dir"} <= options_of("watch")
    if shutil.which("systemd-analyze"):
        (tmp_path / "weft-watch@a.service").write_text(unit.replace("=/usr/", f"={prefix}/"))
        assert "weft" not in run(["systemd-analyze", "verify", "--man=no", tmp_path / "weft-watch@a.service"]).stderr


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["shared", "static"])
def test_a_program_gets_the_unwinder_from_pkg_config(flags, prefix, tmp_path):
    description, = prefix.rglob("weft-unwind.pc")
    assert description.read_text().startswith("prefix=/usr\n")
    found = run(["pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", description]).stdout.split()
    (tmp_path / "a.cc").write_text("#include <weft-unwind.h>\n#pragma weak weft_backtrace\n"
                                   "int main() { try { throw 1; } catch (int) { return !weft_backtrace; } }")
    run(["g++", "-Wl,--as-needed", *flags, "a.cc", *found], cwd=tmp_path)
    run([tmp_path / "a.out"], env={"LD_LIBRARY_PATH": str(description.parent.parent)})
    source = gzip.decompress((prefix / "share/man/man3/weft-unwind.3.gz").read_bytes()).decode()
    page = run(["groff", "-man", "-ww", "-Tascii", "-P-cbou"], input=source)
    assert page.stderr == "" and "weft_longjmp" in page.stdout


def test_mistakes_get_a_suggestion():
    one_line(run([WEFT, "reprot"], 2), "did you mean 'report'")
    one_line(run([WEFT, "record", "--buget", "5"], 2), "did you mean --budget")


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(shell, prefix):
    def offers(line):
        env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "TERM": "dumb"}
        if shell == "zsh":
            folder = prefix / "share/zsh/vendor-completions"
            return set(re.findall(r"(?m)^=(\S+)", run(["zsh", "-c", ZSH, "zsh", folder, line], env=env).stdout))
        script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _weft; echo "${COMPREPLY[@]}"'
        completion = prefix / "share/bash-completion/completions/weft"
        return set(run(["bash", "-c", script, completion, *line.split(" ")], env=env).stdout.split())

    assert offers("weft re") == {"record", "report", "replay"}
    assert offers("weft record --") - {"--help"} == options_of("record")
    assert offers("weft export --format p") == {"parquet", "perfetto", "pprof"}
