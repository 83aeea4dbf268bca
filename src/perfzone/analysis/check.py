"""Judges a rule of `perfzone check` against a recording.

Some calls may lack a value, or have only an estimate. A figure is then known to lie in a range, and
a rule passes or fails only if it would whatever those values were. Otherwise it is "unknown".
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from perfzone._base.event_units import Unit
from perfzone._base.units import Dimension
from perfzone._base.wall_times import as_ns
from perfzone.analysis.event_names import suggest_event
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import UnknownZoneError, find_zone
from perfzone.analysis.quantities import Estimate, Quantity, find_quantity
from perfzone.analysis.rules import OUTCOMES, TIMES, Condition, Rule, unit_of_quantity
from perfzone.analysis.zone_values import ZoneValues
from perfzone.recording.labels import ProcessId, full_label
from perfzone.recording.names import key_of

Outcome = Literal["pass", "fail", "unknown"]

# A statistic, and in brackets what it is of, as in "median" or "p99.9(cycles)".
_STATISTIC = re.compile(r"(total|mean|median|min|max|p(?:100|\d{1,2}(?:\.\d+)?))(?:\((.+)\))?")
_CALL_COUNTS = ("calls", *OUTCOMES)  # these are fields of a Node
_NAMED_PERCENTILES = {"min": "p0", "median": "p50", "max": "p100"}


@dataclass(frozen=True)
class Offender:
    """A call whose value is past a rule's bound."""

    value: float
    start_ns: int  # from the start of the recording
    duration_ns: int
    timestamp_ns: int  # by the wall clock
    process: str
    thread: str
    tags: dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    rule: Rule
    outcome: Outcome
    caveat: str | None = None  # what kept it from being judged, or from being judged on all calls
    value: float | None = None  # for a rule on every call, the worst call's
    unit: Unit = Unit.COUNT
    is_share: bool = False
    calls: int = 0
    on_every_call: bool = False  # the rule is about each call, and not about a statistic
    offending: int = 0  # how many calls are past the bound, if it failed
    offenders: tuple[Offender, ...] = ()  # the worst of those
    lacks_counter: bool = False  # it is unknown, as an event was recorded but not counted exactly


class _Subject(NamedTuple):
    """What a condition is about: "p99(cycles)" is the statistic "p99" of the name "cycles"."""

    statistic: str | None
    name: str


def _parse_subject(condition: Condition) -> _Subject:
    match = _STATISTIC.fullmatch(condition.quantity)
    if not match:
        return _Subject(None, condition.quantity)
    return _Subject(match[1], match[2] or "duration")


def validate_rule(rule: Rule) -> None:
    """Raise ValueError for the mistakes in a rule that can be seen without a recording."""
    statistic, name = _parse_subject(rule.condition)
    if name in TIMES or (name in _CALL_COUNTS and not statistic):
        rule.condition.check_unit(name)


def judge(
    rule: Rule,
    profile: Profile,
    calls_of: Callable[[Node], ZoneValues],
    lost: str | None = None,
    whole: Profile | None = None,
) -> Verdict:
    """Judge one rule. `calls_of` gives the means to read a zone's calls.

    `lost` says why the recording is not whole, which may be why it lacks the zone. If `profile`
    is of only some chosen calls, `whole` is that of them all.
    """
    try:
        key = key_of(find_zone(rule.zone, (whole or profile).flat))
    except ValueError as error:
        may_be_lost = lost and isinstance(error, UnknownZoneError)
        return Verdict(rule, "unknown", f"{lost}; {error}" if may_be_lost else str(error))
    node = next((each for each in profile.flat if key_of(each) == key), None)
    if node is None:
        return _judge_no_calls(rule, lost)
    statistic, name = _parse_subject(rule.condition)
    if not statistic and (name in _CALL_COUNTS or name in node.ratios):
        return _judge_zone_figure(rule, node, name, lost)

    calls = calls_of(node)
    is_percentile = statistic not in (None, "total", "mean", "min", "max")
    quantity = find_quantity(
        name, node, profile, calls, rule.condition, for_percentile=is_percentile
    )
    if not quantity:
        tags = (f"tag.{key}" for key in calls.numeric_tags())
        known = [*TIMES, *_CALL_COUNTS, "p99", *profile.events, *profile.ratios, *tags]
        return Verdict(rule, "unknown", f"{name!r} was not recorded; {suggest_event(name, known)}")
    rule.condition.check_unit(quantity.full_name, is_fractional=statistic == "mean")
    return _QuantityCheck(rule, statistic, quantity, calls, profile, lost).verdict()


def _judge_no_calls(rule: Rule, lost: str | None) -> Verdict:
    """For a zone that was recorded, but none of whose calls was chosen."""
    is_count = (
        rule.condition.quantity in _CALL_COUNTS and rule.condition.dimension != Dimension.SHARE
    )
    if lost or not is_count:
        return Verdict(rule, "unknown", lost or "none of the zone's calls was chosen")
    return Verdict(rule, _outcome_in_range(rule.condition, 0, 0), value=0)


