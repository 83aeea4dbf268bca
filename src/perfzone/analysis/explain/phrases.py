"""The phrases that many of a verdict's sentences share.

A comparison is worded as "so much, where so much is typical". The *extra time* is what the mean
slow call takes beyond a typical one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.model import NAME_WIDTH

_ALL = 0.995
_NEARLY_ALL = 0.9
_MOST_LISTED = 4

# From each share of the slow calls on, this is what those calls are called.
_SUBJECTS = (
    (_NEARLY_ALL, "Slow {}s"),
    (0.6, "Most slow {}s"),
    (0.4, "About half of the slow {}s"),
    (0.15, "Some slow {}s"),
    (0, "A few slow {}s"),
)


def slow_ones(share: float, noun: str) -> str:
    """The subject of a sentence that is true of that share of the slow calls."""
    return next(subject for least, subject in _SUBJECTS if share >= least).format(noun)


def part_of_extra(part_ns: float, extra_ns: float) -> str:
    """For example, "1.20ms of the extra 2.00ms"."""
    part = approx_duration(part_ns)
    if part_ns >= _ALL * extra_ns:
        part = "All"
    elif part_ns >= _NEARLY_ALL * extra_ns:
        part = "Nearly all"
    return f"{part} of the extra {approx_duration(extra_ns)}"


def share_of_extra(share: float) -> str:
    """For an estimate, and so to the nearest 5%."""
    if share >= _NEARLY_ALL:
        return "nearly all of the extra time"
    if share < 0.05:
        return "little of the extra time"
    return f"about {5 * round(20 * share)}% of the extra time"


def share_in_words(share: float) -> str:
    """A percentage, which keeps two significant digits if it is below 10%."""
    if share >= 0.095 or share == 0:
        return f"{share:.0%}"
    return f"{number(100 * share, 2)}%"


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, as in "11,900" or "0.025"."""
    if not value or not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, decimals):,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if decimals > 0 else text


def where_typical(count: float) -> str:
    """The end of a comparison of two counts."""
    return f"where {number(count) if count else 'none'} is typical"


def times(count: float) -> str:
    return {0: "not at all", 1: "once", 2: "twice"}.get(round(count), f"{number(count)} times")


def how_many_times(slow: float, typical: float) -> str:
    """For example, "41 times, where once is typical"."""
    if not typical:
        return f"{times(slow)}, and typical ones not at all"
    return f"{times(slow)}, where {times(typical)} is typical"


def short(name: str) -> str:
    return shorten(name, NAME_WIDTH)


def and_list(items: Sequence[str]) -> str:
    """For example, "a, b and c". A long list ends with the number of the rest."""
    if len(items) > _MOST_LISTED:
        items = [*items[: _MOST_LISTED - 1], f"{len(items) - _MOST_LISTED + 1:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def as_clause(sentence: str) -> str:
    """A sentence that begins with a word of ours, to go after other words."""
    return sentence[0].lower() + sentence[1:]
