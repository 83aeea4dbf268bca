"""Judges a rule against a recording.

Some calls may lack a value, or have only an estimate. A figure is then known to lie in a range, and
a rule passes or fails only if it would whatever those values were.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.near import hint
from perfzone.analysis.rules import CLOCKS, TIMES, Condition, Rule
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.calls import Calls

Outcome = Literal["pass", "fail", "unknown"]

_STATISTIC = re.compile(r"(total|mean|median|min|max|p(?:100|\d{1,2}(?:\.\d+)?))(?:\((.+)\))?")
_TALLIES = ("calls", "errors", "cancelled", "unfinished")
_PERCENTILES = {"min": "p0", "median": "p50", "max": "p100"}
_OFFENDERS_LISTED = 10


@dataclass(frozen=True)
class Offender:
    value: float
    start_ns: int  # from the start of the recording
    duration_ns: int
    pid: int
    thread: str
    tags: dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    outcome: Outcome
    trouble: str | None = None  # what kept it from being judged, or from being judged on all calls
    value: float | None = None  # for a rule on every call, the worst one's
    is_time: bool = False
    calls: int = 0
    on_every_call: bool = False
    offending: int = 0
    offenders: tuple[Offender, ...] = ()
    lacks_counter: bool = False  # it is unknown, as an event was recorded but not counted exactly


def _parts(condition: Condition) -> tuple[str | None, str]:
    """The statistic, or None for a rule on every call, and what it is of."""
    found = _STATISTIC.fullmatch(condition.quantity)
    return (found[1], found[2] or "duration") if found else (None, condition.quantity)


def check_wording(rule: Rule) -> None:
    """Raises ValueError for what can be seen to be wrong without a recording."""
    series = _parts(rule.condition)[1]
    if series in TIMES + _TALLIES:
        rule.condition.check_unit(series)


def judge(rule: Rule, profile: Profile, calls_of: Callable[[str, bool], Calls]) -> Verdict:
    """`calls_of` reads a zone, given its name and whether it is the GPU's."""
    try:
        node = find_zone(rule.zone, profile.flat)
    except ValueError as error:
        return Verdict(rule, "unknown", str(error))
    calls = calls_of(node.name, node.gpu)
    statistic, name = _parts(rule.condition)
    incomplete = why_incomplete(calls.processes, calls.warnings)
    if not statistic and (name in _TALLIES or name in node.ratios):
        rule.condition.check_unit(name)
        value = getattr(node, name) if name in _TALLIES else node.ratios[name]
        if value is None or incomplete:
            return Verdict(rule, "unknown", incomplete or f"{name} was not measured")
        return Verdict(rule, _outcome(rule.condition, value, value), value=value, calls=node.calls)

    if not (series := _find_series(name, node, profile, calls.table)):
        known = [
            *TIMES,
            *_TALLIES,
            "p99",
            *profile.events,
            *profile.ratios,
            *_numeric_tags(calls.table),
        ]
        return Verdict(rule, "unknown", f"{name!r} was not recorded; {hint(name, known)}")
    rule.condition.check_unit(series.full_name)
    return _Case(rule, node, profile, series, incomplete).verdict(statistic)


def _outcome(condition: Condition, least: float, most: float) -> Outcome:
    at_ends = condition.holds(least), condition.holds(most)
    if all(at_ends):
        return "pass"
    could_equal = condition.comparison == "==" and least <= condition.bound <= most
    return "unknown" if any(at_ends) or could_equal else "fail"


@dataclass(frozen=True)
class _Series:
    name: str
    full_name: str
    rows: pa.Table  # the finished calls that have an exact value
    values: NDArray[Any]
    total: int | None  # over all calls, even those with no row, if that is exact
    reason: str | None  # why some lack a value


def _numeric_tags(table: pa.Table) -> list[str]:
    return [
        field.name
        for field in table.schema
        if field.name.startswith("tag.")
        and (pa.types.is_integer(field.type) or pa.types.is_floating(field.type))
    ]


def _find_series(name: str, node: Node, profile: Profile, table: pa.Table) -> _Series | None:
    spellings = {
        text.lower(): event
        for event, full in reversed(profile.event_names.items())
        for text in (full, event)
    }
    event = name if name in profile.events else spellings.get(name.lower())
    full_name, reason = name, None
    if name in TIMES:
        column = f"{name}_ns"
        total = node.total_ns if name == "duration" else getattr(node, column)
    elif event and event in table.column_names:
        column, full_name, counter = event, profile.event_names[event], node.counters[event]
        total, reason = counter.value if counter.status == "exact" else None, counter.reason
    elif name in _numeric_tags(table):
        column, total = name, None
    else:
        return None

    exact = table[column].is_valid().to_numpy() & table["duration_ns"].is_valid().to_numpy()
    if f"coverage.{column}" in table.column_names:
        exact &= table[f"coverage.{column}"].to_numpy() == 1
    exact &= ~np.isnan(table[column].to_numpy())
    rows = table.filter(pa.array(exact))
    return _Series(name, full_name, rows, rows[column].to_numpy(), total, reason)


