"""The shift between two sets of runs, with a distribution-free confidence interval.

Each confidence interval comes from inverting a rank test: the bounds are the kth smallest and the
kth largest of some differences, where k comes from the test's distribution under the null
hypothesis. There is no correction for ties.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95

# These are the smallest samples that give an interval at that confidence.
FEWEST_PAIRS = 6
FEWEST_RUNS = 4

_MOST_RUNS_FOR_EXACT_U = 50  # Beyond this, the normal approximation is as good.
_POWER = 0.8


class Shift(NamedTuple):
    """An estimate of the head minus the base."""

    estimate: float
    interval: tuple[float, float] | None  # None with too few runs


def median_difference(
    base: Sequence[float], head: Sequence[float], confidence: float = CONFIDENCE
) -> Shift:
    """For paired runs: the median of their differences, with the sign-test interval.

    A machine's speed moves in phases, so most pairs agree closely and the rest are far out. With
    such noise, the sign test needs half the runs that Wilcoxon's signed-rank test does.
    """
    differences = np.subtract(head, base)
    return _median_and_interval(differences, _sign_test_rank(len(base), (1 - confidence) / 2))


def hodges_lehmann(
    base: Sequence[float], head: Sequence[float], confidence: float = CONFIDENCE
) -> Shift:
    """For unpaired runs: the Hodges-Lehmann estimate, with the Mann-Whitney interval.

    The estimate is the median difference between any run of the head and any run of the base.
    """
    differences = np.subtract.outer(head, base).ravel()
    fewer, more = sorted((len(base), len(head)))
    return _median_and_interval(differences, _mann_whitney_rank(fewer, more, (1 - confidence) / 2))


def difference_with_range(base: Sequence[float], head: Sequence[float]) -> Shift:
    """The difference of the medians, with the range of the differences between any two runs.

    That is no confidence interval. It is for counts that repeat, such as a simulator's, where any
    difference between runs is all the doubt that there is.
    """
    return Shift(median(head) - median(base), (min(head) - max(base), max(head) - min(base)))


def minimum_detectable_effect(half_width: float) -> float:
    """The shift beyond a bound that puts the whole interval past it with 80% power.

    This is the usual normal approximation. It takes `half_width` to be that of an interval at the
    default confidence.
    """
    z_power = NormalDist().inv_cdf(_POWER)
    z_confidence = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    return (1 + z_power / z_confidence) * half_width


def _median_and_interval(differences: NDArray[np.float64], rank: int) -> Shift:
    """`rank` counts from 1 at each end, and 0 means that there is no interval."""
    differences.sort()
    interval = (differences[rank - 1].item(), differences[-rank].item()) if rank > 0 else None
    return Shift(float(np.median(differences)), interval)


@functools.cache
def _sign_test_rank(pairs: int, tail_probability: float) -> int:
    """The rank of the lower bound, from the binomial distribution with a probability of a half."""
    cumulative_ways = itertools.accumulate(math.comb(pairs, below) for below in range(pairs))
    return sum(ways / 2**pairs <= tail_probability for ways in cumulative_ways)


@functools.cache
def _mann_whitney_rank(fewer: int, more: int, tail_probability: float) -> int:
    """The rank of the lower bound, from the distribution of U for samples of these sizes."""
    if more > _MOST_RUNS_FOR_EXACT_U:
        deviation = math.sqrt(fewer * more * (fewer + more + 1) / 12)
        critical_u = NormalDist(fewer * more / 2, deviation).inv_cdf(tail_probability)
        return math.floor(critical_u + 0.5)  # The half is the continuity correction.

    # ways[k, u] counts the orderings of k runs of the smaller sample among those of the larger in
    # which U is u. Each pass lets a run stand above one more run of the larger sample.
    ways = np.zeros((fewer + 1, fewer * more + 1))
    ways[:, 0] = 1
    for above in range(1, more + 1):
        for taken in range(1, fewer + 1):
            ways[taken, above:] += ways[taken - 1, :-above]
    ways_in_tail = tail_probability * ways[fewer].sum()
    return int(np.searchsorted(np.cumsum(ways[fewer]), ways_in_tail, "right"))
