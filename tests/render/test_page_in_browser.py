"""The HTML report, opened from a file in Chromium, against the commands' JSON."""

import contextlib
import json
import re
import sys
from pathlib import Path

import pytest
from awkward import record_awkward_names
from handmade_spawns import write_requests
from helpers import PACKAGE, ROOT, mpiexec, needs, perfzone
from sampled_service import record_slow_fetches
from test_viewers import example

import perfzone as pz
from perfzone._base.text import approx_duration, duration, percent, printable, quantity

pytestmark = pytest.mark.extras

ROWS = """table => [...table.tBodies[0].rows].map(row =>
    [...row.cells].map(cell => cell.textContent.replace(/^[\u25b8\u25be]/, "")))"""
HAS_INK = """place => {
    const canvas = place.querySelector("canvas");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels.some((red, at) => at % 4 == 0 && Math.abs(red - pixels[at + 2]) > 90);
}"""


@contextlib.contextmanager
def opened(browser, *options, rec="rec", width=1280):
    perfzone("report", rec, "-o", "page.html", *options)
    address, problems = Path("page.html").absolute().as_uri(), []
    context = browser.new_context(viewport={"width": width, "height": 800}, offline=True)
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    page.on("request", lambda request: request.url == address or problems.append(request.url))
    try:
        page.goto(address)
        yield page
    finally:
        context.close()
        assert not problems


def as_json(command, *options):
    return json.loads(perfzone(command, "rec", *options, "--format", "json").stdout)


def card(page, title):
    return page.locator("section").filter(has=page.get_by_role("heading", name=title, exact=True))


def rows_in(place):
    return place.locator("table.figures").first.evaluate(ROWS)


def names_in(place):
    return [row[0] for row in rows_in(place)]


def charts_in(page):
    """Each is drawn, in a colour other than that of its axes."""
    page.wait_for_selector(".chart:not(:has(canvas))", state="detached")
    page.evaluate("new Promise(requestAnimationFrame)")
    charts = page.locator(".chart").all()
    assert all(chart.evaluate(HAS_INK) for chart in charts)
    return [chart.evaluate("place => place.chart.data") for chart in charts]


def expected_rows(nodes):
    for node in nodes:
        times = [duration(node[f"{key}_ns"]) for key in ("total", "self", "p50", "p99", "max")]
        cpu, *counts = (counter["value"] for counter in node["counters"].values())
        figures = [*times[:2], percent(node["share"]), *times[2:]]
        counters = [] if node["gpu"] else [duration(cpu), *map(quantity, counts)]
        yield [node["name"], f"{node['calls']:,}", *figures, *counters]
        yield from expected_rows(node["children"])


def check_overview(page):
    report, place = as_json("report"), card(page, "Where the time went")
    assert rows_in(place) == list(expected_rows(report["zones"]))
    place.get_by_label("One row for each zone").check()
    assert rows_in(place) == list(expected_rows(report["flat"]))
    assert report["costliest_tail"] == page.locator(".verdicts .link").first.inner_text()


def check_zone(page, name):
    explained = pz.load("rec").explain(name).as_dict()
    page.get_by_role("combobox").first.select_option(label=name)
    assert card(page, name).locator(".lead p, .point p").all_inner_texts() == explained["verdict"]
    (_, *bars), (_, *dots), _ = charts_in(page)
    assert sum(filter(None, bars[0] + bars[1])) == explained["calls"]
    durations = pz.load("rec").calls(name)["duration_ns"].to_pylist()
    assert sorted(filter(None, dots[0] + dots[1])) == sorted(durations)

    for option in range(card(page, "Against a counter or tag").locator("option").count()):
        card(page, "Against a counter or tag").get_by_role("combobox").select_option(index=option)
        assert len(charts_in(page)[2][0]) == explained["calls"]
    heat = card(page, "Given a counter or tag")
    pair = next(each for each in explained["correlations"] if each["b"] == "task-clock")
    heat.get_by_role("combobox").select_option(label="task-clock")
    shown = heat.locator("td").evaluate_all("cells => cells.map(cell => parseInt(cell.title))")
    assert shown == [round(100 * cell) for row in reversed(pair["table"]) for cell in row]

    slowest = card(page, "The slowest calls").locator("details")
    expected = [duration(call["duration_ns"]) for call in explained["slowest"]]
    assert slowest.locator("b").all_inner_texts() == expected
    slowest.first.locator("summary").click()
    assert slowest.first.locator("table").is_visible()
    assert rows_in(slowest.first)[0][:3] == [name, "1", expected[0]]
    return names_in(slowest.first)


