"""A request's tags and its place in the tree follow it into the tasks and jobs that it spawns."""

import json
from dataclasses import replace
from pathlib import Path

import handmade
import pytest
from handmade import TASK_CALL
from handmade_spawns import paths, write_requests
from helpers import MS, perfzone
from traces import chrome_slices, exported

from perfzone.analysis.compare.runs import TIME, Run
from perfzone.analysis.profile import build_profile
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.ranks import read_rank_timings
from perfzone.recording.rows import Rows
from perfzone.recording.summary import read_summary

RECORDING = Path("handmade")


def rows_of(source):
    return Rows(source, None, ignore_progress)


def names_in(rows):
    return [rows.processes[0].zone(zone).name for zone in rows.column("zone").tolist()]


def links(rows, above):
    names = names_in(rows)
    return {(names[at], names[to]) for at, to in enumerate(above.tolist()) if at != to}


def test_rows_link_a_call_to_its_parent_or_else_to_its_spawner():
    write_requests()
    rows = rows_of(Source(RECORDING))
    spawned = {("fetch", "request"), ("render", "request")}
    assert links(rows, rows.parents) == {("query", "render")}
    assert links(rows, rows.spawners) == {*spawned, ("query", "request")}
    assert links(rows, rows.ancestors) == {*spawned, ("query", "render")}
    routes = [f"/{start // 1000}" for start in rows.column("start_ns").tolist()]
    assert rows.tag("route").to_pylist() == routes


def test_task_calls_are_hidden_unless_asked_for():
    calls = write_requests().calls().to_pylist()
    depths = {"request": 0, "fetch": 0, "render": 0, "query": 1}
    assert {call["name"]: call["depth"] for call in calls} == depths
    assert "tag.queued_ns" not in calls[0]

    rows = rows_of(Source(RECORDING).with_task_calls())
    assert links(rows, rows.ancestors) == {
        (TASK_CALL, "request"),
        ("fetch", TASK_CALL),
        ("render", TASK_CALL),
        ("query", "render"),
    }
    assert rows.own_tags["queued_ns"].drop_null().to_pylist() == [15, 15]


def test_an_excerpt_follows_work_that_two_threads_hand_back_and_forth():
    file = handmade.File()
    threads = file.thread(), file.thread()
    threads[1].call("other", 0, 1)
    first = spawner = threads[1].call("request", 1, 2)
    for hop in range(9):
        threads[hop % 2].task(file.task(spawner))
        spawner = threads[hop % 2].call(f"hop {hop}", 10 + hop, 11 + hop)
    file.load()
    excerpt = 0, 0, -1, -1, handmade.pack([first["id"]])
    source = replace(Source(RECORDING), excerpts={RECORDING / "process.pzr": excerpt})
    assert set(names_in(rows_of(source))) == {"request", *(f"hop {hop}" for hop in range(9))}


def report(*options):
    return json.loads(perfzone("report", RECORDING, "--format", "json", *options).stdout)


def tree_of_requests(count):
    return {
        "/request": count,
        "/request/+fetch": 2 * count,
        "/request/+render": count,
        "/request/+render/query": count,
    }


def test_the_tree_has_spawned_calls_under_their_spawner_with_their_time_beside_its_own():
    write_requests()
    whole = report()
    assert paths(whole["zones"]) == tree_of_requests(2)
    figures = {
        node["name"]: (node["total_ns"], node["self_ns"], node["share"], node["spawned"])
        for node in whole["flat"]
    }
    assert figures == {
        "request": (200, 200, 1, False),
        "fetch": (320, 320, 1.6, False),
        "render": (60, 50, 0.3, False),
        "query": (10, 10, 0.05, False),
    }
    assert paths(report("--depth", "1")["zones"]) == {"/request": 2}


