"""The page's lanes of what the machine did: their data, and how a browser draws them."""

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
from page_packs import page_data
from plots import Chart, charts_in, zoomed_span
from test_page import blocks

NAME = "</script><b>backup"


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
    data = page_data("handmade")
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


def test_a_share_of_the_time_is_never_over_the_whole():
    write_notes(write_calls(preempted), lambda number: {"cpu_stall_ns": PERIOD_NS + 20 * MS})
    lanes = lanes_in(page_data("handmade"))
    assert max(lanes["Pressure: some task of the container waited for a CPU"]) == 1


def test_a_quiet_machine_has_no_lanes_and_says_so():
    record({})
    data = page_data("handmade")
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
    data = page_data("handmade")
    assert len(json.dumps(data["machine"])) < 60_000
    assert max(lanes_in(data)["Throttled, at a limit of 0.5 CPU"]) == 0.5
    assert "peaks of several notes" in notes_in(data)


def test_of_many_hosts_those_on_which_most_happened_are_drawn():
    for host in "abcde":
        write_notes(write_calls(preempted, host=host), eventful if host == "d" else THROTTLED, host)
    data = page_data("handmade")
    assert [host["name"] for host in data["machine"]] == ["d", "a", "b"]
    assert "Not drawn: 2 hosts" in notes_in(data)


@pytest.mark.extras
def test_lanes_line_up_with_the_calls_and_are_read_and_zoomed_with_them(screen):
    record(eventful)
    page = screen.report("handmade", tab="Zone")
    place = card(page, "Over time")
    calls, *lanes = charts_in(screen, place)
    lane = Chart(screen, place.locator(".lane").filter(has_text=NAME))

    def check_lined_up():
        for ns in (4 * PERIOD_NS, 5 * PERIOD_NS):
            assert len({chart.position(ns)[0] for chart in (calls, *lanes)}) == 1
        inked = [lane.has_ink(periods * PERIOD_NS, 0.25) for periods in (3.9, 4.1, 4.9, 5.1)]
        assert inked == [False, True, True, False]

    check_lined_up()
    assert (lane.axis_names(), lane.readout()) == ([NAME], "At most 0.5 CPU")
    for chart in lanes:
        chart.check_labels()
    assert not scrolls_sideways(page)

    calls.hover(4.5 * PERIOD_NS, 3 * MS)
    lane.wait_for_readout("0.5 CPU from 1.00s to 1.25s")
    lanes[0].press(5.5 * PERIOD_NS)
    lane.wait_for_readout("No note from 1.25s to 1.50s")
    lanes[0].area.press("ArrowLeft")
    lane.wait_for_readout("0.5 CPU from 1.00s to 1.25s")

    lane.drag(3 * PERIOD_NS, 5.5 * PERIOD_NS)
    page.get_by_role("button", name="Show the whole run").wait_for()
    from_ns, to_ns = zoomed_span(page)
    assert (from_ns, to_ns) == pytest.approx((3 * PERIOD_NS, 5.5 * PERIOD_NS), abs=15 * MS)
    assert {from_ns <= start_ns < to_ns for start_ns, _ in calls.marks()} == {True}
    check_lined_up()
    assert page.locator("script").count() == 2
