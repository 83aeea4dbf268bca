"""Estimates a change from one figure of every run.

With enough runs, the interval is a confidence interval. With fewer, a count that repeats has the
range of the differences between the runs, which is all the doubt that there is about it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from perfzone.analysis.compare.model import Change
from perfzone.analysis.stats.intervals import (
    CONFIDENCE,
    FEWEST_PAIRS,
    FEWEST_RUNS,
    Shift,
    hodges_lehmann,
    median_difference,
    runs_to_resolve,
)
from perfzone.analysis.stats.regression import Floats

MOST_SPREAD = 0.01  # A count repeats if the changes between runs are all within this of each other.


def fewest_runs(paired: bool) -> int:
    """How many a side a confidence interval needs."""
    return FEWEST_PAIRS if paired else FEWEST_RUNS


@dataclass(frozen=True)
class Samples:
    """One figure from each run of the two sides. Neither side is empty."""

    base: Sequence[float]
    head: Sequence[float]
    paired: bool

    def change(self, confidence: float, may_repeat: bool) -> Change:
        """`may_repeat` says that the figure is a count of what the program did."""
        shift = self._scaled().shift(confidence)
        repeats = self.repeats() if may_repeat else None
        if shift.interval:
            # The upper end of this interval is a one-sided bound at the confidence asked for.
            narrower = self._scaled().shift(2 * confidence - 1).interval or shift.interval
            return replace(
                self._as_change(shift), at_most=self._share(narrower[1]), repeats=repeats
            )
        if repeats:
            return self.repeated_change()
        reason = f"it needs {fewest_runs(self.paired)} runs a side"
        if may_repeat:
            reason = f"the count does not repeat, so {reason}"
        return replace(self._as_change(shift), reason=reason, repeats=repeats)

    def shift(self, confidence: float = CONFIDENCE) -> Shift:
        """The head minus the base, in the figure's own unit."""
        estimator = median_difference if self.paired else hodges_lehmann
        return estimator(self.base, self.head, confidence)

    def repeats(self) -> bool:
        """Whether every run tells of the same change. One run a side cannot tell otherwise."""
        spread = self._share(float(np.ptp(self._differences)))
        return spread is not None and spread <= MOST_SPREAD

    def repeated_change(self) -> Change:
        differences = self._differences.tolist()
        change = self._as_change(Shift(median(differences), (min(differences), max(differences))))
        return replace(change, at_most=change.high, repeats=True)

    def runs_needed(self, limit: float) -> int:
        """About how many runs a side would put the change on one side of the limit.

        An undecided estimate is near the limit partly by luck, and most changes are either none or
        well past it. So the true change is taken to be as far from the limit as 0 is, if the
        interval allows that.
        """
        runs = min(len(self.base), len(self.head))
        if runs < fewest_runs(self.paired):
            return fewest_runs(self.paired)
        bound = math.log1p(limit) if self._is_logarithmic else limit * median(self.base)
        estimate, interval = self._scaled().shift()
        assert interval
        farthest = max(abs(end - bound) for end in interval)
        margin = max(abs(estimate - bound), min(bound or math.inf, farthest))
        needed = runs_to_resolve(self._differences, margin, self.paired)
        return max(needed, runs * 3 // 2)

    @functools.cached_property
    def _is_logarithmic(self) -> bool:
        """Noise mostly multiplies, so logarithms are used unless some figure is 0."""
        return min(*self.base, *self.head) > 0

    def _scaled(self) -> Samples:
        if not self._is_logarithmic:
            return self
        return Samples(np.log(self.base).tolist(), np.log(self.head).tolist(), self.paired)

    @functools.cached_property
    def _differences(self) -> Floats:
        """On that scale: of each pair, or else between any run of the head and any of the base."""
        scaled = self._scaled()
        if self.paired:
            return np.subtract(scaled.head, scaled.base)
        return np.subtract.outer(scaled.head, scaled.base).ravel()

    def _share(self, difference: float) -> float | None:
        """A difference as a share of the base. A change from 0 is no share of it, and is None."""
        if self._is_logarithmic:
            return math.expm1(difference)
        if base := median(self.base):
            return difference / base
        return None if difference else 0

    def _as_change(self, shift: Shift) -> Change:
        change = Change(median(self.base), median(self.head), self._share(shift.estimate))
        if not shift.interval:
            return change
        low, high = shift.interval
        return replace(
            change, low=self._share(low), high=self._share(high), significant=low > 0 or high < 0
        )
