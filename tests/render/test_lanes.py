"""The page's lanes of what the machine did: their data, and how Chromium draws them."""

import json

import pytest
from browsers import card, scrolls_sideways
from handmade_culprits import (
    PERIOD_NS,
    THROTTLED,
    own,
    preempted,
    record,
    rival,
    write_calls,
    write_notes,
)
from handmade_machine import GB, MS, Notes
from test_page import blocks, contents

NAME = "</script><b>backup"
INK_FROM_TO = """place => {
    const { ctx, bbox } = place.chart, y = Math.round(bbox.top + bbox.height) - 2;
    const copy = new OffscreenCanvas(ctx.canvas.width, ctx.canvas.height).getContext("2d");
    copy.drawImage(ctx.canvas, 0, 0);
    const pixels = copy.getImageData(0, y, ctx.canvas.width, 1).data;
    const inked = [...Array(ctx.canvas.width).keys()].filter(
        x => pixels[4 * x + 3] > 200 && Math.abs(pixels[4 * x] - pixels[4 * x + 1]) > 30);
    return [inked[0], inked.at(-1) + 1].map(x => place.chart.posToVal(x, "x", true));
}"""
FRAMES = """places => places.map(({ chart: { over, scales } }) => {
    const { x, width } = over.getBoundingClientRect();
    return [x, width, scales.x.min, scales.x.max];
})"""


def eventful(number):
    return {
        2: THROTTLED,
        4: {"processes": [own(), rival(125, name=NAME)], "cpu_stall_ns": 100 * MS},
        5: None,
        7: {"stolen_ns": {1: 50 * MS}, "swapped_in_bytes": 2**20, "unseen_ns": 250 * MS},
    }.get(number, {})


def lanes_in(data, host=0):
    return {lane["name"]: lane["values"] for lane in data["machine"][host]["lanes"]}


def notes_in(data):
    return " ".join(line for block in blocks(data, "words") for line in block["lines"])


def test_only_lanes_with_something_to_show_are_there_and_a_gap_is_no_zero():
    end_ns = write_calls(preempted)
    write_notes(end_ns, eventful, memory_limit_bytes=1.25 * GB, missing={"memory": "no such file"})
    data = contents("handmade")
    assert data["machine"][0]["edges"][:3] == [0, PERIOD_NS, 2 * PERIOD_NS]
    assert {name: values[2:8] for name, values in lanes_in(data).items()} == {
        "This run": [0.5, 0.5, 0.5, None, 0.5, 0.5],
        "Throttled, at a limit of 0.5 CPU": [0.52, 0, 0, None, 0, 0],
        "Stolen by the hypervisor, from any one CPU": [0, 0, 0, None, 0, 0.2],
        NAME: [0, 0, 0.5, None, 0, 0],
        "Unseen processes": [0, 0, 0, None, 0, 1],
        "Pressure: some task of the container waited for a CPU": [0, 0, 0.4, None, 0, 0],
        "Swapped in and out": [0, 0, 0, None, 0, 4 * 2**20],
        "The container's memory, with a limit of 1.16GiB": [GB, GB, GB, None, GB, GB],
    }
    assert "The machine did not offer: memory (no such file)." in notes_in(data)


def test_a_quiet_machine_has_no_lanes_and_says_so():
    record({})
    data = contents("handmade")
    assert (data["machine"], list(blocks(data, "lanes"))) == ([], [])
    assert "show nothing that competed with the run" in notes_in(data)


def test_a_month_of_notes_is_small_and_keeps_a_brief_event():
    write_calls(preempted, calls=30)
    notes, length_ns = Notes(), 30 * 86400 * 10**9 // 5000
    for number in range(5000):
        busy = rival(length_ns // MS // 2, name=f"job{number}")
        throttled = THROTTLED | {"throttled_ns": length_ns // 2, "throttled_periods": 5184}
        fields = throttled if number == 1234 else {}
        notes.period(number * length_ns, (number + 1) * length_ns, processes=[busy], **fields)
    notes.write()
    data = contents("handmade")
    assert len(json.dumps(data["machine"])) < 60_000
    assert max(lanes_in(data)["Throttled, at a limit of 0.5 CPU"]) == 0.5
    assert "peaks of several notes" in notes_in(data)


def test_of_many_hosts_those_on_which_most_happened_are_drawn():
    for host in "abcde":
        write_notes(write_calls(preempted, host=host), eventful if host == "d" else THROTTLED, host)
    data = contents("handmade")
    assert [host["name"] for host in data["machine"]] == ["d", "a", "b"]
    assert "Not drawn: 2 hosts" in notes_in(data)


@pytest.mark.extras
def test_lanes_line_up_and_zoom_with_the_calls_on_a_phone(screen):
    record(eventful)
    page = screen.report("handmade")
    page.get_by_role("tab", name="Zone").click()
    place = card(page, "Over time")
    calls = place.locator(".chart")
    lane = place.locator(".lane").filter(has_text=NAME)

    def shared_range():
        page.wait_for_selector(":is(.chart, .plot):not(:has(canvas))", state="detached")
        page.evaluate("new Promise(requestAnimationFrame)")
        (shared,) = set(map(tuple, place.locator(".chart, .plot").evaluate_all(FRAMES)))
        inked = lane.locator(".plot").evaluate(INK_FROM_TO)
        assert inked == pytest.approx([4 * PERIOD_NS, 5 * PERIOD_NS], abs=40 * MS)
        return shared[2:]

    def point_at(chart, ns):
        over = chart.locator(".u-over")
        over.hover(position={"x": chart.evaluate(f"p => p.chart.valToPos({ns}, 'x')"), "y": 9})

    whole = shared_range()
    assert lane.locator("span").all_inner_texts() == [NAME, "up to 0.5 CPU"]
    assert not scrolls_sideways(page)

    for dragged in calls, lane.locator(".plot"):
        point_at(dragged, 3 * PERIOD_NS)
        page.mouse.down()
        point_at(dragged, 5.5 * PERIOD_NS)
        lane.get_by_text("no note").wait_for()
        page.mouse.up()
        zoomed = shared_range()
        assert zoomed == pytest.approx((3 * PERIOD_NS, 5.5 * PERIOD_NS), abs=40 * MS)
        page.get_by_role("button", name="theme").click()
        assert shared_range() == zoomed
        dragged.locator(".u-over").dblclick()
        assert shared_range() == whole
    assert page.locator("script").count() == 2
