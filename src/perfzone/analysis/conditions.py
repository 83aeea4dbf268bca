"""Tests a column of values against one condition of --where."""

from __future__ import annotations

import contextlib
import fnmatch
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.units import TIME_UNITS, Dimension, parse_amount
from perfzone.analysis.choice import Comparison
from perfzone.analysis.near_matches import suggest_names

DURATION = "duration"

_MAX_VALUES_TO_SUGGEST_FROM = 10_000
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TIME_SUFFIXES_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}

_Test = Callable[[Any], bool]


class AbsentValueError(ValueError):
    """No call has the very value that was asked for."""


def meets(column: pa.Array[Any], comparison: Comparison, is_exact: bool) -> NDArray[np.bool_]:
    """Whether each value meets the condition. A missing value meets none, not even one with !=."""
    encoded = column.dictionary_encode()
    values = encoded.dictionary.to_pylist()
    if comparison.operator in _ORDERS:
        test = _order_test(comparison, values)
    else:
        test = _equality_test(comparison, column.type, values, is_exact)
    is_met = np.fromiter(map(test, values), bool, len(values))
    if comparison.operator == "!=":
        is_met = ~is_met
    indices: NDArray[np.int32] = encoded.indices.fill_null(-1).to_numpy()
    return np.append(is_met, False)[indices]


def _equality_test(
    comparison: Comparison, value_type: pa.DataType, values: list[Any], is_exact: bool
) -> _Test:
    """Wildcards count only if no call has the text itself."""
    key, _, text = comparison
    wanted = _as_value(text, value_type)
    if wanted in values:
        return lambda value: value == wanted
    if not is_exact and text.startswith("="):  # The user wrote ==.
        return _equality_test(comparison._replace(value=text[1:]), value_type, values, False)
    if not is_exact and ("*" in text or "?" in text):
        # Brackets are common in routes, so they stand for themselves.
        pattern = re.compile(fnmatch.translate(text.replace("[", "[[]")))
        return lambda value: pattern.match(str(value)) is not None
    if comparison.operator == "!=":
        return lambda _: False
    known = map(str, values[:_MAX_VALUES_TO_SUGGEST_FROM])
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


def _order_test(comparison: Comparison, values: list[Any]) -> _Test:
    """Text counts where it spells a number, as a tag whose values are of several types is text."""
    compare, limit = _ORDERS[comparison.operator], _limit(comparison)
    if not values or not isinstance(values[0], str):
        return lambda value: compare(value, limit)
    numbers = {text: number for text in values if (number := _as_number(text)) is not None}
    if not numbers:
        raise ValueError(
            f"{comparison.key!r} is not a number, so it takes =, != and wildcards, "
            f"not {comparison.operator}"
        )
    return lambda text: text in numbers and compare(numbers[text], limit)


def _limit(comparison: Comparison) -> float:
    """The number to compare with. It may be a time if the key names a unit, as `wait_ns` does."""
    key, _, text = comparison
    if key != DURATION and (number := _as_number(text)) is not None:
        return number
    unit_ns = 1 if key == DURATION else _TIME_SUFFIXES_NS.get(key.rpartition("_")[2])
    amount = parse_amount(text, Dimension.TIME if unit_ns else Dimension.COUNT | Dimension.SIZE)
    if amount is None:
        wanted = f"a time in {TIME_UNITS}" if unit_ns else "a number"
        raise ValueError(f"{key} must be compared with {wanted}, not {text!r}")
    return float(amount.value / (unit_ns or 1))
