"""How much one figure of one value's calls changed, with an interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from perfzone.analysis.compare.by_tag.calls import P99, QUANTILES, TOTALS, Calls
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.model import Change
from perfzone.analysis.stats.clustered import (
    BLOCKS,
    Estimate,
    difference_of_means,
    log_ratio,
    mean_interval,
    quantile_interval,
)
from perfzone.analysis.stats.intervals import CONFIDENCE, FEWEST_RUNS, Shift, hodges_lehmann
from perfzone.analysis.stats.significance import bonferroni, fisher_exact

FEWEST_CALLS = 2 * BLOCKS
FEWEST_CALLS_FOR_P99 = 500  # With fewer, the true p99 may well be above the slowest call.
_FEWEST_CALLS_OF_A_RUN_FOR_P99 = 100  # Below this it is the maximum.


@dataclass(frozen=True)
class Estimator:
    is_by_runs: bool  # Each run is one sample.
    confidence: float  # of each interval

    @staticmethod
    def suiting(
        runs: Pair[int], values: Sequence[Pair[Calls]], metrics: Sequence[str]
    ) -> Estimator:
        """Shares the chance of a false alarm among all the intervals that there will be."""
        plain = Estimator(min(runs) >= FEWEST_RUNS, CONFIDENCE)
        tests = sum(not plain._shortage(calls, metric) for calls in values for metric in metrics)
        return Estimator(plain.is_by_runs, 1 - bonferroni(1 - CONFIDENCE, tests))

    def change(self, calls: Pair[Calls], metric: str) -> Change:
        measured = Pair(*(side.with_figures_for(metric) for side in calls))
        base, head = (self._figure(side, metric) for side in measured)
        if base is None or head is None:
            side = "base" if base is None else "head"
            what = f"exact count of {metric}" if all(calls) else "calls"
            return Change(base, head, reason=f"the {side} has no {what}")
        if base == head == 0:
            return Change(base, head, change=0, low=0, high=0)
        if not (base and head):
            return Change(base, head, reason=f"{metric} is 0, of which no share can be taken")
        if shortage := self._shortage(measured, metric):
            return Change(base, head, head / base - 1, reason=shortage)
        if self.is_by_runs:
            shift = self._across_runs(measured, metric)
        else:
            shift = log_ratio(*(self._within_runs(side, metric) for side in measured))
        assert shift.interval
        low, high = map(math.expm1, shift.interval)
        return Change(base, head, math.expm1(shift.estimate), low, high, low > 0 or high < 0)

    def have_errors_changed(self, calls: Pair[Calls]) -> bool:
        """Fisher's exact test, either way."""
        errors = [int(side.has_failed.sum()) for side in calls]
        p_value = min(
            fisher_exact(hits, sum(errors), len(side), len(calls.base) + len(calls.head))
            for hits, side in zip(errors, calls, strict=True)
        )
        return p_value < (1 - self.confidence) / 2

    def _figure(self, calls: Calls, metric: str) -> float | None:
        if not calls:
            return None
        if self.is_by_runs or metric in TOTALS:
            return median(run.figure(metric) for run in calls.by_run())
        return calls.figure(metric)

    def _shortage(self, calls: Pair[Calls], metric: str) -> str | None:
        """Why there can be no interval, if there cannot."""
        if self.is_by_runs or metric in TOTALS:
            if min(len(_samples(side, metric)) for side in calls) >= FEWEST_RUNS:
                return None
            each = f", each with {_FEWEST_CALLS_OF_A_RUN_FOR_P99} calls" if metric == P99 else ""
            return f"it needs {FEWEST_RUNS} runs a side{each}"
        fewest = FEWEST_CALLS_FOR_P99 if metric == P99 else FEWEST_CALLS
        if min(map(len, calls)) >= fewest:
            return None
        return f"too few calls for a {metric}, which needs {fewest} a side"

    def _across_runs(self, calls: Pair[Calls], metric: str) -> Shift:
        """A rank test of a few runs cannot reach the confidence that many routes need."""
        base, head = (_samples(side, metric) for side in calls)
        shift = hodges_lehmann(base, head, self.confidence)
        return shift if shift.interval else difference_of_means(base, head, self.confidence)

    def _within_runs(self, calls: Calls, metric: str) -> Estimate:
        values, clusterings = calls.values(metric), calls.clusterings()
        if metric in QUANTILES:
            return quantile_interval(values, QUANTILES[metric], clusterings, self.confidence)
        return mean_interval(values, clusterings, self.confidence)


def _samples(calls: Calls, metric: str) -> list[float]:
    """The logarithm of each run's figure, where it has one."""
    fewest = _FEWEST_CALLS_OF_A_RUN_FOR_P99 if metric == P99 else 1
    figures = (run.figure(metric) for run in calls.by_run() if len(run) >= fewest)
    return [math.log(figure) for figure in figures if figure > 0]
