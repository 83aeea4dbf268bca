"""The durations of some calls as a histogram, from which a report takes its percentiles."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fractions import Fraction


class Durations(NamedTuple):
    total_ns: int
    min_ns: int
    max_ns: int
    histogram: Mapping[int, int]  # the number of calls in each bucket, by its midpoint

    @staticmethod
    def merged(parts: Iterable[Durations]) -> Durations:
        totals_ns, mins_ns, maxes_ns, histograms = zip(*parts, strict=True)
        histogram: Counter[int] = Counter()
        for each in histograms:
            histogram.update(each)
        return Durations(sum(totals_ns), min(mins_ns), max(maxes_ns), histogram)

    @property
    def calls(self) -> int:
        return sum(self.histogram.values())

    def percentile_ns(self, percent: int | Fraction) -> int | None:
        """The nearest-rank percentile, as the midpoint of its bucket. None without any calls."""
        calls = self.calls
        if not calls:
            return None
        rank = max(-(-calls * percent // 100), 1)
        # The longest and the shortest duration are known exactly.
        if rank == calls:
            return self.max_ns
        if rank == 1:
            return self.min_ns
        midpoints_ns = sorted(self.histogram)
        last_ranks = itertools.accumulate(self.histogram[ns] for ns in midpoints_ns)
        buckets = zip(midpoints_ns, last_ranks, strict=True)
        midpoint_ns = next(ns for ns, last_rank in buckets if last_rank >= rank)
        return min(max(midpoint_ns, self.min_ns), self.max_ns)
