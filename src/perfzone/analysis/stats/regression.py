"""Predicts one series from another with medians, so that neither a shape nor a noise is assumed."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats.weighted import Weights, among, median

Floats = NDArray[np.float64]

SMALLEST_GROUP = 3  # Fewer values than this have no median worth using.

# A bin may end at each of these distances from either end of the sorted values.
_BIN_DISTANCES = (5 * 1.5 ** np.arange(50)).astype(np.intp)


def median_by_category(
    categories: NDArray[Any], ys: Floats, default: float, weights: Weights = None
) -> Floats:
    """Predicts each y by the median of its category, or by `default` if that is too small.

    The categories are numbered from 0. Of an even number of values, the lower median is taken.
    """
    counts = np.bincount(categories)
    order = np.lexsort((ys, categories))
    if weights is None:
        middles = np.cumsum(counts) - counts // 2 - 1
    else:
        totals = np.bincount(categories, weights)
        middles = np.searchsorted(np.cumsum(weights[order]), np.cumsum(totals) - totals / 2)
    medians = ys[order[middles]]
    predicted: Floats = np.where(counts >= SMALLEST_GROUP, medians, default)[categories]
    return predicted


def median_trace(xs: Floats, ys: Floats, default: float, weights: Weights = None) -> Floats:
    """Predicts each y from a median trace: lines that join the median x and y of each bin of x.

    The bins are not the usual equal ones. They narrow towards both ends, where a tail is, and they
    never split a tie. Where x is NaN, the prediction is the median of all such points, or `default`
    if they are too few.
    """
    has_x = ~np.isnan(xs)
    order = np.flatnonzero(has_x)[np.argsort(xs[has_x])]
    bins = [order[start:end] for start, end in itertools.pairwise(_bin_edges(xs[order]))]
    median_xs = [median(xs[within], among(weights, within)) for within in bins]
    median_ys = [median(ys[within], among(weights, within)) for within in bins]
    without_x = default
    if len(xs) - len(order) >= SMALLEST_GROUP:
        without_x = median(ys[~has_x], among(weights, ~has_x))
    return np.where(has_x, np.interp(xs, median_xs, median_ys), without_x)


def _bin_edges(ordered: Floats) -> list[int]:
    """The index at which each bin starts, and then the number of values."""
    count = len(ordered)
    distances = _BIN_DISTANCES[count > _BIN_DISTANCES]
    limits = ordered[np.append(distances, count - 1 - distances)]
    before_ties = np.searchsorted(ordered, limits, "left")
    after_ties = np.searchsorted(ordered, limits, "right")
    edges = [0]
    for edge in np.unique([before_ties, after_ties]).tolist():
        if edge - edges[-1] >= SMALLEST_GROUP and count - edge >= SMALLEST_GROUP:
            edges.append(edge)
    return [*edges, count]
