"""Runs a Redis server on loopback, and talks to it."""

import socket

from harness import run


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def redis_server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return port, ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--logfile", "/dev/null"]


def redis_cli(port, *words):
    return run(["redis-cli", "-h", "127.0.0.1", "-p", port, *words]).stdout.strip()
