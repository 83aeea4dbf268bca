"""Says which rows a Choice asks for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.event_units import unit_of
from perfzone._base.service_names import REQUEST, TASK
from perfzone.analysis.choice import Choice, Condition, with_period
from perfzone.analysis.column_conditions import count_meets, meets
from perfzone.analysis.conditions import AbsentValueError, describe_absent
from perfzone.analysis.event_names import find_event
from perfzone.analysis.notes import describe_dropped
from perfzone.recording import call_sets
from perfzone.recording.rows import Positions, Rows

_DURATION = "duration"
_PROCESS_FIELDS: dict[str, pa.DataType] = {
    "pid": pa.int64(),
    "rank": pa.int64(),
    "host": pa.string(),
}
_FIELDS = (_DURATION, *_PROCESS_FIELDS)  # A tag of the same name takes a field's place.


class Criterion(NamedTuple):
    """One part of a choice."""

    is_met: NDArray[np.bool_]  # by each row
    description_of_rest: str  # as in "without route=/a"


def chosen_rows(rows: Rows, choice: Choice, zone: str | None = None) -> NDArray[np.bool_]:
    """Whether each row is chosen. `zone` is the one that the command is about, if any.

    The rows must have the calls around those of interest, as they inherit their tags. Raises
    ValueError for a tag or an exact value that no call has, or a time outside the recording.
    """
    is_chosen = np.ones(len(rows), bool)
    for criterion in criteria(rows, choice, zone):
        is_chosen &= criterion.is_met
    return is_chosen


def criteria(rows: Rows, choice: Choice, zone: str | None) -> Iterator[Criterion]:
    """As `chosen_rows`, one part at a time."""
    if period := with_period(choice, rows.source).period:
        is_inside = [
            call_sets.contains(period.ids.get(part.process.file, b""), part.rows["call_id"])
            for part in rows.parts
        ]
        yield Criterion(np.concatenate([np.empty(0, bool), *is_inside]), "at other times")
    for condition in choice.where:
        yield Criterion(_meeting(rows, condition, zone), f"without {condition.text}")


def without_old_calls(
    rows: Rows, choice: Choice, is_chosen: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For statistics, which the old calls that a size limit kept for being slow would skew.

    Those stay if they are asked for by their id, or if --where has chosen no others.
    """
    is_recent = rows.is_after_snapshot()
    if is_recent is None or choice.is_by_id or (choice.where and not np.any(is_chosen & is_recent)):
        return is_chosen
    return is_chosen & is_recent


def _meeting(rows: Rows, condition: Condition, zone: str | None) -> NDArray[np.bool_]:
    keys = {*rows.own_tags, *_FIELDS}
    comparison = condition.comparison({*keys, *rows.events})
    if comparison.key not in keys and (event := find_event(comparison.key, rows.event_names)):
        counts = rows.counts(event, _units_of_work(rows, zone))
        return count_meets(counts, comparison, unit_of(rows.event_names[event]))
    try:
        return meets(_column(rows, comparison.key, zone), comparison, condition.exact is not None)
    except AbsentValueError as error:
        dropped = describe_dropped(rows.processes)
        if not dropped or comparison.key in _FIELDS:
            raise
        raise AbsentValueError(
            f"the calls with {condition.text} may have been dropped: {dropped}. "
            f"Of those that remain, {error}"
        ) from None


def _column(rows: Rows, key: str, zone: str | None) -> pa.Array[Any]:
    if key in rows.own_tags:
        return rows.tag(key)
    if key == _DURATION:
        durations_ns = rows.column("duration_ns", _units_of_work(rows, zone))
        return pa.array(durations_ns, pa.duration("ns"), mask=durations_ns < 0)
    if key in _PROCESS_FIELDS:
        values = pa.array([getattr(each, key) for each in rows.processes], _PROCESS_FIELDS[key])
        return values.take(rows.process_numbers(np.arange(len(rows))))
    raise AbsentValueError(describe_absent(key, rows.own_tags))


def _units_of_work(rows: Rows, zone: str | None) -> Positions:
    """For each call, the one whose duration and counts it is judged by.

    That is the call of `zone` that it is in, or else its request or task, or else itself.
    """
    is_unit = rows.is_of(zone) if zone else rows.is_of(REQUEST) | rows.is_of(TASK)
    nearest = rows.nearest(is_unit)
    return np.where(is_unit[nearest], nearest, np.arange(len(rows)))
