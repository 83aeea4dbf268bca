"""The shift between two sets of runs, with a distribution-free confidence interval.

Each confidence interval comes from inverting a rank test: the bounds are the kth smallest and the
kth largest of some differences, where k comes from the test's distribution under the null
hypothesis. There is no correction for ties.
"""

import bisect
import functools
import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist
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

    The test has only a few levels: with ten pairs, 98% and 89%. Hettmansperger and Sheather's
    interpolation between those two intervals gives very nearly the confidence that is asked for.
    """
    differences = np.subtract(head, base).astype(float)
    rank, weight = _sign_test_rank(len(base), (1 - confidence) / 2)
    estimate, interval = _median_and_interval(differences, rank)
    if interval:
        low, high = interval
        low += weight * (differences[rank].item() - low)
        high += weight * (differences[-rank - 1].item() - high)
        interval = low, high
    return Shift(estimate, interval)


def hodges_lehmann(
    base: Sequence[float], head: Sequence[float], confidence: float = CONFIDENCE
) -> Shift:
    """For unpaired runs: the Hodges-Lehmann estimate, with the Mann-Whitney interval.

    The estimate is the median difference between any run of the head and any run of the base.
    """
    differences = np.subtract.outer(head, base).ravel()
    fewer, more = sorted((len(base), len(head)))
    return _median_and_interval(differences, _mann_whitney_rank(fewer, more, (1 - confidence) / 2))


def runs_to_resolve(differences: NDArray[np.float64], margin: float, paired: bool) -> int:
    """The runs a side that put the interval past a bound `margin` from the truth, with 80% power.

    This is Noether's formula for the sign test or for Mann and Whitney's. It needs the chance that
    a difference is on the wrong side of the bound, which is taken from how far these stray.
    """
    strays = np.count_nonzero(np.abs(differences - np.median(differences)) >= margin)
    # Half of those stray the wrong way. Laplace's rule keeps a few runs from claiming certainty.
    chance = (strays + 1) / (len(differences) + 2) / 2
    z = NormalDist().inv_cdf(_POWER) + NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    return math.ceil((z / (0.5 - chance)) ** 2 / (4 if paired else 6))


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
def _sign_test_rank(pairs: int, tail_probability: float) -> tuple[int, float]:
    """The rank of the lower bound, and how far that bound may be moved towards the next rank."""
    cumulative_ways = itertools.accumulate(math.comb(pairs, below) for below in range(pairs + 1))
    tails = [ways / 2**pairs for ways in cumulative_ways]
    rank = bisect.bisect_right(tails, tail_probability)
    if not rank:
        return 0, 0
    unused = (tail_probability - tails[rank - 1]) / (tails[rank] - tails[rank - 1])
    return rank, (pairs - rank) * unused / (rank + (pairs - 2 * rank) * unused)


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
