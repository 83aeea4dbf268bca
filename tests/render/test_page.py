"""The HTML report's contents, without a browser. test_page_in_browser.py has one."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from awkward import AWKWARD, record_awkward_names
from handmade import File
from helpers import MS, error_line, perfzone, strict_json

import perfzone as pz
from perfzone._base.text import printable
from perfzone.analysis.page.downsample import downsample


def contents(*arguments):
    text = perfzone("report", "--format", "html", *arguments).stdout
    return strict_json(re.search(r'id="data">(.*?)</script>', text)[1])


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
    (zone,) = contents("rec")["zones"]
    over_time, *_ = blocks(zone, "chart")
    durations = sorted(rec.calls()["duration_ns"].to_pylist())
    assert sorted(over_time["ys"][0]["values"])[-1000:] == durations[-1000:]
    assert f"{len(over_time['x']['values']):,} of 20,000 calls are drawn" in str(zone)
    assert sum(next(blocks(zone, "histogram"))["ys"][0]["values"]) == 20_000


def test_a_missing_counter_and_an_unfinished_call_are_marked_with_the_reason():
    file = File()
    thread = file.thread()
    thread.begin("never ends", MS)
    for start in (2, 4):
        thread.begin("gap", start * MS)
        thread.gap(1) if start == 2 else thread.count(1, 5)
        thread.end((start + 1) * MS)
    file.write("rec/process.pzr")
    tree = next(blocks(contents("rec"), "tree"))["tree"]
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
    titles = [card["title"] for card in blocks(contents("rec", "--by", "route")["tabs"], "card")]
    assert {"route=a", "route=b"} <= set(titles)
    chosen = contents("rec", "--where", "route=a", "--depth", 1, "--per", "items")
    (row,) = next(blocks(chosen, "tree"))["tree"]["rows"]
    assert (row["name"], row["cells"][0]) == ("request", ["30", 30])
    assert sum(next(blocks(chosen["zones"], "histogram"))["ys"][0]["values"]) == 30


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
    assert "with pz.zone" in str(contents("rec"))
    assert "with pz.zone" in rec.report()._repr_html_()
