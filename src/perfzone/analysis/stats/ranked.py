"""Order statistics of a long series: the value at a rank, trimmed means, and n-ile buckets.

NumPy does the sorting. The statistics are those of native/statistics/ranked.h, which IREE's call
hook uses too.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay

_LONGEST_TO_SORT = 1 << 16  # A longer series of small integers is counted instead.
_LOOKUP_SPAN = 1 << 22  # Integers below this get their codes from a table, if they are as many.


class Ranked:
    """A series, sorted once into its distinct values and how often each repeats.

    A rank is a place in the sorted series, from 0. A value's code is its place among the distinct
    values, which is also called its dense rank. With `weights`, each value occurs so many times.
    """

    def __init__(
        self, values: NDArray[Any], buckets: int, weights: NDArray[np.int64] | None = None
    ) -> None:
        self.values = values
        self.weights = weights
        self.buckets = buckets
        self.distinct, self.repeats, self._code_table = _count_distinct(values)
        self._seen_repeats = self.repeats
        if weights is not None:
            self.repeats = np.bincount(self.codes, weights).astype(np.intp)
        self.count = int(self.repeats.sum())
        self._rank_bounds = np.append(0, np.cumsum(self.repeats)).astype(np.int64, copy=False)
        self.first_ranks = self._rank_bounds[:-1]

    def at_rank(self, rank: int) -> float:
        value: float = self.distinct[np.searchsorted(self.first_ranks, rank, "right") - 1].item()
        return value

    def mean_between(self, start: int, end: int) -> float | None:
        """The mean of the values from rank `start` to just before `end`, if there are any."""
        return defined(_replay.mean_between(self._sorted, start, end))

    def mean(self) -> float | None:
        return self.mean_between(0, self.count)

    def bucket_means(self) -> tuple[float | None, ...]:
        return tuple(map(defined, _replay.bucket_means(self._sorted, self.buckets)))

    @functools.cached_property
    def _sorted(self) -> tuple[memoryview, memoryview]:
        return self.distinct.astype(float, copy=False).data, self._rank_bounds.data

    def for_correlation(self) -> tuple[memoryview, memoryview, memoryview]:
        """The values are counted from the least, as a float may not tell large integers apart."""
        above_least = self.distinct - self.distinct[:1]
        return above_least.astype(float, copy=False).data, self._rank_bounds.data, self.codes.data

    @functools.cached_property
    def codes(self) -> NDArray[np.int32]:
        """The code of each value, in the series' own order."""
        if self._code_table is None:
            order = np.argsort(self.values)
            codes = np.empty(len(self.values), np.int32)
            codes[order] = np.repeat(np.arange(len(self.distinct)), self._seen_repeats)
            return codes
        codes = self._code_table.take(self.values, mode="clip")
        if self.distinct[-1] >= len(self._code_table):
            beyond = np.flatnonzero(self.values >= len(self._code_table))
            codes[beyond] = np.searchsorted(self.distinct, self.values[beyond])
        return codes


def defined(number: float) -> float | None:
    """None in place of NaN, which is how C gives what cannot be computed."""
    return None if math.isnan(number) else number


def nearest_rank(count: int, percent: int) -> int:
    """The rank, from 0, of a percentile of `count` values by the nearest-rank method."""
    return (count * percent + 99) // 100 - 1


class _Distinct(NamedTuple):
    values: NDArray[Any]  # in ascending order
    repeats: NDArray[np.intp]
    code_table: NDArray[np.int32] | None  # the code of each small integer, if they were counted


def _count_distinct(values: NDArray[Any]) -> _Distinct:
    """A counting sort if most of the values are small integers, as that is faster. Else a sort."""
    if values.dtype.kind == "i" and len(values) > _LONGEST_TO_SORT and values.min() >= 0:
        most_span = min(_LOOKUP_SPAN, len(values))
        span = min(int(values.max()) + 1, most_span)
        beyond = values[values >= span] if span == most_span else values[:0]
        if len(beyond) < len(values) // 8:
            counts = np.bincount(np.minimum(values, span) if len(beyond) else values)[:span]
            small = np.flatnonzero(counts)
            large, large_repeats = np.unique(beyond, return_counts=True)
            code_table = (np.cumsum(counts > 0) - 1).astype(np.int32)
            return _Distinct(
                np.append(small, large), np.append(counts[small], large_repeats), code_table
            )
    distinct, repeats = np.unique(values, return_counts=True)
    return _Distinct(distinct, repeats, None)
