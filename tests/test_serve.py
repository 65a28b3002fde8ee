"""Who `weft view --serve` answers, and what it refuses."""

import http.client
import os
import re
import socket
from urllib.parse import urlsplit

import pytest
from harness import WEFT, one_line, read, started, wait_until
from serving import serving


def get(url, path=None, host=None, method="GET"):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    connection.putrequest(method, parts.path if path is None else path, skip_host=True)
    if host != "":
        connection.putheader("Host", host or parts.netloc)
    connection.endheaders()
    response = connection.getresponse()
    result = response.status, response.read().decode(), response.headers
    connection.close()
    return result


@pytest.fixture(scope="module")
def site(sample):
    with serving(sample) as running:
        yield running


def test_the_address_cannot_be_guessed(site, sample):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", site.url)
    secret = urlsplit(site.url).path
    status, page, headers = get(site.url)
    assert status == 200 and page.startswith("<!doctype html>") and secret[1:-1] not in page
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    for path in "/", secret[:-2] + "/", secret[:-1], "/timeline", f"/{'0' * 32}/", f"{secret}../", f"{secret}nothing":
        assert get(site.url, path)[0] == 404
    with serving(sample) as other:
        assert urlsplit(other.url).path != secret


def test_only_this_machines_names_are_served(site):
    """The port is the tunnel's when it comes through ssh -L."""
    for host in "localhost:8000", "127.0.0.1:1", "[::1]:8000", "LOCALHOST":
        assert get(site.url, host=host)[0] == 200
    for host in "example.com", "localhost.example.com", "127.0.0.1.example.com:80", "192.0.2.1", "[", "":
        assert get(site.url, host=host)[0] in (400, 403)
    assert get(site.url, method="POST")[0] == 405


@pytest.mark.parametrize("question", [
    "timeline?from=5&to=4", "timeline?from=-1", "timeline?pixels=0", "timeline?groups=99999", "timeline?groups=0,,1",
    "timeline?to=1e3", "call?id=99999999999999999999", "next?names=x", "slowest?rank=0", "slowest?rank=1000000000",
    "trend", "trend?names=0,1", "range?from=", "path?id=123456789"])
def test_a_bad_question_is_refused_with_the_reason(question, site):
    status, text, _ = get(site.url, urlsplit(site.url).path + question)
    assert status == 400 and re.search("must be|has no call", text)


def test_odd_questions_have_answers(site):
    assert site.call("call", id=-5) is site.call("slowest", rank=99999) is site.call("next", start=2**53) is None
    for window in {"from": 0, "to": 0}, {"from": 2**53}, {"to": 2**53}:
        for topic in "timeline", "range":
            site.ask(topic, **window, depth=2**31 - 1)
        site.ask("trend", **window, names=0)


def test_a_silent_or_oversized_request_holds_up_no_other(site):
    parts = urlsplit(site.url)
    with socket.create_connection((parts.hostname, parts.port)) as silent:
        silent.sendall(b"GET / HT")
        assert get(site.url, parts.path + "timeline?groups=" + "0," * 50000)[0] == 414
        assert site.bars(0, 10**9)


def test_the_port_is_chosen(sample):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        one_line(read("view", "--serve", port, sample.path, status=1), "cannot listen", "another port")
    for words in [port], [f"localhost:{port}"], [f"--serve=127.0.0.1:{port}"]:
        with serving(sample, *words) as site:
            assert urlsplit(site.url).port == port and get(site.url)[0] == 200
    one_line(read("view", "--serve", "70000", sample.path, status=1), "[ADDR:]PORT")
    one_line(read("view", "--serve", "-o", "page.html", sample.path, status=2), "-o")


def test_the_browser_gets_the_address_through_a_private_file(sample, tmp_path):
    (tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/part && mv {tmp_path}/part {tmp_path}/opened')
    (tmp_path / "browser").chmod(0o755)
    env = {**os.environ, "BROWSER": str(tmp_path / "browser"), "TMPDIR": str(tmp_path)}
    with started([WEFT, "view", "--serve", sample.path], env=env) as server:
        url = server.stdout.readline().strip()
        wait_until((tmp_path / "opened").exists)
        signpost = tmp_path / (tmp_path / "opened").read_text().strip()
        assert url in signpost.read_text() and signpost.stat().st_mode & 0o077 == 0
        server.terminate()
        assert server.wait() == 0 and not signpost.exists()