def _judge_zone_figure(rule: Rule, node: Node, name: str, incomplete: str | None) -> Verdict:
    """Judge a figure that only the zone as a whole has: a number of calls, or a ratio."""
    rule.condition.check_unit(name, is_fractional=name not in _CALL_COUNTS)
    value = getattr(node, name) if name in _CALL_COUNTS else node.ratios[name]
    if value is None or incomplete:
        why = f": {node.ratio_reasons[name]}" if name in node.ratio_reasons else ""
        return Verdict(rule, "unknown", incomplete or f"{name} was not measured{why}")
    calls = node.calls
    is_share = rule.condition.dimension == Dimension.SHARE and name != "calls"
    if is_share and name in OUTCOMES:
        # Only a call that finished can have failed or been cancelled.
        if name == "unfinished":
            calls += node.unfinished
        if not calls:
            return Verdict(rule, "unknown", "no call finished")
        value /= calls
    outcome = _outcome_in_range(rule.condition, value, value)
    return Verdict(rule, outcome, value=value, is_share=is_share, calls=calls)


def _outcome_in_range(condition: Condition, lower: float, upper: float) -> Outcome:
    """The outcome for a figure that is only known to lie between `lower` and `upper`."""
    holds_at_lower = condition.holds(lower)
    holds_at_upper = condition.holds(upper)
    if holds_at_lower and holds_at_upper:
        return "pass"
    could_equal = condition.comparison == "==" and lower <= condition.bound <= upper
    if holds_at_lower or holds_at_upper or could_equal:
        return "unknown"
    return "fail"


@dataclass(frozen=True)
class _QuantityCheck:
    """Judges a rule about a quantity that each call has."""

    rule: Rule
    statistic: str | None  # None if the rule must hold for every call
    quantity: Quantity
    calls: ZoneValues
    profile: Profile
    incomplete: str | None  # why some calls are missing from the recording altogether

    def verdict(self) -> Verdict:
        calls = self.quantity.node.calls
        # No one call breaks a total or a mean.
        breaking = 0 if self.statistic in ("total", "mean") else self.quantity.values.breaking
        if self.statistic:
            value, lower, upper = self._estimate(self.statistic)
            outcome = _outcome_in_range(self.rule.condition, lower, upper)
        else:
            value = self._worst_value()
            outcome = "fail" if breaking else self._outcome_of_missing_values()

        # One call that breaks a rule on every call fails it, whichever other calls were lost.
        call_broke_it = outcome == "fail" and not self.statistic
        if not calls or (self.incomplete and not call_broke_it):
            outcome = "unknown"
        failed = outcome == "fail"
        return Verdict(
            self.rule,
            outcome,
            self._describe_gaps() if outcome == "unknown" or call_broke_it else None,
            value,
            unit=unit_of_quantity(self.quantity.full_name),
            calls=calls,
            on_every_call=not self.statistic,
            offending=breaking if failed else 0,
            offenders=self._worst_offenders() if failed and breaking else (),
            lacks_counter=outcome == "unknown" and bool(calls and self.quantity.missing_reason),
        )

    def _estimate(self, statistic: str) -> Estimate:
        if statistic == "total":
            return Estimate.exact_or_unknown(self.quantity.total())
        if statistic == "mean":
            return Estimate.exact_or_unknown(self.quantity.mean())
        percent = Fraction(_NAMED_PERCENTILES.get(statistic, statistic).removeprefix("p"))
        return self.quantity.percentile(percent, self.profile.percentile_error)

    def _worst_value(self) -> float | None:
        """The worst value that breaks the rule, or if none does, the one that comes nearest."""
        values = self.quantity.values
        if values.worst:
            return values.worst[0].value
        is_upper_bound = self.rule.condition.is_upper_bound
        if self.quantity.missing_calls:  # The nearest may be among those.
            is_longest = is_upper_bound and self.quantity.name == "duration"
            return self.quantity.node.max_ns if is_longest else None
        if not values.count:
            return None
        return values.most if is_upper_bound else values.least

    def _outcome_of_missing_values(self) -> Outcome:
        """The outcome of a rule on every call, when none of the known values breaks it."""
        quantity = self.quantity
        if not quantity.missing_calls:
            return "pass"
        # Some call took the longest duration, and some call's value is at least the mean.
        reached: float
        if quantity.name == "duration":
            reached = quantity.node.max_ns or 0
        else:
            reached = (quantity.known_total or 0) / quantity.node.calls
        if self.rule.condition.is_upper_bound and reached > self.rule.condition.bound:
            return "fail"
        return _outcome_in_range(self.rule.condition, *quantity.range_of_missing())

    def _describe_gaps(self) -> str | None:
        """Say why the rule could not be judged on all calls. Returns None if it could."""
        quantity = self.quantity
        calls = quantity.node.calls
        if self.incomplete:
            return self.incomplete
        if not calls:
            return "no call finished"
        if not quantity.missing_calls:
            return None
        text = f"{quantity.missing_calls:,} of {calls:,} calls have no exact {quantity.name}"
        if quantity.missing_reason:
            return f"{text} ({quantity.missing_reason})"
        if self.profile.history and self.profile.history.old_calls:
            return f"{text} (the history has only their totals)"
        if self.profile.retained_calls < self.profile.calls:
            return f"{text} (the size limit left them no row)"
        return text

    def _worst_offenders(self) -> tuple[Offender, ...]:
        rows = self.calls.rows_of(self.quantity.values.worst)
        return tuple(_offender(breach.value, row, self.profile) for breach, row in rows.items())


def _offender(value: float, row: dict[str, Any], profile: Profile) -> Offender:
    tags = {
        column.removeprefix("tag."): tag
        for column, tag in row.items()
        if column.startswith("tag.") and tag is not None
    }
    process = full_label(ProcessId(row["host"], row["pid"], row["rank"]), profile.processes)
    return Offender(
        value,
        max(row["at_ns"], 0),
        row["duration_ns"],
        as_ns(row["timestamp"]),
        process,
        row["thread"],
        tags,
    )
