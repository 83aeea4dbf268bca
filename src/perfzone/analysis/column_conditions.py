"""Tests a column of values against one condition of --where."""

from __future__ import annotations

import contextlib
import fnmatch
import operator
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.event_units import Unit
from perfzone._base.units import TIME_UNITS, Dimension, parse_amount
from perfzone.analysis.choice import Comparison
from perfzone.analysis.conditions import AbsentValueError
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


def meets(column: pa.Array[Any], comparison: Comparison, is_exact: bool) -> NDArray[np.bool_]:
    """Whether each value meets the condition. A missing value meets none, not even one with !=."""
    if comparison.operator in _ORDERS:
        is_met = _in_order(column, comparison)
    elif pa.types.is_duration(column.type):
        raise ValueError(f"{comparison.key} takes <, <=, > or >=, as in '{comparison.key}>100ms'")
    else:
        is_met = _is_equal(column, comparison, is_exact)
        if comparison.operator == "!=":
            is_met = ~is_met
    is_met &= column.is_valid().to_numpy(zero_copy_only=False)
    return is_met


def count_meets(counts: NDArray[np.int64], comparison: Comparison, unit: Unit) -> NDArray[np.bool_]:
    """The same for an event's counts, in which a negative one is missing."""
    key, operator_, text = comparison
    dimensions, wanted = _LIMITS_OF_EVENTS[unit]
    limit = parse_amount(text, dimensions | Dimension.NONE)
    if limit is None:
        raise ValueError(f"{key} must be compared with {wanted}, not {text!r}")
    is_met: NDArray[np.bool_] = _OPERATORS[operator_](counts, float(limit.value)) & (counts >= 0)
    return is_met


def _for_each_distinct(column: pa.Array[Any], test: Callable[[Any], bool]) -> NDArray[np.bool_]:
    encoded = column.dictionary_encode()
    # A missing value picks the last result.
    results = np.array([*map(test, encoded.dictionary.to_pylist()), False])
    indices: NDArray[np.int32] = encoded.indices.fill_null(-1).to_numpy()
    return results[indices]


def _is_equal(column: pa.Array[Any], comparison: Comparison, is_exact: bool) -> NDArray[np.bool_]:
    """Wildcards count only if no call has the text itself."""
    key, _, text = comparison
    wanted = _as_value(text, column.type)
    is_equal = _for_each_distinct(column, lambda value: value == wanted)
    if is_equal.any():
        return is_equal
    if not is_exact and text.startswith("="):  # The user wrote ==.
        return _is_equal(column, comparison._replace(value=text[1:]), is_exact)
    if not is_exact and re.fullmatch("[1-5]xx", text, re.IGNORECASE):  # a class of HTTP statuses
        text = f"{text[0]}??"
    if not is_exact and ("*" in text or "?" in text):
        # Brackets are common in routes, so they stand for themselves.
        pattern = re.compile(fnmatch.translate(text.replace("[", "[[]")))
        return _for_each_distinct(column, lambda value: pattern.match(str(value)) is not None)
    if comparison.operator == "!=":
        return is_equal
    known = map(str, column.drop_null().unique()[:_MAX_VALUES_TO_SUGGEST_FROM].to_pylist())
    raise AbsentValueError(f"no call has {key}={text}; {suggest_names(text, known)}")


def _as_value(text: str, value_type: pa.DataType) -> object:
    """Read text as a value of that type. Returns None if it cannot be one."""
    if pa.types.is_boolean(value_type):
        return _BOOLEANS.get(text.lower())
    if pa.types.is_integer(value_type) or pa.types.is_floating(value_type):
        return _as_number(text)
    return text


def _as_number(text: str) -> float | None:
    # An integer is tried first, as a float would round a large one.
    with contextlib.suppress(ValueError):
        return int(text)
    with contextlib.suppress(ValueError):
        return float(text)
    return None


def _in_order(column: pa.Array[Any], comparison: Comparison) -> NDArray[np.bool_]:
    """Text counts where it spells a number, as a tag whose values are of several types is text."""
    key, operator_, _ = comparison
    compare = _ORDERS[operator_]
    is_duration = pa.types.is_duration(column.type)
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if not is_text:
        numbers = column.cast(pa.int64()) if is_duration or column.type == pa.bool_() else column
        limit = _limit(comparison, is_duration)
        is_met: NDArray[np.bool_] = compare(numbers.fill_null(0).to_numpy(), limit)
        return is_met

    texts = map(str, column.drop_null().unique().to_pylist())
    spelled = {text: number for text in texts if (number := _as_number(text)) is not None}
    if not spelled:
        raise ValueError(
            f"{key!r} is not a number, so it takes =, != and wildcards, not {operator_}"
        )
    limit = _limit(comparison, is_duration)
    return _for_each_distinct(
        column, lambda text: text in spelled and compare(spelled[text], limit)
    )


def _limit(comparison: Comparison, is_duration: bool) -> float:
    """The number to compare with. It may be a time if the key names a unit, as `wait_ns` does."""
    key, _, text = comparison
    if not is_duration and (number := _as_number(text)) is not None:
        return min(max(number, -sys.float_info.max), sys.float_info.max)  # NumPy takes no larger.
    unit_ns = 1 if is_duration else _TIME_SUFFIXES_NS.get(key.rpartition("_")[2])
    amount = parse_amount(text, Dimension.TIME if unit_ns else Dimension.COUNT | Dimension.SIZE)
    if amount is None:
        wanted = f"a time in {TIME_UNITS}" if unit_ns else "a number"
        raise ValueError(f"{key} must be compared with {wanted}, not {text!r}")
    return float(amount.value / (unit_ns or 1))
