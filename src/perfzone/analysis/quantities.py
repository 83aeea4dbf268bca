"""The values of one quantity over a zone's calls, and the statistics that a rule can ask for.

A quantity is a time, an event or a numeric tag. Some calls may have no exact value of it: the event
was sampled or multiplexed, say, or the size limit left the call no row.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.analysis.event_names import find_event
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.rules import TIMES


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
    rows: pa.Table  # the finished calls that have an exact value
    values: NDArray[Any]  # one for each of those rows
    known_total: int | None  # over all calls, even those with no row, if that is exact
    missing_reason: str | None  # why some calls have no exact count of the event

    @property
    def missing_calls(self) -> int:
        """How many finished calls have no exact value."""
        return max(self.node.calls - len(self.values), 0)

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
        return None if self.missing_calls else self._sum_of_values()

    def mean(self) -> float | None:
        """The mean of all calls, if it is known."""
        node = self.node
        if not self.missing_calls:
            return self._sum_of_values() / node.calls if node.calls else None
        if self.name == "duration":
            return node.mean_ns
        if self.known_total is None or node.total_ns is None or node.mean_ns is None:
            return None
        # Every total but that of self time leaves recursive calls out, and so cannot give a mean.
        is_recursive = node.mean_ns > node.total_ns / node.calls
        if is_recursive and self.name != "self":
            return None
        return self.known_total / node.calls

    def _sum_of_values(self) -> float:
        # The sum is made of Python's integers, as NumPy's own would wrap around.
        total: float = self.values.sum(dtype=object)
        return total

    def percentile(self, percent: Fraction, histogram_error: float) -> Estimate:
        """The nearest-rank percentile of the known values, with bounds for that of all calls.

        If durations are missing, the report's histogram is used for the percentiles that it gives.
        `histogram_error` is its relative error.
        """
        missing = self.missing_calls
        if missing and self.name == "duration":
            reported_ns = self._reported_percentile_ns(percent)
            if reported_ns is not None:
                error_ns = reported_ns * histogram_error if percent < 100 else 0.0
                return Estimate(reported_ns, reported_ns - error_ns, reported_ns + error_ns)

        ordered = np.sort(self.values)
        lower, upper = self.range_of_missing()
        if not len(ordered):
            return Estimate(None, lower, upper)
        # The percentile is lowest if all missing values sort first, and highest if they sort last.
        index = _nearest_rank_index(percent, len(ordered) + missing)
        if index >= missing:
            lower = ordered[index - missing].item()
        if index < len(ordered):
            upper = ordered[index].item()
        return Estimate(ordered[_nearest_rank_index(percent, len(ordered))].item(), lower, upper)

    def _reported_percentile_ns(self, percent: Fraction) -> int | None:
        reported = {
            Fraction(50): self.node.p50_ns,
            Fraction(99): self.node.p99_ns,
            Fraction(100): self.node.max_ns,
        }
        return reported.get(percent)


def _nearest_rank_index(percent: Fraction, count: int) -> int:
    return max(math.ceil(count * percent / 100), 1) - 1


def numeric_tags(table: pa.Table) -> list[str]:
    return [
        field.name
        for field in table.schema
        if field.name.startswith("tag.")
        and (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
    ]


def find_quantity(name: str, node: Node, profile: Profile, table: pa.Table) -> Quantity | None:
    """Find a quantity in the table of a zone's calls. Returns None if it was not recorded."""
    event = find_event(name, profile.event_names)
    full_name = name
    missing_reason = None
    if name in TIMES:
        column = f"{name}_ns"
        total = node.total_ns if name == "duration" else getattr(node, column)
    elif name in numeric_tags(table):
        column = name
        total = None
    elif event and event in table.column_names:
        column = event
        full_name = profile.event_names[event]
        counter = node.counters[event]
        total = counter.value if counter.status == "exact" else None
        missing_reason = counter.reason
    else:
        return None
    rows = _rows_with_exact_value(table, column)
    return Quantity(name, full_name, node, rows, rows[column].to_numpy(), total, missing_reason)


def _rows_with_exact_value(table: pa.Table, column: str) -> pa.Table:
    is_finished = table["duration_ns"].is_valid().to_numpy()
    is_exact = table[column].is_valid().to_numpy() & is_finished
    if f"coverage.{column}" in table.column_names:
        is_exact &= table[f"coverage.{column}"].to_numpy() == 1
    is_exact &= ~np.isnan(table[column].to_numpy())
    return table.filter(pa.array(is_exact))
