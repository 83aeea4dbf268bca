"""Gives the first pass's calls the events that were counted in later passes.

A pass is one run of the program. Several are made when the events do not all fit the PMU at once.

A call's counterpart is the call of its zone with the same tags and the same place in their order.
That is believed only if the zone has the same calls in both passes, and either ran on one thread or
has tags that tell all of its calls apart.

To find them in bounded memory, both passes are sorted by zone and by a hash of the tags. That puts
counterparts side by side, and the later pass's counts are then sorted back into the first's order.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.recording.names import FIXED_COLUMNS
from perfzone.recording.sorting import Sorter, sorted_tables
from perfzone.recording.spool import Spool
from perfzone.recording.tables import integers, numbered, regrouped, row_hashes

_ROWS = 32768  # in each table, where two series of them go side by side

# No event's column has one of these names.
_ZONE, _TAGS, _ROW = "name", "status", "call_id"


@dataclass
class _Zone:
    """Sums up a zone's calls in one pass."""

    calls: int = 0
    tag_sum: int = 0  # of the hashes, so it does not depend on their order
    thread: int | None = None  # a hash of the first one's
    has_one_thread: bool = True


class _Pass:
    """One pass's calls, sorted for matching, with the columns in `carried`."""

    def __init__(
        self, tables: Iterable[pa.Table], tags: list[str], events: list[str], carried: list[str]
    ) -> None:
        self.zones: dict[int, _Zone] = collections.defaultdict(_Zone)
        self.counted: set[str] = set()  # those of `events` that some call has
        sorter = Sorter(_ZONE, _TAGS, _ROW)
        for table in numbered((each.drop_columns(_ROW) for each in regrouped(tables, _ROWS)), _ROW):
            self.counted.update(name for name in events if table[name].null_count < len(table))
            # All GPU zones go together.
            zones = np.where(table["queue"].is_null(), row_hashes(table, ["name"]), 0)
            hashes = row_hashes(table, tags)
            self._add_up(zones, hashes, row_hashes(table, ["host", "pid", "tid"]))
            kept = table.select([_ROW, *carried]).append_column(_ZONE, pa.array(zones))
            sorter.add(kept.append_column(_TAGS, pa.array(hashes)))
        self.tables = sorter.take_all()

    def _add_up(
        self, zones: NDArray[np.int64], hashes: NDArray[np.int64], threads: NDArray[np.int64]
    ) -> None:
        order = np.argsort(zones)
        distinct, starts, counts = np.unique(zones[order], return_index=True, return_counts=True)
        totals = (
            np.add.reduceat(hashes[order], starts),
            np.minimum.reduceat(threads[order], starts),
            np.maximum.reduceat(threads[order], starts),
        )
        for key, calls, tag_sum, least, most in np.transpose([distinct, counts, *totals]).tolist():
            zone = self.zones[key]
            zone.calls += calls
            zone.tag_sum = (zone.tag_sum + tag_sum) % 2**64
            zone.has_one_thread &= least == most and zone.thread in (None, least)
            zone.thread = least


class PassMerger:
    """Takes one later pass after another, and then adds their events to the first's tables."""

    def __init__(self, schema: pa.Schema, read_first: Callable[[], Iterator[pa.Table]]) -> None:
        self.schema = schema
        self._read_first = read_first
        self._spool = Spool()
        # For each later pass, the columns that it gives, in tables of _ROWS rows.
        self._given: list[list[Callable[[], pa.Table]]] = []
        self._filled: set[str] = set()  # the columns in which those have some value

    def add(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        """Takes the events of which no call has a count so far."""
        tags = [field.name for field in self.schema if field.name.startswith("tag.")]
        events = [name for name in _event_columns(schema) if _event_of(name) in self.schema.names]
        are_alike = all(self.schema.field(name) in list(schema) for name in tags)
        if not are_alike or not events:
            return
        first = _Pass(self._read_first(), tags, _event_columns(self.schema), [])
        later = _Pass(tables, tags, events, events)
        wanted = [name for name in events if name in later.counted - first.counted - self._filled]
        for name in wanted:
            if name not in self.schema.names:  # a coverage column, which goes after its event
                position = self.schema.names.index(_event_of(name)) + 1
                self.schema = self.schema.insert(position, schema.field(name))
        if not wanted:
            return
        self._given.append([])
        for table in _counterparts(first, later, pa.schema(map(schema.field, wanted))):
            self._filled.update(name for name in wanted if table[name].null_count < len(table))
            self._given[-1].append(self._spool.put_table(table))

    def merged(self, first: Iterator[pa.Table]) -> Iterator[pa.Table]:
        if not self._given:
            yield from first
            return
        for table, *loads in zip(regrouped(first, _ROWS), *self._given, strict=True):
            columns: dict[str, pa.ChunkedArray[Any]] = {}
            for each in (table, *(load() for load in loads)):
                columns.update(zip(each.column_names, each.columns, strict=True))
            yield pa.table([columns[name] for name in self.schema.names], schema=self.schema)


def _event_columns(schema: pa.Schema) -> list[str]:
    names = schema.names
    return [name for name in names if name not in FIXED_COLUMNS and not name.startswith("tag.")]


def _event_of(column: str) -> str:
    return column.removeprefix("coverage.")


def _counterparts(first: _Pass, later: _Pass, wanted: pa.Schema) -> Iterator[pa.Table]:
    """For each call of the first pass, in its order, the wanted columns of its counterpart."""
    alike, on_one_thread = [], set()
    for key, zone in first.zones.items():
        other = later.zones.get(key)
        if other and (zone.calls, zone.tag_sum) == (other.calls, other.tag_sum):
            alike.append(key)
            if zone.has_one_thread and other.has_one_thread:
                on_one_thread.add(key)

    repeating: set[int] = set()  # the zones in which two calls have the same tags
    by_row = sorted_tables(_paired(first, later, alike, wanted, repeating), _ROW)
    doubtful = list(repeating - on_one_thread)
    for table in regrouped(by_row, _ROWS):
        is_doubtful = pa.array(np.isin(integers(table[_ZONE]), doubtful))
        columns = [
            pc.if_else(is_doubtful, pa.scalar(None, field.type), table[field.name])
            for field in wanted
        ]
        yield pa.table(columns, schema=wanted)


def _paired(
    first: _Pass, later: _Pass, alike: list[int], wanted: pa.Schema, repeating: set[int]
) -> Iterator[pa.Table]:
    """The first pass's rows, each with its place in that pass and its counterpart's columns."""
    offered = (table.filter(np.isin(integers(table[_ZONE]), alike)) for table in later.tables)
    waiting = wanted.empty_table()
    previous = np.empty((2, 0), np.int64)
    for table in regrouped(first.tables, _ROWS):
        keys = np.hstack([previous, [integers(table[_ZONE]), integers(table[_TAGS])]])
        repeating.update(np.unique(keys[0, 1:][np.all(np.diff(keys) == 0, axis=0)]).tolist())
        previous = keys[:, -1:]

        is_alike = np.isin(integers(table[_ZONE]), alike)
        count = int(is_alike.sum())
        while len(waiting) < count:
            waiting = pa.concat_tables([waiting, next(offered).select(wanted.names)])
        values = waiting.slice(0, count).take(pa.array(np.cumsum(is_alike) - 1, mask=~is_alike))
        waiting = waiting.slice(count)
        yield values.append_column(_ROW, table[_ROW]).append_column(_ZONE, table[_ZONE])
