"""Gives the first pass's calls the events that were counted in later passes.

A pass is one run of the program. Several are made when the events do not all fit the PMU at once.

A call's counterpart is the call of its zone with the same tags and the same place in their order.
That is believed only if the zone has the same calls in both passes, and either ran on one thread or
has tags that tell all of its calls apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.recording.names import FIXED_COLUMNS


def merge_pass(first: pa.Table, later: pa.Table) -> pa.Table:
    """Return `first`, with the events that it has no count of filled in from `later`."""
    counterparts = _counterparts(first, later)
    for name in later.column_names:
        if name in FIXED_COLUMNS or name.startswith("tag."):
            continue
        event = name.removeprefix("coverage.")
        if event not in first.column_names or later[event].null_count == len(later):
            continue
        if name not in first.column_names:  # a coverage column, which goes after its event
            position = first.column_names.index(event) + 1
            first = first.add_column(position, name, later[name].take(counterparts))
        elif first[name].null_count == len(first):
            position = first.column_names.index(name)
            first = first.set_column(position, name, later[name].take(counterparts))
    return first


def _counterparts(first: pa.Table, later: pa.Table) -> pa.Array[Any]:
    """For each row of `first`, the row of its counterpart in `later`, or null."""
    counterparts = np.full(len(first), -1)
    tags = [name for name in first.column_names if name.startswith("tag.")]
    if all(name in later.column_names and later[name].type == first[name].type for name in tags):
        later_rows_by_zone = dict(_rows_by_zone(later, tags))
        for zone, rows in _rows_by_zone(first, tags):
            if zone not in later_rows_by_zone:
                continue
            later_rows = later_rows_by_zone[zone]
            if _calls_correspond(first.take(rows), later.take(later_rows), tags):
                counterparts[rows] = later_rows
    column: pa.Array[Any] = pa.array(counterparts, mask=counterparts < 0)
    return column


def _rows_by_zone(table: pa.Table, tags: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each zone's name and its rows, stably sorted by their tags. GPU zones go under ""."""
    names = pc.if_else(table["queue"].is_null(), table["name"], pa.scalar(""))
    table = table.select(tags).append_column("name", names)
    order = pc.sort_indices(table, [(name, "ascending") for name in ("name", *tags)])
    zones = pc.value_counts(table["name"].take(order))
    ends = np.cumsum(zones.field("counts").to_numpy())
    rows = np.split(order.to_numpy().astype(np.int64), ends[:-1])
    return zip(map(str, zones.field("values")), rows, strict=False)


def _calls_correspond(first: pa.Table, later: pa.Table, tags: list[str]) -> bool:
    """Whether one zone's calls in two passes can be matched row by row."""
    if len(first) != len(later) or not all(first[name].equals(later[name]) for name in tags):
        return False
    if all(_count_distinct(calls, ["host", "pid", "tid"]) == 1 for calls in (first, later)):
        return True
    return bool(tags) and _count_distinct(first, tags) == len(first)


def _count_distinct(table: pa.Table, columns: list[str]) -> int:
    return len(table.group_by(columns).aggregate([]))
