"""Measures how much of the slow calls' extra time one feature can account for."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.splits import Candidate, FeatureSplit, Mask
from perfzone.analysis.explain.usage import OF_DISK
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.regression import Floats, median_by_category, median_trace

TINY_NS = 1e-9  # This keeps a duration of 0 from having no logarithm, and from being a divisor.
_CATEGORY_PENALTY = 1.05  # on the error, so that a tag that fits both ways is taken as a number

# A feature whose cost has a limit gets nothing for a call unless the limit reaches this share of
# the call's extra time. The limits are generous, so below that it was a small part at best.
_LEAST_REACH = 0.5

_LEAST_RELATIVE_RISK = 5  # how many times as often the calls with some value must be slow
_FEWEST_TO_STAND_FOR_ALL = 5  # slow calls, of those picked at random to be counted


@dataclass(frozen=True)
class Sample:
    """The calls that the features describe, by process and then in the order of their starts."""

    durations_ns: Floats
    unpreempted_ns: Floats  # the same, less the time spent waiting for a CPU
    slow: Mask
    typical_ns: float
    noun: str  # the word for one of them
    unit: str  # It follows a duration that is for each item, as in " per token".
    # A sample may have more than its share of slow calls. Those then all have one weight, so a mean
    # over them needs none. A test takes no notice of weights, as it is about the calls seen.
    weights: weighted.Weights = None

    def mean(self, values: NDArray[Any], among: Mask) -> float:
        return weighted.mean(values[among], weighted.among(self.weights, among))

    def median(self, values: Floats, among: Mask) -> float:
        return weighted.median(values[among], weighted.among(self.weights, among))

    def quantile_ns(self, share: float, among: Mask) -> float:
        weights = weighted.among(self.weights, among)
        return weighted.quantile(self.durations_ns[among], weights, share)

    @functools.cached_property
    def nearly_slow(self) -> Mask:
        """The calls with at least half the extra time of the quickest slow one, preemption apart.

        Ten slow calls are little to go on, and there are often more that are much like them.
        """
        quickest_ns = self.durations_ns[self.slow].min()
        is_nearly_slow: Mask = self.unpreempted_ns >= (quickest_ns + self.typical_ns) / 2
        return is_nearly_slow

    def shares_of_extra(self, extra_ns: Floats) -> Floats:
        """Given a time for every call, its share of each slow call's extra time."""
        whole_ns = self.durations_ns[self.slow] - self.typical_ns
        shares = np.divide(
            extra_ns[self.slow], whole_ns, np.zeros(len(whole_ns)), where=whole_ns > 0
        )
        clipped: Floats = shares.clip(0, 1)
        return clipped


class Fit:
    """How well one feature predicts the durations."""

    def __init__(
        self, candidate: Candidate, split: FeatureSplit, sample: Sample, gathered: Mask | None
    ) -> None:
        """`gathered` has the slow or nearly slow calls, if they gather in the split for certain."""
        self.candidate = candidate
        self.feature = feature = candidate.feature
        self.split = split
        known, slow = candidate.known, sample.slow
        # A slow call with no count is unexplained, unless those with one can stand for it.
        self._counts_if_slow = np.ones(np.count_nonzero(slow), bool)
        if feature.is_sampled and np.count_nonzero(known & slow) >= _FEWEST_TO_STAND_FOR_ALL:
            self._counts_if_slow = known[slow]

        predict = median_by_category if feature.is_categorical else median_trace
        self.predicted_ns = predict(
            feature.values, sample.durations_ns, sample.typical_ns, sample.weights
        )

        # This is the mean absolute error on a logarithmic scale, over all the calls.
        errors = np.abs(np.log((sample.durations_ns + TINY_NS) / (self.predicted_ns + TINY_NS)))
        self.error = sample.mean(errors, known)
        if feature.is_categorical:
            self.error *= _CATEGORY_PENALTY

        reach = known[slow].astype(float)
        if feature.most_ns is not None:
            reach *= sample.shares_of_extra(feature.most_ns)
            # A resource keeps its part of a call that was preempted as well.
            own_ns = sample.unpreempted_ns if feature.usage else sample.durations_ns
            reach[reach < _LEAST_REACH * sample.shares_of_extra(own_ns - sample.typical_ns)] = 0
        predicted = np.minimum(sample.shares_of_extra(self.predicted_ns - sample.typical_ns), reach)
        if feature.event in OF_DISK:
            # A disk's time varies too much to be predicted, but the call's wait was measured.
            predicted = reach
        self.mean_predicted_share = float(predicted[self._counts_if_slow].mean())

        # For each slow call, this is the share of its extra time that the feature is credited with.
        self.credit: Floats = predicted
        if gathered is not None and _is_slow_now_and_then(split.marked, known, gathered, sample):
            # Such a value predicts nothing, but still says where to look. It gets up to half of
            # the time that was not preemption, and the more the rarer it is.
            most = np.minimum(
                reach, sample.shares_of_extra(sample.unpreempted_ns - sample.typical_ns)
            )
            least_credit = split.marked[slow] * most * (1 - sample.mean(split.marked, known)) / 2
            self.credit = np.maximum(predicted, least_credit)

    def effect(self, beyond: Floats | float = 0) -> float:
        """Its mean credit over the slow calls, less what each has had explained already."""
        return float((self.credit - beyond).clip(0)[self._counts_if_slow].mean())


def _is_slow_now_and_then(marked: Mask, known: Mask, slow: Mask, sample: Sample) -> bool:
    """Whether the marked calls are slow far more often than the others, and slower on the whole."""
    unmarked = known & ~marked
    if not unmarked.any():
        return False
    is_more_often = sample.mean(slow, marked) >= _LEAST_RELATIVE_RISK * sample.mean(slow, unmarked)
    own_ns = sample.unpreempted_ns
    return is_more_often and sample.mean(own_ns, marked) > sample.mean(own_ns, unmarked)
