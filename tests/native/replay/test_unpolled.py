"""Replay of the spans in which a thread without perf events did not read its counters."""

import random

import pytest
from handmade import AWAITS, File
from helpers import EVENTS, flat, row, rows

TASK_CLOCK, FAULTS, SWITCHES = range(3)
ALL = (TASK_CLOCK, FAULTS, SWITCHES)


def faults(recording):
    return {call["name"]: call["page-faults"] for call in rows(recording)}


def file_with_a_span(*found):
    file = File()
    thread = file.thread()
    thread.begin("throughout", 0)
    thread.call("before", 10, 20)
    thread.begin("ends in it", 30)
    thread.unpolled(*ALL)
    thread.end(40)
    thread.call("inside", 50, 60)
    thread.begin("begins in it", 70)
    thread.polled(*found)
    if FAULTS in found:
        thread.count(FAULTS, 3)
    thread.call("after", 80, 90)
    thread.end(100)
    thread.end(110)
    return file


def test_a_span_in_which_nothing_moved_leaves_every_call_exact():
    recording = file_with_a_span().load()
    assert set(faults(recording).values()) == {0}
    assert all(call["task-clock"] == call["duration_ns"] for call in rows(recording))


def test_only_the_calls_that_begin_or_end_in_a_span_lack_what_moved():
    recording = file_with_a_span(FAULTS).load()
    assert faults(recording) == {
        "throughout": 3,
        "before": 0,
        "ends in it": None,
        "inside": None,
        "begins in it": None,
        "after": 0,
    }
    assert {call["context-switches"] for call in rows(recording)} == {0}


def test_a_span_that_never_ends_costs_its_calls_what_was_at_risk():
    file = File()
    thread = file.thread()
    thread.call("before", 10, 20)
    thread.unpolled(FAULTS)
    thread.call("inside", 30, 40)
    recording = file.load()
    assert [row(recording, "inside")[event] for event in EVENTS] == [10, None, 0]
    assert row(recording, "before")["page-faults"] == 0


def test_a_total_of_nothing_is_missing_if_some_calls_were_passed_over():
    file = File()
    thread = file.thread(sources="getrusage")
    thread.call("x", 10, 20)
    thread.unpolled(*ALL)
    thread.call("x", 30, 40)
    thread.polled(FAULTS)
    thread.count(FAULTS, 1)
    counter = flat(file.load())["x"]["counters"]["page-faults"]
    assert (counter["value"], counter["status"]) == (None, "missing")
    assert "-e page-faults" in counter["reason"]


@pytest.mark.parametrize("seed", range(10))
def test_whatever_count_a_call_has_is_its_true_one(seed):
    """A model of the recorder makes random calls and steps, and knows where each fault fell."""
    chance = random.Random(seed)
    file = File()
    thread = file.thread()
    truth, suspended = {}, []
    unwritten, in_span = 0, False
    for ns in range(1, 1500):
        if chance.random() < 0.1:
            unwritten += 1
            for call in thread.stack:
                truth[call["id"]] += 1
        if chance.random() < 0.6:
            if not in_span:
                thread.unpolled(*ALL)
            in_span = True
        else:
            if in_span:
                thread.polled(*[FAULTS] * bool(unwritten))
            thread.count(FAULTS, unwritten)
            unwritten, in_span = 0, False

        step = chance.choice(["begin", "begin", "end", "end", "suspend", "resume"])
        if step == "begin":
            thread.begin("x", ns)
            truth[thread.stack[-1]["id"]] = 0
        elif step == "end" and thread.stack:
            thread.end(ns)
        elif step == "suspend" and thread.stack:
            suspended.append(thread.suspend(AWAITS, ns))
        elif step == "resume" and suspended:
            thread.resume(suspended.pop(chance.randrange(len(suspended))), ns)

    counted = {call["call_id"]: call["page-faults"] for call in rows(file.load())}
    known = {id_: count for id_, count in counted.items() if count is not None}
    assert known == {id_: truth[id_] for id_ in known}
    assert len(known) > len(counted) / 3
    assert any(known.values())
