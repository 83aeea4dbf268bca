"""The HTML report's contents, without a browser. test_page_in_browser.py has one."""

import html
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from awkward import AWKWARD, record_awkward_names
from handmade import SHARED, File
from handmade_stacks import Samples
from helpers import MS, error_line, perfzone
from page_packs import items_of, page_data
from sampled_service import SOURCE, record_slow_fetches

import perfzone as pz
from perfzone._base.text import printable
from perfzone.analysis.page.downsample import downsample
from perfzone.analysis.page.stacks import TimedState, flame_boxes, listings
from perfzone.recording.stacks import Frame, State


def blocks(data, kind):
    if isinstance(data, dict) and data.get("kind") == kind:
        yield data
    for inner in data.values() if isinstance(data, dict) else data:
        if isinstance(inner, dict | list):
            yield from blocks(inner, kind)


def test_downsampling_keeps_the_slowest_the_local_peaks_and_each_series_extremes():
    durations = np.random.default_rng(1).integers(100, 200, 1_000_000)
    durations[:50_000] += 1000  # a slow start, which must not crowd out the rest
    durations[[12, 777_777]] = 10**6, 900
    faults = np.zeros(len(durations))
    faults[[4321, 5]] = 70, np.nan
    kept = downsample(durations, 2000, [faults]).tolist()
    assert {12, 777_777, 4321} <= set(kept)
    assert kept == sorted(set(kept))
    assert len(kept) <= 2020
    assert np.diff(kept).max() <= 4000


def test_a_large_zone_is_downsampled_and_says_so():
    with pz.record("rec") as rec:
        for number in range(20_000):
            with pz.zone("x", number=number):
                pass
    (zone,) = page_data("rec")["zones"]
    drawn = zone["dots"]["durations"]
    durations = sorted(rec.calls()["duration_ns"].to_pylist())
    assert sorted(drawn)[-100:] == durations[-100:]
    assert f"{len(drawn):,} of 20,000 calls are drawn" in str(zone)
    assert sum(next(blocks(zone, "histogram"))["counts"]) == 20_000


def test_a_missing_counter_and_an_unfinished_call_are_marked_with_the_reason():
    file = File()
    thread = file.thread()
    thread.begin("never ends", MS)
    for start in (2, 4):
        thread.begin("gap", start * MS)
        thread.gap(1) if start == 2 else thread.count(1, 5)
        thread.end((start + 1) * MS)
    file.write("rec/process.pzr")
    tree = next(blocks(page_data("rec"), "tree"))["tree"]
    outer, inner = (
        dict(zip(tree["headings"][1:], row["cells"], strict=True)) for row in tree["rows"]
    )
    assert outer["total"] == ["-", None, "no call finished"]
    assert inner["faults"][:2] == ["~10", 10]
    assert "scaled up from 1 of 2 calls" in inner["faults"][2]


def test_thousands_of_zones_make_a_small_page_that_says_what_it_leaves_out():
    with pz.record("rec"), pz.zone("all"):
        for number in range(1500):
            with pz.zone(f"zone {number}"):
                pass
    perfzone("report", "rec", "-o", "page.html")
    assert Path("page.html").stat().st_size < 1_500_000
    assert "rows with less time are left out" in Path("page.html").read_text()


def test_the_reports_options_hold_for_the_page():
    with pz.record("rec"):
        for number in range(60):
            with pz.zone("request", route="ab"[number % 2], items=2), pz.zone("inner"):
                pass
    titles = [card["title"] for card in blocks(page_data("rec", "--by", "route")["tabs"], "card")]
    assert {"route=a", "route=b"} <= set(titles)
    chosen = page_data("rec", "--where", "route=a", "--depth", 1, "--per", "items")
    (row,) = next(blocks(chosen, "tree"))["tree"]["rows"]
    assert (row["name"], row["cells"][0]) == ("request", ["30", 30])
    assert sum(next(blocks(chosen["zones"], "histogram"))["counts"]) == 30


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget", "16ms"], "is for --format html"),
        (["-o", "page.html", "--budget", "soon"], "is not a budget"),
        (["-o", "nowhere/page.html"], "there is no directory nowhere"),
    ],
)
def test_bad_options_name_the_fix(options, words):
    with pz.record("rec"):
        pass
    assert words in error_line(perfzone("report", "rec", *options, status=2))
    assert not Path("page.html").exists()


def test_a_notebook_gets_names_as_text():
    rec = record_awkward_names()
    shown = rec.report()._repr_html_() + rec.explain("</script>")._repr_html_()
    assert "</script>" not in shown
    for name in AWKWARD[:7]:
        assert html.escape(printable(name)) in shown
    assert html.unescape(rec._repr_html_()).count("</script>") == 2


def test_a_recording_with_no_zone_says_how_to_add_one():
    with pz.record("rec") as rec:
        pass
    assert "with pz.zone" in str(page_data("rec"))
    assert "with pz.zone" in rec.report()._repr_html_()


