"""Order statistics of a long series: the value at a rank, trimmed means, and n-ile buckets.

The buckets are those of IREE's call hook. With the n values in order, bucket k of B is the slice
that starts at n·k // B. A value belongs to the slice that holds its first occurrence.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
        self.first_ranks = np.cumsum(self.repeats) - self.repeats
        self.is_constant = len(self.distinct) < 2
        self._bucket_edges = self.count * np.arange(buckets + 1) // buckets

    def at_rank(self, rank: int) -> float:
        value: float = self.distinct[np.searchsorted(self.first_ranks, rank, "right") - 1].item()
        return value

    def mean_between(self, start: int, end: int) -> float | None:
        """The mean of the values from rank `start` to just before `end`, if there are any."""
        if end <= start:
            return None
        low, high = np.searchsorted(self.first_ranks, [start, end - 1], "right") - 1
        first_ranks = self.first_ranks[low : high + 1]
        repeats = self.repeats[low : high + 1]
        taken = np.minimum(first_ranks + repeats, end) - np.maximum(first_ranks, start)
        return float(self.distinct[low : high + 1].astype(float) @ taken / (end - start))

    def mean(self) -> float | None:
        return self.mean_between(0, self.count)

    def bucket_means(self) -> tuple[float | None, ...]:
        slices = itertools.pairwise(self._bucket_edges.tolist())
        return tuple(self.mean_between(start, end) for start, end in slices)

    @functools.cached_property
    def codes(self) -> NDArray[Any]:
        """The code of each value, in the series' own order."""
        if self._code_table is None:
            order = np.argsort(self.values)
            codes: NDArray[Any] = np.empty(len(self.values), np.intp)
            codes[order] = np.repeat(np.arange(len(self.distinct)), self._seen_repeats)
            return codes
        codes = self._code_table.take(self.values, mode="clip")
        if self.distinct[-1] >= len(self._code_table):
            beyond = np.flatnonzero(self.values >= len(self._code_table))
            codes[beyond] = np.searchsorted(self.distinct, self.values[beyond])
        return codes

    @functools.cached_property
    def bucket_of_code(self) -> NDArray[np.intp]:
        return np.searchsorted(self._bucket_edges, self.first_ranks, "right") - 1

    @functools.cached_property
    def scores(self) -> NDArray[np.float64]:
        """Two rows with an entry for each code: its value, and its mid-rank.

        Each row is centred, and scaled so that its squares sum to 1 over the whole series. A
        correlation is then just a sum of products. The series must not be constant.
        """
        scores = np.array(
            [self.distinct - self.distinct[0], self.first_ranks + self.repeats / 2], float
        )
        scores -= (scores @ self.repeats / self.count)[:, None]
        scores /= np.abs(scores).max(axis=1, keepdims=True)  # This keeps the squares finite.
        return scores / np.sqrt(scores**2 @ self.repeats)[:, None]  # type: ignore[no-any-return]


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
