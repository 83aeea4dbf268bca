"""Divides calls into the slow and the typical, and picks those to look at closely."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import Tail
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.subsamples import Indices, stratified_sample, systematic_sample
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL, MIN_SLOW_CALLS, slow_count

_LEAST_EXTRA = 0.1  # as a share of a typical call
_SAMPLE_FOR_TYPICAL = 20_000  # The typical calls are picked from a sample of this many.

FEWEST_SLOW_CALLS_SEEN = 200  # An even sample of the slow calls is less even rather than smaller.

# The tests are made on a sample that is big enough to have so many calls, and slow calls.
_TESTED_CALLS = 50_000
_TESTED_SLOW_CALLS = 500
_MOST_SLOW_FOR_EACH_OTHER = 0.25  # where they are given more than their share


class CloseLook(NamedTuple):
    """The calls whose insides are to be read."""

    indices: Indices  # the slow calls, and then the typical ones
    slow_weights: NDArray[np.float64]  # how many calls each of the slow ones stands for


class Tested(NamedTuple):
    """The calls on which features and bursts are tested."""

    indices: Indices  # in order
    is_slow: NDArray[np.bool_]
    weights: weighted.Weights  # The slow calls have one weight, and the others another.

    def without(self, indices: Indices, calls: ZoneCalls, share: float) -> Tested:
        """The rest of the calls, of which the slowest `share` are now the slow ones."""
        is_left = ~np.isin(self.indices, indices)
        left, weights = self.indices[is_left], weighted.among(self.weights, is_left)
        slowest_first = np.argsort(calls.durations[left])[::-1]
        through = np.cumsum(np.ones(len(left)) if weights is None else weights[slowest_first])
        is_slow = np.zeros(len(left), bool)
        is_slow[slowest_first[: np.searchsorted(through, share * through[-1]) + 1]] = True
        return Tested(left, is_slow, weights)


@dataclass(frozen=True)
class Split:
    """The slow and the typical calls, as indices into the durations."""

    tail: Tail
    slowest: Indices  # all the slow calls that were read, slowest first
    slowest_weights: weighted.Weights
    slow: Indices  # the same, or if they have weights, an even sample of them
    typical: Indices  # the middle half, or an even sample of it, in order of duration

    @property
    def has_too_few_seen(self) -> bool:
        """Whether a sample has fewer of the slow calls than the smallest recording would."""
        return len(self.slowest) < min(self.tail.calls, slow_count(MIN_CALLS_FOR_TAIL))

    def close_look(self, most: int) -> CloseLook:
        """Picks up to `most` slow calls, and up to as many typical ones.

        The very slowest can outweigh all the rest, so they are a take-all stratum, in which each
        stands for no more calls than it did. The others are sampled systematically, by duration.
        """
        first, rest = self.slowest[: most // 2], self.slowest[most // 2 :]
        size, weights = most - len(first), self.slowest_weights
        if weights is None:
            picked = systematic_sample(rest, size)
            weight_of_picked = len(rest) / max(len(picked), 1)
            slow_weights = np.append(np.ones(len(first)), np.full(len(picked), weight_of_picked))
        elif len(rest) <= size:
            picked, slow_weights = rest, weights.astype(float)
        else:
            at, weights_of_picked = weighted.at_equal_steps(weights[len(first) :], size)
            picked, slow_weights = rest[at], np.append(weights[: len(first)], weights_of_picked)
        typical = systematic_sample(self.typical, most)
        return CloseLook(np.concatenate([first, picked, typical]), slow_weights)

    def tested(self, calls: ZoneCalls) -> Tested:
        """An even sample of a sample may have few slow calls, so they get more than their share.

        That is a case-control design. Whether a call is in it depends only on its duration, so a
        test of what goes with the duration is as valid as on all the calls.
        """
        tail = self.tail
        if calls.weights is None:
            size = max(_TESTED_CALLS, int(_TESTED_SLOW_CALLS / tail.share))
            indices = stratified_sample(calls.count, size)
            return Tested(indices, np.isin(indices, self.slow), None)
        is_other = np.ones(len(calls.durations), bool)
        is_other[self.slowest] = False
        others = calls.evenly(np.flatnonzero(is_other), _TESTED_CALLS)
        fair_share = len(others) * tail.share / (1 - tail.share)
        enough = min(_TESTED_SLOW_CALLS, _MOST_SLOW_FOR_EACH_OTHER * len(others))
        slow = systematic_sample(self.slow, math.ceil(max(fair_share, enough)))
        indices = np.sort(np.append(others, slow))
        is_slow = ~is_other[indices]
        weights = np.where(is_slow, tail.share / len(slow), (1 - tail.share) / len(others))
        return Tested(indices, is_slow, weights * calls.count)


def split_calls(calls: ZoneCalls, slow_share: float | None, noun: str) -> Split | None:
    """Returns None if there are too few calls.

    A typical call's duration is the interquartile mean. Unlike the textbook's, its quartiles fall
    on whole calls, and it stops short of the slow calls if those are more than a quarter.
    """
    count, durations, ranked = calls.count, calls.durations, calls.ranked
    if len(durations) < MIN_CALLS_FOR_TAIL:
        return None
    slow_calls = slow_count(count) if slow_share is None else max(math.ceil(count * slow_share), 1)
    has_old_sample = calls.has_old_sample()
    if has_old_sample and slow_share is None:
        slow_calls = max(slow_calls, _with_enough_seen(calls))
    first_slow_rank = count - slow_calls
    from_ns = ranked.at_rank(first_slow_rank)
    slowest = _slowest(calls, from_ns, slow_calls)
    # A history favours some routes and times, which an uneven sample would take for causes.
    slow = calls.evenly(slowest, least=1 if has_old_sample else FEWEST_SLOW_CALLS_SEEN)

    start = count // 4
    end = min(count - count // 4, first_slow_rank)
    sampled = calls.sample(_SAMPLE_FOR_TYPICAL)
    # A sample's own quartiles are sure to have some of its calls between them.
    seen = calls.duration_column.ranked
    lowest_ns, highest_ns = seen.at_rank(start), seen.at_rank(end - 1)
    is_in_middle = (durations[sampled] >= lowest_ns) & (durations[sampled] <= highest_ns)
    typical = np.setdiff1d(sampled[is_in_middle], slowest)
    typical = typical[np.argsort(durations[typical], kind="stable")]

    mean_ns = ranked.mean_between(first_slow_rank, count) or 0
    typical_ns = ranked.mean_between(start, end) or 0
    share, extra_ns = slow_calls / count, mean_ns - typical_ns
    tail = Tail(slow_calls, share, from_ns, mean_ns, typical_ns, extra_ns, len(slow), noun)
    return Split(tail, slowest, weighted.among(calls.weights, slowest), slow, typical)


def _with_enough_seen(calls: ZoneCalls) -> int:
    """How many calls must be slow for the sample to have as many as a small recording would."""
    assert calls.weights is not None
    seen = min(MIN_SLOW_CALLS, len(calls.durations) // 4)
    slowest = np.argsort(-calls.durations, kind="stable")[:seen]
    return min(int(calls.weights[slowest].sum()), calls.count // 4)


def _slowest(calls: ZoneCalls, from_ns: float, slow_calls: int) -> Indices:
    """The calls that stand for so many, slowest first. Of a sample, they are never all."""
    durations = calls.durations
    if calls.weights is None:
        slow = np.flatnonzero(durations >= from_ns)
        return slow[np.argsort(-durations[slow], kind="stable")][:slow_calls]
    order = np.argsort(-durations, kind="stable")
    seen = np.searchsorted(np.cumsum(calls.weights[order]), slow_calls, "right")
    return order[: max(seen, 1)]


def is_negligible(tail: Tail) -> bool:
    """Whether the slow calls are so nearly typical that there is nothing to explain."""
    return tail.extra_ns <= _LEAST_EXTRA * tail.typical_ns
