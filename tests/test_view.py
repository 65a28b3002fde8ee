"""weft view, in a browser."""

import os
import re

import pytest
from consumers import viewing
from harness import WEFT, one_line, read, record, run, wait_until

ENTER, DOWN = "\ue007", "\ue015"
SCALES = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
either_way = pytest.mark.parametrize("served", [False, True], ids=["file", "served"])


def first_duration(text):
    number, unit = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text).groups()
    return float(number) * SCALES[unit]


@pytest.fixture(scope="module")
def requests(programs, tmp_path_factory):
    """It has too many calls for the timeline, and one slow request."""
    return record(tmp_path_factory.mktemp("requests"), [programs("requests.c"), 400000, 70000, "long"])


@either_way
def test_the_summary_leads_to_the_slow_call(served, driver, requests):
    slowest = requests.functions("--raw")["handle"]["max_ns"]
    with viewing(driver, requests, served=served) as page:
        assert page.tabs() == ["Summary", "Flame graph", "Functions", "Timeline"]
        assert "handle usually takes" in page.text(".findings")
        assert f"{requests.json('info')['calls']:,}" in page.text(".facts")
        next(item for item in page.all(".findings li") if "handle usually" in item.text).find_element(
            "link text", "See that call").click()
        page.settle()
        assert page.text(".details").startswith("handle")
        assert first_duration(page.text(".details")) == pytest.approx(slowest, rel=0.01)
        assert slowest < first_duration(page.text(".range")) < 2 * slowest
        page.press(DOWN)
        assert page.text(".details").startswith("slow_path")
        driver.back()
        page.settle()
        assert page.all(".findings")


def test_the_flame_graph_is_searched_and_zoomed(driver, requests):
    rows = requests.functions()
    with viewing(driver, requests) as page:
        page.follow("Flame graph")
        whole, plain = first_duration(page.text(".range")), page.picture()
        assert whole == pytest.approx(sum(row["self_ns"] for row in rows.values()), rel=0.01)
        page.press("w")
        assert first_duration(page.text(".range")) == pytest.approx(whole / 2, rel=0.01) and page.picture() != plain
        page.press("0", "/")
        page.press("SLOW_P")
        assert first_duration(page.text(".found")) == pytest.approx(rows["slow_path"]["total_ns"], rel=0.01)
        assert page.picture() != plain
        # Its callers have so nearly all of the time that they may round to the whole.
        page.all(".chart")[0].send_keys(DOWN * 7, ENTER)
        assert page.text(".details").startswith("fetch")
        assert first_duration(page.text(".range")) == first_duration(page.text(".details")) < whole


def test_every_function_links_to_its_slowest_call(driver, real):
    rows = real.functions()
    with viewing(driver, real) as page:
        page.press("3")
        page.follow("Functions")
        page.all(".tools button")[0].click()
        page.all(".tools button")[0].click()
        assert len(page.all("tbody tr")) == len(rows) == len(page.all("tbody a[href^='#timeline/']"))
        page.all("th:nth-child(3) button")[0].click()
        assert page.text("tbody td:nth-child(3)") == f"{max(row['calls'] for row in rows.values()):,}"
        page.all("input")[0].send_keys("sqlite3_prepare_v2")
        page.all("button.name")[0].click()
        assert len(page.all("tbody tr")) == 2 and page.all(".histogram.large i")
        page.follow("See its slowest call")
        assert page.text(".details").startswith("sqlite3_prepare_v2") and 'arg1: "' in page.text(".details")


def test_a_call_too_short_for_the_timeline_is_there_if_it_is_the_slowest(driver, requests):
    with viewing(driver, requests) as page:
        assert f"weft view --serve {requests.path}" in page.text(".findings")
        page.follow("Functions")
        links = page.all("tbody tr")
        names = [row.find_element("css selector", "button").text for row in links]
        for index, name in enumerate(names):
            page.follow("Functions")
            page.all("tbody tr")[index].find_element("css selector", "a").click()
            page.settle()
            assert page.text(".details").startswith(name)
        page.press("\ue00c")
        assert "are merged" in page.text(".details") and "weft view --serve" in page.text(".details")


