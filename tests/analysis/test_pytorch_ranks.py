"""ranks and explain on handmade jobs that have the zones of --torch."""

import json

import pytest
from explaining import found
from handmade import SHARED, File
from handmade_stragglers import record, waiting
from helpers import MS, perfzone

from perfzone.analysis.pytorch_zones import waits_for_ranks

BACKWARD, FORWARD = "autograd::backward", "DistributedDataParallel.forward"
ALL_REDUCE = "gloo:all_reduce"
STEPS = 40


def write_training(lateness_ms):
    """Rank 1's backward pass is longer by so much in each step. Two buckets are reduced at once."""
    for rank in range(2):
        file = File(pid=100 + rank)
        trainer, shared = file.thread(0), file.thread(SHARED)
        reducers = file.thread(1), file.thread(2)
        for step, late_ms in enumerate(lateness_ms):
            start = (step + 1) * 50 * MS
            computed = start + (3 + rank * late_ms) * MS
            reduced = start + (4 + late_ms) * MS
            shared.frame(step, start)
            trainer.call(FORWARD, start + 1, start + MS)
            trainer.begin(BACKWARD, start + MS)
            trainer.call("aten::mm", start + MS, computed)
            trainer.end(reduced + 1)
            for reducer in reducers:
                reducer.call(ALL_REDUCE, computed, reduced)
        file.properties = [f"rank={rank} 2", "host=node"]
        file.write(f"rec/{rank}.pzr")


def compared():
    return json.loads(perfzone("ranks", "rec", "--format", "json").stdout)


@pytest.mark.parametrize("lateness_ms", [[10] * STEPS, [0, 0, 0, 30] * (STEPS // 4)])
def test_the_rank_that_others_wait_for_in_backward_is_named(lateness_ms):
    write_training(lateness_ms)
    result = compared()
    straggler = result["straggler"]
    assert (straggler["rank"], straggler["zone"]) == (1, "aten::mm")
    assert straggler["late_ns"] == pytest.approx(sum(lateness_ms) * MS)
    assert {zone["name"] for zone in result["zones"] if zone["waiting"]} == {BACKWARD, ALL_REDUCE}
    assert {zone["straggler"] for zone in result["zones"]} == {None, 1}
    late = [frame["index"] for frame in result["frames"] if frame["straggler"] == 1]
    assert late == [step for step in range(STEPS - 1) if lateness_ms[step]]


def test_equal_ranks_have_no_straggler():
    write_training([0] * STEPS)
    assert compared()["straggler"] is None


@pytest.mark.parametrize(
    ("more", "waits"),
    [
        ({}, {ALL_REDUCE}),
        ({FORWARD: 9, "gloo:broadcast": 3}, {BACKWARD}),
        ({FORWARD: 9, "gloo:broadcast": 12}, {BACKWARD, FORWARD}),
        ({FORWARD: 9, "gloo:barrier": 1}, {BACKWARD, "gloo:barrier"}),
        ({FORWARD: 9, "nccl:all_reduce": 9}, set()),
    ],
)
def test_where_a_rank_waits_depends_on_how_it_trains(more, waits):
    assert waits_for_ranks({BACKWARD: 9, ALL_REDUCE: 9, "aten::mm": 9, **more}) == waits


def test_a_long_table_is_cut():
    file = File()
    thread = file.thread()
    for index in range(30):
        thread.call(f"aten::{index}", (index + 1) * MS, (index + 1) * MS + 1000 - index)
    file.write("rec/0.pzr")
    text = perfzone("ranks", "rec").stdout
    assert text.count("aten::") == 25
    assert "--format json also has 5 cheaper zones." in text


def test_explain_sends_the_user_from_a_ranks_own_collective_to_ranks():
    def write_step(scene):
        end = scene.ms()
        scene.call(scene.thread("gloo"), ALL_REDUCE, 0.01, end)
        scene.call(scene.thread("gloo", pid=43), ALL_REDUCE, 0.01, end + 0.05)
        scene.step(end + 0.1, **waiting("lock"))

    recording = record(write_step)
    result = found(recording)
    assert [each["pid"] for each in result["causes"][0]["straggler"]["workers"]] == [42]
    assert "lasts until the last rank joins in" in result["suggestions"][0]
    assert result["next_command"] == "perfzone ranks stragglers"
    assert recording.explain(ALL_REDUCE).as_dict()["next_command"] == "perfzone ranks stragglers"
