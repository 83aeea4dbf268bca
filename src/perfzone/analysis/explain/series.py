"""The statistics that IREE's call hook prints, for series that may lack a value for some calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.event_units import Unit
from perfzone.analysis.explain.model import Correlation, Series
from perfzone.analysis.stats.correlation import correlate
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.weighted import Weights, among
from perfzone.recording.census import Sum


class Column:
    """A value for each call. A negative integer, or a float that is not finite, stands for none."""

    def __init__(
        self, values: NDArray[Any], weights: Weights, buckets: int, unit: Unit = Unit.COUNT
    ) -> None:
        known = np.isfinite(values) if values.dtype.kind == "f" else values >= 0
        self.values = values
        self.unit = unit
        self.known = None if known.all() else known  # None saves a mask of all the calls.
        self._weights = weights
        self.ranked = Ranked(
            values if self.known is None else values[known], buckets, among(weights, known)
        )

    def summary(self, name: str, exact: Sum | None = None) -> Series:
        """`exact` is of all the calls that these are a sample of."""
        bucket_means = self.ranked.bucket_means()
        if exact and exact.calls:
            return Series(name, exact.calls, exact.total / exact.calls, bucket_means, self.unit)
        is_estimate = self._weights is not None
        count, mean = self.ranked.count, self.ranked.mean()
        return Series(name, count, mean, bucket_means, self.unit, is_estimate)

    def ranked_among(self, calls: NDArray[np.bool_] | None) -> Ranked:
        """The values of these calls, which must all have one. None stands for every call."""
        if calls is None or len(self.ranked.values) == np.count_nonzero(calls):
            return self.ranked
        return Ranked(self.values[calls], self.ranked.buckets, among(self._weights, calls))


def correlations(
    columns: Mapping[str, Column], others: Mapping[str, Column], with_tables: bool
) -> Iterator[Correlation]:
    """Correlates every pair of columns, and then each of the others with the first column."""
    names = list(columns)
    pairs = []
    for index, name in enumerate(names):
        pairs += [(earlier, name) for earlier in names[:index]]
    pairs += [(names[0], other) for other in others]

    everything = {**columns, **others}
    for a, b in pairs:
        yield _correlation(a, everything[a], b, everything[b], with_tables)


def _correlation(a_name: str, a: Column, b_name: str, b: Column, with_table: bool) -> Correlation:
    """Uses the calls that have both values, which is known as pairwise deletion."""
    masks = [column.known for column in (a, b) if column.known is not None]
    has_both = np.logical_and.reduce(masks) if masks else None
    ranked_a = a.ranked_among(has_both)
    ranked_b = b.ranked_among(has_both)
    found = correlate(ranked_a, ranked_b, with_table=with_table)
    return Correlation(a_name, b_name, ranked_a.count, found.pearson, found.spearman, found.table)