def test_the_text_marks_spawned_zones_and_says_once_what_that_means():
    write_requests()
    text = perfzone("report", RECORDING).stdout
    for label in ("  + fetch", "  + render", "    query"):
        assert f"\n{label} " in text
    assert text.count("spawned") == 1
    assert "+" not in perfzone("report", RECORDING, "--flat").stdout


def test_a_thread_with_only_spawned_calls_has_them_at_its_top():
    write_requests()
    by_thread = report("--by-thread")
    assert paths(by_thread["zones"]) == tree_of_requests(2)
    assert {thread["name"]: paths(thread["zones"]) for thread in by_thread["threads"]} == {
        "pool": {"/render": 2, "/render/query": 2},
        "loop": {"/request": 2, "/request/+fetch": 4},
    }


def test_calls_chosen_by_tags_nest_as_in_the_whole_tree():
    write_requests(3)
    assert paths(report("--where", "route=/1")["zones"]) == tree_of_requests(1)
    grouped = report("--by", "route")
    assert paths(grouped["zones"]) == tree_of_requests(3)
    assert [paths(group["zones"]) for group in grouped["groups"]] == [tree_of_requests(1)] * 3


def test_a_chosen_call_takes_its_spawned_calls_along_when_it_becomes_outermost():
    file = handmade.File()
    pool, main = file.thread(), file.thread()
    main.begin("outer", 0)
    main.tag("kind", "a")
    main.call("inner", 1, 2)
    main.end(3)
    main.begin("outer", 10)
    inner = main.begin("inner", 11)
    main.tag("kind", "a")
    main.end(12)
    main.end(13)
    pool.task(file.task(inner))
    pool.call("job", 20, 30)
    file.load()
    chosen = paths(report("--where", "kind=a")["zones"])
    assert chosen == {"/outer": 1, "/outer/inner": 1, "/inner": 1, "/inner/+job": 1}


def test_a_zone_that_spawns_itself_is_not_recursive():
    file = handmade.File()
    pool, main = file.thread(), file.thread()
    for at in range(0, 3000, 100):
        pool.task(file.task(main.call("work", at, at + 10)))
        pool.call("work", at + 20, at + 50)
    recording = file.load()
    whole = report()
    assert paths(whole["zones"]) == {"/work": 30, "/work/+work": 30}
    assert [(node["calls"], node["total_ns"]) for node in whole["flat"]] == [(60, 1200)]
    assert recording.explain("work").as_dict()["calls"] == 60


def test_a_short_spawner_is_not_cut_from_above_the_long_work_that_it_spawned():
    file = handmade.File()
    main = file.thread()
    main.task(file.task(main.call("submit", 0, 10)))
    main.call("work", 20, 5 * MS)
    file.load()
    assert paths(report("--min-ms", "1")["zones"]) == {"/submit": 1, "/submit/+work": 1}


def test_work_whose_spawner_began_before_the_window_is_outermost():
    write_requests(1)
    (summary,) = build_profile(read_summary(Source(RECORDING, 25), False)).zones
    assert (summary.name, summary.spawned, summary.share) == ("render", False, 1)


def test_explain_of_a_spawned_zone_has_the_tags_of_the_request():
    write_requests(3)
    explained = perfzone("explain", RECORDING, "query", "--where", "route=/1", "--format", "json")
    assert json.loads(explained.stdout)["calls"] == 1


def test_compare_and_ranks_do_not_take_spawned_work_for_a_part_of_its_spawner():
    write_requests()
    run = Run.of("base", read_summary(Source(RECORDING), False))
    request, render = (key for key in run.zones if key.name in ("request", "render"))
    assert run.inside(request, TIME) == {}
    assert list(run.inside(render, TIME).values()) == [10]
    (timings,), _ = read_rank_timings(Source(RECORDING), None, ignore_progress)
    assert timings.zones["request"].is_leaf


