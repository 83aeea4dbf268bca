"""Parses the rules of `perfzone check` and `pz.bench`, such as 'parse: p99 < 2ms'."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from perfzone._base.event_units import Unit, unit_of
from perfzone._base.units import TIME_UNITS, Dimension, parse_amount
from perfzone.recording.names import as_typed

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
# The quantity, the comparison, and the bound with its unit.
_CONDITION = re.compile(r"\s*(.*[^\s<>=!])\s*(<=|>=|==|<|>)\s*(\.?\d[^<>=]*)", re.DOTALL)
_DIMENSIONS = Dimension.NONE | Dimension.COUNT | Dimension.TIME | Dimension.SIZE | Dimension.SHARE
_UNITS_IN_WORDS = f"a time takes {TIME_UNITS}; a count k, M, G or T; a size KiB, MiB or GiB"

TIMES = ("duration", "self", "active")  # the times that every call has
OUTCOMES = ("errors", "cancelled", "unfinished")  # the counts that may be a share of the calls


def unit_of_quantity(measured: str) -> Unit:
    """`measured` is one of TIMES, the full name of an event, or anything else that is a number."""
    return Unit.TIME if measured in TIMES else unit_of(measured)


@dataclass(frozen=True)
class Condition:
    """The part of a rule after the zone, such as 'p99 < 2ms'."""

    text: str
    quantity: str
    comparison: str
    bound: int | float  # in nanoseconds if it is a time
    dimension: Dimension  # of the unit with which the bound was written

    @property
    def is_upper_bound(self) -> bool:
        """Whether a larger value is worse."""
        return self.comparison in ("<", "<=", "==")

    def holds(self, value: Any) -> Any:
        """Whether a number meets the condition, or for an array whether each element does."""
        return _COMPARISONS[self.comparison](value, self.bound)

    def check_unit(self, measured: str, *, is_fractional: bool = False) -> None:
        """Raise ValueError if the bound's unit does not suit what is measured.

        `measured` is one of TIMES, a count of calls, a tag, or the full name of an event or ratio.
        A figure that `is_fractional`, as a ratio or a mean is, may be given in percent. Zero needs
        no unit.
        """
        unit = unit_of_quantity(measured)
        if self.dimension == Dimension.TIME:
            if unit is not Unit.TIME:
                raise ValueError(f"{self.text!r} gives a time, but {self.quantity} is not one")
        elif self.bound == 0 or measured.startswith("tag."):  # Only its user knows a tag's unit.
            return
        elif measured in TIMES or (unit is Unit.TIME and self.dimension == Dimension.SHARE):
            raise ValueError(f"{self.text!r} compares a time, so it needs a unit: {TIME_UNITS}")
        elif unit is Unit.SIZE:
            if self.dimension == Dimension.SHARE:
                raise ValueError(f"{self.text!r} gives a share, but {self.quantity} is a size")
        elif self.dimension == Dimension.SIZE:
            raise ValueError(f"{self.text!r} gives a size, but {self.quantity} is not one")
        elif self.dimension == Dimension.SHARE and not is_fractional and measured not in OUTCOMES:
            raise ValueError(
                f"{self.text!r} gives a share, but {self.quantity} is a count; % is for a ratio, "
                f"a mean, or {', '.join(OUTCOMES)}"
            )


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
    quantity, comparison, written = parts.groups()
    amount = parse_amount(written, _DIMENSIONS)
    if amount is None:
        raise ValueError(
            f"{text!r} has a bad number or an unknown unit in {written.strip()!r}; "
            f"{_UNITS_IN_WORDS}"
        )
    fits_int64 = amount.value.denominator == 1 and amount.value < 2**63
    bound = int(amount.value) if fits_int64 else float(amount.value)
    return Condition(text.strip(), as_typed(quantity), comparison, bound, amount.dimension)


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
