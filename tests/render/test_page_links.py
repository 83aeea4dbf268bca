"""Which of the page's words are links to zones, without a browser."""

import pytest
from handmade import File
from helpers import MS
from page_packs import calls_of, page_data
from test_page import blocks

pytestmark = pytest.mark.unsanitized  # These are about words, and other tests cover the C.


def links_in(page, data):
    """Each sentence that has links, with brackets around them. Each must open the zone it names."""
    zones = [zone["name"] for zone in page["zones"] + page["other_zones"]]
    for block in blocks(data, "words"):
        for line, links in zip(block["lines"], block.get("links", ()), strict=False):
            for start, end, study in reversed(links):
                assert zones[study].startswith(line[start:end].partition("…")[0])
                line = f"{line[:start]}[{line[start:end]}]{line[end:]}"
            if links:
                yield line


def test_the_overview_says_a_jobs_one_finding_once_and_links_its_zones(job):
    page = page_data(job)
    overview = page["tabs"][0]
    (verdicts,) = blocks(overview["blocks"][0], "verdicts")
    assert [item["name"] for item in verdicts["items"]] == ["parse"]
    assert page["zones"][page["first_zone"]]["name"] == "parse"
    text = " ".join(links_in(page, overview))
    assert "The same cause also slows [work], [wait] and [step]." in text
    assert "The most time went to [parse]: 2.22s, or 37.9% of the time in zones." in text
    assert "each wait 424ms longer than it does, in [wait]. It spends" in text
    assert "mostly in [parse]." in text
    assert "The slowest is frame 197. Its time grew most, by 30.7ms, in [step] > [wait]" in text


def test_the_parts_of_a_slow_call_link_to_their_zones(job):
    page = page_data(job)
    names = [zone["name"] for zone in page["zones"]]
    tables = blocks(page["zones"][names.index("work")], "table")
    (parts,) = (table for table in tables if "extra" in table["headings"])
    assert parts["rows"][0]["name"] == "in parse"
    assert parts["rows"][0]["links"] == [[3, 8, names.index("parse")]]


def test_a_warning_links_the_zones_that_a_process_was_inside():
    file = File()
    thread = file.thread()
    thread.call("ended", 0, MS)
    for name in ("load", "read config"):
        thread.begin(name, 2 * MS)
    file.write("rec/process.pzr")
    page = page_data("rec")
    (warning,) = (line for line in links_in(page, page["tabs"]) if "entered at" in line)
    assert "inside [load] > [read config] (thread" in warning
    assert warning.count("[") == 2


def test_each_route_opens_its_slowest_request_though_few_are_drawn():
    file, routes = File(), {"/slow": 9 * MS, "/usual": 2 * MS, "/quick": MS}
    for at in range(9000):
        if at % 300 == 0:
            thread = file.thread()
        route = list(routes)[at % 3]
        thread.begin("request", 10 * at * MS)
        thread.tag("route", route)
        thread.end(10 * at * MS + routes[route] + at * 7919 % 9001)
    file.write("rec/process.pzr")
    page = page_data("rec")
    calls = {call["number"]: call for call in calls_of(page, "request")}
    assert len(calls) < 3000
    table = next(blocks(page["tabs"], "table"))
    assert {row["name"]: calls[row["call"]]["ns"] for row in table["rows"]} == {
        route: ns + max(at * 7919 % 9001 for at in range(first, 9000, 3))
        for first, (route, ns) in enumerate(routes.items())
    }


def test_a_note_links_only_the_zones_that_it_lists():
    file = File()
    thread = file.thread()
    for at, name in enumerate(("the", "figures", "x" * 300 + "a" + "x" * 300, "x" * 601)):
        thread.call(name, at * MS, (at + 1) * MS)
    for name in ("load", "load config", "y" * 100):
        thread.begin(name, 5 * MS)
    file.write("rec/process.pzr")
    page = page_data("rec")
    (note,) = (line for line in links_in(page, page["tabs"]) if "Unfinished" in line)
    assert note.count("[") == 3
    assert all(words in note for words in ("of [load]", "of [load config]", "of [yyy"))
    names = [zone["name"] for zone in page["zones"] + page["other_zones"]]
    assert len(set(names)) == 7
