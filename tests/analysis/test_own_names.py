"""A user's zone, tag or event that is named like one of perfzone's own is never taken for it."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import flat, needs_perf, perfzone, python, rows, session_directory
from watched import poke, watch

import perfzone as pz

# The parent runs the user's gc twice, and the collector inside it. Its child only collects.
PROGRAM = """
    import gc
    gc.disable()
    with pz.record("rec", gc=True) as rec:
        if not os.fork():
            gc.collect()
            os._exit(0)
        os.wait()
        pz.frame()
        for generation in ("first", "second"):
            with pz.zone("outer", generation=generation):
                gc.collect()
                with pz.zone("gc"):
                    gc.collect()
        with pz.zone("gpu:upload"):
            pass
        for at in range(3):
            pz.add_gpu_zone("upload", 100 * at, 100 * at + 10)
        pz.frame()
        print(*(row.name for row in rec.frames().rows()[1:]))
    """
CALLS = {"outer": 2, "gc": 2, "automatic:gc": 5, "gpu:upload": 1, "upload": 3}
FRAME = ["outer", "automatic:gc", "gc", "automatic:gc", "gpu:upload"]


@pytest.fixture
def rec():
    kept = session_directory() / "own-names"
    if not kept.exists():
        assert python(PROGRAM).stdout.split() == FRAME
        shutil.move("rec", kept)
    shutil.copytree(kept, "rec")
    return pz.load("rec")


def as_json(*arguments, **options):
    return json.loads(perfzone(*arguments, "--format=json", **options).stdout)


def test_the_report_and_the_calls_keep_them_apart(rec):
    zones = flat(rec)
    assert {name: node["calls"] for name, node in zones.items()} == CALLS
    assert [name for name, node in zones.items() if node["automatic"]] == ["automatic:gc"]
    for name, calls in CALLS.items():
        found = rows(rec, name)
        assert [call["name"] for call in found] == [name] * calls
        # A collection inside the user's gc is no recursion, and so counts in full.
        assert zones[name]["total_ns"] == sum(call["duration_ns"] for call in found)
    assert [row.name for row in rec.frames().rows()[1:]] == FRAME


def test_each_can_be_explained_checked_and_exported(rec):
    perfzone("check", "rec", *(f"{name}: calls == {calls}" for name, calls in CALLS.items()))
    for name, calls in CALLS.items():
        assert rec.explain(name).as_dict()["calls"] == calls
    exported = perfzone("export", "rec", "--format=csv", "--zone=gc").stdout
    names = sorted(call["name"] for call in csv.DictReader(io.StringIO(exported)))
    assert names == ["automatic:gc"] * 2 + ["gc"] * 2
    events = json.loads(perfzone("export", "rec", "--format=trace").stdout)["traceEvents"]
    names = [event.get("name") for event in events if event["ph"] in "XB"]
    assert (names.count("gc"), names.count("automatic:gc")) == (2, 5)


def test_ranks_and_compare_keep_them_apart(rec):
    mixed = {**CALLS, "gpu:gpu:upload": 3}
    del mixed["upload"]
    ranks = as_json("ranks", "rec", "--wait=gc")["zones"]
    assert {zone["name"]: zone["calls"] for zone in ranks} == mixed
    assert [zone["name"] for zone in ranks if zone["waiting"]] == ["gc"]

    python("import gc\ngc.disable()\nwith pz.record('base', gc=True): gc.collect()")
    compared = as_json("compare", "base", "rec", status=3)["zones"]
    calls = {zone["name"]: zone["changes"]["calls"] for zone in compared}
    assert {name: change["head"] for name, change in calls.items()} == mixed
    assert (calls["gc"]["base"], calls["automatic:gc"]["base"]) == (None, 1)


def test_a_tag_of_the_collectors_name_is_the_users_alone(rec):
    table = rec.calls()
    assert table["tag.generation"].drop_null().to_pylist() == ["first", "second"]
    assert table["tag.gc.generation"].drop_null().to_pylist() == [2] * 5
    assert len(table["tag.collected"].drop_null()) == 5
    groups = rec.report(by="generation").as_dict()["groups"]
    assert {group["value"] for group in groups} == {"first", "second"}
    for group in groups:
        calls = {node["name"]: node["calls"] for node in group["flat"]}
        assert calls == {"outer": 1, "gc": 1, "automatic:gc": 2}


@needs_perf
def test_an_event_may_have_the_name_of_any_other_figure():
    events = {"calls": watch(0), "faults": watch(1)}
    for path in ("rec", "again"):
        with pz.record(path, events=events) as rec:
            with pz.zone("once"):
                poke(77)
            for _ in range(2):
                with pz.zone("twice"):
                    pass
    for sort, first in {"calls": "twice", "event.calls": "once"}.items():
        assert rec.report(sort=sort).as_dict()["flat"][0]["name"] == first
    assert re.search(r"zone +event\.calls +event\.faults\n", str(rec.report()))
    perfzone("check", "rec", "once: calls == 1", "once: event.calls == 77", "once: faults == 0")

    compared = as_json("compare", "rec", "again", "--metric=event.calls", status=3)
    (once,) = (zone["changes"] for zone in compared["zones"] if zone["name"] == "once")
    assert (once["calls"]["head"], once["event.calls"]["head"]) == (1, 77)

    perfzone("report", "rec", "-o", "page.html")
    headings = r'"faults", ?"switches", ?"event\.calls", ?"event\.faults"'
    assert re.search(headings, Path("page.html").read_text())


def test_a_tag_may_have_the_name_of_a_key_of_the_regions():
    with pz.record("rec"), pz.zone("z", **{"time_ms": "mine", "region.name": "eu"}):
        pass
    line = json.loads(perfzone("export", "rec", "--format=regions").stdout)
    assert (line["tag.time_ms"], line["region.name"], line["region_name"]) == ("mine", "eu", "z")
