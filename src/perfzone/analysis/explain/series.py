"""IREE's statistics: n-ile means, correlations, and tables of conditional probability.

With the n values in order, bucket k is the slice from n·k // B. A value belongs to the slice that
holds its first occurrence.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.model import Correlation, Series

_TABLE_SPAN = 1 << 22  # of the integers that are ranked by looking them up
_BLOCK = 1 << 16  # values at a time, which stay in the cache


class Ranked:
    """A series, sorted once. Each value gets a code: its place among the distinct ones."""

    def __init__(self, values: NDArray[Any], buckets: int) -> None:
        self.values, self.count = values, len(values)
        self.edges = self.count * np.arange(buckets + 1) // buckets
        self.distinct, self.repeats, self._table = _tally(values)
        self.firsts = np.cumsum(self.repeats) - self.repeats
        self.is_constant = len(self.distinct) < 2

    def at_rank(self, rank: int) -> float:
        value: float = self.distinct[np.searchsorted(self.firsts, rank, "right") - 1].item()
        return value

    def mean_between(self, start: int, end: int) -> float | None:
        """Of the sorted values in that slice."""
        if end <= start:
            return None
        low, high = np.searchsorted(self.firsts, [start, end - 1], "right") - 1
        firsts, repeats = self.firsts[low : high + 1], self.repeats[low : high + 1]
        taken = np.minimum(firsts + repeats, end) - np.maximum(firsts, start)
        return float(self.distinct[low : high + 1].astype(float) @ taken / (end - start))

    def series(self, name: str) -> Series:
        means = itertools.starmap(self.mean_between, itertools.pairwise(self.edges.tolist()))
        return Series(name, self.count, self.mean_between(0, self.count), tuple(means))

    @functools.cached_property
    def codes(self) -> NDArray[Any]:
        if self._table is None:
            order = np.argsort(self.values)
            codes: NDArray[Any] = np.empty(self.count, np.intp)
            codes[order] = np.repeat(np.arange(len(self.distinct)), self.repeats)
            return codes
        codes = self._table.take(self.values, mode="clip")
        if self.distinct[-1] >= len(self._table):
            beyond = np.flatnonzero(self.values >= len(self._table))
            codes[beyond] = np.searchsorted(self.distinct, self.values[beyond])
        return codes

    @functools.cached_property
    def bucket_of_code(self) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, self.firsts, "right") - 1

    @functools.cached_property
    def scores(self) -> NDArray[np.float64]:
        """For each code, its value and its rank, centred and scaled to a sum of squares of 1."""
        scores = np.array([self.distinct - self.distinct[0], self.firsts + self.repeats / 2], float)
        scores -= (scores @ self.repeats / self.count)[:, None]
        scores /= np.abs(scores).max(axis=1, keepdims=True)  # so that no square overflows
        return scores / np.sqrt(scores**2 @ self.repeats)[:, None]  # type: ignore[no-any-return]


def _tally(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp], NDArray[np.int32] | None]:
    """The distinct values and their repeats. Counting beats sorting if most are small integers."""
    if values.dtype.kind == "i" and len(values) > _BLOCK and values.min() >= 0:
        span = min(int(values.max()) + 1, _TABLE_SPAN)
        beyond = values[values >= span] if span == _TABLE_SPAN else values[:0]
        if len(beyond) < len(values) // 8:
            counted = np.bincount(np.minimum(values, span) if len(beyond) else values)[:span]
            small, (large, repeats) = np.flatnonzero(counted), np.unique(beyond, return_counts=True)
            table = (np.cumsum(counted > 0) - 1).astype(np.int32)
            return np.append(small, large), np.append(counted[small], repeats), table
    return *np.unique(values, return_counts=True), None


def _joint(a: Ranked, b: Ranked, buckets: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """The sums of the scores' products, and the number of values in each pair of buckets."""
    products, cells = np.zeros(2), np.zeros(buckets**2, np.intp)
    rows, columns = a.bucket_of_code * buckets, b.bucket_of_code
    for start in range(0, a.count, _BLOCK):
        codes_a, codes_b = (each.codes[start : start + _BLOCK].astype(np.intp) for each in (a, b))
        cells += np.bincount(rows.take(codes_a) + columns.take(codes_b), minlength=buckets**2)
        for which in (0, 1) if not (a.is_constant or b.is_constant) else ():
            products[which] += np.einsum(
                "i,i", a.scores[which].take(codes_a), b.scores[which].take(codes_b)
            )
    return products, cells.reshape(buckets, buckets)


def correlate(names: tuple[str, str], a: Ranked, b: Ranked, tables: bool) -> Correlation:
    """Of two series that have a value for the same calls."""
    defined = not (a.is_constant or b.is_constant)
    if not a.count or not (defined or tables):
        return Correlation(*names, a.count, None, None, None)
    products, cells = _joint(a, b, len(a.edges) - 1)
    pearson, spearman = products.clip(-1, 1).tolist() if defined else (None, None)
    table = tuple(map(tuple, (cells / np.maximum(cells.sum(axis=0), 1)).tolist()))
    return Correlation(*names, a.count, pearson, spearman, table if tables else None)


class Column:
    """A series in which some calls may have no value: a negative count, or NaN."""

    def __init__(self, values: NDArray[Any], buckets: int) -> None:
        known = np.isfinite(values) if values.dtype.kind == "f" else values >= 0
        self.values, self.known = values, None if known.all() else known
        self.ranked = Ranked(values if self.known is None else values[known], buckets)


def correlations(
    columns: Mapping[str, Column], tags: Mapping[str, Column], tables: bool
) -> Iterator[Correlation]:
    """Of every pair of columns, and of each tag with the first column."""
    pairs = [(a, b) for at, b in enumerate(columns) for a in list(columns)[:at]]
    everything = {**columns, **tags}
    for names in pairs + [(next(iter(columns)), tag) for tag in tags]:
        a, b = (everything[name] for name in names)
        masks = [column.known for column in (a, b) if column.known is not None]
        both = np.logical_and.reduce(masks) if masks else None
        ranked = (
            column.ranked
            if both is None or column.ranked.count == np.count_nonzero(both)
            else Ranked(column.values[both], len(column.ranked.edges) - 1)
            for column in (a, b)
        )
        yield correlate(names, next(ranked), next(ranked), tables)