def test_hatchet_does_not_take_a_spawned_zones_counts_from_its_parent():
    write_requests(1)
    perfzone("export", RECORDING, "-o", "out.hatchet.json")
    (request,) = json.loads(Path("out.hatchet.json").read_text())
    assert {child["frame"]["type"] for child in request["children"]} == {"spawned zone"}
    assert request["metrics"]["task-clock"] == request["metrics"]["task-clock (inc)"] == 10


def test_a_job_with_no_zone_open_tags_the_request_that_spawned_it_and_no_other_zone():
    file = handmade.File()
    pool, main = file.thread(), file.thread()
    for at, name in enumerate(("request", "task", "other")):
        spawner = main.begin(name, 100 * at)
        main.tag("status", 200)
        main.end(100 * at + 50)
        pool.task(file.task(spawner))
        pool.begin(TASK_CALL, 100 * at + 10)
        for key, value in {"queued_ns": 5, "user": name, "status": 1}.items():
            pool.tag(key, value)
        pool.begin("inner", 100 * at + 20)
        pool.tag("rows", 3)
        pool.end(100 * at + 30)
        pool.end(100 * at + 40)
    calls = file.load().calls().to_pylist()
    tags = {
        call["name"]: {key: value for key, value in call.items() if "." in key and value}
        for call in calls
    }
    assert tags == {
        "request": {"tag.status": 200, "tag.user": "request"},
        "task": {"tag.status": 200, "tag.user": "task"},
        "other": {"tag.status": 200},
        "inner": {"tag.rows": 3},
    }
    rows = rows_of(Source(RECORDING).with_task_calls())
    assert rows.own_tags["user"].filter(rows.is_of("request")).to_pylist() == ["request"]


def arrows(recording, *options):
    """The name and start of each slice that an arrow leaves, with the name of the one it enters."""
    events = json.loads(exported(recording, "trace", *options))["traceEvents"]
    starts = {event["bind_id"]: event for event in events if event.get("flow_out")}
    pairs = [(starts[event["bind_id"]], event) for event in events if event.get("flow_in")]
    assert {start["bind_id"] for start, _ in pairs} == starts.keys()
    return sorted((start["name"], start["ts"], end["name"]) for start, end in pairs)


def test_a_timeline_has_an_arrow_from_a_spawner_to_the_first_call_of_each_task():
    recording = write_requests()
    assert arrows(recording) == [
        ("request", ts, name) for ts in (0, 1) for name in ("fetch", "fetch", "render")
    ]
    tracks = {each.name: each.track for each in chrome_slices(recording)}
    assert (tracks["render"], tracks["query"], tracks["fetch"]) == ("pool", "pool", "Task")


def test_an_excerpt_has_spawned_work_and_no_arrow_from_a_call_that_it_lacks():
    recording = write_requests()
    slices = chrome_slices(recording, "--zone", "request", "--slowest", "1")
    assert sorted(each.name for each in slices) == ["fetch", "fetch", "query", "render", "request"]
    assert arrows(recording, "--zone", "render") == []


@pytest.mark.parametrize("length", [3, 49, 2**32 - 1])
def test_a_task_whose_path_does_not_fit_its_record_is_skipped(length):
    file = handmade.File()
    main = file.thread()
    main.task(file.task(main.call("request", 0, 10)))
    main.words[-2] = length << 32
    main.call("work", 20, 30)
    file.load()
    assert paths(report()["zones"]) == {"/request": 1, "/work": 1}


def test_spawners_that_form_a_cycle_and_a_path_of_unknown_zones_are_read():
    file = handmade.File()
    main = file.thread()
    main.task(file.task({"id": 0, "path": [2**32 - 1, 999]}))
    spawner_at = len(main.words) - 3
    first = main.call("first", 0, 10)
    main.task(file.task(first))
    main.words[spawner_at] = main.begin("second", 20)["id"]
    main.tag("id", 1)
    main.end(30)
    file.load()
    assert paths(report()["zones"]) == {"/first": 1, "/first/+second": 1}
    assert sum(paths(report("--where", "id=1")["zones"]).values()) == 2
