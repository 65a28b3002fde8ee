"""debuginfod servers on loopback, real and faulty. The fixture `debug_servers` gives a Servers."""

import http.client
import http.server
import os
import shutil
import socket
import subprocess
import threading

import pytest
from harness import started, wait_until
from packages import build_id


class Servers:
    """Each method starts a server, and names it in DEBUGINFOD_URLS. `cache` is the clients' own, and starts empty."""

    def __init__(self, shim, folder, monkeypatch, stack):
        self.shim, self.folder, self.monkeypatch, self.stack = shim, folder, monkeypatch, stack
        self.cache = folder / "debuginfod-cache"
        self.requests = []  # the build ids that the mocks were asked for
        self.asked = threading.Event()
        self.ending = threading.Event()
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(self.cache))
        monkeypatch.setenv("no_proxy", "*")

    def use(self, port):
        self.monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{port}")

    def cached(self):
        """The build id and the name of each file in the cache, but for the empty ones that note a miss."""
        return {(path.parent.name, path.name) for path in self.cache.glob("*/debuginfo*")
                if path.name != "debuginfo" or path.stat().st_size}

    def real(self, *files):
        """Debian's debuginfod. The files are moved to where only it finds them."""
        if not shutil.which("debuginfod"):
            pytest.skip("needs debuginfod")
        served = self.folder / "debuginfod-files"
        served.mkdir()
        ids = [build_id(file) for file in files]
        for file, name in zip(files, ids):
            shutil.move(file, served / name)
        server = self.stack.enter_context(started(
            ["debuginfod", "-F", "-d", ":memory:", "-c", "1", "-t", "0", "-g", "0", served],
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder), "LD_PRELOAD": str(self.shim)},
            stderr=subprocess.DEVNULL))
        port = int(next(line for line in server.stdout if line.startswith("bound to ")).split()[-1])

        def has(name):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            try:
                connection.request("GET", f"/buildid/{name}/debuginfo")
                return connection.getresponse().status == 200
            except ConnectionError:
                return False
            finally:
                connection.close()

        wait_until(lambda: all(map(has, ids)))
        self.use(port)

    def absent(self):
        """The port is taken, so nothing else can come to listen on it."""
        taken = self.stack.enter_context(socket.socket())
        taken.bind(("127.0.0.1", 0))
        self.use(taken.getsockname()[1])

    def silent(self):
        self.mock(lambda request: self.ending.wait())

    def trickling(self):
        def trickle(request):
            begin_answer(request, 1 << 30)
            while not self.ending.wait(0.05):
                request.wfile.write(bytes(1 << 14))
        self.mock(trickle)

    def sending(self, data):
        """The same bytes for every build id."""
        def send(request):
            begin_answer(request, len(data))
            request.wfile.write(data)
        self.mock(send)

    def empty(self):
        self.mock(lambda request: request.send_error(404))

    def mock(self, answer):
        servers = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                servers.requests.append(self.path.split("/")[2])
                servers.asked.set()
                try:
                    answer(self)
                except ConnectionError:
                    pass

            def log_message(self, *arguments):
                pass

        server = self.stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.stack.callback(server.shutdown)
        self.stack.callback(self.ending.set)
        self.use(server.server_port)


def begin_answer(request, size):
    request.send_response(200)
    request.send_header("Content-Length", str(size))
    request.end_headers()