def test_a_zones_flame_graph_contrasts_slow_calls_with_typical_ones():
    record_slow_fetches()
    (flame,) = blocks(page_data("rec")["zones"], "flame")
    assert [
        (box["level"], box["name"], box["ns"] / MS, box["shade"]) for box in flame["boxes"]
    ] == [
        (0, "views.py:28 in <module>", 22, 91),
        (1, "views.py:4 in handle", 20, 100),
        (2, "socket.py:700 in readinto", 20, 100),
        (3, "waiting on a socket to 10.0.0.1:5432", 20, 100),
        (1, "views.py:2 in handle", 2, 0),
    ]
    assert flame["boxes"][0]["facts"] == (
        "~22.0ms in a slow call, and ~2.00ms in a typical one, so ~20.0ms is extra"
    )


def test_a_notebook_has_irees_tables_only_if_they_are_asked_for():
    record_slow_fetches()
    rec = pz.load("rec")
    assert "Statistics for" in rec.explain("request", statistics=True)._repr_html_()
    assert "Statistics for" not in rec.explain("request")._repr_html_()


def test_the_source_around_the_line_is_shown_until_its_file_changes():
    record_slow_fetches()
    (source,) = blocks(page_data("rec"), "source")
    assert [line["text"] for line in source["lines"]] == SOURCE.expandtabs().splitlines()[:8]
    figures = {line["number"]: line["figures"] for line in source["lines"] if any(line["figures"])}
    assert figures == {2: ["~2.00ms", "~2.00ms"], 4: ["~20.0ms", ""]}
    assert [line["number"] for line in source["lines"] if line["marked"]] == [4]

    Path("views.py").write_text(f"# a new line\n{SOURCE}")
    changed = page_data("rec")
    assert not list(blocks(changed, "source"))
    assert re.search(r"and so not shown: \S*views\.py", str(changed))
    assert "fetch(" not in str(changed)


def test_a_recording_with_no_zone_shows_its_lines():
    Path("views.py").write_text(SOURCE)
    samples = Samples()
    samples.command = ["python", "views.py"]
    samples.fill(42, 0, 300 * MS, ["views.py:28 <module>", "views.py:2 handle"])
    samples.fill(42, 300 * MS, 400 * MS, ["views.py:28 <module>", "views.py:20 other"])
    samples.write("rec")
    page = page_data("rec")
    assert (page["command"], page["zones"]) == ("python views.py", [])
    assert "400 stack samples" in page["headline"]
    (table,) = blocks(page, "table")
    assert [(row["name"], row["cells"]) for row in table["rows"]] == [
        ("views.py:2 in handle", [["~300ms"], ["75.0%"], ["300"]]),
        ("views.py:20 in other", [["~100ms"], ["25.0%"], ["100"]]),
    ]
    (flame,) = blocks(page, "flame")
    assert [box["ns"] / MS for box in flame["boxes"]] == [400, 300, 100]
    (source,) = blocks(page, "source")
    assert [line["number"] for line in source["lines"]] == [*range(1, 7), *range(16, 25)]
    assert [line["number"] for line in source["lines"] if line["follows_gap"]] == [16]


def test_a_flame_graph_of_deep_and_many_stacks_is_bounded_and_keeps_its_totals():
    def timed(ns, *lines):
        return TimedState(State(tuple(Frame("a.py", line, "f") for line in lines), "sleep"), ns)

    deep = timed(5000, 1, *[2, 3] * 2000, 4)
    states = [deep, *(timed(1, 1, line) for line in range(10, 2010))]
    boxes = flame_boxes(states, 100)
    assert len(boxes) == 100
    assert boxes[0].ns == 7000
    assert max(box.level for box in boxes) < 60
    assert Frame("a.py", 4, "f") in [box.step for box in boxes]
    assert all(inner.level <= outer.level + 1 for outer, inner in itertools.pairwise(boxes))

    (listing,) = listings(states, [Frame("a.py", 2, "f")], lambda _: ["text"] * 3)
    assert [line.ns for line in listing.lines] == [7000, 5000, 5000]  # A recursion counts once.


def test_a_slow_frame_and_a_straggler_have_their_lines():
    for rank in range(4):
        file = File(pid=100 + rank)
        file.properties = [f"rank={rank} 4", "host=node"]
        thread, shared, samples = file.thread(0), file.thread(SHARED), Samples(file)
        now_ns = MS
        for step in range(40):
            longest_ms = 90 if step == 30 else 30
            worked_ns = now_ns + (longest_ms if rank == 2 or step == 30 else 10) * MS
            end_ns = now_ns + (longest_ms + 1) * MS
            shared.frame(step, now_ns)
            thread.call("work", now_ns, worked_ns)
            thread.call("wait", worked_ns, end_ns)
            samples.fill(thread, now_ns, now_ns + 10 * MS, ["app.py:1 step"])
            extra = "app.py:3 save" if step == 30 else "app.py:2 refine"
            samples.fill(thread, now_ns + 10 * MS, worked_ns, [extra])
            samples.fill(thread, worked_ns, end_ns, ["app.py:9 barrier"])
            now_ns = end_ns
        shared.frame(40, now_ns)
        samples.write("rec")
    page = page_data("rec")
    tabs = {tab["name"]: str(tab["blocks"]) for tab in page["tabs"]}
    slowest, *_ = items_of(page["frames"]["close_ups"])
    assert "more at app.py:3 in save" in str(slowest["causes"])
    assert "more at app.py:2 in refine" in tabs["Ranks"]
