"""The page's charts over a service's history."""

import pytest
from browsers import card, rows_in
from handmade_history import MINUTE, compacted_shop
from handmade_service import MS, WALL_NS
from test_page import blocks, contents


def test_the_page_has_a_chart_for_each_route_and_zone():
    compacted_shop(slow=(72, 73, 74))
    data = contents("rec")
    [choice] = (each for each in blocks(data["tabs"][0], "choice") if any(blocks(each, "timeline")))
    charts = {option["name"]: option["blocks"][0] for option in choice["options"]}
    assert set(charts) == {"request", "/a", "/b", "query"}
    assert charts["/a"]["edges"][72] == (WALL_NS + 72 * MINUTE) // MS
    assert charts["/a"]["p50"][71:76] == [10 * MS, *[510 * MS] * 3, 10 * MS]
    assert charts["/a"]["errors"][71:73] == [0, 0.25]
    assert set(charts["/b"]["p99"]) == {20 * MS}


@pytest.mark.extras
def test_the_chart_reads_out_a_minute_in_the_browser(desktop):
    compacted_shop(slow=(72, 73, 74))
    page = desktop.report("rec")
    place = card(page, "Over time")
    place.locator("select").select_option("/a")
    plot = place.locator(".plot").first
    plot.locator("canvas").wait_for()
    ms = (WALL_NS + round(73.5 * MINUTE)) // MS
    position = {"x": plot.evaluate(f"place => place.chart.valToPos({ms}, 'x')"), "y": 9}
    plot.locator(".u-over").hover(position=position)
    plot.locator(".u-series", has_text="p50").get_by_text("510ms").wait_for()
    assert rows_in(place)[0][1:3] == ["90", "45"]
