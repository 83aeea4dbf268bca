"""Parses the rules of `perfzone check` and `pz.bench`, such as 'parse: p99 < 2ms'."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from perfzone._base.text import TIME_UNITS

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_NUMBER_UNITS = {"": 1, "%": 0.01, "k": 10**3, "M": 10**6, "G": 10**9}
_UNITS = {**TIME_UNITS, **_NUMBER_UNITS}
_CONDITION = re.compile(
    r"""
    \s* (.*[^\s<>=!])                           # the quantity
    \s* (<=|>=|==|<|>)                          # the comparison
    \s* (\d{1,3}(?:,\d{3})+|\d[\d_]*|(?=\.\d))  # the whole part: 1,000 or 1_000, or none in .5
    (\.\d+)?                                    # the fraction
    ([eE][-+]?\d{1,2})?                         # the exponent
    \s* (\S*) \s*                               # the unit
    """,
    re.DOTALL | re.VERBOSE,
)

TIMES = ("duration", "self", "active")  # the times that every call has
CLOCKS = ("task-clock", "cpu-clock")  # the events that count nanoseconds


@dataclass(frozen=True)
class Condition:
    """The part of a rule after the zone, such as 'p99 < 2ms'."""

    text: str
    quantity: str
    comparison: str
    bound: int | float  # in nanoseconds if it is a time
    is_time: bool  # whether the bound was written with a unit of time

    def holds(self, value: Any) -> Any:
        """Whether a number meets the condition, or for an array whether each element does."""
        return _COMPARISONS[self.comparison](value, self.bound)

    def check_unit(self, measured: str) -> None:
        """Raise ValueError if the bound's unit does not suit what is measured.

        `measured` is one of TIMES, or the full name of an event or ratio. Zero needs no unit.
        """
        if measured in TIMES and not self.is_time and self.bound:
            raise ValueError(f"{self.text!r} compares a time, so it needs a unit: ns, us, ms or s")
        if self.is_time and measured not in TIMES + CLOCKS:
            raise ValueError(f"{self.text!r} gives a time, but {self.quantity} is not one")


@dataclass(frozen=True)
class Rule:
    text: str
    zone: str
    condition: Condition


def parse_condition(text: str) -> Condition:
    parts = _CONDITION.fullmatch(text)
    if not parts:
        raise ValueError(
            f"{text!r} is not a rule; compare with <, <=, ==, >= or >, as in 'page-faults <= 0'"
        )
    quantity, comparison, whole, fraction, exponent, unit = parts.groups("")
    unit_size = _UNITS.get(unit.replace("\N{GREEK SMALL LETTER MU}", "µ"))
    if unit_size is None:
        units = ", ".join(name for name in _UNITS if name)
        raise ValueError(f"{text!r} has the unknown unit {unit!r}; choose from {units}")
    # Decimal arithmetic keeps a bound such as 1.1ms a whole number of nanoseconds.
    exact = Decimal(re.sub("[,_]", "", whole) + fraction + exponent) * Decimal(str(unit_size))
    fits_int64 = exact == int(exact) and exact < 2**63
    bound = int(exact) if fits_int64 else float(exact)
    return Condition(text.strip(), quantity, comparison, bound, is_time=unit not in _NUMBER_UNITS)


def parse_rule(text: str) -> Rule:
    """Parse 'ZONE: CONDITION', or raise ValueError."""
    # The names of zones and of events may hold colons, so a colon with a space after it is
    # preferred as the separator.
    if ": " in text:
        zone, _, condition = text.rpartition(": ")
    else:
        zone, _, condition = text.partition(":")
    if not zone.strip() or not condition:
        raise ValueError(f"{text!r} names no zone; write a rule as in 'parse: p99 < 2ms'")
    return Rule(text, zone.strip(), parse_condition(condition))
