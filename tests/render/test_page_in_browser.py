"""The HTML report, opened from a file in a browser, against the commands' JSON."""

import json
import sys
from pathlib import Path

import pytest
from awkward import record_awkward_names
from browsers import address, card, rows_in, scrolls_sideways
from handmade_spawns import write_requests
from helpers import MS, PACKAGE, ROOT, mpiexec, needs, perfzone
from plots import Chart
from sampled_service import record_slow_fetches
from test_viewers import example

import perfzone as pz
from perfzone._base.text import approx_duration, duration, percent, printable, quantity

pytestmark = pytest.mark.extras

_HAS_HEADING = "text => [...document.querySelectorAll('h2')].some(h => h.textContent === text)"


def as_json(command, *options):
    return json.loads(perfzone(command, "rec", *options, "--format", "json").stdout)


def names_in(place):
    return [row[0] for row in rows_in(place)]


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


def check_zone(page, name):
    explained = pz.load("rec").explain(name).as_dict()
    page.get_by_role("combobox").first.select_option(label=name)
    lines = card(page, name).locator(".lead p, .point p").all_text_contents()
    # The page shows a command as code, and puts the minor remarks last.
    shown, told = (
        [text.replace("`", "") for text in each] for each in (lines, explained["verdict"])
    )
    assert shown[0] == told[0]
    assert sorted(shown) == sorted(told)


def check_every_zone(page):
    page.get_by_role("tab", name="Zone").click()
    names = page.get_by_role("combobox").first.locator("option").all_inner_texts()
    assert sorted(names) == sorted(node["name"] for node in as_json("report")["flat"])
    for name in names:
        check_zone(page, name)


def check_frames(screen, page):
    """Every frame is over a budget of 1 ns, so the list has them all, and the chart's highest."""
    page.get_by_role("tab", name="Frames").click()
    page.get_by_label("Budget").fill("1ns")
    place = card(page, "Frames over the budget")
    place.get_by_text("over the budget of 1ns").wait_for()
    marks = Chart(screen, card(page, "Frame times")).marks()
    found = as_json("frames")
    assert len(rows_in(place)) == len(marks) == found["cpu"]["frames"]
    worst_first = sorted(marks, key=lambda mark: -mark[1])
    assert [row[1] for row in rows_in(place)] == [duration(ns) for _, ns in worst_first]
    index, ns = worst_first[0]
    assert ns / MS == pytest.approx(found["frame_ms"]["max"])
    place.get_by_role("link", name=f"Frame {index}", exact=True).click()
    dialog = page.get_by_role("dialog", name=f"Frame {index} took {duration(ns)}")
    dialog.get_by_role("button", name="Close").click()


def test_the_standard_library_example(desktop):
    perfzone("run", "-o", "rec", ROOT / "examples/stdlib.py")
    page = desktop.report("rec")
    assert page.get_by_role("tab").all_inner_texts() == ["Overview", "Zone"]
    check_overview(page)
    check_every_zone(page)


@needs("pygame")
def test_the_frame_example(desktop):
    perfzone("run", "-o", "rec", ROOT / "examples/game.py", 60, env={"SDL_VIDEODRIVER": "dummy"})
    page = desktop.report("rec", "--budget", "20ms")
    check_overview(page)
    check_every_zone(page)
    check_frames(desktop, page)


@needs("mpi4py")
def test_the_mpi_example(desktop):
    perfzone(
        "run", "-o", "rec", "--", *mpiexec(4), sys.executable, ROOT / "examples/stencil.py", 12
    )
    page = desktop.report("rec")
    check_overview(page)
    check_every_zone(page)
    page.get_by_role("tab", name="Ranks").click()
    found = as_json("ranks")
    assert f"Rank {found['straggler']['rank']} (on " in page.inner_text(".lead")
    assert [row[3:6] for row in rows_in(page)] == [
        [approx_duration(zone[f"{key}_ns"]) for key in ("min", "mean", "max")]
        for zone in found["zones"]
    ]
    bars = Chart(desktop, card(page, "Time in zones, less waiting"))
    assert bars.marks() == [(rank["rank"], rank["busy_ns"]) for rank in found["ranks"]]
    check_frames(desktop, page)


