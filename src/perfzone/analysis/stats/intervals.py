"""The shift between two sets of runs, with an interval that assumes no shape for the noise.

For pairs it is the median of their steps, with the sign test's interval. A machine's speed moves in
phases, so most pairs agree closely and the rest are far out; that takes half the runs that
Wilcoxon's test does. For two sets it is the median step between any two, with Mann and Whitney's.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95
FEWEST_PAIRS, FEWEST_RUNS = 6, 4  # that give an interval
_MOST_EXACT = 50  # runs, beyond which the normal curve is as good

# A shift this many half-widths beyond a bound puts the interval past it four times in five.
POWER_FACTOR = 1 + NormalDist().inv_cdf(0.8) / NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class Shift(NamedTuple):
    middle: float
    bounds: tuple[float, float] | None  # None with too few runs


def shift(
    base: Sequence[float], head: Sequence[float], paired: bool, confidence: float = CONFIDENCE
) -> Shift:
    tail = (1 - confidence) / 2
    if paired:
        steps, rank = np.subtract(head, base), _rank_for_pairs(len(base), tail)
    else:
        steps = np.subtract.outer(head, base).ravel()
        rank = _rank_for_sets(min(len(base), len(head)), max(len(base), len(head)), tail)
    steps.sort()
    bounds = (steps[rank - 1].item(), steps[-rank].item()) if rank > 0 else None
    return Shift(float(np.median(steps)), bounds)


@functools.cache
def _rank_for_pairs(count: int, tail: float) -> int:
    """Of the step that is the lower bound, from 1."""
    ways = itertools.accumulate(math.comb(count, below) for below in range(count))
    return sum(each / 2**count <= tail for each in ways)


@functools.cache
def _rank_for_sets(fewer: int, more: int, tail: float) -> int:
    if more > _MOST_EXACT:
        spread = math.sqrt(fewer * more * (fewer + more + 1) / 12)
        return math.floor(NormalDist(fewer * more / 2, spread).inv_cdf(tail) + 0.5)
    # ways[k, u]: the orders in which k of the smaller set stand above u of the larger, in all.
    ways = np.zeros((fewer + 1, fewer * more + 1))
    ways[:, 0] = 1
    for above in range(1, more + 1):
        for taken in range(1, fewer + 1):
            ways[taken, above:] += ways[taken - 1, :-above]
    return int(np.searchsorted(np.cumsum(ways[fewer]), tail * ways[fewer].sum(), "right"))