def test_locks_and_the_timelines_search(driver, contention):
    with viewing(driver, contention) as page:
        assert page.text(".findings").startswith("hot_lock was waited for")
        page.follow("See who held it")
        assert page.text(".funnel").split() == "Taken 100 Contended 50 Futex waits 50 Really slept 50".split()
        assert "slow_holder" in page.text()
        holder = contention.json("locks")["locks"][0]["holders"][0]["longest"]
        page.click("td a", f"by thread {holder['tid']}")
        assert first_duration(page.text(".range")) == pytest.approx(1.3 * holder["ns"], rel=0.01)
        page.press("0")
        light = page.picture()
        driver.find_element("id", "theme").click()
        page.settle()
        assert page.picture() != light
        page.all("input")[0].send_keys("hot_lock", ENTER)
        assert page.text(".found") == "1 of 100" and "blocked_waiter" in page.text(".details")


def test_a_cycle_of_locks_has_its_stacks_however_late_it_comes(driver, programs, tmp_path):
    trace = record(tmp_path, [programs("late_inversion.c")], "--locks")
    edges = trace.json("locks")["order_edges"]
    assert len(edges) > 100 and [edge["held"] for edge in edges[-2:]] == ["first", "second"]
    with viewing(driver, trace) as page:
        page.follow("Locks")
        rows = [row.text.split(None, 1)[1] for row in page.all("table:first-of-type tbody tr")[:2]]
        assert sorted(rows) == [f"{edge['held']} {edge['taken']} {edge['where']}" for edge in edges[-2:]]


def test_goroutines_and_collections(driver, pipeline):
    with viewing(driver, pipeline) as page:
        page.follow("Collections")
        page.all("td a")[0].click()
        page.settle()
        cycle, = pipeline.json("gc")["cycles"]
        assert cycle["mark_ns"] < first_duration(page.text(".range")) < 1.5 * (cycle["mark_ns"] + cycle["pause_ns"])
        page.all("input")[0].send_keys("main.ledger", ENTER)
        assert "main.consumer, role=consumer" in page.text(".details")


def test_collections_say_where_a_goroutine_was_held_up_as_gc_does(driver, newest_go, tmp_path):
    trace = record(tmp_path, [newest_go.build("slow_suspend")], "--goroutine", "main.f")
    worst = next(row["held_up_in"] for row in trace.json("gc")["goroutines"] if row["held_up_in"])
    with viewing(driver, trace) as page:
        page.follow("Collections")
        assert worst in page.text("table") and worst in trace.text("gc", "--limit", "100")


def test_cgo(driver, newest_go, tmp_path):
    with viewing(driver, record(tmp_path, [newest_go.build("crossing")], "--cgo")) as page:
        page.follow("cgo")
        assert "C to Go: main.goDown" in page.text() and "runtime.cgocallbackg" in page.text()


@pytest.mark.parametrize("flags", [["-N", "*"], ["--from", "100s"]], ids=str)
def test_a_page_with_nothing_in_it(flags, driver, sample):
    with viewing(driver, sample, *flags) as page:
        for tab in page.tabs():
            page.follow(tab)
        page.press(DOWN, ENTER, "w")
        page.follow("Summary")
        assert "Calls\n0" in page.text(".facts")


def test_a_damaged_trace_says_so_in_its_page(driver, real, tmp_path):
    cut = type(real)(tmp_path / "cut.trace")
    cut.path.write_bytes(real.path.read_bytes()[:-30])
    with viewing(driver, cut) as page:
        assert "incomplete" in page.text(".findings .alarm")


def test_the_browser_is_opened_if_there_is_one(sample, tmp_path):
    (tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/part && mv {tmp_path}/part {tmp_path}/opened')
    (tmp_path / "browser").chmod(0o755)
    command, env = [WEFT, "view", "-o", "page.html", sample.path], {"PATH": os.environ["PATH"]}
    assert "open it in a browser" in run(command, cwd=tmp_path, env=env).stderr
    assert "opened" in run(command, cwd=tmp_path, env={**env, "BROWSER": str(tmp_path / "browser")}).stderr
    wait_until((tmp_path / "opened").exists)
    assert (tmp_path / "opened").read_text() == f"{tmp_path}/page.html\n"
    assert (tmp_path / "page.html").stat().st_mode & 0o077 == 0 and "://" not in (tmp_path / "page.html").read_text()
    one_line(read("view", "-o", sample.path, sample.path, status=1), "the trace itself")
