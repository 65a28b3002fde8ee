"""Drives Debian's Firefox through Marionette, its own remote protocol, since Debian has no geckodriver."""

import json
import os
import shutil
import socket
from contextlib import contextmanager
from subprocess import DEVNULL

import pytest
from consumers import SETTLE
from harness import TIME_LIMIT_S, started, wait_until

# It picks a port, and goes to no other machine.
PREFERENCES = {"marionette.port": 0, "network.proxy.type": 1, "network.proxy.http": "127.0.0.1",
               "network.proxy.http_port": 9, "network.proxy.ssl": "127.0.0.1", "network.proxy.ssl_port": 9,
               "network.proxy.failover_direct": False, "network.proxy.allow_bypass": False,
               "network.dns.disabled": True}
LISTEN = """window.troubles = [];
for (const type of ["error", "unhandledrejection"])
  window.addEventListener(type, (event) => window.troubles.push(String(event.message ?? event.reason)));"""


class Firefox:
    """Each step returns the text of the view, and checks that no script has failed."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.send("WebDriver:NewSession")
        self.send("WebDriver:SetTimeouts", script=1000 * TIME_LIMIT_S)

    def receive(self):
        size = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "Firefox has gone"
            size += byte
        return json.loads(self.stream.read(int(size)))

    def send(self, command, **fields):
        message = json.dumps([0, 0, command, fields]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result and result.get("value")

    def run(self, script, *arguments):
        return self.send("WebDriver:ExecuteScript", script=script, args=arguments)

    def settle(self):
        self.send("WebDriver:ExecuteAsyncScript", script=SETTLE, args=[])
        assert not self.run("return window.troubles")
        self.run(LISTEN)
        return self.run("return document.querySelector('main > section:not([hidden])').innerText")

    def visit(self, url):
        self.send("WebDriver:Navigate", url=url)
        return self.settle()

    def go(self, address, selector=None):
        """Goes to the address unless it is None, and then clicks."""
        if address:
            self.run("location.hash = arguments[0]", address)
        text = self.settle()
        if selector:
            self.run("document.querySelector(`main > section:not([hidden]) ${arguments[0]}`).click()", selector)
        return self.settle() if selector else text

    def reload(self):
        self.send("WebDriver:Refresh")
        return self.settle()

    def back(self):
        self.send("WebDriver:Back")
        return self.settle()

    def colours(self):
        """How many the chart has."""
        return self.run("""const canvas = document.querySelector("main > section:not([hidden]) canvas");
            const { data } = canvas.getContext("2d").getImageData(300, 0, 1, canvas.height);
            const colour = (_, at) => data[4 * at] + 256 * data[4 * at + 1];
            return new Set(Array.from({ length: data.length / 4 }, colour)).size""")


@contextmanager
def firefox(folder):
    if not shutil.which("firefox-esr"):
        pytest.skip("needs firefox-esr")
    (folder / "user.js").write_text("".join(f"user_pref({json.dumps(key)}, {json.dumps(value)});\n"
                                            for key, value in PREFERENCES.items()))
    command = ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", folder, "--width", 1280,
               "--height", 720]
    port = folder / "MarionetteActivePort"
    with started(command, env={**os.environ, "HOME": str(folder)}, stdout=DEVNULL, stderr=DEVNULL):
        wait_until(lambda: port.exists() and port.read_text().strip())
        with socket.create_connection(("127.0.0.1", int(port.read_text())), TIME_LIMIT_S) as connection:
            yield Firefox(connection.makefile("rwb"))
