"""Turns one condition of --where into a test of single values."""

from __future__ import annotations

import contextlib
import fnmatch
import operator
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from perfzone._base import resource_names
from perfzone._base.event_units import Unit
from perfzone._base.units import TIME_UNITS, Dimension, parse_amount
from perfzone.analysis.choice import Comparison
from perfzone.analysis.near_matches import suggest_names

_MAX_VALUES_TO_SUGGEST_FROM = 10_000
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS = {"=": operator.eq, "!=": operator.ne, **_ORDERS}
_LIMITS_OF_EVENTS = {
    Unit.COUNT: (Dimension.COUNT, "a count, such as 1500 or 2k"),
    Unit.TIME: (Dimension.TIME, f"a time in {TIME_UNITS}"),
    Unit.SIZE: (Dimension.COUNT | Dimension.SIZE, "a size, such as 2M or 2MiB"),
}
_TIME_SUFFIXES_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}


class AbsentValueError(ValueError):
    """No call has the very value that was asked for."""


class Test(NamedTuple):
    """What a value must meet. A call that has none meets no test, not even one with !=.

    The other two fields tell replay which values it need not ask about.
    """

    is_met: Callable[[Any], bool]
    turning_point: float | None = None  # All numbers below it have one answer, as have all above.
    only_text: str | None = None  # All other text has one answer.

    def negated(self) -> Test:
        return self._replace(is_met=lambda value: not self.is_met(value))


class Column(NamedTuple):
    """What is known of the values that a condition is about."""

    type: type
    values: Sequence[object]  # the distinct ones, or if they are very many, some of them
    has_any: Callable[[Test], bool]  # of them all


def describe_absent(key: str, tags: Iterable[str]) -> str:
    """Why a name that is neither a tag nor a recorded event cannot be used."""
    if key in resource_names.SET_OF:
        return f"{key} was not recorded; run with -e {resource_names.SET_OF[key]}"
    return f"no call has the tag {key!r}; {suggest_names(key, tags)}"


def value_test(column: Column, comparison: Comparison, is_exact: bool) -> Test:
    """Raises ValueError for a condition that does not suit the column."""
    if comparison.operator in _ORDERS:
        return _order_test(column, comparison)
    test = _equality_test(column, comparison, is_exact)
    return test.negated() if comparison.operator == "!=" else test


def duration_test(comparison: Comparison) -> Test:
    key, operator_, _ = comparison
    if operator_ not in _ORDERS:
        raise ValueError(f"{key} takes <, <=, > or >=, as in '{key}>100ms'")
    return _compared_with(_limit(comparison, is_duration=True), operator_)


def count_test(comparison: Comparison, unit: Unit) -> Test:
    """For the counts of an event."""
    key, operator_, text = comparison
    dimensions, wanted = _LIMITS_OF_EVENTS[unit]
    limit = parse_amount(text, dimensions | Dimension.NONE)
    if limit is None:
        raise ValueError(f"{key} must be compared with {wanted}, not {text!r}")
    return _compared_with(float(limit.value), operator_)


def _compared_with(limit: float, operator_: str) -> Test:
    compare = _OPERATORS[operator_]
    nearest_float = min(max(limit, -sys.float_info.max), sys.float_info.max)
    return Test(lambda number: compare(number, limit), turning_point=nearest_float)


def _equality_test(column: Column, comparison: Comparison, is_exact: bool) -> Test:
    """Wildcards count only if no call has the text itself."""
    key, _, text = comparison
    literal = _literal_test(text, column.type)
    if column.has_any(literal):
        return literal
    if not is_exact and text.startswith("="):  # The user wrote ==.
        return _equality_test(column, comparison._replace(value=text[1:]), is_exact)
    if not is_exact and re.fullmatch("[1-5]xx", text, re.IGNORECASE):  # a class of HTTP statuses
        text = f"{text[0]}??"
    if not is_exact and ("*" in text or "?" in text):
        # Brackets are common in routes, so they stand for themselves.
        pattern = re.compile(fnmatch.translate(text.replace("[", "[[]")))
        return Test(lambda value: pattern.match(str(value)) is not None)
    if comparison.operator == "!=":
        return literal
    known = dict.fromkeys(map(str, column.values[:_MAX_VALUES_TO_SUGGEST_FROM]))
    raise AbsentValueError(f"no call has {key}={text}; {suggest_names(text, known)}")


def _literal_test(text: str, value_type: type) -> Test:
    if value_type is str:
        return Test(lambda value: value == text, only_text=text)
    wanted = _BOOLEANS.get(text.lower()) if value_type is bool else _as_number(text)
    if wanted is None:
        return Test(lambda _: False, turning_point=0)
    return _compared_with(wanted, "=")


def _as_number(text: str) -> float | None:
    # An integer is tried first, as a float would round a large one.
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        return float(text)
    return None


def _order_test(column: Column, comparison: Comparison) -> Test:
    """Text counts where it spells a number, as a tag whose values are of several types is text."""
    key, operator_, _ = comparison
    if column.type is str and not column.has_any(Test(lambda text: _as_number(text) is not None)):
        raise ValueError(
            f"{key!r} is not a number, so it takes =, != and wildcards, not {operator_}"
        )
    test = _compared_with(_limit(comparison, is_duration=False), operator_)
    if column.type is not str:
        return test
    return Test(lambda text: (number := _as_number(text)) is not None and test.is_met(number))


def _limit(comparison: Comparison, is_duration: bool) -> float:
    """The number to compare with. It may be a time if the key names a unit, as `wait_ns` does."""
    key, _, text = comparison
    if not is_duration and (number := _as_number(text)) is not None:
        return number
    unit_ns = 1 if is_duration else _TIME_SUFFIXES_NS.get(key.rpartition("_")[2])
    amount = parse_amount(text, Dimension.TIME if unit_ns else Dimension.COUNT | Dimension.SIZE)
    if amount is None:
        wanted = f"a time in {TIME_UNITS}" if unit_ns else "a number"
        raise ValueError(f"{key} must be compared with {wanted}, not {text!r}")
    return float(amount.value / (unit_ns or 1))
