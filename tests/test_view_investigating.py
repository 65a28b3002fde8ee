"""Following a question through the viewer's page, as a file and served."""

import random
import re

import pytest
from consumers import Page, viewing
from firefox import firefox
from harness import LUA_WORK, record
from serving import serving
from test_view import DOWN, ENTER, either_way, first_duration

ESCAPE, PAGE_DOWN, UP, RIGHT = "\ue00c", "\ue00f", "\ue013", "\ue014"
EXACTLY = re.compile(r"Call (\d+): start (\d+) ns, elapsed (\d+) ns, duration (\d+) ns")


def chosen(page):
    """The name, id, start, elapsed time and duration of the call that the timeline has chosen."""
    return (page.text(".details .name"), *map(int, EXACTLY.search(page.text(".details")).groups()))


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Too many calls for a file, in several processes."""
    folder = tmp_path_factory.mktemp("script")
    (folder / "work.lua").write_text(LUA_WORK.format(1))
    return record(folder, ["sh", "-c", "lua5.4 work.lua & sqlite3 :memory: 'select 1'; wait"])


@pytest.fixture(scope="module")
def server(programs, tmp_path_factory):
    return record(tmp_path_factory.mktemp("server"), [programs("stages.c", "-g"), 300_000])


def test_any_call_that_replay_gives_is_found_by_zooming(driver, script):
    chance = random.Random(19)
    starts = [start for start, in script.rows("select start_ns from calls where id % 1009 = 0")]
    small = script.rows("select start_ns from calls where function = 'sqlite3_step' limit 1")[0][0]
    with viewing(driver, script, served=True) as page:
        for moment in [*chance.sample(starts, 11), small]:
            events = script.json("replay", "--from", f"{moment - 1}ns", "--to", f"{moment + 20000}ns")["events"]
            begun = {event["id"]: event["time_ns"] for event in events
                     if event["type"] == "enter" and event["time_ns"] >= moment}
            call = chance.choice([event for event in events if event["type"] == "exit" and event["id"] in begun
                                  and event["outcome"] == "returned"])
            start = begun[call["id"]]
            page.go(f"timeline?call={call['id']}")
            name, _, *times = chosen(page)
            assert (name, times[:2]) == (call["name"], [start, call["elapsed_ns"]])
            # A window that begins just before it knows nothing of the cost that earlier probes still owe.
            assert times[2] == pytest.approx(call["duration_ns"], abs=100)
            assert script.rows(f"select duration_ns from calls where id = {call['id']}") == [(times[2],)]
            page.press(UP)
            assert chosen(page)[1] == script.rows(f"select parent_id from calls where id = {call['id']}")[0][0]


def test_zooming_by_keys_comes_down_to_single_calls(driver, server):
    with viewing(driver, server, served=True) as page:
        (start,), = server.rows("select start_ns + elapsed_ns / 2 from calls where function = 'serve'")
        page.go(f"timeline?from={start - 10**7}&to={start + 10**7}")
        page.press(*"w" * 12)
        for _ in range(20):
            if not page.text(".details").startswith("handle"):
                page.press(DOWN)
        name, number, *times = chosen(page)
        assert server.rows(f"select function, start_ns, elapsed_ns, duration_ns from calls where id = {number}") == [
            (name, *times)]
        assert "stages.c:" in page.text(".details")


@either_way
def test_a_merged_bar_is_named_after_the_most_time(served, driver, server):
    """Each request ends with the shortest of its stages, which a vote would favour."""
    (number,), = server.rows("select id from calls where function = 'run_stages'")
    with viewing(driver, server, served=served) as page:
        page.go(f"timeline?call={number}")
        page.press(DOWN)
        for _ in range(8):
            page.press(RIGHT)
            text = page.text(".details")
            stages = re.findall(r"(parse|lookup|reply) ([\d.]+ .?s)", text)
            if len(stages) == 3:
                times = [first_duration(time) for _, time in stages]
                assert text.startswith("Mostly") and times == sorted(times, reverse=True)
                assert page.text(".details .name") == stages[0][0]
                return
        pytest.fail(f"no merged bar: {text}")


@either_way
def test_search_counts_every_call_and_gives_the_keys_back(served, driver, server):
    slowest = server.rows("select id from calls where function = 'handle' order by duration_ns desc limit 2")
    with viewing(driver, server, served=served) as page:
        page.press("4")
        page.press("/", "handle", ENTER)
        assert page.text(".found").startswith("1 of 300,000") and ("this file holds" in page.text(".found")) != served
        assert chosen(page)[1] == slowest[0][0]
        assert ("Next call" if served else "Next in this file") in page.text(".details")
        page.press("n")
        assert chosen(page)[1] == slowest[1][0]
        width = first_duration(page.text(".range"))
        page.press("/", "x", ESCAPE)
        page.press("w")
        assert first_duration(page.text(".range")) == pytest.approx(width / 2, rel=0.02)
        page.press("/", "nothing", ENTER)
        page.follow("Functions")
        page.click("td a")
        assert page.all("input")[0].get_attribute("value") == ""


@either_way
def test_from_a_functions_plots_to_its_calls(served, driver, real):
    calls = real.rows("select id, duration_ns from calls where function = 'sqlite3BtreeInsert' order by start_ns")
    slowest = max(calls, key=lambda call: call[1])
    with viewing(driver, real, served=served) as page:
        page.press("3")
        page.press("/", "sqlite3BtreeInsert", ENTER)
        page.click("button.name")
        page.all(".trend a[tabindex='0']")[0].send_keys(ENTER)
        page.settle()
        assert chosen(page)[1] == slowest[0] and "result: 0" in page.text(".details")
        driver.back()
        page.settle()
        bar = page.all(".histogram.large button")[0]
        least, most = (first_duration(text) for text in bar.get_attribute("title").split(" to "))
        bar.click()
        page.settle()
        assert 0.99 * least <= chosen(page)[4] <= 1.01 * most
        page.go(f"timeline?call={calls[100][0]}")
        page.press("]")
        assert chosen(page)[1] == calls[101][0]
        page.click(".details button", "Previous call")
        page.press("[")
        assert chosen(page)[1] == calls[99][0]
        page.follow("Its slowest call")
        assert chosen(page)[1] == slowest[0]


def test_callers_are_those_of_tree(driver, real):
    name = max((row for row in real.functions().values() if row["name"].startswith("sqlite3")),
               key=lambda row: row["calls"])["name"]
    with viewing(driver, real) as page:
        for function in "malloc", name:
            nodes = real.json("tree", "--callers", function, "--depth", "2")["nodes"]
            page.go(f"functions?q={function}")
            next(node for node in page.all("button.name") if node.text == function).click()
            page.follow("See its callers")
            rows = {cells[0].text: [cell.text for cell in cells[2:4]]
                    for row in page.all("tbody tr") for cells in [row.find_elements("css selector", "td")]}
            assert {caller: int(calls.replace(",", "")) for caller, (calls, _) in rows.items()} == {
                node["name"]: node["calls"] for node in nodes if node["depth"] == 1}
            for node in nodes[1:]:
                assert first_duration(rows[node["name"]][1]) == pytest.approx(node["total_ns"], rel=0.01)


@either_way
def test_a_range_has_its_own_table_and_flame_graph(served, driver, real):
    # By calls and not by time, all of which the program may have spent preempted.
    calls = real.rows("select start_ns, end_ns from calls where function = 'sqlite3BtreeInsert' order by 1")
    start, end = ((calls[at][1] + calls[at + 1][0]) // 2 for at in (len(calls) // 4, len(calls) // 2))
    rows = real.functions("--from", f"{start}ns", "--to", f"{end}ns", *[] if served else ["--raw"])
    with viewing(driver, real, served=served) as page:
        page.go(f"timeline?from={start}&to={end}")
        page.press("r")
        assert first_duration(page.text(".range")) == pytest.approx(sum(row["self_ns"] for row in rows.values()),
                                                                    rel=0.02)
        page.press("/", "sqlite3BtreeInsert", ENTER)
        _, calls, total, _ = (cell.text for cell in page.all("tbody td"))
        assert int(calls) == rows["sqlite3BtreeInsert"]["calls"]
        assert first_duration(total) == pytest.approx(rows["sqlite3BtreeInsert"]["total_ns"], rel=0.02)


def test_a_calls_waits_and_critical_path(driver, programs, tmp_path):
    trace = record(tmp_path, [programs("requests.c"), 1000, 500], "--waits")
    with viewing(driver, trace, served=True) as page:
        page.go("functions?q=handle")
        page.click("td a")
        assert re.search(r"Waited .* in clock_nanosleep", page.text(".details"))
        number = chosen(page)[1]
        page.follow("Its critical path")
        assert trace.json("why", "--call", number)["calls"][0]["summary"] in page.text()
        assert "fetch" in page.text("table:last-of-type")
        page.follow("See it in the timeline")
        assert chosen(page)[1] == number


def test_two_traces_are_compared(driver, programs, tmp_path):
    for name in "old", "new":
        (tmp_path / name).mkdir()
    old = record(tmp_path / "old", [programs("requests.c"), 1000, -1])
    new = record(tmp_path / "new", [programs("requests.c"), 3000, 5])
    with viewing(driver, new, "--against", old.path) as page:
        page.follow("See the comparison")
        assert page.text("tbody tr").endswith("added")
        page.all("select")[0].send_keys("Calls")
        page.settle()
        assert page.text("tbody tr").startswith("parse 2,000 11,000 +9,000 (+450%)")


def look(page):
    """All that a view shows."""
    boxes = [box.get_attribute("value") for box in page.all("input")]
    return re.sub(r"\d+ of .*|Enter goes.*", "", page.text()), boxes, page.all("canvas") and page.picture()


@either_way
def test_reload_back_and_a_shared_link_give_the_same_view(served, driver, contention):
    steps = {
        "summary": [], "locks": [], "flame": ["/", "holder", ENTER, DOWN, DOWN, "w"], "compare": ["/", "l", ENTER],
        "timeline": ["w", "d", "/", "slow_holder", ENTER, "s"], "timeline?q=hot_lock": ["n"],
        "range?from=0": [DOWN, "w"], "functions": ["/", "e", ENTER],
        "timeline?all=closed": [DOWN, DOWN, ENTER, ESCAPE],
    }
    with viewing(driver, contention, "--against", contention.path, served=served) as page:
        for address, keys in steps.items():
            page.go(address)
            for key in keys:
                page.press(key)
            if address == "functions":
                page.click("th button", "Calls")
                page.click("button.name")
            url, before = page.address(), look(page)
            assert (url.partition("#")[2] != address) == bool(keys)
            driver.refresh()
            page.settle()
            assert look(page) == before, address
            page.go("callers/1")
            driver.back()
            page.settle()
            assert look(page) == before, address
            page.load(url)
            assert look(page) == before and page.address() == url, address
        for address in ["timeline/x?from=9&to=1&call=z&span=1,2&open=7", "flame/99999?zoom=5&bar=9,9", "callers/-1",
                        "?/"]:
            page.go(address)


def test_tables_scroll_by_keys_and_fit_the_window(driver, real):
    with viewing(driver, real) as page:
        for key in "1", "2", "4", "3":
            page.press(key)
            assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth && "
                                         "document.documentElement.scrollHeight <= innerHeight")
        page.press(PAGE_DOWN)
        driver.execute_async_script("const [node, done] = arguments;"
                                    "(function wait() { node.scrollTop ? done() : setTimeout(wait, 10); })()",
                                    page.all(".page")[0])


def test_a_track_is_as_high_as_its_calls_in_view(driver, programs, tmp_path):
    trace = record(tmp_path, [programs("stages.c", "-g"), 10])
    # The view around a parent that was preempted would reach back to the recursion.
    query = ("select call.id from calls call join calls parent on parent.id = call.parent_id "
             "where call.function = '{}' order by call.depth desc, parent.elapsed_ns limit 1")
    (deep,), (flat,) = (trace.rows(query.format(name))[0] for name in ("descend", "parse"))
    with viewing(driver, trace, served=True) as page:
        heights = []
        for number in deep, flat:
            page.go(f"timeline?call={number}")
            page.press(UP)
            assert chosen(page)[1] == trace.rows(f"select parent_id from calls where id = {number}")[0][0]
            heights.append(driver.execute_script("return arguments[0].scrollHeight - arguments[0].clientHeight",
                                                 page.all(".chart")[0]))
        assert heights[0] > 5000 and heights[1] == 0


def test_the_call_around_a_whole_script_is_no_finding(driver, script):
    whole = script.functions()["lua_pcallk"]["max_elapsed_ns"]
    with viewing(driver, script) as page:
        page.follow("Functions")
        page.follow("Summary")
        for number in range(len(page.all(".findings a[href^='#timeline/']"))):
            page.all(".findings a[href^='#timeline/']")[number].click()
            page.settle()
            assert chosen(page)[3] < whole * 0.95
            driver.back()
            page.settle()


def test_a_page_whose_server_has_gone_says_so(driver, sample):
    page = Page(driver)
    with serving(sample) as site:
        page.load(site.url)
    page.follow("Timeline")
    assert "weft view --serve" in driver.find_element("id", "trouble").text
    driver.get_log("browser")


def test_firefox(server, tmp_path):
    (number, start), = server.rows("select id, start_ns from calls where function = 'handle' "
                                   "order by duration_ns desc limit 1")
    server.text("view", "--no-open")
    with firefox(tmp_path) as browser, serving(server) as site:
        for url in server.path.with_suffix(".html").as_uri(), site.url:
            assert "What stands out" in browser.visit(url)
            assert "Width is time" in browser.go("flame")
            assert "run_stages" in browser.go("range?from=0")
            assert "Calls over time" in browser.go("functions?q=handle", "button.name")
            assert f"Call {number}: start {start} ns" in browser.go(None, ".trend a[tabindex='0']")
            assert browser.colours() > 3
            assert f"Call {number}: start {start} ns" in browser.reload()
            assert "Calls over time" in browser.back()
