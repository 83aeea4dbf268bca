"""Patterns in a zone's durations: warm-up, drift, a period, and two modes."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import about, ordinal
from perfzone.analysis.explain.model import Pattern, Tail
from perfzone.analysis.explain.tail import random_subset
from perfzone.analysis.stats.significance import RISK, chance_of_at_least

_MOST_CALLS = 100_000  # that any one search looks at
_BLOCKS, _LEAST_DRIFT = 10, 1.3


def find_patterns(sequence: NDArray[Any], some: NDArray[Any], tail: Tail) -> Iterator[Pattern]:
    """`sequence` is one thread's durations in their order, and `some` a fair sample of all."""
    warm_up = _warm_up(sequence)
    rest = sequence[int(warm_up.value) if warm_up else 0 :]
    yield from filter(None, [warm_up, _drift(rest), _period(rest, tail), _modes(some)])


def _warm_up(sequence: NDArray[Any]) -> Pattern | None:
    """The start in which slow calls most outnumber the others."""
    later = sequence[len(sequence) // 4 :]
    later = later[random_subset(len(later), _MOST_CALLS)]
    if len(later) < 10:
        return None
    usual, limit = np.median(later), max(np.quantile(later, 0.9), 1.5 * np.median(later))
    lead = np.cumsum(np.where(sequence[: len(sequence) // 4] > limit, 1, -1))
    calls = int(lead.argmax()) + 1 if len(lead) else 0
    if not calls or lead[calls - 1] <= 0 or calls == len(lead):
        return None
    first = np.median(sequence[:calls])
    if calls < 3 and not (first > 3 * usual and np.mean(later >= first) < RISK / 10):
        return None
    which = "The first call took" if calls == 1 else f"The first {calls:,} calls took about"
    return Pattern(
        "warm-up", calls, f"Warm-up: {which.lower()} {about(first)}, against {about(usual)} later."
    )


def _drift(sequence: NDArray[Any]) -> Pattern | None:
    if len(sequence) < 5 * _BLOCKS:
        return None
    some = sequence[random_subset(len(sequence), _MOST_CALLS)]
    medians = np.array([np.median(block) for block in np.array_split(some, _BLOCKS)])
    factor = float(medians[-1] / medians[0]) if medians[0] and medians[-1] else 1.0
    steps = np.sign(medians[None, :] - medians[:, None])[np.triu_indices(_BLOCKS, 1)]
    if max(factor, 1 / factor) < _LEAST_DRIFT or steps.mean() * np.sign(factor - 1) < 0.8:
        return None
    way = "slower" if factor > 1 else "faster"
    words = f"Drift: calls get steadily {way}, from {about(medians[0])} to {about(medians[-1])}."
    return Pattern("drift", factor, words)


def _period(sequence: NDArray[Any], tail: Tail) -> Pattern | None:
    """The slow calls' places are mostly the same modulo the period, which divides their gaps."""
    slow = np.flatnonzero(sequence >= tail.from_ns)[:2000]
    if len(slow) < 4 or len(slow) > len(sequence) / 2:
        return None
    gaps = [gap for gap, _ in collections.Counter(np.diff(slow).tolist()).most_common(20)]
    periods = {
        int(divisor)
        for gap in gaps
        for divisor in np.flatnonzero(gap % np.arange(1, gap + 1) == 0) + 1
    }
    span, found = int(slow[-1]) + 1, []
    for period in sorted(periods - {1}):
        phase, hits = collections.Counter((slow % period).tolist()).most_common(1)[0]
        chance = chance_of_at_least(hits, len(slow), len(range(phase, span, period)), span)
        if hits >= max(4, 0.3 * len(slow)) and chance * period * len(periods) < RISK / 100:
            found.append((hits, period, phase))
    most = max(found, default=(0,))[0]
    for hits, period, phase in sorted(found, key=lambda each: -each[1]):
        median = np.median(sequence[phase::period][:_MOST_CALLS])
        if hits >= 0.9 * most and median > 1.2 * tail.typical_ns:
            words = (
                f"A period: every {ordinal(period)} call takes about {about(median)}, and "
                f"{hits / len(slow):.0%} of the slow calls are those."
            )
            return Pattern("period", period, words)
    return None


def _modes(durations: NDArray[Any]) -> Pattern | None:
    """Two heaps on a logarithmic scale, with a valley between them."""
    logs = np.sort(np.log(durations[durations > 0].astype(float)))
    count, fewest = len(logs), max(len(logs) // 20, 10)
    if count < 4 * fewest:
        return None
    # The cut that leaves the two sides furthest apart for their sizes.
    sizes, sums = np.arange(1, count), np.cumsum(logs)
    lower, upper = sums[sizes - 1] / sizes, (sums[-1] - sums[sizes - 1]) / (count - sizes)
    cut = int(sizes[np.argmax(sizes * (count - sizes) * (upper - lower) ** 2)])
    if not fewest <= cut <= count - fewest:
        return None
    low, high = np.median(logs[:cut]), np.median(logs[cut:])
    reach = (high - low) / 8
    heaps = [
        np.diff(np.searchsorted(logs, [at - reach, at + reach]))[0]
        for at in np.linspace(low, high, 9)
    ]
    smaller = min(heaps[0], heaps[-1])
    if high - low < np.log(1.5) or smaller < 10 or min(heaps) > smaller / 5:
        return None
    share = 1 - cut / count
    words = (
        f"Two modes: {1 - share:.0%} of calls take about {about(np.exp(low))}, and {share:.0%} "
        f"about {about(np.exp(high))}."
    )
    return Pattern("modes", share, words)
