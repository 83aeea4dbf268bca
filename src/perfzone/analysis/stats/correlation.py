"""How two series go together: Pearson's r, Spearman's rho, and a table of their buckets."""

from typing import NamedTuple

import numpy as np

from perfzone import _replay
from perfzone.analysis.stats.ranked import Ranked, defined


class Association(NamedTuple):
    """Both coefficients are None if either series is constant."""

    pearson: float | None
    spearman: float | None  # Tied values share their mid-rank.
    table: tuple[tuple[float, ...], ...] | None  # P(bucket of a, by row | bucket of b, by column)


def correlate(a: Ranked, b: Ranked, *, with_table: bool) -> Association:
    """The two series must have the same length, weights and number of buckets."""
    buckets = a.buckets if with_table and a.count else 0
    weights = None if a.weights is None else np.ascontiguousarray(a.weights, np.int64).data
    pearson, spearman, cells = _replay.correlate(
        a.for_correlation(), b.for_correlation(), weights, buckets
    )
    table = tuple(tuple(cells[row * buckets : (row + 1) * buckets]) for row in range(buckets))
    return Association(defined(pearson), defined(spearman), table or None)
