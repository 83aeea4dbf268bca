"""Finds and words patterns in a zone's durations: warm-up, drift, a period, and two modes.

Bursts are in bursts.py, and the warm-up of several workers is in cold_starts.py.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import approx_duration, ordinal
from perfzone.analysis.explain.bursts import Timeline, find_burst
from perfzone.analysis.explain.model import Pattern, Tail
from perfzone.analysis.stats.modes import counts_between, otsu_split
from perfzone.analysis.stats.significance import FAMILY_ALPHA, fisher_exact
from perfzone.analysis.stats.subsamples import Indices, stratified_sample
from perfzone.analysis.stats.trends import cusum_change_point, kendall_tau

_SAMPLE_SIZE = 100_000  # A median or a quantile is taken from about this many calls at most.


def find_patterns(
    sequence: NDArray[Any], timeline: Timeline, tail: Tail, cold_starts: Pattern | None
) -> tuple[tuple[Pattern, ...], Indices]:
    """Also returns the high calls of the worst burst, as indices into `timeline`.

    `sequence` has one thread's durations in order, and `timeline` a sample of all threads'.
    """
    warm_up = cold_starts or _warm_up(sequence, tail)
    settled = sequence[int(warm_up.value) :] if warm_up else sequence
    burst, in_burst = find_burst(timeline, tail, has_warm_up=warm_up is not None)
    patterns = (
        warm_up,
        burst,
        _drift(settled),
        _period(settled, tail),
        _two_modes(timeline.durations_ns),
    )
    return tuple(pattern for pattern in patterns if pattern), in_burst


# ---- Warm-up ----

_FEWEST_LATER_CALLS = 10
_HIGH_QUANTILE = 0.9  # An early call is high if it is above this quantile of the later calls,
_HIGH_FACTOR = 1.5  # and above this many times their median.

# A warm-up of fewer calls than this might be luck, so it must be far slower than the later calls,
# and hardly any of those may be as slow.
_SHORT_WARM_UP_CALLS = 3
_SHORT_WARM_UP_FACTOR = 3
_SHORT_WARM_UP_ALPHA = FAMILY_ALPHA / 10


def _warm_up(sequence: NDArray[Any], tail: Tail) -> Pattern | None:
    """A CUSUM change point in the first quarter of the calls, with the rest as the baseline."""
    quarter = len(sequence) // 4
    later = sequence[quarter:]
    later = later[stratified_sample(len(later), _SAMPLE_SIZE)]
    if len(later) < _FEWEST_LATER_CALLS:
        return None
    later_ns = np.median(later)
    high_ns = max(np.quantile(later, _HIGH_QUANTILE), _HIGH_FACTOR * later_ns)
    calls = cusum_change_point(sequence[:quarter] > high_ns)
    if not calls:
        return None

    first_ns = np.median(sequence[:calls])
    if calls < _SHORT_WARM_UP_CALLS:
        empirical_p_value = np.mean(later >= first_ns)
        is_far_slower = first_ns > _SHORT_WARM_UP_FACTOR * later_ns
        if not (is_far_slower and empirical_p_value < _SHORT_WARM_UP_ALPHA):
            return None
    which = "the first call took" if calls == 1 else f"the first {calls:,} calls took about"
    words = (
        f"Warm-up: {which} {approx_duration(first_ns)}, against {approx_duration(later_ns)} later."
    )
    if sequence[0] > _SHORT_WARM_UP_FACTOR * first_ns:
        words += f" The very first took {approx_duration(sequence[0])}."
    first = sequence[:calls]
    extra_ns = (first[first >= tail.from_ns] - tail.typical_ns).sum()
    effect = min(float(extra_ns / (tail.extra_ns * tail.calls)), 1)
    return Pattern("warm-up", calls, words, effect)


# ---- Drift ----

_BLOCKS = 10
_FEWEST_CALLS_IN_BLOCK = 5
_LEAST_DRIFT_FACTOR = 1.3  # between the first block and the last, either way
_LEAST_TAU = 0.8


def _drift(sequence: NDArray[Any]) -> Pattern | None:
    """A steady rise or fall, by Kendall's tau of the medians of consecutive blocks of calls.

    Tau is held to a fixed limit, rather than given a p-value as in the Mann-Kendall test.
    """
    if len(sequence) < _FEWEST_CALLS_IN_BLOCK * _BLOCKS:
        return None
    sampled = sequence[stratified_sample(len(sequence), _SAMPLE_SIZE)]
    medians_ns = np.array([np.median(block) for block in np.array_split(sampled, _BLOCKS)])
    first_ns, last_ns = medians_ns[0], medians_ns[-1]
    factor = float(last_ns / first_ns) if first_ns and last_ns else 1.0
    if max(factor, 1 / factor) < _LEAST_DRIFT_FACTOR:
        return None
    tau = kendall_tau(medians_ns)
    tau_in_that_direction = tau if factor > 1 else -tau
    if tau_in_that_direction < _LEAST_TAU:
        return None
    way = "slower" if factor > 1 else "faster"
    words = (
        f"Drift: calls get steadily {way}, "
        f"from {approx_duration(first_ns)} to {approx_duration(last_ns)}."
    )
    return Pattern("drift", factor, words)


# ---- A period ----

_MOST_SLOW_CALLS = 2000  # Only the first so many are searched.
_COMMONEST_GAPS = 20
_FEWEST_HITS = 4
_LEAST_SHARE_OF_HITS = 0.3  # of the slow calls
_PERIOD_ALPHA = FAMILY_ALPHA / 100
_NEARLY_MOST_HITS = 0.9
_LEAST_PERIODIC_FACTOR = 1.2  # between the periodic calls and a typical one


class _Cycle(NamedTuple):
    """The calls whose index is `phase` modulo `period`."""

    period: int
    phase: int
    hits: int  # how many of them are slow


def _period(sequence: NDArray[Any], tail: Tail) -> Pattern | None:
    """A period in which many of the slow calls have the same phase."""
    slow = np.flatnonzero(sequence >= tail.from_ns)[:_MOST_SLOW_CALLS]
    if len(slow) < _FEWEST_HITS or len(slow) > len(sequence) / 2:
        return None
    cycles = list(_significant_cycles(slow))
    most_hits = max((cycle.hits for cycle in cycles), default=0)
    # Every divisor of the true period has its hits too, so the longest is tried first.
    for period, phase, hits in sorted(cycles, key=lambda cycle: -cycle.period):
        median_ns = np.median(sequence[phase::period][:_SAMPLE_SIZE])
        is_slower = median_ns > _LEAST_PERIODIC_FACTOR * tail.typical_ns
        if hits >= _NEARLY_MOST_HITS * most_hits and is_slower:
            words = (
                f"A period: every {ordinal(period)} call takes about "
                f"{approx_duration(median_ns)}, and {hits / len(slow):.0%} of the slow calls "
                "are those."
            )
            return Pattern("period", period, words)
    return None


def _significant_cycles(slow: Indices) -> Iterator[_Cycle]:
    """Gives the commonest phase of each possible period Fisher's exact test.

    The p-value is Bonferroni-adjusted, for all the phases and all the periods.
    """
    periods = _divisors_of_common_gaps(slow)
    calls = int(slow[-1]) + 1
    for period in sorted(periods - {1}):
        phase, hits = collections.Counter((slow % period).tolist()).most_common(1)[0]
        p_value = fisher_exact(hits, len(slow), len(range(phase, calls, period)), calls)
        has_enough_hits = hits >= max(_FEWEST_HITS, _LEAST_SHARE_OF_HITS * len(slow))
        if has_enough_hits and p_value * period * len(periods) < _PERIOD_ALPHA:
            yield _Cycle(period, phase, hits)


def _divisors_of_common_gaps(slow: Indices) -> set[int]:
    """These are the possible periods, as a period divides the gaps between its slow calls."""
    divisors: set[int] = set()
    for gap, _ in collections.Counter(np.diff(slow).tolist()).most_common(_COMMONEST_GAPS):
        divides = gap % np.arange(1, gap + 1) == 0
        divisors.update((np.flatnonzero(divides) + 1).tolist())
    return divisors


# ---- Two modes ----

_FEWEST_CALLS_IN_MODE = 10
_LEAST_MODE_FACTOR = 1.5  # between the two modes' durations
_DENSITY_STEPS = 8
_LEAST_PEAK_TO_VALLEY = 5


def _two_modes(durations: NDArray[Any]) -> Pattern | None:
    """Otsu's threshold on the logarithms of the durations, if it has a valley between two peaks."""
    logs = np.sort(np.log(durations[durations > 0].astype(float)))
    count = len(logs)
    fewest = max(count // 20, _FEWEST_CALLS_IN_MODE)  # Each mode needs 5% of the calls.
    if count < 4 * fewest:
        return None
    cut = otsu_split(logs)
    if not fewest <= cut <= count - fewest:
        return None

    low, high = np.median(logs[:cut]), np.median(logs[cut:])
    if high - low < np.log(_LEAST_MODE_FACTOR):
        return None
    densities = counts_between(logs, low, high, _DENSITY_STEPS)
    lower_peak = min(densities[0], densities[-1])
    if lower_peak < _FEWEST_CALLS_IN_MODE or min(densities) > lower_peak / _LEAST_PEAK_TO_VALLEY:
        return None
    slower_share = 1 - cut / count
    words = (
        f"Two modes: {1 - slower_share:.0%} of calls take about {approx_duration(np.exp(low))}, "
        f"and {slower_share:.0%} about {approx_duration(np.exp(high))}."
    )
    return Pattern("modes", slower_share, words)
