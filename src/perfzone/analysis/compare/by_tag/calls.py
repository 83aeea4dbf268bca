"""The calls that are compared, and the figures that can be taken of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.compare.runs import CALLS, TIME, TIMES
from perfzone.analysis.stats.clustered import BLOCKS, Clusters, quantile
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.subsamples import Indices

P50, P99 = "p50", "p99"
QUANTILES = {P50: 0.5, P99: 0.99}
TOTALS = (TIME, CALLS)  # Any other metric is a quantile or a mean, for each call.


class Totals(NamedTuple):
    calls: int = 0
    errors: int = 0
    ns: float = 0
    counted: int = 0  # the calls that have a count
    counts: float = 0
    squared_counts: float = 0

    def plus(self, other: Totals) -> Totals:
        return Totals._make(one + two for one, two in zip(self, other, strict=True))


_COLUMNS = {
    **dict.fromkeys(("runs", "processes", "ids", "starts_ns"), np.int64),
    **dict.fromkeys(("durations_ns", "counts"), np.float64),
    "has_failed": np.bool_,
}


@dataclass(frozen=True)
class Calls:
    """Some calls of one side, by run and then in order of time. Each array has a value for each."""

    runs: Indices  # counted from 0 on each side
    processes: Indices  # numbered within its run
    ids: NDArray[np.int64]  # in its process
    starts_ns: NDArray[np.int64]  # from the start of its run
    durations_ns: Floats
    counts: Floats  # of the event that --metric names, or NaN
    has_failed: NDArray[np.bool_]
    # By run, those of all the calls of which these may be only a sample.
    totals: Mapping[int, Totals] | None = None

    def __len__(self) -> int:
        """How many are held. `total` says how many they stand for."""
        return len(self.ids)

    @staticmethod
    def joined(parts: Sequence[Calls]) -> Calls:
        columns = {
            name: np.concatenate([np.empty(0, dtype), *(getattr(part, name) for part in parts)])
            for name, dtype in _COLUMNS.items()
        }
        totals = {run: each for part in parts for run, each in (part.totals or {}).items()}
        return Calls(**columns, totals=totals or None)

    def as_run(self, number: int, totals: Totals) -> Calls:
        """Puts the calls of one run in order."""
        calls = self.take(np.lexsort((self.ids, self.processes, self.starts_ns)))
        return replace(calls, runs=np.full(len(self), number), totals={number: totals})

    def take(self, indices: Indices) -> Calls:
        """These stand only for themselves."""
        return Calls(**{name: getattr(self, name)[indices] for name in _COLUMNS})

    def by_run(self) -> Iterator[Calls]:
        """The runs that have any of these calls."""
        for run in np.unique(self.runs).tolist():
            calls = self.take(np.flatnonzero(self.runs == run))
            yield replace(calls, totals=self.totals and {run: self.totals[run]})

    def with_figures_for(self, metric: str) -> Calls:
        """Leaves out the calls that lack an exact count, if the metric is an event."""
        if metric in (*TIMES, CALLS):
            return self
        calls = self.take(np.flatnonzero(~np.isnan(self.counts)))
        totals = {
            run: each._replace(calls=each.counted) for run, each in (self.totals or {}).items()
        }
        return replace(calls, totals=totals or None)

    def total(self) -> Totals:
        if self.totals:
            return functools.reduce(Totals.plus, self.totals.values())
        counts = self.counts[~np.isnan(self.counts)]
        errors, ns = int(self.has_failed.sum()), float(self.durations_ns.sum())
        return Totals(
            len(self), errors, ns, len(counts), float(counts.sum()), float(counts @ counts)
        )

    def sum(self, metric: str) -> float:
        """It is NaN if some call lacks the count."""
        total = self.total()
        if metric in TIMES:
            return total.ns
        return total.counts if total.counted == total.calls else math.nan

    def values(self, metric: str) -> Floats:
        """For a mean, a sample is shifted so that it has that of all the calls."""
        values = self.durations_ns if metric in TIMES else self.counts
        if metric in QUANTILES or len(self) == self.total().calls:
            return values
        shifted: Floats = values + (self.figure(metric) - values.mean())
        return shifted

    def variance(self, metric: str) -> float:
        """That of a count is of all the calls, as a sample can miss the few that have any."""
        total = self.total()
        if metric in TIMES or len(self) == total.calls:
            return float(self.values(metric).var())
        return max(total.squared_counts / total.calls - self.figure(metric) ** 2, 0)

    def figure(self, metric: str) -> float:
        """There must be some calls. All but the quantiles are exact."""
        if metric in QUANTILES:
            return quantile(self.durations_ns, QUANTILES[metric])
        calls = self.total().calls
        if metric == CALLS:
            return float(calls)
        return self.sum(metric) if metric == TIME else self.sum(metric) / calls

    def clusterings(self) -> list[Clusters]:
        """By block of time, by process and by run."""
        blocks = np.arange(len(self)) * BLOCKS // len(self)
        return [blocks, self.runs * (self.processes.max() + 1) + self.processes, self.runs]
