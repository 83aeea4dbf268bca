"""Gives the first pass's calls the events that were counted in later passes.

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

from perfzone.recording.names import FIRST_COLUMNS, LAST_COLUMNS


def merge_pass(first: pa.Table, later: pa.Table) -> pa.Table:
    counterparts = np.full(len(first), -1)
    tags = [name for name in first.column_names if name.startswith("tag.")]
    if all(name in later.column_names and later[name].type == first[name].type for name in tags):
        theirs = dict(_by_zone(later, tags))
        for zone, rows in _by_zone(first, tags):
            if zone in theirs and _correspond(first.take(rows), later.take(theirs[zone]), tags):
                counterparts[rows] = theirs[zone]

    taken = pa.array(counterparts, mask=counterparts < 0)
    for name in later.column_names:
        if name in FIRST_COLUMNS + LAST_COLUMNS or name.startswith("tag."):
            continue
        event = name.removeprefix("coverage.")
        if event not in first.column_names or later[event].null_count == len(later):
            continue
        if name not in first.column_names:
            first = first.add_column(
                first.column_names.index(event) + 1, name, later[name].take(taken)
            )
        elif first[name].null_count == len(first):
            first = first.set_column(first.column_names.index(name), name, later[name].take(taken))
    return first


def _by_zone(table: pa.Table, tags: list[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    on_cpu = pc.if_else(table["queue"].is_null(), table["name"], pa.scalar(""))
    table = table.select(tags).append_column("name", on_cpu)
    order = pc.sort_indices(table, [(name, "ascending") for name in ("name", *tags)])
    zones = pc.value_counts(table["name"].take(order))
    ends = np.cumsum(zones.field("counts").to_numpy())
    rows = np.split(order.to_numpy().astype(np.int64), ends[:-1])
    return zip(map(str, zones.field("values")), rows, strict=False)


def _correspond(ours: pa.Table, theirs: pa.Table, tags: list[str]) -> bool:
    if len(ours) != len(theirs) or not all(ours[name].equals(theirs[name]) for name in tags):
        return False
    on_one_thread = all(_kinds(calls, ["host", "pid", "tid"]) == 1 for calls in (ours, theirs))
    return on_one_thread or (bool(tags) and _kinds(ours, tags) == len(ours))


def _kinds(table: pa.Table, columns: list[str]) -> int:
    return len(table.group_by(columns).aggregate([]))
