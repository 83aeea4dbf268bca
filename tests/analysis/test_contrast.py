"""The search for the lines that hold the gap, on simulated samples of known calls."""

import random

import numpy as np
import pytest

from perfzone.analysis.lines.contrast import contrast
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame, Holder, State

MS = 1e6
LIBRARY = "/venv/lib/python3.11/site-packages/lib/core.py"


def at(*places, waiting=None, on=None, holder=None):
    """A state under `main`. A place is a Frame, or "function:line" in the user's file."""
    frames = [Frame("/app.py", 1, "main")]
    for place in places:
        if isinstance(place, str):
            function, line = place.split(":")
            place = Frame("/app.py", int(line), function)
        frames.append(place)
    return State(tuple(frames), waiting, on, holder)


USUAL = [(at("handle:10"), 0.3), (at("handle:11", "parse:30"), 0.5), (at("handle:12"), 0.2)]


def sample(calls, rng, period_ms):
    """Each call is a list of states with their milliseconds. The calls follow one another."""
    numbers, pieces = {}, []
    until_tick_ms = rng.uniform(0, period_ms)
    for span, call in enumerate(calls):
        for state, ms in call:
            until_tick_ms -= ms
            while until_tick_ms < 0:
                pieces.append((span, numbers.setdefault(state, len(numbers))))
                until_tick_ms += rng.uniform(0.5, 1.5) * period_ms
    spans, states = np.array(pieces, np.int64).reshape(-1, 2).T
    return SampledSpans(
        durations_ns=np.array([sum(ms for _, ms in call) * MS for call in calls], np.int64),
        is_watched=np.ones(len(calls), bool),
        displaced_ns=np.zeros(len(calls), np.int64),
        span=spans,
        state=states,
        weight_ns=np.full(len(spans), int(period_ms * MS)),
        count=np.ones(len(spans), np.int64),
        states=list(numbers),
    )


def compare(slow_call, usual=USUAL, slow=20, typical=400, seed=1, period_ms=1):
    rng = random.Random(seed)
    calls = [slow_call(rng) for _ in range(slow)] + [usual] * typical
    return contrast(sample(calls, rng, period_ms), np.arange(len(calls)) < slow)


def places(found):
    return [(line.function, line.line, line.waiting) for line in found.lines]


@pytest.mark.parametrize("extra_ms", [1, 7])
def test_a_new_line_is_named_with_its_time(extra_ms):
    found = compare(lambda _: [*USUAL, (at("handle:13", "export:88"), extra_ms)], slow=100)
    (line,) = found.lines
    assert [frame.function for frame in line.stack] == ["main", "handle", "export"]
    assert (line.file, line.line, line.waiting) == ("/app.py", 88, None)
    assert line.extra_ns == pytest.approx(extra_ms * MS, rel=0.15)
    assert line.effect == pytest.approx(1, abs=0.15)
    assert line.samples == pytest.approx(100 * extra_ms, rel=0.15)


def test_calls_in_step_with_the_sampler_do_not_blame_the_line_that_it_keeps_seeing():
    # A quarter more time cannot give a line of a fifth nearly all of a call.
    assert places(compare(lambda _: [(at("handle:12"), 1.25)])) == []
    assert places(compare(lambda _: [(at("handle:12"), 8)])) == [("handle", 12, None)]


def test_a_line_that_every_call_runs_is_named_if_it_alone_grows():
    found = compare(lambda _: [*USUAL, (at("handle:10"), 2)])
    assert places(found) == [("handle", 10, None)]


def paused(rng):
    (state,) = rng.choices(*zip(*USUAL, strict=True))
    return [*USUAL, (state, rng.uniform(1, 20))]


def stretched(rng):
    factor = rng.uniform(1.3, 3)
    return [(state, ms * factor) for state, ms in USUAL]


def unevenly_stretched(rng):
    return [
        (state, ms * 1.3 * factor) for (state, ms), factor in zip(USUAL, (1, 1.7, 1), strict=True)
    ]


def preempted(rng):
    *usual, (state, ms) = paused(rng)
    return [*usual, (state._replace(waiting="cpu"), ms)]


@pytest.mark.parametrize("noise", [paused, stretched, unevenly_stretched, preempted])
def test_the_machines_noise_is_seldom_blamed_on_a_line(noise):
    blamed = [seed for seed in range(100) if compare(noise, typical=200, seed=seed).lines]
    assert len(blamed) <= 2


