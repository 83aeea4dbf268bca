"""Reads the times, sizes, shares, rates and counts that users write.

The parser and its units are in native/support/quantity.c, which the recorder uses too.
"""

import enum
from fractions import Fraction
from typing import NamedTuple

from perfzone import _replay

SECOND_NS = 10**9
MILLISECOND_NS = 10**6
TIME_UNITS = "ns, us, ms, s, min or h"  # for messages

_MAX_TIME_NS = 2**64
_MAX_VALUE = 10**300  # Any value that is returned fits a float.


class Dimension(enum.IntFlag):
    """What a unit measures. The numbers are those of `enum pz_dimension`."""

    NONE = 1
    COUNT = 2
    TIME = 4
    SIZE = 8
    SHARE = 16
    RATE = 32


class Amount(NamedTuple):
    value: Fraction  # A time is in nanoseconds, a size is in bytes, and a share of 100% is 1.
    dimension: Dimension


def parse_amount(text: str, dimensions: Dimension) -> Amount | None:
    """Parse a number with a unit of one of those dimensions. Returns None for any other text."""
    try:
        # In an ASCII locale, the micro sign of a command line arrives as escaped bytes.
        parsed = _replay.parse_quantity(text.encode("utf-8", "surrogateescape"), dimensions)
    except ValueError:  # The text has a NUL or a lone surrogate.
        return None
    if parsed is None:
        return None
    digits, exponent, unit_size, dimension = parsed
    value = digits * unit_size * Fraction(10) ** exponent
    if dimension == Dimension.SHARE:
        value /= 100
    return Amount(value, Dimension(dimension)) if value <= _MAX_VALUE else None


def parse_time(text: str, bare_unit_ns: int) -> int | None:
    """A time in nanoseconds. A number with no unit counts so many nanoseconds."""
    amount = parse_amount(text, Dimension.TIME | Dimension.NONE)
    if amount is None:
        return None
    ns = amount.value if amount.dimension == Dimension.TIME else amount.value * bare_unit_ns
    return round(ns) if ns < _MAX_TIME_NS else None


def parse_share(text: str) -> float | None:
    """A share that is written as 5% or as 0.05."""
    amount = parse_amount(text, Dimension.SHARE | Dimension.NONE)
    return None if amount is None else float(amount.value)


def parse_count(text: str) -> int | None:
    """A whole number, such as 1,500 or 1.5k."""
    amount = parse_amount(text, Dimension.COUNT | Dimension.NONE)
    if amount is None or amount.value.denominator != 1:
        return None
    return int(amount.value)


def least_time_ms(min_ms: float | str) -> float:
    """The value of the option `min_ms`: milliseconds, or a time with its unit."""
    if not isinstance(min_ms, str):
        if min_ms >= 0:  # This is false for NaN.
            return min_ms
    elif (ns := parse_time(min_ms, MILLISECOND_NS)) is not None:
        return ns / MILLISECOND_NS
    elif min_ms.strip().lower() in ("inf", "infinity"):
        return float(min_ms)
    raise ValueError(
        f"the least time to show cannot be {min_ms!r}; give 0 or more, such as 2 or 500us"
    )