@dataclass(frozen=True)
class _Case:
    rule: Rule
    node: Node
    profile: Profile
    series: _Series
    incomplete: str | None

    def verdict(self, statistic: str | None) -> Verdict:
        condition, values = self.rule.condition, self.series.values
        breaking = np.flatnonzero(~condition.holds(values))
        upper = condition.comparison in ("<", "<=", "==")
        if statistic in ("total", "mean"):
            value = self._mean() if statistic == "mean" else self._total()
            least, most = (-math.inf, math.inf) if value is None else (value, value)
            outcome, breaking = _outcome(condition, least, most), breaking[:0]
        elif statistic:
            value, least, most = self._percentile(
                Fraction(_PERCENTILES.get(statistic, statistic)[1:])
            )
            outcome = _outcome(condition, least, most)
        else:
            outcome = "fail" if len(breaking) else self._outcome_of_all()
            shown = values[breaking] if len(breaking) else values
            value = (shown.max() if upper else shown.min()).item() if len(shown) else None
        if not self.node.calls or (self.incomplete and (statistic or outcome == "pass")):
            outcome = "unknown"

        worst = breaking[
            np.argsort(values[breaking].astype(float) * (-1 if upper else 1), kind="stable")
        ]
        return Verdict(
            self.rule,
            outcome,
            self._trouble()
            if outcome == "unknown" or (outcome == "fail" and not statistic)
            else None,
            value,
            is_time=self.series.full_name in TIMES + CLOCKS,
            calls=self.node.calls,
            on_every_call=not statistic,
            offending=len(breaking) * (outcome == "fail"),
            offenders=self._offenders(worst[:_OFFENDERS_LISTED]) if outcome == "fail" else (),
            lacks_counter=outcome == "unknown" and bool(self.node.calls and self.series.reason),
        )

    @property
    def _lacking(self) -> int:
        return max(self.node.calls - len(self.series.values), 0)

    def _range_of_lacking(self) -> tuple[float, float]:
        if self.series.name == "duration":
            return 0, self.node.max_ns or 0
        if self.series.name.startswith("tag."):
            return -math.inf, math.inf
        return 0, math.inf if self.series.total is None else self.series.total

    def _total(self) -> float | None:
        """Like the report's, it counts recursion once."""
        if self.series.total is not None or self._lacking:
            return self.series.total
        return self._sum_of_rows()

    def _mean(self) -> float | None:
        node, total = self.node, self.series.total
        if not self._lacking:
            return self._sum_of_rows() / node.calls if node.calls else None
        if self.series.name == "duration":
            return node.mean_ns
        if total is None or node.total_ns is None or node.mean_ns is None:
            return None
        is_recursive = node.mean_ns > node.total_ns / node.calls
        return None if is_recursive and self.series.name != "self" else total / node.calls

    def _sum_of_rows(self) -> float:
        """NumPy's own integers would wrap around."""
        total: float = self.series.values.sum(dtype=object)
        return total

    def _percentile(self, percent: Fraction) -> tuple[float | None, float, float]:
        """Nearest rank: of the calls that have a value, and the range for all calls."""
        ordered = np.sort(self.series.values)
        least, most = self._range_of_lacking()
        reported = {50: self.node.p50_ns, 99: self.node.p99_ns, 100: self.node.max_ns}.get(percent)  # type: ignore[call-overload]
        if self._lacking and self.series.name == "duration" and reported is not None:
            error = reported * self.profile.percentile_error * (percent < 100)
            return reported, reported - error, reported + error
        if not len(ordered):
            return None, least, most

        def index(calls: int) -> int:
            return max(math.ceil(calls * percent / 100), 1) - 1

        at = index(len(ordered) + self._lacking)
        return (
            ordered[index(len(ordered))].item(),
            ordered[at - self._lacking].item() if at >= self._lacking else least,
            ordered[at].item() if at < len(ordered) else most,
        )

    def _outcome_of_all(self) -> Outcome:
        """When no call that has a value breaks the rule."""
        condition, total = self.rule.condition, self.series.total
        if not self._lacking:
            return "pass"
        # Some call reached the longest duration, and some call the mean.
        reached = (
            self.node.max_ns if self.series.name == "duration" else (total or 0) / self.node.calls
        )
        if (reached or 0) > condition.bound and condition.comparison in ("<", "<=", "=="):
            return "fail"
        return _outcome(condition, *self._range_of_lacking())

    def _trouble(self) -> str | None:
        if self.incomplete or not self.node.calls:
            return self.incomplete or "no call finished"
        if not self._lacking:
            return None
        folded = self.profile.retained_calls < self.profile.calls
        reason = self.series.reason or ("the size limit left them no row" if folded else None)
        lacking = f"{self._lacking:,} of {self.node.calls:,} calls have no exact {self.series.name}"
        return f"{lacking} ({reason})" if reason else lacking

    def _offenders(self, positions: NDArray[np.intp]) -> tuple[Offender, ...]:
        starts = {
            (process.host, process.pid): process.start_ns for process in self.profile.processes
        }
        return tuple(
            Offender(
                value,
                max(row["start_ns"] - starts.get((row["host"], row["pid"]), 0), 0),
                row["duration_ns"],
                row["pid"],
                row["thread"],
                {
                    key[4:]: tag
                    for key, tag in row.items()
                    if key.startswith("tag.") and tag is not None
                },
            )
            for value, row in zip(
                self.series.values[positions].tolist(),
                self.series.rows.take(positions).to_pylist(),
                strict=True,
            )
        )