def test_the_gpu_example(desktop):
    example("heat")
    page = desktop.report("rec")
    page.get_by_role("tab", name="GPU").click()
    (queue,) = as_json("report")["queues"]
    assert rows_in(page) == list(expected_rows(queue["zones"]))
    page.locator("tbody").get_by_role("link", name="diffuse").click()
    assert page.locator("h2").first.inner_text() == "diffuse"
    card(page, "The slowest calls").get_by_role("link").first.click()
    page.get_by_role("dialog", name="diffuse took").wait_for()


def test_the_flame_graph_has_spawned_zones_to_scale_after_their_spawners_own_time(desktop):
    page = desktop.report(write_requests().path)
    request, fetch, render = (
        page.locator(".flame").get_by_text(name, exact=True).bounding_box()
        for name in ("request", "+ fetch", "+ render")
    )
    # A request takes 100 ns, its two fetches 160 and its job 30.
    per_ns = request["width"] / 290
    found = fetch["x"] - request["x"], fetch["width"], render["width"]
    assert found == pytest.approx((100 * per_ns, 160 * per_ns, 30 * per_ns), abs=1)


def test_awkward_names_show_as_text_and_fit_a_phone(screen):
    rec = record_awkward_names()
    names = {node["name"] for node in rec.report().as_dict()["flat"]}
    page = screen.report("awkward")
    shown = names_in(card(page, "Where the time went"))
    assert len(set(shown)) == len(names)
    assert {printable(name) for name in names if len(name) < 100} <= set(shown)
    for tab in page.get_by_role("tab").all():
        tab.click()
        assert not scrolls_sideways(page)
    page.get_by_role("tab", name="Zone").click()
    for number in range(page.get_by_role("combobox").first.locator("option").count()):
        page.get_by_role("combobox").first.select_option(index=number)
        assert not scrolls_sideways(page)
        # The name is in the address, which must lead back to the same zone.
        title, copied = page.locator("h2").first.text_content(), page.evaluate("location.hash")
        for fragment, heading in (("#tab=Overview", "Where the time went"), (copied, title)):
            page.evaluate("hash => { location.hash = hash; }", fragment)
            page.wait_for_function(_HAS_HEADING, arg=heading)
        assert not page.locator(".notices p").count()
    assert page.locator("script").count() == 2


def test_a_slow_calls_lines_show_as_a_flame_graph_and_as_source_on_a_phone(screen):
    record_slow_fetches()
    page = screen.report("rec")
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
    assert not scrolls_sideways(page)


def test_a_notebooks_frame_works_in_its_sandbox(screen, job):
    Path("notebook.html").write_text(f"<!doctype html>{pz.load(job)._repr_html_()}")
    page = screen.open("notebook.html")
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Dark theme").click()
    frame.locator("tbody").get_by_role("link", name="draw").click()
    frame.locator("canvas").first.wait_for()
    assert frame.locator("h2").first.inner_text() == "draw"
    frame.locator(".plot").first.press("+")
    frame.get_by_role("button", name="Show the whole run").click()
    frame.locator(".slowest-calls").get_by_role("link").first.click()
    frame.get_by_role("dialog", name="draw took").wait_for()
    assert address(page) == {}


def test_the_chart_library_is_as_its_registry_has_it():
    if not (published := next((ROOT / "build/npm").glob("uplot@*"), None)):
        pytest.skip("`make test-extras` fetches uPlot")
    shipped = list((PACKAGE / "render/html/assets/uplot").iterdir())
    assert len(shipped) == 3
    for file in shipped:
        assert file.read_bytes() == next(published.rglob(file.name)).read_bytes()
