"""Folding in any steps gives the totals of one whole replay."""

import collections
import random

import pytest
from handmade import AWAITS, TASK_CALL, YIELDS, long
from handmade_history import MINUTE, SECOND, Process, as_service, fold_at, service
from handmade_service import WALL_NS

import perfzone as pz
from perfzone import _replay
from perfzone.recording import folding
from perfzone.recording.directory import END_OF_TIME, ignore_progress
from perfzone.recording.history_rows import as_routes, as_trees
from perfzone.recording.period_totals import (
    GAP_CALLS,
    KILLED,
    LOSSES,
    OTHER_VALUES,
    Numbering,
    ZonePath,
    add_up,
)
from perfzone.recording.process import describe

PATH = "whole/process.pzr"


def reading(contents):
    return contents, (0, END_OF_TIME), None, ignore_progress, False, None


def by_path(process, nodes):
    paths, found = [], {}
    for node in nodes:
        step = process.zone(node["zone"]).name, node["spawned"]
        paths.append((*paths[node["parent"]], step) if node["parent"] >= 0 else ())
        if node["calls"] or node["unfinished"]:
            found[paths[-1]] = {
                key: node[key] for key in node.keys() - {"parent", "zone", "thread"}
            }
    return found


def whole_paths(contents):
    raw, nodes = _replay.summarize(reading(contents), False)
    return by_path(describe(pz.load("whole")._source.path, raw), nodes)


def untagged(periods):
    return list(add_up(periods, Numbering(lambda _: ())).rows())


def folded_paths(periods):
    [tree] = as_trees(untagged(periods))
    return by_path(*tree)


def sorted_routes(routes, without=()):
    routes = [route | dict.fromkeys(without) for route in routes if route["durations"][3]]
    return sorted(routes, key=lambda route: (route["name"], route["method"]))


def calls_by_value(periods, key):
    """By minute, value and zone."""
    counts = collections.Counter()
    for period in periods:
        for tags, subject, sums, _ in add_up([period]).rows():
            if isinstance(subject, ZonePath) and sums[0]:
                minute = (period.span.from_ns - WALL_NS) // MINUTE
                counts[minute, dict(tags).get(key, "?"), subject.steps[-1].zone.name] += sums[0]
    return counts


