"""What weft watch serves to Prometheus."""

import json
import os
import re
import shutil
import socket
import urllib.parse
from contextlib import ExitStack

import pytest
from consumers import ask_duckdb, needs_duckdb
from harness import ROOT, WEFT, may_attach, one_line, read, run, started, wait_until
from watching import fetch, troubled, watching

pytestmark = may_attach
needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
ODD_NAME = 'take"} 1\nweft_forged{a="\\ order'


def value_of(text, series):
    found = re.search(f"(?m)^{re.escape(series)} (.*)", text)
    return float(found[1]) if found else 0


def ask(port, query):
    try:
        answer = fetch(f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(query)}")
    except OSError:
        return []
    return [(row["metric"], float(row["value"][1])) for row in json.loads(answer)["data"]["result"]]


@needs_prometheus
def test_prometheus_counts_every_request_under_an_odd_name(programs, tmp_path):
    program = tmp_path / "odd"
    run(["objcopy", "--redefine-sym", f"take_order={ODD_NAME}", programs("troubled.c", "-g"), program])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with troubled(program, tmp_path) as server, \
            watching(tmp_path, "-p", server.pid, "--listen", "0", "--keep", "take*") as weft:
        assert "http://127.0.0.1:" in weft.said()
        job = {"job_name": "weft", "scrape_interval": "1s",
               "static_configs": [{"targets": [f"127.0.0.1:{weft.port()}"]}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        with started(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error",
                      f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path):
            server.show_habits()
            server.do("count 4200")
            server.do("sleeping_holder")
            weft.await_incident(cause="planted")
            wait_until(lambda: any(count for _, count in ask(port, 'weft_incidents_total{reason="slow"}')))
            (labels, count), = ask(port, "weft_call_duration_seconds_count")
            assert (labels["function"], count) == (ODD_NAME, 5000)
            assert not ask(port, "weft_forged")
        text = weft.metrics()
    checked = run(["promtool", "check", "metrics"], input=text)
    assert not checked.stdout + checked.stderr
    assert value_of(text, 'weft_lock_wait_seconds_total{function="look_up",kind="mutex"}') > 0.25
    assert value_of(text, 'weft_function_cpu_seconds_total{function="handle_request"}') > 0
    assert value_of(text, 'weft_overhead_seconds_total{part="probes"}') > 0
    assert value_of(text, "weft_traced_processes") == 1


def manuals_block(language, word):
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / "watch.md").read_text())
    return next(block for block in blocks if word in block)


@needs_prometheus
def test_the_manuals_rules_work(tmp_path):
    (tmp_path / "rules.yml").write_text(manuals_block("yaml", "alert"))
    assert "2 rules found" in run(["promtool", "check", "rules", tmp_path / "rules.yml"]).stdout


@needs_duckdb
def test_the_manuals_script_and_queries_for_a_fleet_work(tmp_path):
    """The collector is this machine."""
    host = tmp_path / "fleet" / os.uname().nodename
    host.mkdir(parents=True)
    script = manuals_block("sh", "parquet").replace("rsync", "cp").replace("collector:", f"{tmp_path}/")
    script = script.replace("/var/tmp/$", f"{tmp_path}/$").replace("weft ", f"{WEFT} ")
    (tmp_path / "send").write_text(f"{script}echo >> sent")
    spinner = ["sh", "-c", "while :; do :; done"]
    with watching(tmp_path, "--on-incident", "sh send", "--listen", "0", "--", *spinner) as weft:
        wait_until(lambda: "weft_function_cpu_seconds_total{" in weft.metrics())
        weft.snapshot()
        weft.snapshot()
        wait_until(lambda: (tmp_path / "sent").exists() and len((tmp_path / "sent").read_text()) >= 2)
    causes, profile = (ask_duckdb(query.replace("'fleet", f"'{tmp_path}/fleet"))
                       for query in manuals_block("sql", "fleet").strip().splitlines())
    assert ("asked for by SIGUSR1", 2, 1) in causes and int(profile[0][1]) > 0 and profile[0][2] == 1


def status_for(port, request):
    """None if the server hangs up."""
    with socket.create_connection(("127.0.0.1", port)) as client:
        try:
            client.sendall(request)
            answer = client.recv(100)
        except ConnectionError:
            return None
    return int(answer.split()[1]) if answer else None


def test_bad_requests_are_refused_and_hold_nothing_up(programs, tmp_path):
    refusals = [
        (b"GET /other HTTP/1.0\r\n\r\n", [404]),
        (b"POST /metrics HTTP/1.0\r\nContent-Length: 999999999\r\n\r\n", [405]),
        (b"\xff\x00\x01 \r\n\r\n", [None, 400, 405]),
        (b"GET /metrics HTTP/9.9\r\n\r\n", [400, 505]),
        (b"GET /" + b"a" * 1000000 + b" HTTP/1.0\r\n\r\n", [None, 414, 431]),
        (b"GET /metrics HTTP/1.0\r\n" + b"A: b\r\n" * 200000 + b"\r\n", [None, 413, 431]),
    ]
    with troubled(programs("troubled.c", "-g"), tmp_path) as server, \
            watching(tmp_path, "-p", server.pid, "--listen", "127.0.0.1:0") as weft, ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", weft.port()))) for _ in range(8)]
        for client in slow:
            client.sendall(b"GET /metr")
        for request, statuses in refusals:
            assert status_for(weft.port(), request) in statuses, request[:30]
        server.show_habits()
        server.do("sleep")
        weft.await_incident(cause="planted_sleep")
        assert value_of(weft.metrics(), 'weft_incidents_total{reason="slow"}') >= 1
        for client in slow:
            client.settimeout(60)
            assert not client.recv(100)


def test_a_port_in_use_is_refused_before_the_command_runs(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = read("watch", "--listen", taken.getsockname()[1], "--", "touch", "ran", status=125, cwd=tmp_path)
    one_line(result, "in use")
    assert not (tmp_path / "ran").exists()
