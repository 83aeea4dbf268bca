"""The page's charts over a service's history."""

import pytest
from browsers import card, rows_in
from handmade_history import MINUTE, compacted_shop
from handmade_service import MS, WALL_NS
from page_packs import page_data
from plots import Chart, charts_in
from test_page import blocks


def test_the_page_has_a_chart_for_each_route_and_zone():
    compacted_shop(slow=(72, 73, 74))
    data = page_data("rec")
    [choice] = (each for each in blocks(data["tabs"][0], "choice") if any(blocks(each, "timeline")))
    charts = {option["name"]: option["blocks"][0] for option in choice["options"]}
    assert set(charts) == {"request", "/a", "/b", "query"}
    assert charts["/a"]["edges"][72] == (WALL_NS + 72 * MINUTE) // MS
    assert charts["/a"]["p50"][71:76] == [10 * MS, *[510 * MS] * 3, 10 * MS]
    assert charts["/a"]["errors"][71:73] == [0, 0.25]
    assert set(charts["/b"]["p99"]) == {20 * MS}


@pytest.mark.extras
def test_the_charts_read_out_a_minute_and_zoom_the_zones_to_it(screen):
    compacted_shop(slow=(72, 73, 74))
    page = screen.report("rec", series="/a")
    place = card(page, "Over time")
    assert rows_in(place)[0][1:3] == ["90", "45"]
    times, rates = charts_in(screen, place)
    start_ns = WALL_NS - page.evaluate("DATA.origin_ms") * MS
    times.press(start_ns + 73.5 * MINUTE)
    times.wait_for_readout("p50 510ms")
    rates.wait_for_readout("0.25 errors a second")
    for chart in (times, rates):
        assert min(map(len, chart.check_labels())) >= 2

    times.drag(start_ns + 60 * MINUTE, start_ns + 80 * MINUTE)
    page.get_by_role("button", name="Show the whole run").wait_for()
    assert len(times.marks()) == len(rates.marks()) == pytest.approx(21, abs=1)

    # The wall clock of these charts and the recording's clock of a zone's are one span.
    spell = {"from": round(start_ns + 72 * MINUTE), "to": round(start_ns + 75 * MINUTE)}
    page = screen.open("page.html", tab="Zone", zone="request", **spell)
    marks = Chart(screen, card(page, "Over time")).marks()
    assert sum(duration_ns > 500 * MS for _, duration_ns in marks) == 45
