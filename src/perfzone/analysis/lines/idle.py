"""Tells the samples of threads that had nothing to do from those that cost the program time.

A pool's spare workers, a heartbeat, and a main thread that only joins the others are sampled as
often as the threads that work, and would outweigh them.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.lines.frames import python_part
from perfzone.analysis.lines.profile import Sampled
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import State

Mask = NDArray[np.bool_]  # has an entry for each piece

_ACTIVE = (None, "cpu", "gil", "file")
_PARKED_SHARE = 0.9  # A thread is parked if it waits in one place for this much of its time.
_LEAST_SHARE_EXPLAINED = 0.5  # of the time for which the longest thread was sampled


def find_idle(threads: SampledSpans) -> Mask:
    """`threads` has a span for each thread.

    A wait is idle if it is for another thread or process, whose own lines have the cause, or if a
    thread besides the main one is parked in it. But if the rest is too little to explain how long
    the program ran, then the program was held up by the parked threads, or else by its main one.
    """
    pids = np.array([each.pid for each in threads.stacks])
    is_main = threads.tid == pids[threads.process]
    has_children = len(threads.stacks) > 1
    is_for_others = np.array(
        [_waits_for_others(state, has_children) for state in threads.states], bool
    )[threads.state]
    is_idle: Mask = is_for_others | (_is_parked(threads) & ~is_main)

    least_ns = _LEAST_SHARE_EXPLAINED * threads.durations_ns.max(initial=0)
    for candidate in (is_idle, is_for_others):
        if threads.weight_ns[~candidate].sum() >= least_ns:
            return candidate
    is_idle[is_main] = False
    return is_idle


def total_by_state(spans: SampledSpans, pieces: Mask | None = None) -> dict[State, Sampled]:
    """The samples of those pieces, or of all."""
    at = slice(None) if pieces is None else pieces
    totals_ns = np.bincount(spans.state[at], spans.weight_ns[at])
    counts = np.bincount(spans.state[at], spans.count[at])
    return {
        spans.states[number]: Sampled(int(totals_ns[number]), int(counts[number]))
        for number in np.flatnonzero(totals_ns)
    }


def _waits_for_others(state: State, has_children: bool) -> bool:
    """A lock that no thread holds is a queue, a condition or a join."""
    if state.waiting == "lock":
        return state.holder is None
    return has_children and state.waiting in ("child", "pipe")


def _is_parked(threads: SampledSpans) -> Mask:
    places: dict[object, int] = {}
    place_of_state = np.array(
        [places.setdefault(python_part(each.stack), len(places)) for each in threads.states], int
    )
    is_waiting = np.array(
        [each.waiting not in _ACTIVE and not each.holder for each in threads.states], bool
    )[threads.state]
    keys = threads.span * len(places) + place_of_state[threads.state]
    _, group = np.unique(keys, return_inverse=True)
    waiting_ns = np.bincount(group, threads.weight_ns * is_waiting)[group]
    is_parked: Mask = is_waiting & (
        waiting_ns >= _PARKED_SHARE * threads.durations_ns[threads.span]
    )
    return is_parked
