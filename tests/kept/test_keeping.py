"""However a process is folded, each of its calls is decided on once, with its whole family."""

import collections
import random

import pytest
from handmade_history import MS, SECOND, Process, service
from helpers import recorded
from keeping_calls import KeepingService, as_bundle, keep_at, listed
from simulated_programs import Program, Traits, with_damage

from perfzone.compacting import keeping, kept_units
from perfzone.recording import folding
from perfzone.recording.contents import Contents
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


def random_program(seed):
    chance = random.Random(seed)
    traits = Traits(chance.randint(1, 3), *(chance.random() < 0.6 for _ in range(5)))
    program = Program(seed, traits._replace(zones=("a", "b", "request")), steps=300)
    blocks = (block._replace(ordinal=at) for at, block in enumerate(program.blocks, 1))
    return program.contents().with_blocks(blocks)


@pytest.mark.parametrize("seed", [0, 3, 8, 22, 31])
def test_a_random_program_has_each_call_kept_once(seed):
    contents = random_program(seed)
    bundles, *_ = keep_at(contents, [*some_stops(contents, seed), None])
    calls = merge(bundles)["calls"]
    ids = calls["call_id"][(calls["is_task_call"] == 0) & (calls["duration_ns"] >= 0)].tolist()
    before = calls_of([], [], {"process.pzr": contents})
    assert sorted(ids) == [call["call_id"] for call in before if call["status"] != "unfinished"]
    assert times_of(calls_of(bundles)) == times_of(before)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_blocks_stop_no_fold(seed):
    contents = with_damage(random_program(seed), seed)
    bundles, *_ = keep_at(contents, [*some_stops(contents, seed), None])
    ids = [call["call_id"] for call in calls_of(bundles)]
    assert len(ids) == len(set(ids)) > 0


def test_the_slowest_calls_of_a_gap_are_kept_but_stand_for_no_others():
    program = "for number in range(200_000):\n with pz.zone('step', number=number): pass"
    (file,) = recorded(program, env={"PERFZONE_MAX_SIZE": "1M"}).path.glob("*.pzr")
    contents = Contents.of_file(file)._replace(blocks=())
    bridged = folding.bridge(contents._replace(snapshot=b""), contents.snapshot)
    segment, _ = keeping.keep_calls(file.name, contents, bridged.checkpoint)
    steps = [call for call in calls_of([as_bundle(segment)]) if call["name"] == "step"]
    assert 3 <= len(steps) <= 10
    assert not as_bundle(segment)["units"]["is_counted"].any()
