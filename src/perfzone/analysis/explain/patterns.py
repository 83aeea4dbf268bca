"""Finds and words patterns in a zone's durations: warm-up, drift, a period, and two modes.

Bursts are in bursts.py, and the warm-up of several workers is in cold_starts.py.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import approx_duration, ordinal
from perfzone.analysis.explain.bursts import Timeline, find_burst
from perfzone.analysis.explain.model import LEAST_EFFECT, Pattern, Tail
from perfzone.analysis.explain.phrases import share_of_extra
from perfzone.analysis.explain.succession import Succession
from perfzone.analysis.explain.tail import FEWEST_SLOW_CALLS_SEEN
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.modes import counts_between, otsu_split
from perfzone.analysis.stats.significance import FAMILY_ALPHA, fisher_exact
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.stats.trends import cusum_change_point, kendall_tau

_SAMPLE_SIZE = 100_000  # A median or a quantile is taken from about this many calls at most.


def find_patterns(
    sequence: Succession,
    timeline: Timeline,
    durations: NDArray[Any],
    tail: Tail,
    cold_starts: Pattern | None,
) -> tuple[tuple[Pattern, ...], Indices]:
    """Also returns the high calls of the worst burst, as indices into `timeline`.

    `sequence` has one thread's calls. The other two are samples of all threads', and `durations`
    is an even one.
    """
    warm_up = cold_starts or _warm_up(sequence, tail)
    settled = sequence.from_place(int(warm_up.value)) if warm_up else sequence
    burst, in_burst = find_burst(timeline, tail, has_warm_up=warm_up is not None)
    patterns = (
        warm_up,
        burst,
        _drift(settled, tail.noun),
        _period(settled, tail),
        _two_modes(durations, tail.noun),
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

# If the slow calls are this many times as long as a warm-up's first call and its usual one, any
# that fall within it do so by chance.
_UNRELATED_FACTOR = 10


def _warm_up(sequence: Succession, tail: Tail) -> Pattern | None:
    """A CUSUM change point in the first quarter of the calls, with the rest as the baseline."""
    quarter = sequence.calls // 4
    later = sequence.from_place(quarter).sample(_SAMPLE_SIZE)
    if len(later) < _FEWEST_LATER_CALLS or not sequence.has_true_places:
        return None
    later_ns = np.median(later)
    high_ns = max(np.quantile(later, _HIGH_QUANTILE), _HIGH_FACTOR * later_ns)
    early = sequence.part(sequence.places < quarter)
    seen = cusum_change_point(early.durations > high_ns, early.weights)
    if not seen:
        return None

    first = early.part(np.arange(seen))
    calls, first_ns = int(first.places[-1]) + 1, first.median()
    if seen < _SHORT_WARM_UP_CALLS:
        empirical_p_value = np.mean(later >= first_ns)
        is_far_slower = first_ns > _SHORT_WARM_UP_FACTOR * later_ns
        if not (is_far_slower and empirical_p_value < _SHORT_WARM_UP_ALPHA):
            return None
    slow = first.part(first.durations >= tail.from_ns)
    extra_ns = weighted.total(slow.durations - tail.typical_ns, slow.weights)
    is_unrelated = tail.from_ns > _UNRELATED_FACTOR * max(first.durations[0], first_ns)
    effect = 0 if is_unrelated else min(extra_ns / (tail.extra_ns * tail.calls), 1)

    length, later_length = approx_duration(first_ns), approx_duration(later_ns)
    which = f"{tail.noun} is slow (a warm-up): it takes"
    if calls > 1:
        which = f"{calls:,} {tail.noun}s are slow (a warm-up): they usually take"
    summary = f"The first {which} {length}, where later ones take {later_length}."
    proof = [f"The warm-up has {share_of_extra(effect)}."] if effect >= LEAST_EFFECT else []
    if first.places[0] == 0 and first.durations[0] > _SHORT_WARM_UP_FACTOR * first_ns:
        proof.append(f"The very first {tail.noun} took {approx_duration(first.durations[0])}.")
    return Pattern("warm-up", calls, summary, " ".join(proof), effect)


# ---- Drift ----

_BLOCKS = 10
_FEWEST_CALLS_IN_BLOCK = 5
_LEAST_DRIFT_FACTOR = 1.3  # between the first block and the last, either way
_LEAST_TAU = 0.8


def _drift(sequence: Succession, noun: str) -> Pattern | None:
    """A steady rise or fall, by Kendall's tau of the medians of consecutive blocks of calls.

    Tau is held to a fixed limit, rather than given a p-value as in the Mann-Kendall test.
    """
    sampled = sequence.sample(_SAMPLE_SIZE)
    if len(sampled) < _FEWEST_CALLS_IN_BLOCK * _BLOCKS:
        return None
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
        f"The {noun}s get steadily {way}, from {approx_duration(first_ns)} at the start to "
        f"{approx_duration(last_ns)} at the end."
    )
    return Pattern("drift", factor, words)


# ---- A period ----

_MOST_SLOW_CALLS = 2000  # Only the first so many are searched.
_COMMONEST_STEPS = 20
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


def _period(sequence: Succession, tail: Tail) -> Pattern | None:
    """A period in which many of the slow calls have the same phase."""
    if not sequence.has_true_places or not len(sequence.places):
        return None
    places = sequence.places - sequence.places[0]
    slow = np.flatnonzero(sequence.durations >= tail.from_ns)
    if sequence.weights is not None:
        weights = sequence.weights[slow]
        slow = slow[weighted.even_sample(weights, sequence.calls, FEWEST_SLOW_CALLS_SEEN)]
    slow = places[slow[:_MOST_SLOW_CALLS]]
    if len(slow) < _FEWEST_HITS or len(slow) > sequence.calls / 2:
        return None

    def median_ns(period: int, phase: int) -> float:
        at = np.flatnonzero(places % period == phase)[:_SAMPLE_SIZE]
        return sequence.part(at).median() if len(at) else math.inf

    def is_slower(cycle: _Cycle) -> bool:
        """At half of the true period every other call is slow, so each half is tested alone."""
        halves = (cycle.phase, cycle.phase + cycle.period)
        least_ns = min(median_ns(2 * cycle.period, phase) for phase in halves)
        return least_ns > _LEAST_PERIODIC_FACTOR * tail.typical_ns

    significant = _significant_cycles(slow, has_gaps=sequence.weights is not None)
    cycles = list(filter(is_slower, significant))
    if not cycles:
        return None
    # A multiple of the true period has only a part of its hits.
    least_hits = _NEARLY_MOST_HITS * max(cycle.hits for cycle in cycles)
    period, phase, hits = max(cycle for cycle in cycles if cycle.hits >= least_hits)
    summary = (
        f"Every {ordinal(period)} {tail.noun} is slow, and takes about "
        f"{approx_duration(median_ns(period, phase))}."
    )
    share = "All" if hits == len(slow) else f"{hits / len(slow):.0%} of"
    proof = f"{share} the slow {tail.noun}s are among those."
    return Pattern("period", period, summary, proof)


def _significant_cycles(slow: Indices, *, has_gaps: bool) -> Iterator[_Cycle]:
    """Gives the commonest phase of each possible period Fisher's exact test.

    The p-value is Bonferroni-adjusted, for all the phases and all the periods. `has_gaps` says
    that these are only a sample of the slow calls.
    """
    steps = np.diff(slow)
    # In a sample a step seldom recurs, but the period is still what its neighbours have in common.
    periods = _divisors_of_commonest(np.gcd(steps[:-1], steps[1:]) if has_gaps else steps)
    calls = int(slow[-1]) + 1
    for period in sorted(periods - {1}):
        phase, hits = collections.Counter((slow % period).tolist()).most_common(1)[0]
        p_value = fisher_exact(hits, len(slow), len(range(phase, calls, period)), calls)
        has_enough_hits = hits >= max(_FEWEST_HITS, _LEAST_SHARE_OF_HITS * len(slow))
        if has_enough_hits and p_value * period * len(periods) < _PERIOD_ALPHA:
            yield _Cycle(period, phase, hits)


def _divisors_of_commonest(steps: Indices) -> set[int]:
    """These are the possible periods, as a period divides the steps between its slow calls."""
    divisors: set[int] = set()
    for step, _ in collections.Counter(steps.tolist()).most_common(_COMMONEST_STEPS):
        small = np.arange(1, math.isqrt(step) + 1)
        small = small[step % small == 0]
        divisors.update(small.tolist(), (step // small).tolist())
    return divisors


# ---- Two modes ----

_FEWEST_CALLS_IN_MODE = 10
_LEAST_MODE_FACTOR = 1.5  # between the two modes' durations
_DENSITY_STEPS = 8
_LEAST_PEAK_TO_VALLEY = 5


def _two_modes(durations: NDArray[Any], noun: str) -> Pattern | None:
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
        f"The {noun}s are of two kinds: {100 - round(100 * slower_share)}% take about "
        f"{approx_duration(np.exp(low))}, and {slower_share:.0%} take about "
        f"{approx_duration(np.exp(high))}."
    )
    return Pattern("modes", slower_share, words)
