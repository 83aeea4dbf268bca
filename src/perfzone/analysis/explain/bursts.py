"""Finds and words bursts: stretches of time in which most calls were slow."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.instants import instant
from perfzone._base.text import approx_duration
from perfzone._base.wall_times import wall_span
from perfzone.analysis.explain.coincidences import name_processes
from perfzone.analysis.explain.model import Pattern, Tail
from perfzone.analysis.explain.phrases import slow_ones
from perfzone.analysis.stats.significance import FAMILY_ALPHA, fisher_exact
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.stats.trends import densest_run
from perfzone.recording.labels import Identity

_MOST_BURSTS = 20
_FEWEST_CALLS = 5
_MOST_SHARE_OF_CALLS = 1 / 3  # Anything longer is a phase of the program.
_LEAST_FACTOR = 1.5  # between a burst's calls and those on either side of it
_LEAST_SHARE_OF_TAIL = 0.2  # of the slow calls' extra time, for all the bursts together
_ALPHA = FAMILY_ALPHA / 100


class Timeline(NamedTuple):
    """A sample of the calls, in any order."""

    starts_ns: NDArray[np.int64]  # from the start of the recording
    durations_ns: NDArray[np.float64]
    threads: NDArray[np.int64]
    # How many calls each stands for. That may depend on its duration, but not on its time.
    weights: NDArray[np.float64]
    # This is given if times are to be worded by the wall clock, as a service's are.
    wall_origin_ns: int | None


def find_burst(
    timeline: Timeline, tail: Tail, *, has_warm_up: bool
) -> tuple[Pattern | None, Indices]:
    """Looks among all the calls, and then among those of the thread with the most slow ones.

    While one thread is slow the others make more calls, and those would hide its burst. This also
    returns the worst burst's high calls.
    """
    order = np.argsort(timeline.starts_ns, kind="stable")
    sequences = [order]
    threads, slow_calls = np.unique(
        timeline.threads[timeline.durations_ns >= tail.from_ns], return_counts=True
    )
    if len(threads) and timeline.threads.min() != timeline.threads.max():
        sequences.append(order[timeline.threads[order] == threads[slow_calls.argmax()]])

    # The cap keeps one freak call from making a burst matter.
    extras_ns = np.minimum(timeline.durations_ns, tail.mean_ns) - tail.typical_ns
    extras_ns *= timeline.weights
    for sequence in sequences:
        bursts = [
            sequence[start:end]
            for start, end in _bursts(timeline.durations_ns[sequence], tail)
            if not (has_warm_up and start < _FEWEST_CALLS)
        ]
        extra_ns = sum(extras_ns[burst].sum() for burst in bursts)
        if bursts and extra_ns >= _LEAST_SHARE_OF_TAIL * tail.extra_ns * tail.calls:
            worst = max(bursts, key=lambda burst: extras_ns[burst].sum())
            calls = round(timeline.weights[worst].sum())
            pattern = Pattern("burst", calls, *_describe(bursts, worst, calls, timeline, tail))
            return pattern, worst[_is_high(timeline.durations_ns[worst], tail)]
    return None, order[:0]


def _is_high(durations_ns: NDArray[Any], tail: Tail) -> NDArray[np.bool_]:
    return durations_ns > min((tail.from_ns + tail.typical_ns) / 2, 2 * tail.typical_ns)


def _bursts(durations_ns: NDArray[Any], tail: Tail) -> Iterator[tuple[int, int]]:
    """The start and end of each, from a scan for the densest run of high calls that is left.

    Its p-value, by Fisher's exact test, is adjusted for every run that could have been chosen.
    """
    count = len(durations_ns)
    is_high = _is_high(durations_ns, tail)
    high_calls = int(np.count_nonzero(is_high))
    if high_calls < _FEWEST_CALLS:
        return
    # This lies between the density of high calls overall and that of an unbroken burst.
    least_density = math.sqrt(high_calls / count)
    is_left = is_high.copy()
    for _ in range(_MOST_BURSTS):
        start, end = densest_run(is_left, least_density)
        hits = int(np.count_nonzero(is_left[start:end]))
        p_value = fisher_exact(hits, high_calls, end - start, count)
        if hits < _FEWEST_CALLS or p_value * count * high_calls >= _ALPHA * hits:
            return
        is_left[start:end] = False
        if end - start <= _MOST_SHARE_OF_CALLS * count and _stands_out(durations_ns, start, end):
            yield start, end


def _stands_out(durations_ns: NDArray[Any], start: int, end: int) -> bool:
    """Whether the run is slower than the calls on both sides, unlike the end of a slow rise."""
    length = end - start
    sides = (durations_ns[max(start - length, 0) : start], durations_ns[end : end + length])
    inside_ns = np.quantile(durations_ns[start:end], 0.75)
    return all(inside_ns >= _LEAST_FACTOR * np.quantile(side, 0.75) for side in sides if len(side))


def _describe(
    bursts: list[Indices], worst: Indices, calls: int, timeline: Timeline, tail: Tail
) -> tuple[str, str]:
    """The summary and the proof."""
    starts_ns, durations_ns = timeline.starts_ns, timeline.durations_ns
    ends = worst[[0, -1]]
    if timeline.wall_origin_ns is None:
        span = " to ".join(instant(int(starts_ns[end]), int(durations_ns[end])) for end in ends)
    else:
        span = wall_span(*(timeline.wall_origin_ns + ns for ns in starts_ns[ends].tolist()))
    mean = approx_duration(np.average(durations_ns[worst], weights=timeline.weights[worst]))
    words = f"{span}, {calls:,} {tail.noun}s took {mean} on average."
    is_slow = durations_ns >= tail.from_ns
    share = sum(is_slow[burst].sum() for burst in bursts) / max(is_slow.sum(), 1)
    subject = slow_ones(share, tail.noun)
    if len(bursts) == 1:
        return f"{subject} come in one burst.", f"From {words}"
    how_many = f"at least {len(bursts)}" if len(bursts) == _MOST_BURSTS else len(bursts)
    return f"{subject} come in {how_many} bursts.", f"In the worst, from {words}"


def with_circumstances(burst: Pattern, processes: Sequence[Identity]) -> Pattern:
    """Adds to its proof where it was, and what else happened then."""
    sentences = [burst.proof]
    if len(processes) > 1:
        sentences.append(f"It was in {name_processes(burst.processes, processes)}.")
    if burst.meanwhile:
        phrases = "; ".join(each.evidence for each in burst.meanwhile)
        sentences.append(f"Meanwhile, perhaps by chance, {phrases}.")
    return replace(burst, proof=" ".join(sentences))
