"""How two series go together: Pearson's r, Spearman's rho, and a table of their buckets."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.stats.ranked import Ranked

_BLOCK = 1 << 16  # So many values are taken at a time, so that they stay in the cache.


class Association(NamedTuple):
    """Both coefficients are None if either series is constant."""

    pearson: float | None
    spearman: float | None  # Tied values share their mid-rank.
    table: tuple[tuple[float, ...], ...] | None  # P(bucket of a, by row | bucket of b, by column)


def correlate(a: Ranked, b: Ranked, *, with_table: bool) -> Association:
    """The two series must have the same length, weights and number of buckets."""
    both_vary = not (a.is_constant or b.is_constant)
    if not a.count or not (both_vary or with_table):
        return Association(None, None, None)
    products, contingency = _joint_sums(a, b, both_vary)
    pearson, spearman = products.clip(-1, 1).tolist() if both_vary else (None, None)
    if not with_table:
        return Association(pearson, spearman, None)
    probabilities = contingency / np.maximum(contingency.sum(axis=0), 1)
    return Association(pearson, spearman, tuple(map(tuple, probabilities.tolist())))


def _joint_sums(
    a: Ranked, b: Ranked, both_vary: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The sum of products for each row of `Ranked.scores`, and the buckets' contingency table.

    Both come from a single pass over the series.
    """
    buckets = a.buckets
    products = np.zeros(2)
    cells = np.zeros(buckets**2)
    row_offsets = a.bucket_of_code * buckets
    columns = b.bucket_of_code
    for start in range(0, len(a.values), _BLOCK):
        weights = None if a.weights is None else a.weights[start : start + _BLOCK]
        codes_a = a.codes[start : start + _BLOCK].astype(np.intp)
        codes_b = b.codes[start : start + _BLOCK].astype(np.intp)
        cells += np.bincount(
            row_offsets.take(codes_a) + columns.take(codes_b), weights, minlength=buckets**2
        )
        if both_vary:
            for row in (0, 1):
                scores_a = a.scores[row].take(codes_a)
                if weights is not None:
                    scores_a *= weights
                products[row] += np.einsum("i,i", scores_a, b.scores[row].take(codes_b))
    return products, cells.reshape(buckets, buckets)
