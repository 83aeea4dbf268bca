"""Tells the samples of threads that had nothing to do from those that cost the program time.

A pool's spare workers, a heartbeat, and a main thread that only joins the others are sampled as
often as the threads that work, and would outweigh them.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.lines.frames import python_part
from perfzone.analysis.lines.profile import Sampled
from perfzone.recording.sampled_spans import SampledSpans, all_samples
from perfzone.recording.stacks import Stacks, State

Mask = NDArray[np.bool_]  # has an entry for each piece

_ACTIVE = (None, "cpu", "gil", "file")
_PARKED_SHARE = 0.9  # A thread is parked if it waits in one place for this much of its time.
_LEAST_SHARE_EXPLAINED = 0.5  # of the time for which the longest thread was sampled


class _Kind(NamedTuple):
    """What decides whether some samples are idle."""

    is_for_others: bool
    is_parked: bool  # and not in the main thread
    is_main: bool


_Totals = dict[State, Sampled]


def busy_and_idle(stacks: Sequence[Stacks]) -> tuple[_Totals, _Totals]:
    """The samples of all threads, which are read one process at a time.

    A wait is idle if it is for another thread or process, whose own lines have the cause, or if a
    thread besides the main one is parked in it. But if the rest is too little to explain how long
    the program ran, then the program was held up by the parked threads, or else by its main one.
    """
    totals: dict[State, dict[_Kind, Sampled]] = {}
    longest_ns = 0
    for of_process in stacks:
        threads = all_samples([of_process])
        of_process.forget()
        longest_ns = max(longest_ns, threads.durations_ns.max(initial=0))
        of_states = [totals.setdefault(state, {}) for state in threads.states]
        for kind, pieces in _kinds(threads, has_children=len(stacks) > 1):
            for number, sampled in _total_by_number(threads, pieces):
                of_states[number][kind] = sampled.plus(of_states[number].get(kind))

    def split(is_idle: Callable[[_Kind], bool]) -> tuple[_Totals, _Totals]:
        busy: _Totals = {}
        idle: _Totals = {}
        for state, by_kind in totals.items():
            for kind, sampled in by_kind.items():
                side = idle if is_idle(kind) else busy
                side[state] = sampled.plus(side.get(state))
        return busy, idle

    for is_idle in (_is_waiting_for_work, operator.attrgetter("is_for_others")):
        busy, idle = split(is_idle)
        if sum(each.ns for each in busy.values()) >= _LEAST_SHARE_EXPLAINED * longest_ns:
            return busy, idle
    return split(lambda kind: _is_waiting_for_work(kind) and not kind.is_main)


def _is_waiting_for_work(kind: _Kind) -> bool:
    return kind.is_for_others or kind.is_parked


def _kinds(threads: SampledSpans, *, has_children: bool) -> Iterator[tuple[_Kind, Mask]]:
    """`threads` has a span for each thread of one process."""
    is_main = threads.tid == threads.stacks[0].pid
    is_for_others = np.array(
        [_waits_for_others(state, has_children) for state in threads.states], bool
    )[threads.state]
    flags = np.array([is_for_others, _is_parked(threads) & ~is_main, is_main])
    for kind in itertools.product([False, True], repeat=len(flags)):
        yield _Kind(*kind), np.all(np.equal(flags.T, kind), axis=1)


def total_by_state(spans: SampledSpans) -> _Totals:
    return {spans.states[number]: each for number, each in _total_by_number(spans, slice(None))}


def _total_by_number(spans: SampledSpans, pieces: Mask | slice) -> Iterator[tuple[int, Sampled]]:
    totals_ns = np.bincount(spans.state[pieces], spans.weight_ns[pieces])
    counts = np.bincount(spans.state[pieces], spans.count[pieces])
    for number in np.flatnonzero(totals_ns).tolist():
        yield number, Sampled(int(totals_ns[number]), int(counts[number]))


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
