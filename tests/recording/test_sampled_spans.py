"""Joining stack samples to calls and threads, on files with known answers."""

import collections

import handmade
import numpy as np
import pytest
from handmade import AWAITS, UNSEEN, YIELDS
from handmade_stacks import MS, Samples, tid_of
from hypothesis import given
from hypothesis import strategies as st

from perfzone.recording.directory import ignore_progress
from perfzone.recording.rows import Rows
from perfzone.recording.sample_runs import find_pieces
from perfzone.recording.sampled_spans import (
    all_samples,
    samples_of_calls,
    samples_of_threads,
)
from perfzone.recording.stacks import read_stacks

# The numbers of coroutines are odd, and those of greenlets are even.
TASK, OTHER_TASK = 11, 21
GREENLET, OTHER_GREENLET = 10, 20

LOOP = ["app.py:1 main", "loop.py:2 run"]
READING = ["app.py:5 handle", "/lib/asyncio/streams.py:9 StreamReader._wait_for_data"]
EVENT = ["app.py:5 handle", "/lib/asyncio/locks.py:9 Event.wait"]
HOG = [*LOOP, "app.py:30 hog"]


def at(function):
    return [f"app.py:1 {function}"]


@pytest.fixture
def file():
    return handmade.File()


@pytest.fixture
def thread(file):
    return file.thread()


@pytest.fixture
def samples(file):
    return Samples(file)


def join(samples):
    source = samples.source()
    rows = Rows(source, None, ignore_progress)
    return samples_of_calls(read_stacks(source)[0], source, rows, np.arange(len(rows)))


def innermost(state):
    return state.stack[-1].function


def milliseconds(sampled, key=innermost):
    """For each span, its sampled time by that key of the state, or None if it is not watched."""
    totals = [collections.Counter() for _ in sampled.is_watched]
    for span, state, weight_ns in zip(sampled.span, sampled.state, sampled.weight_ns, strict=True):
        totals[span][key(sampled.states[state])] += weight_ns / MS
    assert not any(totals[span] for span in np.flatnonzero(~sampled.is_watched))
    return [dict(total) if sampled.is_watched[span] else None for span, total in enumerate(totals)]


def test_a_call_has_its_threads_samples_and_those_of_the_calls_inside_it(file, thread, samples):
    other = file.thread()
    thread.begin("outer", 2 * MS)
    thread.call("inner", 4 * MS, 7 * MS)
    thread.end(10 * MS)
    samples.fill(thread, 0, 5 * MS, at("first"))
    samples.fill(thread, 5 * MS, 15 * MS, at("second"), displaced_ns=1000)
    samples.fill(other, 0, 15 * MS, at("elsewhere"))
    sampled = join(samples)
    assert milliseconds(sampled) == [{"first": 3, "second": 5}, {"first": 1, "second": 2}]
    assert sampled.count.tolist() == [3, 5, 1, 2]
    assert sampled.displaced_ns.tolist() == [500, 200]
    assert sampled.durations_ns.tolist() == [8 * MS, 3 * MS]
    assert (sampled.from_ns / MS).tolist() == [2.5, 5.5, 4.5, 5.5]
    assert (sampled.to_ns / MS).tolist() == [4.5, 9.5, 4.5, 6.5]