def test_the_only_line_of_a_call_is_named_if_it_grows_beyond_noise():
    only = at("handle:10")
    assert places(compare(lambda _: [(only, 9)], [(only, 1)])) == [("handle", 10, None)]
    assert places(compare(lambda _: [(only, 2.5)], [(only, 1)])) == []


def test_a_wait_that_only_doubles_is_named_with_what_it_was_on():
    query = at("handle:10", Frame(LIBRARY, 7, "recv"), waiting="socket", on="127.0.0.1:5432")
    (line,) = compare(lambda _: [(query, 20)], [(query, 10)]).lines
    assert (line.function, line.waiting, line.on) == ("recv", "socket", "127.0.0.1:5432")
    assert line.evidence.startswith(
        "About 10ms of the extra time is at /app.py:10 in handle, inside lib/core.py:7 in recv, "
        "waiting on a socket to 127.0.0.1:5432 ("
    )


def test_a_function_is_found_under_recursion_and_many_callers():
    def slow_call(rng):
        paths = ([f"walk:{rng.randrange(40, 44)}" for _ in range(depth)] for depth in range(1, 9))
        return [*USUAL, *((at("handle:11", *path, "lookup:70"), 1) for path in paths)]

    assert places(compare(slow_call)) == [("lookup", 70, None)]


def test_the_search_stops_where_the_time_scatters():
    def slow_call(_):
        return [*USUAL, *((at("handle:13", f"module_{n}:{n + 1}"), 0.5) for n in range(20))]

    assert places(compare(slow_call)) == [("handle", 13, None)]


def test_a_function_whose_lines_share_the_time_is_said_to():
    lines = [(at("handle:13", f"export:{80 + n}"), 3 if n == 2 else 1) for n in range(10)]
    (line,) = compare(lambda _: [*USUAL, *lines]).lines
    assert (line.line, line.is_spread) == (82, True)
    assert "at /app.py:82 in export and elsewhere in that function" in line.evidence


def test_the_time_for_which_a_line_is_preempted_is_not_its_own():
    export = at("handle:13")
    found = compare(lambda _: [*USUAL, (export, 6), (export._replace(waiting="cpu"), 4)])
    assert [(line.waiting, round(line.extra_ns / MS)) for line in found.lines] == [(None, 6)]


def test_a_line_that_gives_up_its_cpu_is_named():
    found = compare(lambda _: [*USUAL, (at("handle:13", waiting="cpu"), 4)])
    assert places(found) == [("handle", 13, "cpu")]


def test_two_causes_are_both_named_with_the_stronger_first():
    sleep = at("handle:14", waiting="sleep")
    found = compare(lambda _: [*USUAL, (sleep, 3), (at("handle:13"), 7)])
    assert places(found) == [("handle", 13, None), ("handle", 14, "sleep")]


def test_one_freak_call_does_not_decide_the_order():
    freaks = iter([[(at("handle:20", f"load:{n}"), 100) for n in (1, 2, 3)]])
    found = compare(lambda _: [*USUAL, *next(freaks, [(at("handle:13"), 5)])])
    assert places(found)[0] == ("handle", 13, None)


def test_one_freak_call_s_sleep_is_not_given_as_the_other_calls_wait():
    usual = [*USUAL, (at("handle:13", waiting="socket"), 8)]
    freak = [*USUAL, (at("handle:13", waiting="sleep"), 2000)]
    calls = iter([freak, *[usual] * 19])
    extras_ns = {line.waiting: line.extra_ns for line in compare(lambda _: next(calls)).lines}
    assert extras_ns["socket"] == pytest.approx(8 * MS, rel=0.2)


def test_a_wait_for_the_gil_is_one_finding_wherever_it_falls():
    hog = Holder("hog", at("crunch:50").stack)

    def slow_call(rng):
        *usual, (state, ms) = paused(rng)
        return [*usual, (state._replace(waiting="gil", holder=hog), ms)]

    (line,) = compare(slow_call).lines
    assert (line.waiting, line.holder) == ("gil", hog)
    assert "waiting for the GIL, which thread hog held at /app.py:50 in crunch" in line.evidence


