"""The rules of `perfzone check` and `pz.bench`, such as 'parse: p99 < 2ms'."""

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
_OTHER_UNITS = {"": 1, "%": 0.01, "k": 10**3, "M": 10**6, "G": 10**9}
_CONDITION = re.compile(
    r"\s*(.*[^\s<>=!])\s*(<=|>=|==|<|>)\s*(\d{1,3}(?:,\d{3})+|\d[\d_]*|(?=\.\d))(\.\d+)?"
    r"([eE][-+]?\d{1,2})?\s*(\S*)\s*",
    re.DOTALL,
)

TIMES = ("duration", "self", "active")
CLOCKS = ("task-clock", "cpu-clock")


@dataclass(frozen=True)
class Condition:
    text: str
    quantity: str
    comparison: str
    bound: int | float
    is_time: bool

    def holds(self, value: Any) -> Any:
        """For a number, or for each of an array."""
        return _COMPARISONS[self.comparison](value, self.bound)

    def check_unit(self, measured: str) -> None:
        """`measured` is one of TIMES, or the full name of an event or ratio."""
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
    size = {**TIME_UNITS, **_OTHER_UNITS}.get(unit.replace("\N{GREEK SMALL LETTER MU}", "µ"))
    if size is None:
        units = ", ".join(filter(None, [*TIME_UNITS, *_OTHER_UNITS]))
        raise ValueError(f"{text!r} has the unknown unit {unit!r}; choose from {units}")
    bound = Decimal(re.sub("[,_]", "", whole) + fraction + exponent) * Decimal(str(size))
    number = int(bound) if bound == int(bound) and bound < 2**63 else float(bound)
    return Condition(text.strip(), quantity, comparison, number, unit not in _OTHER_UNITS)


def parse_rule(text: str) -> Rule:
    """Names of zones and of events may hold colons, so one with a space after it comes first."""
    zone, _, condition = text.rpartition(": ") if ": " in text else text.partition(":")
    if not zone.strip() or not condition:
        raise ValueError(f"{text!r} names no zone; write a rule as in 'parse: p99 < 2ms'")
    return Rule(text, zone.strip(), parse_condition(condition))
