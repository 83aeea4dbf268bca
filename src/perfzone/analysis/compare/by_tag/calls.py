"""The calls that are compared, and the figures that can be taken of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.compare.runs import CALLS, TIME, TIMES
from perfzone.analysis.stats.clustered import BLOCKS, Clusters, quantile
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.rows import Positions

P50, P99 = "p50", "p99"
QUANTILES = {P50: 0.5, P99: 0.99}
TOTALS = (TIME, CALLS)  # Any other metric is a quantile or a mean, for each call.


@dataclass(frozen=True)
class Calls:
    """Some calls of one side, by run and then in order of time. Each array has a value for each."""

    runs: Indices  # counted from 0 on each side
    at: Positions  # in the rows of its run
    processes: Indices  # numbered within its run
    durations_ns: Floats
    counts: Floats  # of the event that --metric names, or NaN
    has_failed: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.at)

    @staticmethod
    def joined(parts: Sequence[Calls]) -> Calls:
        names = (field.name for field in fields(Calls))
        return Calls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def take(self, indices: Indices) -> Calls:
        return Calls(*(getattr(self, field.name)[indices] for field in fields(self)))

    def by_run(self) -> Iterator[Calls]:
        """The runs that have any of these calls."""
        return (self.take(np.flatnonzero(self.runs == run)) for run in np.unique(self.runs))

    def with_figures_for(self, metric: str) -> Calls:
        """Leaves out the calls that lack an exact count, if the metric is an event."""
        is_event = metric not in (*TIMES, CALLS)
        return self.take(np.flatnonzero(~np.isnan(self.counts))) if is_event else self

    def values(self, metric: str) -> Floats:
        return self.durations_ns if metric in TIMES else self.counts

    def figure(self, metric: str) -> float:
        """There must be some calls."""
        if metric in TOTALS:
            return float(self.durations_ns.sum() if metric == TIME else len(self))
        if metric in QUANTILES:
            return quantile(self.durations_ns, QUANTILES[metric])
        return float(self.values(metric).mean())

    def clusterings(self) -> list[Clusters]:
        """By block of time, by process and by run."""
        blocks = np.arange(len(self)) * BLOCKS // len(self)
        return [blocks, self.runs * (self.processes.max() + 1) + self.processes, self.runs]
