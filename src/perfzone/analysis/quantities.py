"""The values of one quantity over a zone's calls, and the statistics that a rule can ask for.

A quantity is a time, an event or a numeric tag. Some calls may have no exact value of it: the event
was sampled or multiplexed, say, or the size limit left the call no row.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from perfzone.analysis.event_names import find_event
from perfzone.analysis.measures import Measures
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.rules import TIMES, Condition
from perfzone.analysis.zone_values import ZoneValues


class Estimate(NamedTuple):
    """A statistic, and bounds that hold for it whatever the missing values are."""

    value: float | None
    lower: float
    upper: float

    @staticmethod
    def exact_or_unknown(value: float | None) -> Estimate:
        if value is None:
            return Estimate(None, -math.inf, math.inf)
        return Estimate(value, value, value)


@dataclass(frozen=True)
class Quantity:
    name: str  # as the rule spells it
    full_name: str
    node: Node  # the zone's totals, which cover all of its calls
    values: Measures  # of the finished calls that have an exact one
    known_total: int | None  # over all calls, even those with no row, if that is exact
    missing_reason: str | None  # why some calls have no exact count of the event

    @property
    def missing_calls(self) -> int:
        """How many finished calls have no exact value."""
        return max(self.node.calls - self.values.count, 0)

    def range_of_missing(self) -> tuple[float, float]:
        """The least and the most that a missing value can be."""
        if self.name == "duration":
            return 0, self.node.max_ns or 0
        if self.full_name.startswith("tag."):
            return -math.inf, math.inf
        return 0, math.inf if self.known_total is None else self.known_total

    def total(self) -> float | None:
        """The total, if it is known. Like the report's, it counts recursion once."""
        if self.known_total is not None:
            return self.known_total
        return None if self.missing_calls else self.values.total()

    def mean(self) -> float | None:
        """The mean of all calls, if it is known."""
        node = self.node
        if not self.missing_calls:
            return self.values.total() / self.values.count if self.values.count else None
        if self.name == "duration":
            return node.mean_ns
        if self.known_total is None or node.total_ns is None or node.mean_ns is None:
            return None
        # Every total but that of self time leaves recursive calls out, and so cannot give a mean.
        is_recursive = node.mean_ns > node.total_ns / node.calls
        if is_recursive and self.name != "self":
            return None
        return self.known_total / node.calls

    def percentile(self, percent: Fraction, histogram_error: float) -> Estimate:
        """The nearest-rank percentile of the known values, with bounds for that of all calls.

        If durations are missing, the report's histogram narrows those bounds.
        `histogram_error` is its relative error.
        """
        of_values = self._percentile_of_values(percent)
        is_reported = self.missing_calls and self.name == "duration"
        reported_ns = self._reported_percentile_ns(percent) if is_reported else None
        if reported_ns is None:
            return of_values
        error_ns = reported_ns * histogram_error if percent < 100 else 0.0
        # The slowest calls are kept, so they often settle what the histogram cannot.
        lower = max(reported_ns - error_ns, of_values.lower)
        upper = min(reported_ns + error_ns, of_values.upper)
        return Estimate(min(max(reported_ns, lower), upper), lower, upper)

    def _percentile_of_values(self, percent: Fraction) -> Estimate:
        missing = self.missing_calls
        known = self.values.count
        lower, upper = self.range_of_missing()
        if not known:
            return Estimate(None, lower, upper)
        nth = functools.cache(self.values.nth)
        # The percentile is lowest if all missing values sort first, and highest if they sort last.
        index = _nearest_rank_index(percent, known + missing)
        if index >= missing:
            lower = nth(index - missing)
        if index < known:
            upper = nth(index)
        return Estimate(nth(_nearest_rank_index(percent, known)), lower, upper)

    def _reported_percentile_ns(self, percent: Fraction) -> int | None:
        return self.node.durations.percentile_ns(percent) if self.node.durations else None


def _nearest_rank_index(percent: Fraction, count: int) -> int:
    return max(math.ceil(count * percent / 100), 1) - 1


def find_quantity(
    name: str,
    node: Node,
    profile: Profile,
    calls: ZoneValues,
    condition: Condition,
    *,
    for_percentile: bool,
) -> Quantity | None:
    """Measure a quantity of a zone's calls. Returns None if it was not recorded."""
    if name in TIMES:
        total = node.total_ns if name == "duration" else getattr(node, f"{name}_ns")
        values = calls.measure_time(name, condition, for_percentile)
        return Quantity(name, name, node, values, total, None)
    if name.startswith("tag.") and calls.has_numeric_tag(key := name.removeprefix("tag.")):
        values = calls.measure_tag(key, condition, for_percentile)
        return Quantity(name, name, node, values, None, None)
    if event := find_event(name, profile.event_names):
        counter = node.counters[event]
        total = counter.value if counter.status == "exact" else None
        values = calls.measure_event(event, condition, for_percentile)
        return Quantity(name, profile.event_names[event], node, values, total, counter.reason)
    return None
