"""How much one figure of one value's calls changed, with an interval."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from perfzone.analysis.compare.by_tag.calls import P99, QUANTILES, TOTALS, Calls
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.model import Change
from perfzone.analysis.compare.samples import Samples
from perfzone.analysis.stats.clustered import (
    BLOCKS,
    Estimate,
    difference_of_means,
    log_ratio,
    mean_interval,
    paired_log_ratio,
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
    repeatable: Sequence[str]  # the metrics that are counts which may repeat

    @staticmethod
    def suiting(
        runs: Pair[int],
        values: Sequence[Pair[Calls]],
        metrics: Sequence[str],
        repeatable: Sequence[str],
    ) -> Estimator:
        """Shares the chance of a false alarm among all the intervals that there will be."""
        plain = Estimator(min(runs) >= FEWEST_RUNS, CONFIDENCE, repeatable)
        tests = sum(not plain._shortage(calls, metric) for calls in values for metric in metrics)
        return replace(plain, confidence=1 - bonferroni(1 - CONFIDENCE, tests))

    def change(self, calls: Pair[Calls], metric: str) -> Change:
        measured = Pair(*(side.with_figures_for(metric) for side in calls))
        base, head = (self._figure(side, metric) for side in measured)
        if base is None or head is None:
            side = "base" if base is None else "head"
            what = f"exact count of {metric}" if all(calls) else "calls"
            return Change(base, head, reason=f"the {side} has no {what}")
        if base == head == 0:
            return Change(base, head, change=0, low=0, high=0, at_most=0)
        if metric in self.repeatable and _is_same_work(calls) and _is_same_work(measured):
            if change := self._of_same_work(measured, metric):
                return change
            return replace(self._by_statistics(measured, metric, base, head), repeats=False)
        return self._by_statistics(measured, metric, base, head)

    def _of_same_work(self, calls: Pair[Calls], metric: str) -> Change | None:
        """The change of a count, or None if the runs show that it does not repeat."""
        base, head = ([run.figure(metric) for run in side.by_run()] for side in calls)
        samples = Samples(base, head, paired=False)
        if not samples.repeats():
            return None
        if len(base) + len(head) > 2 or len(calls.base) < FEWEST_CALLS or not (base[0] and head[0]):
            return samples.repeated_change()
        # As many calls may still have had other inputs, which one run a side cannot show. But if
        # each call is set against its like in order, the same inputs leave a narrow interval.
        shift = paired_log_ratio(
            calls.base.values(metric),
            calls.head.values(metric),
            calls.base.clusterings(),
            self.confidence,
        )
        return _as_change(base[0], head[0], shift)

    def _by_statistics(self, calls: Pair[Calls], metric: str, base: float, head: float) -> Change:
        if not (base and head):
            return Change(base, head, reason=f"{metric} is 0, of which no share can be taken")
        if shortage := self._shortage(calls, metric):
            return Change(base, head, head / base - 1, reason=shortage)
        if self.is_by_runs:
            shift = self._across_runs(calls, metric)
        else:
            shift = log_ratio(*(self._within_runs(side, metric) for side in calls))
        return _as_change(base, head, shift)

    def have_errors_changed(self, calls: Pair[Calls]) -> bool:
        """Fisher's exact test, either way."""
        base, head = (side.total() for side in calls)
        both = base.plus(head)
        p_value = min(
            fisher_exact(side.errors, both.errors, side.calls, both.calls) for side in (base, head)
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
        return mean_interval(values, clusterings, self.confidence, calls.variance(metric))


def _as_change(base: float, head: float, shift: Shift) -> Change:
    """The shift is of logarithms."""
    assert shift.interval
    low, high = map(math.expm1, shift.interval)
    significant = low > 0 or high < 0
    return Change(base, head, math.expm1(shift.estimate), low, high, significant, at_most=high)


def _is_same_work(calls: Pair[Calls]) -> bool:
    """Whether every run made as many calls, as a scripted load does and real traffic does not."""
    return len({(len(run), run.total().calls) for side in calls for run in side.by_run()}) == 1


def _samples(calls: Calls, metric: str) -> list[float]:
    """The logarithm of each run's figure, where it has one."""
    fewest = _FEWEST_CALLS_OF_A_RUN_FOR_P99 if metric == P99 else 1
    figures = (run.figure(metric) for run in calls.by_run() if len(run) >= fewest)
    return [math.log(figure) for figure in figures if figure > 0]
