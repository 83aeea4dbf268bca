"""Divides calls into the slow and the typical, and picks those to look at closely."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.model import Tail
from perfzone.analysis.explain.series import Ranked
from perfzone.analysis.tails import FEWEST_CALLS, slow_count

_Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    tail: Tail
    slow: _Indices  # slowest first
    typical: _Indices  # the middle half, or an even sample of it, in order of duration

    def sample(self, most: int) -> tuple[_Indices, NDArray[np.float64], _Indices]:
        """Slow calls, with how many each stands for, and typical ones.

        The very slowest can outweigh all the rest, so they stand for themselves alone.
        """
        top, rest = self.slow[: most // 2], self.slow[most // 2 :]
        picked = evenly(rest, most - len(top))
        weights = np.append(
            np.ones(len(top)), np.full(len(picked), len(rest) / max(len(picked), 1))
        )
        return np.append(top, picked), weights, evenly(self.typical, most)


def evenly(items: _Indices, most: int) -> _Indices:
    if len(items) <= most:
        return items
    return items[((np.arange(most) + 0.5) * len(items) / most).astype(np.intp)]


def random_subset(count: int, most: int) -> _Indices:
    """In order, always the same, and out of step with any period."""
    if count <= 2 * most:
        return np.arange(count)
    stride = count // most
    return np.arange(0, stride * most, stride) + np.random.default_rng(0).integers(0, stride, most)


def split(durations: NDArray[Any], ranked: Ranked, share: float | None) -> Split | None:
    """None with too few calls."""
    count = len(durations)
    if count < FEWEST_CALLS:
        return None
    slow_calls = slow_count(count) if share is None else max(math.ceil(count * share), 1)
    least = ranked.at_rank(count - slow_calls)
    slow = np.flatnonzero(durations >= least)
    slow = slow[np.argsort(-durations[slow], kind="stable")][:slow_calls]

    start, end = count // 4, min(count - count // 4, count - slow_calls)
    some = random_subset(count, 20_000)
    middle = some[
        (durations[some] >= ranked.at_rank(start)) & (durations[some] <= ranked.at_rank(end - 1))
    ]
    middle = np.setdiff1d(middle, slow)
    mean, typical = (
        ranked.mean_between(count - slow_calls, count) or 0,
        ranked.mean_between(start, end) or 0,
    )
    tail = Tail(slow_calls, slow_calls / count, least, mean, typical, mean - typical)
    return Split(tail, slow, middle[np.argsort(durations[middle], kind="stable")])