def test_calls_that_are_shorter_than_the_period_share_the_samples(thread, samples):
    for start_ns in range(0, 2 * MS, MS // 4):
        thread.call("short", start_ns, start_ns + MS // 4)
    samples.fill(thread, 0, 2 * MS, at("work"))
    assert milliseconds(join(samples)) == [{}, {}, {"work": 1}, {}] * 2


def test_a_call_is_not_watched_if_it_is_unfinished_or_the_sampler_missed_some(thread, samples):
    thread.call("early", 0, 4 * MS)
    thread.call("covered", 4 * MS, 6 * MS)
    thread.begin("unfinished", 6 * MS)
    samples.skip(2 * MS)
    samples.fill(thread, 2 * MS, 9 * MS, at("work"))
    assert milliseconds(join(samples)) == [None, {"work": 2}, None]


def test_a_generator_has_no_samples_from_while_it_had_yielded(file, thread, samples):
    other = file.thread()
    thread.begin("generator", 0)
    other.resume(thread.suspend(YIELDS, 2 * MS), 5 * MS)
    other.end(8 * MS)
    samples.fill(thread, 0, 2 * MS, at("first_step"))
    samples.fill(thread, 2 * MS, 8 * MS, at("consumer"))
    samples.fill(other, 0, 5 * MS, at("consumer"))
    samples.fill(other, 5 * MS, 8 * MS, at("second_step"))
    assert milliseconds(join(samples)) == [{"first_step": 2, "second_step": 3}]


@pytest.mark.parametrize("are_steps_seen", [True, False])
def test_a_coroutine_has_its_own_tasks_samples_without_the_loop(thread, samples, are_steps_seen):
    thread.begin("around", 0)
    thread.sampled_task(TASK)
    thread.begin("request", 0)
    call = thread.suspend(AWAITS, 2 * MS) if are_steps_seen else thread.suspend(UNSEEN, 4 * MS)
    thread.sampled_task(OTHER_TASK)
    thread.call("other", 4 * MS, 6 * MS)
    thread.sampled_task(TASK)
    thread.resume(call, 6 * MS if are_steps_seen else 7 * MS)
    thread.end(7 * MS)
    thread.sampled_task(0)
    thread.end(7 * MS)
    for from_ms, to_ms, function, task in [
        (0, 2, "a", TASK),
        (2, 6, "b", OTHER_TASK),
        (6, 7, "a", TASK),
    ]:
        samples.fill(thread, from_ms * MS, to_ms * MS, LOOP + at(function), task=task, loop_depth=2)
    samples.fill(thread, 2 * MS, 6 * MS, at("a") + at("sleep"), "await", task=TASK)
    samples.fill(thread, 0, 2 * MS, at("b") + at("sleep"), "await", task=OTHER_TASK)

    def path(state):
        return " ".join(frame.function for frame in state.stack)

    assert milliseconds(join(samples), path) == [
        {"main run a": 3, "main run b": 4},
        {"a": 3, "a sleep": 4},
        {"b": 2},
    ]


@pytest.mark.parametrize("is_main", [True, False])
def test_only_the_main_greenlet_has_the_samples_of_coroutines(thread, samples, is_main):
    thread.sampled_task(GREENLET, is_main)
    thread.begin("request", 0)
    thread.resume(thread.suspend(UNSEEN, 9 * MS), 9 * MS)
    thread.end(9 * MS)
    samples.fill(thread, 0, 2 * MS, at("own"), task=GREENLET)
    samples.fill(thread, 2 * MS, 5 * MS, at("other"), task=OTHER_GREENLET)
    samples.fill(thread, 2 * MS, 5 * MS, at("switched"), "await", task=GREENLET)
    samples.fill(thread, 5 * MS, 9 * MS, at("coroutine"), task=TASK)
    expected = {"own": 2, "switched": 3, **({"coroutine": 4} if is_main else {})}
    assert milliseconds(join(samples)) == [expected]


def test_a_call_is_not_watched_if_its_own_samples_cannot_be_told_from_others(thread, samples):
    thread.begin("with no task", 0)
    thread.resume(thread.suspend(AWAITS, MS), 2 * MS)
    thread.end(3 * MS)
    thread.sampled_task(TASK)
    for start_ns, may_yield in [(3 * MS, True), (6 * MS, False)]:
        thread.begin("unwatched", start_ns)
        thread.unwatched(may_yield)
        thread.end(start_ns + 3 * MS)
    samples.fill(thread, 0, 9 * MS, at("work"), task=TASK)
    assert milliseconds(join(samples)) == [None, None, {"work": 3}]


@pytest.mark.parametrize("are_steps_seen", [True, False])
@pytest.mark.parametrize(
    ("stack", "stretches", "held_ms"),
    [
        pytest.param(READING, [2, -30, 1], 30, id="input that came during one long step"),
        pytest.param(READING, [50, -10, 1], 0, id="slow input"),
        pytest.param(READING, [1, -9, 1, -9, 1, -9, 1, -9], 0, id="slow input on a busy loop"),
        pytest.param(READING, [1, -40, 16], 0, id="input that came after the step"),
        pytest.param(EVENT, [1, -80, 1, -3, 1], 81, id="a signal, and then short steps"),
        pytest.param(READING, [1, -2], 0, id="a short step"),
        pytest.param(at("await_child"), [2, -30, 1], 0, id="a child, whose step it may be"),
    ],
)
def test_a_step_that_may_have_held_the_loop(
    thread, samples, stack, stretches, held_ms, are_steps_seen
):
    """A stretch is so many milliseconds of one wait. It is negative if one step took all of it."""
    now_ns = 0
    for length_ms in stretches:
        start_ns, now_ns = now_ns, now_ns + abs(length_ms) * MS
        holder = (0, HOG) if length_ms < 0 else None
        samples.fill(thread, start_ns, now_ns, stack, "await", task=TASK, holder=holder)
    thread.sampled_task(TASK)
    thread.begin("request", 0)
    call = thread.suspend(AWAITS, 0) if are_steps_seen else thread.suspend(UNSEEN, 10 * MS % now_ns)
    thread.resume(call, now_ns)
    thread.end(now_ns)

    (found,) = milliseconds(join(samples), lambda state: state.holder and innermost(state.holder))
    assert found.pop("hog", 0) == held_ms
    assert found == {None: now_ns / MS - held_ms}


@pytest.mark.parametrize(
    ("asleep_ms", "ready_ms", "expected"),
    [(10, 5, {None: 10, "Loop": 5}), (900, 30, {None: 900, "Loop": 30}), (45, 5, {None: 50})],
)
def test_a_ready_task_has_a_holder_unless_it_was_barely_late(
    file, samples, asleep_ms, ready_ms, expected
):
    due_ns, end_ns = asleep_ms * MS, (asleep_ms + ready_ms) * MS
    thread = file.thread(name="Loop")
    thread.sampled_task(TASK)
    thread.begin("request", 0)
    thread.resume(thread.suspend(AWAITS, 0), end_ns)
    thread.end(end_ns)
    samples.name(thread, "python")
    samples.fill(thread, 0, due_ns, at("sleep"), "await", task=TASK)
    samples.fill(thread, due_ns, end_ns, at("sleep"), "await", task=TASK, holder=(thread, HOG))
    found = milliseconds(join(samples), lambda state: state.holder and state.holder.thread)
    assert found == [expected]


@pytest.mark.parametrize("wait", ["cpu", "gil"])
def test_a_ready_task_waits_for_what_its_loop_does(file, thread, samples, wait):
    other = file.thread()
    thread.sampled_task(TASK)
    for start_ns in (0, 20 * MS, 40 * MS):
        thread.begin("request", start_ns)
        thread.resume(thread.suspend(AWAITS, start_ns), start_ns + 20 * MS)
        thread.end(start_ns + 20 * MS)
    ready = (other, HOG) if wait == "gil" else (thread, LOOP)
    samples.fill(thread, 0, 20 * MS, at("sleep"), "await", wait, task=TASK, holder=ready)
    samples.fill(thread, 20 * MS, 45 * MS, READING, "await", wait, task=TASK, holder=(0, LOOP))
    samples.fill(thread, 45 * MS, 60 * MS, READING, "await", task=TASK)

    def describe(state):
        return state.waiting, state.on, state.holder and innermost(state.holder)

    assert milliseconds(join(samples), describe) == [
        {(wait, None, "hog" if wait == "gil" else None): 20},
        {(wait, None, None): 20},
        {("await", None, None): 20},
    ]


def test_a_threads_samples_are_of_all_its_tasks_but_not_of_those_suspended(file, thread, samples):
    other = file.thread()
    samples.fill(thread, 0, 4 * MS, HOG, task=TASK, loop_depth=2)
    samples.fill(thread, 0, 4 * MS, READING, "await", task=OTHER_TASK)
    samples.fill(other, 0, 3 * MS, at("elsewhere"))
    (stacks,), _ = read_stacks(samples.source())

    def outermost(state):
        return state.stack[0].function

    spans = [(stacks, tid_of(other), 0, MS), (stacks, tid_of(thread), MS, 3 * MS)]
    assert milliseconds(samples_of_threads([stacks], spans), outermost) == [
        {"elsewhere": 1},
        {"main": 2},
    ]
    assert set(all_samples([stacks]).tid) == {tid_of(thread), tid_of(other)}
    assert milliseconds(all_samples([stacks]), outermost) == [{"main": 4}, {"elsewhere": 3}]
    assert all_samples([stacks]).durations_ns.tolist() == [4 * MS, 3 * MS]


def test_nothing_to_join(thread, samples):
    thread.call("request", 0, MS)
    assert milliseconds(join(samples)) == [{}]
    assert milliseconds(all_samples([])) == milliseconds(samples_of_threads([], [])) == []


KEYS = st.integers(1, 3)


@given(
    runs=st.lists(st.tuples(KEYS, st.integers(1, 4), st.integers(1, 5))),
    spans=st.lists(st.tuples(KEYS, st.integers(0, 60), st.integers(0, 30))),
)
def test_each_span_gets_the_samples_that_were_taken_in_it(runs, spans):
    fields = "from_ns", "span_ns", "weight_ns", "displaced_ns", "count", "tid"
    records, ticks, now = [], [], collections.Counter()
    for key, count, period in runs:
        records.append((now[key], (count - 1) * period, count * 7, 0, count, key))
        ticks += [(key, now[key] + period * tick) for tick in range(count)]
        now[key] += count * period
    samples = np.array(sorted(records), [(field, np.int64) for field in fields])
    keys, starts, lengths = np.array(spans, np.int64).reshape(-1, 3).T

    pieces = find_pieces(samples, samples["tid"], keys, starts, starts + lengths)
    assert np.bincount(pieces.span, pieces.samples["weight_ns"], len(spans)).tolist() == [
        7 * sum(key == wanted and start <= time < start + length for key, time in ticks)
        for wanted, start, length in spans
    ]
