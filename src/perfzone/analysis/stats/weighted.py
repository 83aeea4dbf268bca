"""Estimators for a sample in which each value stands for some number of others: its weight.

Weights of None mean that all are equal, and the results are then NumPy's own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats.subsamples import Indices, stratified_sample

Weights = NDArray[Any] | None

# An even sample is as sparse as all but this share of the weight is. The rest is under-represented.
_HEAVIEST_SHARE = 0.1


def among(weights: Weights, at: NDArray[Any]) -> Weights:
    return None if weights is None else weights[at]


def total(values: NDArray[Any], weights: Weights) -> float:
    return float(values.sum() if weights is None else values @ weights.astype(float))


def mean(values: NDArray[Any], weights: Weights) -> float:
    return float(np.average(values, weights=weights))


def median(values: NDArray[Any], weights: Weights) -> float:
    return float(np.median(values)) if weights is None else quantile(values, weights, 0.5)


def quantile(values: NDArray[Any], weights: Weights, share: float) -> float:
    if weights is None:
        return float(np.quantile(values, share))
    order = np.argsort(values)
    through = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(through, share * through[-1])]])


def whole_weights(weights: NDArray[np.float64], count: int) -> NDArray[np.int64]:
    """Rounds weights of 1 or more without bias, and scales them to the true `count`.

    A value that was certain to be picked still stands for itself alone.
    """
    unseen = weights - 1
    if unseen.any():
        unseen *= max(count - len(weights), 0) / unseen.sum()
    return 1 + np.diff(np.cumsum(unseen).round(), prepend=0).astype(np.int64)


def at_equal_steps(weights: NDArray[Any], steps: int) -> tuple[Indices, NDArray[np.float64]]:
    """A systematic sample with chances in proportion to the weights, and its own weights."""
    through = np.cumsum(weights)
    step = through[-1] / steps
    hit = np.searchsorted(through, (np.arange(steps) + 0.5) * step)
    indices, hits = np.unique(hit, return_counts=True)
    return indices, hits * step


def sample(count: int, weights: Weights, size: int) -> Indices:
    """An even sample of so many values, or a stratified one if they have no weights."""
    return stratified_sample(count, size) if weights is None else even_sample(weights, size)


def even_sample(weights: NDArray[Any], most: int, least: int = 1) -> Indices:
    """About `most` indices or fewer, in order, of values that stand for about equally many.

    Rather than have far fewer than `least`, it has more than their share of the light values.
    """
    if not len(weights):
        return np.empty(0, np.intp)
    heavy = quantile(weights, weights, 1 - _HEAVIEST_SHARE)
    step = max(weights.sum() / most, min(heavy, weights.sum() / least))
    # Unlike equal steps, a draw for each cannot fall into step with a period in the data.
    is_taken = np.random.default_rng(0).random(len(weights)) * step < weights
    is_taken[weights.argmax()] |= not is_taken.any()
    return np.flatnonzero(is_taken)
