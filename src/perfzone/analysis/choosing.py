"""Says which rows a Choice asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.analysis.choice import Choice, Condition
from perfzone.analysis.conditions import meets
from perfzone.analysis.moments import Span, find_span
from perfzone.analysis.near_matches import suggest_names
from perfzone.recording.rows import Rows


class Test(NamedTuple):
    """One part of a choice."""

    is_passed: NDArray[np.bool_]  # for each row
    description_of_rest: str  # as in "without route=/a"


def chosen_rows(rows: Rows, choice: Choice, zone: str | None = None) -> NDArray[np.bool_]:
    """Whether each row is chosen. `zone` is the one that the command is about, if any.

    The rows must have the calls around those of interest, as they inherit their tags. Raises
    ValueError for a tag or an exact value that no call has, or a time outside the recording.
    """
    is_chosen = np.ones(len(rows), bool)
    for test in tests_of(rows, choice, zone):
        is_chosen &= test.is_passed
    return is_chosen


def tests_of(rows: Rows, choice: Choice, zone: str | None) -> Iterator[Test]:
    """As `chosen_rows`, one part at a time."""
    for condition in choice.where:
        yield Test(_meeting(rows, condition), f"without {condition.text}")
    if choice.has_times and len(rows):
        times_ns = rows.timestamps_ns(np.arange(len(rows)))
        recorded = Span(int(times_ns.min()), int(times_ns.max()) + 1)
        span = find_span(choice.since, choice.until, recorded)
        yield Test((times_ns >= span.from_ns) & (times_ns < span.to_ns), "at other times")


def _meeting(rows: Rows, condition: Condition) -> NDArray[np.bool_]:
    comparison = condition.comparison(rows.own_tags)
    return meets(_column(rows, comparison.key), comparison, condition.exact is not None)


def _column(rows: Rows, key: str) -> pa.Array[Any]:
    if key not in rows.own_tags:
        raise ValueError(f"no call has the tag {key!r}; {suggest_names(key, rows.own_tags)}")
    return rows.tag(key)
