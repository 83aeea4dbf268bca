"""Tests whether the slow calls gather in some values of one feature.

Each way to split the calls in two by the feature, such as "route=/export" or "size over 1,000",
gets Fisher's exact test. predictors.py decides what to make of the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.features import Feature
from perfzone.analysis.stats.regression import SMALLEST_GROUP
from perfzone.analysis.stats.significance import fisher_exact_by_runs, number_runs

Mask = NDArray[np.bool_]

_MOST_LEVELS_TESTED = 12
_MOST_MARKED = 0.7  # A threshold that marks a larger share of the calls is not tested.


class FeatureSplit(NamedTuple):
    marked: Mask
    words: str  # a category's name, or else "over", "under", "set" or "not set"


class Candidate:
    """A feature, with the splits of it that are worth testing."""

    def __init__(self, feature: Feature, slow: Mask) -> None:
        self.feature = feature
        self.known = np.ones(len(feature.values), bool) if feature.known is None else feature.known
        if feature.is_categorical:
            self.splits = list(_splits_by_level(feature, slow, self.known))
        else:
            self.splits = list(_splits_by_threshold(feature, int((slow & self.known).sum())))

    def fisher_test(self, among: Mask, slow: Mask) -> tuple[float, FeatureSplit]:
        """Returns the best split's p-value, Bonferroni-adjusted for all the splits, and the split.

        The adjusted value is not capped at 1.
        """
        among = among & self.known
        p_values = [self._p_value(split.marked, among, slow) for split in self.splits]
        least = min(p_values)
        # The levels to test were chosen by looking at the slow calls, so every level counts.
        tests = len(self.feature.levels) if self.feature.is_categorical else len(self.splits)
        return least * tests, self.splits[p_values.index(least)]

    def fisher_test_of_several_levels(
        self, among: Mask, slow: Mask
    ) -> Iterator[tuple[float, FeatureSplit]]:
        """As `fisher_test`, for all the levels that are slow more often than the average, if few.

        The p-value is adjusted for every set of levels.
        """
        codes, levels = self.feature.values, self.feature.levels
        if len(levels) > _MOST_LEVELS_TESTED:
            return
        counts = np.bincount(codes[among], minlength=len(levels))
        slow_counts = np.bincount(codes[among & slow], minlength=len(levels))
        chosen = np.flatnonzero(slow_counts * counts.sum() > counts * slow_counts.sum())
        if len(chosen) > 1:
            words = " or ".join(sorted(levels[code] for code in chosen.tolist()))
            split = FeatureSplit(np.isin(codes, chosen), words)
            yield self._p_value(split.marked, among, slow) * 2 ** len(levels), split

    def _p_value(self, marked: Mask, among: Mask, slow: Mask) -> float:
        runs = number_runs(marked) if self.feature.runs is None else self.feature.runs
        return fisher_exact_by_runs(marked[among], slow[among], runs[among])

    def most_enriched_split(self, slow: Mask) -> FeatureSplit:
        """The split whose share of the slow calls most exceeds its share of all calls."""
        return max(self.splits, key=lambda split: split.marked[slow].mean() - split.marked.mean())


def _splits_by_level(feature: Feature, slow: Mask, known: Mask) -> Iterator[FeatureSplit]:
    """One level against the rest, for the levels that are most over-represented in slow calls."""
    codes, levels = feature.values, feature.levels
    if not (slow & known).any():
        return
    slow_counts = np.bincount(codes[slow & known], minlength=len(levels))
    counts = np.bincount(codes[known], minlength=len(levels))
    excess = slow_counts / slow_counts.sum() - counts / counts.sum()
    for code in np.argsort(-excess, kind="stable")[:_MOST_LEVELS_TESTED]:
        if excess[code] > 0 and counts[code] >= SMALLEST_GROUP:
            yield FeatureSplit(codes == code, levels[code])


def _splits_by_threshold(feature: Feature, slow_calls: int) -> Iterator[FeatureSplit]:
    """Thresholds that cut off either end: half as many calls as are slow, and then doubling."""
    values = feature.values
    is_set = ~np.isnan(values)
    ordered = np.sort(values[is_set])
    thresholds = set()
    size = max(slow_calls // 2, SMALLEST_GROUP)
    while size <= len(ordered) // 2:
        thresholds.add(float(ordered[-size - 1]))
        thresholds.add(float(ordered[size]))
        size *= 2

    for threshold in sorted(thresholds):
        for side, marked in (("under", values < threshold), ("over", values > threshold)):
            if 0 < np.count_nonzero(marked) <= _MOST_MARKED * len(ordered):
                yield FeatureSplit(marked, side)
    if feature.kind == "tag" and len(ordered) < len(values):
        yield FeatureSplit(is_set, "set")
        yield FeatureSplit(~is_set, "not set")
