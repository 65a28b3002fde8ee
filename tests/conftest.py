import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import consumers
import debuginfod
import golang
import pytest
from harness import ROOT, SQLITE_WORK, WEFT, compile_program, record, run

NOBODY = 65534


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Plans are cached as usual, but not in the user's folder."""
    # Go's would move too, and it would then compile its library again in every run.
    users_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    if os.access(users_cache, os.W_OK):
        os.environ.setdefault("GOCACHE", str(users_cache / "go-build"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def usual_signals():
    """A shell makes a job in the background ignore these, and the traced programs would inherit that."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Builds a file from tests/programs with gcc, once."""
    folder = tmp_path_factory.mktemp("programs")
    built = {}

    def build(source, *flags):
        if (source, flags) not in built:
            own = folder / str(len(built))
            own.mkdir(exist_ok=True)
            built[source, flags] = compile_program(source, own, *flags, compiler="g++" if ".cc" in source else "gcc")
        return built[source, flags]

    return build


@pytest.fixture(scope="session")
def sample(programs, tmp_path_factory):
    return record(tmp_path_factory.mktemp("sample"), [programs("sample.c", "-g")])


@pytest.fixture(scope="session")
def contention(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contention")
    run(["gcc", "-O2", "-w", "-pthread", ROOT / "tests/locks/hot_quiet.c", "-o", folder / "program"])
    return record(folder, ["./program"], "--locks", "-N", "quiet*")


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    query = SQLITE_WORK.format(300)
    return record(tmp_path_factory.mktemp("real"), ["/usr/bin/sqlite3", ":memory:", query], "--args", "malloc(size)",
                  "--args", "sqlite3BtreeInsert(ptr)->int", "--args", "sqlite3_prepare_v2(_,str)->int")


@pytest.fixture(scope="session")
def pipeline(newest_go, tmp_path_factory):
    return record(tmp_path_factory.mktemp("pipeline"), [newest_go.build("pipeline")], "--locks")


@pytest.fixture(scope="session")
def driver():
    with consumers.browser() as started:
        yield started


@pytest.fixture
def debug_servers(programs, tmp_path, monkeypatch):
    with ExitStack() as stack:
        yield debuginfod.Servers(programs("loopback_only.c", "-shared", "-fPIC"), tmp_path, monkeypatch, stack)


class OrdinaryUser:
    """A folder, a copy of weft, and the options that run a command without root."""

    def __init__(self, folder):
        self.folder = folder
        self.weft = Path(shutil.copy(WEFT, folder))
        self.options = {"env": {"PATH": "/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder)}}
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            self.options.update(user=NOBODY, group=NOBODY, extra_groups=[])


@pytest.fixture
def user():
    with tempfile.TemporaryDirectory() as folder:
        yield OrdinaryUser(Path(folder))


@pytest.fixture(scope="session", params=range(len(golang.COMMANDS)), ids=lambda index: f"go{index}")
def go(request, tmp_path_factory):
    return golang.Toolchain(golang.COMMANDS[request.param], tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="session")
def go_tools(tmp_path_factory):
    """The one on the PATH, since the newest releases build pprof only when it is first used."""
    return golang.Toolchain(golang.COMMANDS[0], tmp_path_factory.mktemp("go"))


@pytest.fixture(scope="session")
def newest_go(tmp_path_factory):
    """For what takes long, and does not depend on the release."""
    return max((golang.Toolchain(command, tmp_path_factory.mktemp("go")) for command in golang.COMMANDS),
               key=lambda toolchain: toolchain.release)
