"""However a process is folded, each of its calls is decided on once, with its whole family."""

import collections
import random

import pytest
from handmade_history import MS, SECOND, Process, service
from keeping_calls import KeepingService, keep_at, listed

from perfzone.compacting import keeping, kept_units
from perfzone.recording.kept.bundles import merge
from perfzone.recording.kept.old_calls import with_old_calls


@pytest.fixture(autouse=True)
def _keep_every_call(monkeypatch):
    monkeypatch.setattr(kept_units, "_UNITS_IN_A_MINUTE", 10**9)
    monkeypatch.setattr(kept_units, "_ROWS_IN_A_MINUTE", 10**9)


def calls_of(*arguments):
    return listed(with_old_calls(KeepingService(*arguments).source(), None))


def some_stops(contents, seed):
    last = max(block.ordinal for block in contents.blocks)
    return sorted(random.Random(seed).sample(range(1, last + 1), last // 4))


def before_and_after(seed, *last_stop, is_killed=False):
    contents = service(seed, count=60, is_killed=is_killed).contents("rec/process.pzr")
    bundles, periods, rest = keep_at(contents, [*some_stops(contents, seed), *last_stop])
    ids = merge(bundles)["calls"]["call_id"].tolist()
    assert len(ids) == len(set(ids)) > 100
    return calls_of([], [], {"process.pzr": contents}), calls_of(bundles, periods, rest)


def times_of(calls):
    return [(call["call_id"], call["parent_id"], call["duration_ns"]) for call in calls]


@pytest.mark.parametrize("seed", range(3))
def test_every_call_is_there_once_with_all_that_it_had(seed):
    before, after = before_and_after(seed, None)
    assert after == before


@pytest.mark.parametrize("seed", range(3))
def test_a_kept_call_that_a_quiet_threads_block_still_has_is_there_once(seed):
    before, after = before_and_after(seed)
    assert times_of(after) == times_of(before)


@pytest.mark.parametrize("seed", range(3))
def test_the_requests_that_a_killed_process_left_open_are_kept(seed):
    before, after = before_and_after(seed, None, is_killed=True)
    assert times_of(after) == times_of(before)
    assert sum(call["status"] == "unfinished" for call in after) == 3
    assert {call["tag.route"] for call in after if call["name"] != "request"} == {None}


def loop_of_steps(steps, step_ms=10):
    process = Process()
    thread = process.writer()
    thread.begin("epoch", 0)
    thread.tag("epoch", 7)
    for step in range(steps):
        start_ns = SECOND + step * step_ms * MS
        thread.begin("step", start_ns)
        thread.call("inner", start_ns + 1, start_ns + MS)
        thread.end(start_ns + 2 * MS)
    thread.end(thread.now + 1)
    return process.contents("rec/process.pzr")


@pytest.mark.parametrize("look_ahead", [0, 2, 100])
def test_the_calls_in_a_large_family_are_units_that_keep_its_tags(look_ahead, monkeypatch):
    monkeypatch.setattr(keeping, "_LOOK_AHEAD_BLOCKS", (look_ahead,))
    contents = loop_of_steps(400)
    bundles, *_ = keep_at(contents, [*some_stops(contents, 0), None])
    bundle = merge(bundles)
    ids = bundle["calls"]["call_id"].tolist()
    assert len(ids) == len(set(ids)) == 801

    is_epoch = bundle.roots()["depth"] == 0
    calls = calls_of([bundle.select(~is_epoch)])
    found = collections.Counter((call["name"], call["tag.epoch"]) for call in calls)
    assert found["step", 7] == 400
    assert found.total() == 800


def test_a_small_loop_around_requests_does_not_make_them_one_unit():
    process = Process()
    thread = process.writer()
    thread.begin("main", 1)
    for number in range(1, 6):
        thread.call("request", number * SECOND, number * SECOND + MS)
    thread.end(9 * SECOND)
    (bundle,), *_ = keep_at(process.contents("rec/process.pzr"), [None])
    assert len(bundle) == 6