def check_every_zone(page):
    page.get_by_role("tab", name="Zone").click()
    names = page.get_by_role("combobox").first.locator("option").all_inner_texts()
    assert sorted(names) == sorted(node["name"] for node in as_json("report")["flat"])
    return {name: check_zone(page, name) for name in names}


def check_frames(page, *options):
    page.get_by_role("tab", name="Frames").click()
    frames, ((indices, times, *budget),) = as_json("frames", *options), charts_in(page)
    assert (indices[0], indices[-1], max(times) / 1e6) == (
        *(frames["first"], frames["last"]),
        frames["frame_ms"]["max"],
    )
    (thread,) = frames["cpu"]["zones"]
    assert rows_in(card(page, "The average frame"))[0][:2] == [
        thread["name"],
        approx_duration(thread["ms"] * 1e6),
    ]
    slowest = card(page, "The slowest frames").locator("b").all_inner_texts()
    assert slowest == [approx_duration(frame["ms"] * 1e6) for frame in frames["slowest"]]
    return frames, budget


def test_the_standard_library_example(browser):
    perfzone("run", "-o", "rec", ROOT / "examples/stdlib.py")
    with opened(browser) as page:
        assert page.get_by_role("tab").all_inner_texts() == ["Overview", "Zone"]
        check_overview(page)
        assert check_every_zone(page)["file"] == ["file", "read", "tokenize", "parse", "compile"]


@needs("pygame")
def test_the_frame_example(browser):
    perfzone("run", "-o", "rec", ROOT / "examples/game.py", 60, env={"SDL_VIDEODRIVER": "dummy"})
    with opened(browser, "--budget", "20ms") as page:
        check_overview(page)
        check_every_zone(page)
        frames, (budget,) = check_frames(page, "--budget", "20ms")
        assert set(budget) == {20e6}
        assert f"20.0ms: {frames['budget']['over']} of 60 frames" in page.inner_text("main")


@needs("mpi4py")
def test_the_mpi_example(browser):
    perfzone(
        "run", "-o", "rec", "--", *mpiexec(4), sys.executable, ROOT / "examples/stencil.py", 12
    )
    with opened(browser) as page:
        check_overview(page)
        check_every_zone(page)
        check_frames(page)
        page.get_by_role("tab", name="Ranks").click()
        found, ((_, *busy), by_frame) = as_json("ranks"), charts_in(page)
        assert f"Rank {found['straggler']['rank']} (on " in page.inner_text(".lead")
        assert [row[3:6] for row in rows_in(page)] == [
            [approx_duration(zone[f"{key}_ns"]) for key in ("min", "mean", "max")]
            for zone in found["zones"]
        ]
        assert [a or b for a, b in zip(*busy, strict=True)] == [
            r["busy_ns"] for r in found["ranks"]
        ]
        assert by_frame[2] == [frame["max_busy_ns"] for frame in found["frames"]]


def test_the_gpu_example(browser):
    example("heat")
    with opened(browser) as page:
        page.get_by_role("tab", name="GPU").click()
        (queue,) = as_json("report")["queues"]
        assert rows_in(page) == list(expected_rows(queue["zones"]))
        page.locator("tbody").get_by_role("button", name="diffuse").click()
        assert len(charts_in(page)) >= 2


def record_small_tree():
    with pz.record("rec"):
        for _ in range(30):
            with pz.zone("outer"):
                for name, calls in (("apple", 1), ("berry", 3), ("cherry", 2)):
                    for _ in range(calls):
                        with pz.zone(name):
                            sum(range(1000))


def test_the_flame_graph_has_spawned_zones_to_scale_after_their_spawners_own_time(browser):
    with opened(browser, rec=write_requests().path) as page:
        request, fetch, render = (
            page.locator(".flame").get_by_text(name, exact=True).bounding_box()
            for name in ("request", "+ fetch", "+ render")
        )
        # A request takes 100 ns, its two fetches 160 and its job 30.
        per_ns = request["width"] / 290
        found = fetch["x"] - request["x"], fetch["width"], render["width"]
        assert found == pytest.approx((100 * per_ns, 160 * per_ns, 30 * per_ns), abs=1)