def calls_by_value_in_rows(key):
    """The same from single calls, each of which goes with its request."""
    rows = {row["call_id"]: row for row in pz.load("whole").calls().to_pylist()}
    counts = collections.Counter()
    for row in rows.values():
        request = row
        while request["name"] != "request":
            request = rows[request["parent_id"] or request["spawned_by"]]
        value = request[f"tag.{key}"]
        if row["duration_ns"] is not None:
            text = None if value is None else str(value)
            counts[request["start_ns"] // MINUTE, text, row["name"]] += 1
    return counts


def random_stops(contents, seed):
    last = max(block.ordinal for block in contents.blocks)
    rng = random.Random(seed)
    return sorted(rng.sample(range(1, last + 1), rng.choice([0, 3, last // 2, last])))


@pytest.mark.parametrize("seed", range(12))
def test_any_steps_give_the_totals_of_one_replay(seed):
    contents = service(seed, is_killed=seed % 2).contents(PATH)
    key = "tenant" if seed % 3 == 0 else "route"
    stops = [*random_stops(contents, seed), None]
    periods, _ = fold_at(contents, stops, "tenant" if key == "tenant" else None)

    assert folded_paths(periods) == whole_paths(contents)
    assert calls_by_value(periods, key) == calls_by_value_in_rows(key)
    _, routes = _replay.routes(reading(contents), False)
    assert sorted_routes(as_routes(untagged(periods), "request")) == sorted_routes(routes)
    assert add_up(periods).facts[KILLED] == 1


def test_many_blocks_are_folded_a_part_at_a_time():
    contents = service(1, count=300, block_words=100).contents(PATH)
    parts = list(folding.fold_in_parts(contents, None, folding.DEFAULT_TAGS))
    assert len(parts) > 2
    periods = [period for part in parts for period in part.periods]
    assert folded_paths(periods) == whole_paths(contents)


def test_readers_skip_a_checkpoints_totals():
    contents = service(2).contents(PATH)
    periods, rest = fold_at(contents, [20])
    whole, old, new = whole_paths(contents), folded_paths(periods), whole_paths(rest)
    assert old
    assert {path: old[path]["calls"] + new[path]["calls"] for path in whole} == {
        path: node["calls"] for path, node in whole.items()
    }
    requests = sum(
        sum(route["durations"][3].values()) for route in _replay.routes(reading(rest), False)[1]
    )
    assert requests == new[("request", False),]["calls"]


def test_advancing_keeps_the_totals_of_paths_and_routes():
    contents = service(3).contents(PATH)
    advanced = folding.advance(folding.advance(contents, 7), 25)
    assert len(advanced.blocks) == len(contents.blocks) - 25
    assert whole_paths(advanced) == whole_paths(contents)
    routes = [_replay.routes(reading(each), False)[1] for each in (advanced, contents)]
    queries = ("queries", "queried_calls")
    assert sorted_routes(routes[0], queries) == sorted_routes(routes[1], queries)


@pytest.mark.parametrize("before", [[], [9]])
def test_a_gap_keeps_the_counts_of_paths_and_routes(before):
    contents = service(4).contents(PATH)
    periods, stopped = fold_at(contents, before)
    recorded = folding.advance(contents, 30)
    gap = folding.bridge(stopped, recorded.snapshot)
    later, _ = fold_at(recorded._replace(snapshot=gap.checkpoint), [35, None])
    periods += gap.periods + later

    assert folded_paths(periods) == whole_paths(contents)
    queries = ("queries", "queried_calls")
    _, routes = _replay.routes(reading(contents), False)
    folded = as_routes(untagged(periods), "request")
    assert sorted_routes(folded, queries) == sorted_routes(routes, queries)
    unknown = calls_by_value(gap.periods, "route")
    assert {value for _, value, _ in unknown} == {"?"}
    assert gap.periods[0].facts[GAP_CALLS] == unknown.total()


def test_a_task_keeps_its_spawners_tag_long_after_that_has_ended():
    process = Process(block_words=60)
    loop = process.writer()
    request = loop.begin("request", 0)
    loop.tag("route", "/start")
    loop.end(5)
    task = process.task(request)
    loop.task(task)
    loop.begin(TASK_CALL, 6)
    task_call = loop.suspend(AWAITS, 7)
    loop.task(None)
    for second in range(1, 2000):
        loop.call("tick", second * SECOND, second * SECOND + 1)
    loop.task(task)
    loop.resume(task_call, 2000 * SECOND)
    loop.call("late", 2000 * SECOND, 2001 * SECOND)
    periods, _ = fold_at(process.contents(PATH), [*range(1, 90, 4), None])
    assert calls_by_value(periods, "route")[0, "/start", "late"] == 1


def test_values_past_the_limit_share_an_overflow():
    process = Process(block_words=8000)
    thread = process.writer()
    for number in range(5000):
        thread.begin("lookup", 10 * number)
        thread.tag("user", number)
        thread.end(10 * number + 5)
    periods, _ = fold_at(process.contents(PATH), [None], "user")
    counts = calls_by_value(periods, "user")
    assert counts.total() == 5000
    assert counts[0, OTHER_VALUES, "lookup"] == 5000 - 4096


def calls_that_change_threads():
    """A quiet thread begins each, and a busy one ends it, running or suspended."""
    process = Process()
    quiet, busy = process.writer(), process.writer()
    for at in range(0, 40_000, 1000):
        quiet.begin("rows", at)
        rows = quiet.suspend(YIELDS, at + 1)
        quiet.begin("span", at + 2)
        span = quiet.suspend(AWAITS, at + 3)
        busy.resume(rows, at + 4)
        busy.end(at + 5)
        busy.words.extend(long(69, span["zone"], span["id"], at + 6))
        for tick in range(at + 10, at + 100, 2):
            busy.call("tick", tick, tick + 1)
    return process.contents(PATH)


def test_a_generator_whose_yields_were_not_all_seen_has_no_share():
    process = Process()
    quiet, busy = process.writer(), process.writer()
    quiet.begin("rows", 0)
    rows = quiet.suspend(YIELDS, 1)
    busy.resume(rows, 1000)
    busy.resume(busy.suspend(YIELDS, 1001), 1002)
    busy.end(1003)
    for tick in range(2000, 3000, 2):
        busy.call("tick", tick, tick + 1)
    periods, _ = fold_at(process.contents(PATH), [1, None])
    flat = as_service(periods).report().as_dict()["flat"]
    assert {each["name"] for each in flat if each["share"] is None} == {"rows"}


def counts_and_totals(paths):
    figures = ("calls", "unfinished", "total_ns")
    return {path: [node[key] for key in figures] for path, node in paths.items()}


@pytest.mark.parametrize("seed", range(4))
def test_a_call_that_changes_threads_is_counted_once(seed):
    contents = calls_that_change_threads()
    whole = counts_and_totals(whole_paths(contents))
    assert whole[(("rows", False),)] == [40, 0, 200]
    assert whole[(("span", False),)] == [40, 0, 160]
    periods, _ = fold_at(contents, [*random_stops(contents, seed), None])
    assert counts_and_totals(folded_paths(periods)) == whole
    assert counts_and_totals(whole_paths(folding.advance(contents, 5 + 7 * seed))) == whole


def test_a_call_can_be_running_on_one_thread_and_suspended_on_another_at_a_checkpoint():
    """A busy thread's blocks end inside second steps, while a quiet one's are still to come."""
    process = Process()
    first, quiet, busy = (process.writer() for _ in range(3))
    for at in range(0, 20_000, 1000):
        first.begin("rows", at)
        rows = first.suspend(YIELDS, at + 1)
        quiet.resume(rows, at + 2)
        quiet.suspend(YIELDS, at + 3)
        for thread, begin in ((first, at + 10), (busy, at + 400)):
            thread.resume(rows, begin)
            for tick in range(begin + 2, begin + 300, 2):
                thread.call("tick", tick, tick + 1)
            thread.suspend(YIELDS, begin + 300)
        busy.resume(rows, at + 800)
        busy.end(at + 801)
    contents = process.contents(PATH)
    for through in range(1, max(block.ordinal for block in contents.blocks)):
        periods, _ = fold_at(contents, [through, None])
        assert counts_and_totals(folded_paths(periods))[(("rows", False),)] == [20, 0, 20 * 801]
        assert not any(period.facts.get(LOSSES) for period in periods)
