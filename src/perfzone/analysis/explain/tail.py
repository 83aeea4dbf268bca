"""Divides calls into the slow and the typical, and picks those to look at closely."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.model import Tail
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.subsamples import Indices, stratified_sample, systematic_sample
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL, slow_count

_LEAST_EXTRA = 0.1  # as a share of a typical call
_SAMPLE_FOR_TYPICAL = 20_000  # The typical calls are picked from a sample of this many.


class CloseLook(NamedTuple):
    """The calls whose insides are to be read."""

    indices: Indices  # the slow calls, and then the typical ones
    slow_weights: NDArray[np.float64]  # how many calls each of the slow ones stands for


@dataclass(frozen=True)
class Split:
    """The slow and the typical calls, as indices into the durations."""

    tail: Tail
    slow: Indices  # slowest first
    typical: Indices  # the middle half, or a sample of it, in order of duration

    def close_look(self, most: int) -> CloseLook:
        """Picks up to `most` slow calls, and up to as many typical ones.

        The very slowest can outweigh all the rest, so they are a take-all stratum, in which each
        stands for itself alone. The others are sampled systematically, by duration.
        """
        slowest, rest = self.slow[: most // 2], self.slow[most // 2 :]
        picked = systematic_sample(rest, most - len(slowest))
        weight_of_picked = len(rest) / max(len(picked), 1)
        return CloseLook(
            np.concatenate([slowest, picked, systematic_sample(self.typical, most)]),
            np.append(np.ones(len(slowest)), np.full(len(picked), weight_of_picked)),
        )


def split_calls(durations: NDArray[Any], ranked: Ranked, slow_share: float | None) -> Split | None:
    """Returns None if there are too few calls. `ranked` holds the same durations.

    A typical call's duration is the interquartile mean. Unlike the textbook's, its quartiles fall
    on whole calls, and it stops short of the slow calls if those are more than a quarter.
    """
    count = len(durations)
    if count < MIN_CALLS_FOR_TAIL:
        return None
    slow_calls = slow_count(count) if slow_share is None else max(math.ceil(count * slow_share), 1)
    first_slow_rank = count - slow_calls
    from_ns = ranked.at_rank(first_slow_rank)
    slow = np.flatnonzero(durations >= from_ns)
    slow = slow[np.argsort(-durations[slow], kind="stable")][:slow_calls]

    start = count // 4
    end = min(count - count // 4, first_slow_rank)
    sampled = stratified_sample(count, _SAMPLE_FOR_TYPICAL)
    lowest_ns, highest_ns = ranked.at_rank(start), ranked.at_rank(end - 1)
    is_in_middle = (durations[sampled] >= lowest_ns) & (durations[sampled] <= highest_ns)
    typical = np.setdiff1d(sampled[is_in_middle], slow)

    mean_ns = ranked.mean_between(first_slow_rank, count) or 0
    typical_ns = ranked.mean_between(start, end) or 0
    tail = Tail(slow_calls, slow_calls / count, from_ns, mean_ns, typical_ns, mean_ns - typical_ns)
    return Split(tail, slow, typical[np.argsort(durations[typical], kind="stable")])


def is_negligible(tail: Tail) -> bool:
    """Whether the slow calls are so nearly typical that there is nothing to explain."""
    return tail.extra_ns <= _LEAST_EXTRA * tail.typical_ns
