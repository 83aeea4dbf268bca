"""Reading, choosing and zooming the page's charts, on a job whose times are known."""

import collections
import json
import re

import pytest
from browsers import address, card, go_back, rows_in, scrolls_sideways
from handmade_job import FRAMES, RANKS, SLOW_FRAMES, SLOW_RANK, parse_ns, tokens_of
from helpers import MS, perfzone
from plots import Chart, charts_in, settle, zoomed_span

import perfzone as pz
from perfzone._base.text import duration

pytestmark = pytest.mark.extras

Call = collections.namedtuple("Call", "start ns rank frame")
OPENED = """number => {
    const zone = DATA.zones.findLast(({ dots }) => dots.first_call <= number);
    const at = number - zone.dots.first_call;
    return [zone.name, zone.dots.starts[at], zone.dots.durations[at]];
}"""


@pytest.fixture(scope="module")
def frame_starts(job):
    return sorted(set(pz.load(job).calls("parse")["at_ns"].to_pylist()))


@pytest.fixture(scope="module")
def parses(frame_starts):
    """Every call of `parse`, with the slowest first."""
    calls = [
        Call(frame_starts[frame], parse_ns(rank, frame), rank, frame)
        for rank in range(RANKS)
        for frame in range(FRAMES)
    ]
    return sorted(calls, key=lambda call: -call.ns)


@pytest.fixture
def open_job(screen, job):
    return lambda **state: screen.open(job.with_suffix(".html"), **state)


def open_parse(open_job, **state):
    return open_job(tab="Zone", zone="parse", **state)


def close_view(page, key):
    """Waits for a call or a frame to open, and goes back. Returns its number and its title."""
    view = page.get_by_role("dialog")
    title = view.get_by_role("heading").first.inner_text()
    number = int(address(page)[key])
    go_back(page)
    view.wait_for(state="hidden")
    return number, title


def chosen_frame(page):
    index, title = close_view(page, "frame")
    assert f"Frame {index} " in title
    return index


def chosen_call(page):
    """Its zone, its start and its duration."""
    number, title = close_view(page, "call")
    zone, start_ns, duration_ns = page.evaluate(OPENED, number)
    assert f"{zone} took {duration(duration_ns)}" in title
    return zone, start_ns, duration_ns


def wait_for_zoom(page):
    page.get_by_role("button", name="Show the whole run").wait_for()
    return zoomed_span(page)


