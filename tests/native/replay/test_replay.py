"""Replay, against recordings whose answers are known exactly."""

import math
import random

import pytest
from handmade import AWAITS, YIELDS, File, long
from helpers import flat, outline, row, rows, warnings_of


def figures(call, *keys):
    return tuple(call[key] for key in keys)


def test_counts_go_to_the_innermost_call_and_all_around_it():
    file = File()
    thread = file.thread()
    thread.count(1, 100)
    thread.begin("outer", 10)
    thread.count(1, 2)
    thread.begin("inner", 20)
    thread.count(1, 3)
    thread.count(0, 25)
    thread.count(2, 1)
    thread.end(50)
    thread.end(10**10)
    rec = file.load()
    keys = ("start_ns", "duration_ns", "self_ns", "task-clock", "page-faults", "context-switches")
    assert figures(row(rec, "inner"), *keys) == (20, 30, 30, 5, 3, 1)
    assert figures(row(rec, "outer"), *keys) == (10, 10**10 - 10, 10**10 - 40, 10**10 - 35, 5, 1)


def test_self_time_is_what_the_union_of_children_leaves():
    file = File()
    thread = file.thread()
    thread.begin("host", 0)
    thread.begin("a", 10)
    a = thread.suspend(AWAITS, 15)
    thread.begin("b", 20)
    thread.count(1, 7)
    b = thread.suspend(AWAITS, 25)
    thread.resume(a, 30)
    thread.end(35)
    thread.resume(b, 40)
    thread.end(50)
    thread.begin("generator", 60)
    generator = thread.suspend(YIELDS, 62)
    thread.resume(generator, 80)
    thread.end(83)
    thread.end(100)
    keys = ("duration_ns", "active_ns", "self_ns", "page-faults")
    assert [figures(call, *keys) for call in rows(file.load())] == [
        (100, 100, 100 - 40 - 5, 7),
        (25, 10, 25, 0),
        (30, 15, 30, 7),
        (23, 5, 5, 0),
    ]


def test_a_call_can_go_on_in_a_thread_that_comes_earlier_in_the_file():
    file = File()
    first, second = file.thread(), file.thread()
    second.begin("travels", 10)
    for step, (leaves, takes) in enumerate([(second, first), (first, second), (second, first)]):
        leaves.count(1, 1)
        takes.resume(leaves.suspend(YIELDS, 100 * step + 20), 100 * step + 110)
    first.call("child", 312, 315)
    first.end(320)
    rec = file.load()
    assert outline(rec) == ["travels", "travels/child"]
    assert figures(row(rec, "travels"), "duration_ns", "active_ns", "page-faults") == (310, 40, 3)


def test_unknown_kinds_are_skipped():
    file = File()
    thread = file.thread()
    thread.begin("x", 10)
    thread.words += [63 | 12345 << 8, *long(120, 5, 2, 0, 1)]
    thread.end(30)
    rec = file.load()
    assert row(rec, "x")["duration_ns"] == 20
    assert not warnings_of(rec)


@pytest.mark.parametrize("calls", [1, 2, 3, 100, 101, 2000])
def test_percentiles_are_within_their_stated_error(calls):
    generator, file = random.Random(calls), File()
    durations = [int(generator.lognormvariate(9, 3)) for _ in range(calls)]
    threads = file.thread(), file.thread()
    for at, duration in enumerate(durations):
        thread = threads[at % 2]
        thread.call("x", thread.now + 5, thread.now + 5 + duration)
    rec = file.load()
    node, error = flat(rec)["x"], rec.report().as_dict()["percentile_error"]
    assert error < 0.01
    assert figures(node, "calls", "total_ns", "max_ns") == (calls, sum(durations), max(durations))
    for percent in (50, 99):
        exact = sorted(durations)[math.ceil(calls * percent / 100) - 1]
        assert node[f"p{percent}_ns"] == pytest.approx(exact, rel=error)


def test_a_counter_that_some_threads_lack_is_estimated_or_missing_and_never_zero():
    file = File()
    counting, blind = file.thread(), file.thread()
    blind.words += long(65, 3, 0)
    counting.begin("both", 0)
    counting.count(1, 10)
    counting.end(5)
    blind.call("both", 10, 15)
    blind.call("blind", 20, 25)
    rec = file.load()
    assert rec.calls()["page-faults"].to_pylist() == [10, None, None]
    both, alone = (flat(rec)[name]["counters"]["page-faults"] for name in ("both", "blind"))
    assert figures(both, "value", "status") == (20, "estimated")
    assert figures(alone, "value", "status") == (None, "missing")
    assert "1 of 2 calls" in both["reason"]
    text = str(rec.report())
    assert "~20" in text
    assert "Not counted in blind" in text