def test_the_tree_sorts_searches_and_collapses_and_the_flame_graph_widens(browser):
    record_small_tree()
    with opened(browser) as page:
        for order in (["berry", "cherry", "apple"], ["apple", "cherry", "berry"]):
            page.get_by_role("button", name=re.compile("^calls")).click()
            assert names_in(page) == ["outer", *order]
        page.get_by_label("Find a zone").fill("ERR")
        assert names_in(page) == ["outer", "cherry", "berry"]
        page.get_by_label("Find a zone").fill("")
        page.get_by_label("Zones inside").click()
        assert names_in(page) == ["outer"]
        page.locator(".flame").get_by_text("outer").click()
        page.locator(".flame").get_by_text("berry").click()
        assert page.locator(".flame button").all_inner_texts() == ["all", "outer", "berry"]
        assert "in 90 calls" in page.inner_text(".flame-facts")


def test_the_keyboard_reaches_a_zone_and_the_theme_and_back_returns(browser):
    record_small_tree()
    with opened(browser, "--sort", "name") as page:
        light = page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
        for _ in range(40):
            if page.evaluate("document.activeElement.tagName") != "TR":
                page.keyboard.press("Tab")
        for key in ("ArrowLeft", "ArrowRight", "ArrowDown", "ArrowDown", "Enter"):
            page.keyboard.press(key)
        assert page.locator("h2").first.inner_text() == "berry"
        page.reload()
        assert page.locator("h2").first.inner_text() == "berry"
        page.go_back()
        page.wait_for_selector(".flame")


def test_awkward_names_show_as_text_and_fit_a_phone(browser):
    rec = record_awkward_names()
    names = {node["name"] for node in rec.report().as_dict()["flat"]}
    with opened(browser, rec="awkward", width=375) as page:
        shown = names_in(card(page, "Where the time went"))
        assert len(set(shown)) == len(names)
        assert {printable(name) for name in names if len(name) < 100} <= set(shown)
        for tab in page.get_by_role("tab").all():
            tab.click()
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.get_by_role("tab", name="Zone").click()
        for number in range(page.get_by_role("combobox").first.locator("option").count()):
            page.get_by_role("combobox").first.select_option(index=number)
            charts_in(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator("script").count() == 2


def test_a_slow_calls_lines_show_as_a_flame_graph_and_as_source_on_a_phone(browser):
    record_slow_fetches()
    with opened(browser, width=375) as page:
        page.get_by_role("tab", name="Zone").click()
        flame = card(page, "Where a slow call spends its time")
        extra, usual = (flame.get_by_role("button", name=f"views.py:{n} in") for n in (4, 2))
        widths = [box.bounding_box()["width"] for box in (extra, usual)]
        assert widths[0] / widths[1] == pytest.approx(10, rel=0.01)
        colour = "box => getComputedStyle(box).backgroundColor"
        assert extra.evaluate(colour) != usual.evaluate(colour)
        flame.locator(".wait").click()
        assert "10.0.0.1:5432: ~20.0ms in a slow call" in flame.locator(".flame-facts").inner_text()
        assert page.locator(".source .marked > *").all_text_contents() == [
            *("~20.0ms", "", "4"),
            '            rows += fetch("</script><b>")',
        ]
        assert page.locator("script").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_notebooks_frame_works_in_its_sandbox(browser):
    record_small_tree()
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.set_content(pz.load("rec")._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("tbody").get_by_role("button", name="cherry").click()
    frame.locator("canvas").first.wait_for()
    assert (frame.locator("h2").first.inner_text(), errors) == ("cherry", [])


def test_the_chart_library_is_as_its_registry_has_it():
    if not (published := next((ROOT / "build/npm").glob("uplot@*"), None)):
        pytest.skip("`make test-extras` fetches uPlot")
    shipped = list((PACKAGE / "render/html/assets/uplot").iterdir())
    assert len(shipped) == 3
    for file in shipped:
        assert file.read_bytes() == next(published.rglob(file.name)).read_bytes()