def heat_rows(page):
    return page.locator(".heat").evaluate(
        "table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def test_each_of_the_ten_slowest_dots_reads_out_its_own_call(screen, open_job, parses):
    chart = Chart(screen, card(open_parse(open_job), "Over time"))
    assert sorted(chart.marks()) == sorted((call.start, call.ns) for call in parses)
    # Two quick calls began at the same moment as each, so x alone would not find it.
    for call in parses[:10]:
        chart.hover(call.start, call.ns)
        chart.wait_for_readout(f"on rank {SLOW_RANK} took {duration(call.ns)}")
    assert chart.has_ink(parses[0].start, parses[0].ns)
    chart.hover(parses[0].start, 3 * MS)
    chart.wait_for_readout(re.compile(r"took [23]\.\d\dms"))


def test_a_dot_and_a_bar_of_each_chart_open_their_call(screen, open_job, parses):
    page = open_parse(open_job)
    call = parses[len(SLOW_FRAMES) - 1]
    expected = "parse", call.start, call.ns
    Chart(screen, card(page, "Over time")).press(call.start, call.ns)
    assert chosen_call(page) == expected

    against = card(page, "Duration against a counter or tag")
    Chart(screen, against).press(tokens_of(call.rank, call.frame), call.ns)
    assert chosen_call(page) == expected

    against.get_by_role("combobox").select_option("tag.kind")
    categories = Chart(screen, against)
    (place,) = (mark for mark in categories.marks() if mark[0] == call.ns)
    categories.hover(*place)
    categories.wait_for_readout("with tag.kind code")
    categories.press(*place)
    assert chosen_call(page) == expected

    # The last bar has two calls.
    histogram = Chart(screen, card(page, "Durations"))
    histogram.hover(parses[1].ns)
    histogram.wait_for_readout("2 calls took")
    histogram.press(parses[1].ns)
    assert chosen_call(page) == ("parse", parses[0].start, parses[0].ns)


def test_a_press_far_from_any_dot_only_reads_out_the_nearest(screen, open_job, parses):
    page = open_parse(open_job)
    chart = Chart(screen, card(page, "Over time"))
    chart.press(parses[0].start, 7 * MS)
    chart.wait_for_readout("The call at")
    assert "call" not in address(page)


def test_frames_and_ranks_open(screen, open_job, job):
    page = open_job(tab="Frames")
    frames = Chart(screen, card(page, "Frame times"))
    marks = frames.marks()
    assert [index for index, ns in marks if ns > 16.6 * MS] == list(SLOW_FRAMES)
    frames.press(*marks[97])
    assert chosen_frame(page) == 97

    page.get_by_role("tab", name="Ranks").click()
    found = json.loads(perfzone("ranks", job, "--format", "json").stdout)
    bars, by_frame = charts_in(screen, page.locator("main"))
    assert bars.marks() == [(rank["rank"], rank["busy_ns"]) for rank in found["ranks"]]
    assert by_frame.marks() == [(each["index"], each["max_busy_ns"]) for each in found["frames"]]
    by_frame.press(*by_frame.marks()[47])
    assert chosen_frame(page) == 47
    bars.hover(SLOW_RANK)
    bars.wait_for_readout(f"Rank {SLOW_RANK} was busy for")
    bars.press(SLOW_RANK)
    assert chosen_call(page)[2] >= parse_ns(SLOW_RANK, SLOW_FRAMES[-1])


def test_a_drag_zooms_every_chart_until_the_reader_goes_back(screen, open_job, parses):
    page = open_parse(open_job)
    over_time, histogram, scatter = charts_in(screen, page.locator("main"))
    over_time.drag(1000 * MS, 400 * MS)
    span = wait_for_zoom(page)
    assert span == pytest.approx((400 * MS, 1000 * MS), abs=10 * MS)
    assert "call" not in address(page)
    inside = [call for call in parses if span[0] <= call.start < span[1]]

    def check(calls):
        settle(page)
        assert sorted(over_time.marks()) == sorted((call.start, call.ns) for call in calls)
        assert sorted(ns for _, ns in scatter.marks()) == sorted(call.ns for call in calls)
        assert sum(count for _, count in histogram.marks()) == len(calls)
        assert sum(int(count) for _, count in rows_in(card(page, "Durations"))) == len(calls)
        assert sum(map(int, heat_rows(page)[-1][1:])) == len(calls)
        assert over_time.has_ink(calls[0].start, calls[0].ns)

    check(inside)
    page.get_by_role("button", name="theme").click()
    check(inside)
    page.set_viewport_size({"width": 700, "height": 800})
    check(inside)
    page.reload()
    check(inside)

    page.get_by_role("tab", name="Frames").click()
    frames = Chart(screen, card(page, "Frame times"))
    assert [index for index, _ in frames.marks()] == sorted({call.frame for call in inside})
    go_back(page)
    page.get_by_role("button", name="Show the whole run").click()
    check(parses)
    assert not {"from", "to"} & set(address(page))
    assert not page.get_by_role("button", name="Show the whole run").is_visible()
    go_back(page)
    check(inside)


def test_the_list_of_the_slowest_calls_follows_the_zoom(screen, open_job, parses):
    page = open_parse(open_job, **{"from": 0, "to": 200 * MS})
    place = card(page, "The slowest calls")
    place.get_by_text("in the span of the zoom").wait_for()
    inside = [call for call in parses if call.start < 200 * MS]
    rows = rows_in(place)
    assert [row[0] for row in rows] == [duration(call.ns) for call in inside[:10]]
    assert rows[0][2:] == ["MainThread, in rank 2 (process 102 on node)", "tokens=14700, kind=text"]
    screen.press(place.get_by_role("link").first)
    assert chosen_call(page) == ("parse", inside[0].start, inside[0].ns)
    page.get_by_role("button", name="Show the whole run").click()
    assert rows_in(place)[0][0] == duration(parses[0].ns)


def test_a_drag_over_frames_zooms_by_their_time_and_limits_the_ranks(
    screen, open_job, frame_starts
):
    page = open_job(tab="Ranks")
    bars, by_frame = charts_in(screen, page.locator("main"))
    by_frame.drag(42, 102)
    assert wait_for_zoom(page) == pytest.approx((frame_starts[42], frame_starts[102]), abs=7 * MS)

    page = open_job(tab="Ranks", **{"from": frame_starts[40], "to": frame_starts[50]})
    bars, by_frame = charts_in(screen, page.locator("main"))
    assert [index for index, _ in by_frame.marks()] == list(range(40, 50))
    assert "These bars are of frames 40 to 49," in page.inner_text("main")
    # The slow rank is the busiest in one of them, and all ranks take about 6 ms in the others.
    slow_ns = parse_ns(SLOW_RANK, 47) + 3 * MS
    expected_ns = [61 * MS, 61 * MS, 9 * 6.1 * MS + slow_ns]
    assert [ns for _, ns in bars.marks()] == pytest.approx(expected_ns, rel=0.02)
    bars.press(SLOW_RANK)
    assert chosen_call(page)[1] == frame_starts[47]


def test_the_keyboard_reads_opens_and_zooms(screen, open_job, parses):
    page = open_parse(open_job)
    chart = Chart(screen, card(page, "Over time"))
    settle(page)
    chart.area.focus()
    for key in ("Tab", "Shift+Tab"):
        page.keyboard.press(key)
    spoken = page.locator(".readout[aria-live]")
    assert spoken.inner_text().endswith(f"took {duration(parses[0].ns)}")
    assert page.get_by_text("Enter opens").first.is_visible()

    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert chosen_call(page) == ("parse", parses[2].start, parses[2].ns)

    last_ns = max(call.start for call in parses)
    first_ns = min(call.start for call in parses)
    for halvings in (1, 2, 3):
        page.keyboard.press("+")
        from_ns, to_ns = zoomed_span(page)
        assert from_ns <= parses[2].start < to_ns
        assert to_ns - from_ns == pytest.approx((last_ns - first_ns) / 2**halvings, abs=2)
        assert spoken.inner_text().endswith(f"took {duration(parses[2].ns)}")
    page.keyboard.press("-")
    assert len(range(*zoomed_span(page))) == pytest.approx((last_ns - first_ns) / 4, abs=4)
    page.keyboard.press("0")
    assert "from" not in address(page)

    page.get_by_role("tab", name="Frames").click()
    frames = Chart(screen, card(page, "Frame times"))
    for key, index in (("Home", 0), ("ArrowRight", 1), ("PageDown", 21), ("End", FRAMES - 1)):
        frames.area.press(key)
        assert spoken.inner_text().startswith(f"Frame {index},")
    for key in ("ArrowLeft", "Enter"):
        page.keyboard.press(key)
    assert chosen_frame(page) == FRAMES - 2


def test_a_finger_that_moves_up_a_chart_scrolls_the_page(touch_screen, job):
    page = touch_screen.open(job.with_suffix(".html"), tab="Zone", zone="parse")
    chart = Chart(touch_screen, card(page, "Over time"))
    x, y = chart.position(500 * MS)
    before = page.evaluate("scrollY")
    chart.swipe((x, y + 80), (x + 30, y - 80))
    page.wait_for_function("before => scrollY > before", arg=before)
    assert address(page) == {"tab": "Zone", "zone": "parse"}


def test_a_zoom_that_holds_nothing_or_is_no_span_says_so(screen, open_job):
    page = open_parse(open_job, **{"from": 10**12, "to": 2 * 10**12})
    settle(page)
    card(page, "The slowest calls").get_by_text("No drawn call began in this span").wait_for()
    assert page.get_by_text("No drawn call began in this span").count() == 5
    for ends in ({"from": "soon", "to": 5}, {"from": 9, "to": 5}, {"from": 5}):
        page = open_parse(open_job, **ends)
        assert "is not a span of time" in page.locator(".notices").inner_text()
        assert len(Chart(screen, card(page, "Over time")).marks()) == RANKS * FRAMES
        page.get_by_role("button", name="Dismiss").click()
        assert address(page) == {"tab": "Zone", "zone": "parse"}


def test_axes_are_named_and_their_labels_are_true_and_apart(screen, open_job):
    names = {}
    for tab in ("Zone", "Frames", "Ranks"):
        page = open_job(tab=tab, **({"zone": "parse"} if tab == "Zone" else {}))
        charts = charts_in(screen, page.locator("main"))
        names[tab] = [chart.axis_names() for chart in charts]
        for width in (screen.width, 320 if screen.is_phone else 920):
            page.set_viewport_size({"width": width, "height": 800})
            for chart in charts:
                assert min(map(len, chart.check_labels())) >= 2
            assert not scrolls_sideways(page)

        if tab == "Zone":
            x, y = charts[0].position(1000 * MS, 10 * MS)
            at = {label["text"]: label["at"] for label in charts[0].labels()}
            assert (at["1s"], at["10ms"]) == pytest.approx((x, y), abs=1.5)
            assert at["5ms"] - at["10ms"] == pytest.approx(at["10ms"] - at["20ms"], abs=1.5)
    assert names == {
        "Zone": [
            ["duration (log scale)", "time since the recording began"],
            ["calls (log scale)", "duration (log scale)"],
            ["duration (log scale)", "tag.tokens (log scale)"],
        ],
        "Frames": [["frame time (log scale)", "frame"]],
        "Ranks": [["busy time", "rank"], ["busy time (log scale)", "frame"]],
    }


def test_the_heat_map_has_its_figures_in_it_and_no_empty_column(screen, open_job, frame_starts):
    page = open_parse(open_job)
    _, (_, *columns), *rows, (_, *totals) = heat_rows(page)
    assert (columns[-1], totals[-1]) == ("12,700 to 31,700", str(len(SLOW_FRAMES)))
    assert rows[0] == ["14.7ms to 33.7ms", "", "", "", "", "", "100%"]
    assert [row.index("100%") for row in rows] == [6, 5, 4, 3, 2, 1]
    assert page.locator(".heat").evaluate("({ parentNode: p }) => p.scrollWidth <= p.clientWidth")

    # The three calls of frame 7 have 959, 1,030 and 12,700 tokens.
    page = open_parse(open_job, **{"from": frame_starts[7], "to": frame_starts[8]})
    _, (_, *columns), *_, (_, *totals) = heat_rows(page)
    assert columns == ["952 to 1,003", "1,004 to 1,054", "12,700 to 31,700"]
    assert totals == ["1", "1", "1"]