@pytest.mark.parametrize(("held_ms", "is_named"), [(7, True), (2, False)])
def test_a_holder_is_named_only_if_it_was_seen_for_much_of_the_wait(held_ms, is_named):
    wait, writer = at("handle:13", waiting="lock"), Holder("writer", at("save:60").stack)
    held = wait._replace(holder=writer)
    (line,) = compare(lambda _: [*USUAL, (held, held_ms), (wait, 9 - held_ms)]).lines
    assert line.holder == (writer if is_named else None)


def test_native_frames_follow_the_python_line():
    deflate = Frame("/usr/lib/libz.so.1", None, "deflate", is_native=True)
    found = compare(lambda _: [*USUAL, (at("handle:13"), 2), (at("handle:13", deflate), 5)])
    (line,) = found.lines
    assert (line.line, line.stack[-1]) == (13, deflate)
    assert "at /app.py:13 in handle, mostly in deflate (libz.so.1)" in line.evidence


def test_a_single_slow_call_is_enough_if_it_waits():
    found = compare(lambda _: [*USUAL, (at("handle:14", waiting="file"), 40)], slow=1, typical=3)
    assert places(found) == [("handle", 14, "file")]


@pytest.mark.parametrize("waiting", [None, "sleep"])
def test_one_very_slow_call_among_ordinary_ones_has_its_line(waiting):
    freaks = iter([[(at("handle:10", waiting=waiting), 300)]])
    (line,) = compare(lambda _: [*USUAL, *next(freaks, [(at("handle:12"), 0.1)])], slow=10).lines
    assert (line.line, line.waiting) == (10, waiting)
    assert line.evidence.endswith("samples, from only 1 call).")


def test_one_very_slow_call_does_not_hide_that_the_others_were_at_its_line_too():
    lengths_ms = iter([2000])
    (line,) = compare(lambda _: [*USUAL, (at("handle:9"), next(lengths_ms, 25))], slow=10).lines
    assert (line.line, line.only_in_calls) == (9, None)


def test_a_few_samples_of_one_long_call_are_not_given_the_whole_gap():
    """A history keeps few samples of each call. The nearly slow calls have more at that line."""
    long_wait = at("handle:9", waiting="socket")
    slow = [[(long_wait, 85)], *[[(at("handle:12"), 6)]] * 40]
    calls = [*slow, *[[(long_wait, 5.5)]] * 400, *[[(at("handle:12"), 5)]] * 2000]
    numbers = np.arange(len(calls))
    found = contrast(
        sample(calls, random.Random(1), period_ms=20),
        numbers < len(slow),
        is_nearly_slow=numbers < len(slow) + 400,
    )
    assert not found.lines


def test_a_wait_in_a_library_names_the_function_that_the_user_called():
    library = "/usr/lib/python3.11"
    frames = [
        Frame(f"{library}/subprocess.py", 550, "run"),
        Frame(f"{library}/selectors.py", 415, "select"),
        Frame(f"{library}/lib-dynload/select.cpython-311.so", None, "poll_poll", is_native=True),
        Frame("/lib/libc.so.6", None, "poll", is_native=True),
    ]
    (line,) = compare(lambda _: [*USUAL, (at("handle:13", *frames, waiting="poll"), 9)]).lines
    assert (
        "at /app.py:13 in handle, through subprocess.run, inside selectors.py:415 in select, "
        "waiting in a poll ("
    ) in line.evidence


@pytest.mark.parametrize("waiting", [None, "sleep"])
def test_a_line_is_named_though_the_typical_calls_are_too_short_for_any_sample(waiting):
    found = compare(lambda _: [(at("handle:14", waiting=waiting), 5)], [(at("handle:10"), 1e-6)])
    assert places(found) == [("handle", 14, waiting)]


def test_the_zones_own_function_is_not_named_for_what_its_first_line_leaves():
    found = compare(lambda _: [(state, 20 * ms) for state, ms in USUAL])
    assert places(found) == [("parse", 30, None), ("handle", 10, None), ("handle", 12, None)]


def test_too_few_samples_are_admitted_with_the_rate_that_would_do():
    found = compare(lambda _: [*USUAL, (at("handle:13"), 1)], slow=10, period_ms=10)
    assert not found.lines
    assert "too few to name a line. Record for 30 times as long, or with --stacks 3000." in (
        found.shortage
    )
    assert compare(lambda _: [*USUAL, (at("handle:13"), 1)], slow=10, period_ms=0.5).lines
