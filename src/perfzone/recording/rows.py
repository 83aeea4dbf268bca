"""Calls as NumPy columns, made only when asked for, with the tags of the calls around them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Set
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.calls import read_calls
from perfzone.recording.directory import Progress, Source
from perfzone.recording.events import Event
from perfzone.recording.parts import Part, read_parts, tag_columns_of

Positions = NDArray[np.intp]


class Rows:
    """All processes' calls, end to end. A column takes the positions wanted, or None for all."""

    def __init__(
        self, source: Source, names: Set[str] | None, progress: Progress, gpu: bool | None = None
    ) -> None:
        self._source = source
        self.parts, self.warnings = read_parts(source, names, progress, gpu)
        self.processes = [part.process for part in self.parts]
        self.events = {event.name: event for process in self.processes for event in process.events}
        self._starts = np.cumsum([0, *(len(part.rows) for part in self.parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def process_numbers(self, at: Positions) -> Positions:
        return np.searchsorted(self._starts, at, "right") - 1

    def _gather(self, of: Callable[[Part], NDArray[Any]], at: Positions | None) -> NDArray[Any]:
        if len(self.parts) == 1:
            values = of(self.parts[0])
        elif at is not None and len(at) < len(self) // 8:
            numbers, found = self.process_numbers(at), np.empty(len(at), np.int64)
            for number in np.unique(numbers):
                within = numbers == number
                found[within] = of(self.parts[number])[at[within] - self._starts[number]]
            return found
        else:
            values = np.concatenate([np.empty(0, np.int8), *map(of, self.parts)])
        return np.ascontiguousarray(values) if at is None else values[at]

    def column(self, name: str, at: Positions | None = None) -> NDArray[Any]:
        """A field of the rows. Ids and threads are numbered within their process."""
        return self._gather(lambda part: part.rows[name], at)

    def counts(self, name: str, at: Positions | None = None) -> NDArray[np.int64]:
        """An event's exact counts, and -1 for an estimate or none."""
        counts = self._gather(lambda part: _exact_counts(part, name), at)
        if self._source.later_passes() and not np.any(counts >= 0):
            return self._from_later_pass(name, at)
        return counts

    def preempted_ns(self, at: Positions | None) -> NDArray[np.int64]:
        """0 where it is unknown."""

        def of(part: Part) -> NDArray[np.int64]:
            slot = part.process.preempted_slot
            return part.rows[f"event{slot}"] if slot else np.zeros(len(part.rows), np.int64)

        return self._gather(of, at).clip(0)

    def _from_later_pass(self, name: str, at: Positions | None) -> NDArray[np.int64]:
        table = self._merged.sort_by("call_id")
        counts = np.nan_to_num(table[name].to_numpy(), nan=-1).astype(np.int64)
        if f"coverage.{name}" in table.column_names:
            counts = np.where(table[f"coverage.{name}"].to_numpy() < 1, -1, counts)
        ids = self._unique(self.column("call_id"))
        found: NDArray[np.int64] = counts[np.searchsorted(table["call_id"].to_numpy(), ids)]
        return found if at is None else found[at]

    @functools.cached_property
    def _merged(self) -> pa.Table:
        return read_calls(self._source, None).table

    def _unique(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        if len(self.parts) < 2:
            return ids
        numbers = np.repeat(np.arange(len(self.parts)), np.diff(self._starts))
        return np.where(ids < 0, ids, ids + (numbers << _replay.CALL_ID_BITS))

    def is_of(self, name: str) -> NDArray[np.bool_]:
        def of(part: Part) -> NDArray[np.bool_]:
            numbers = [number for number, zone in part.process.zones.items() if zone.name == name]
            zones = part.rows["zone"]
            return zones == numbers[0] if len(numbers) == 1 else np.isin(zones, numbers)

        return self._gather(of, None).astype(bool, copy=False)

    def is_among_all_calls(self) -> NDArray[np.bool_] | None:
        """False for the old calls that a size limit kept only because they were slow."""
        if not any(process.snapshot for process in self.processes):
            return None
        return self._gather(
            lambda part: (
                part.rows["start_ns"]
                > (part.process.snapshot.until_ns if part.process.snapshot else -1)
            ),
            None,
        ).astype(bool)

    @functools.cached_property
    def parents(self) -> Positions:
        """Each call's parent, or itself if that has no row."""
        ids, parent_ids = (self._unique(self.column(name)) for name in ("call_id", "parent_id"))
        order = np.argsort(ids) if np.any(ids[1:] < ids[:-1]) else np.arange(len(ids))
        found = order[np.searchsorted(ids[order], parent_ids).clip(max=len(ids) - 1)]
        return np.where(ids[found] == parent_ids, found, np.arange(len(ids)))

    def nearest(self, wanted: NDArray[np.bool_]) -> Positions:
        """For each call, the nearest of itself and those around it that is wanted, if any is."""
        found = np.where(wanted, np.arange(len(self)), self.parents)
        for _ in range(64):  # each round doubles the reach, and a damaged file may have a cycle
            further = found[found]
            if np.array_equal(further, found):
                break
            found = further
        return found

    @functools.cached_property
    def own_tags(self) -> dict[str, pa.Array[Any]]:
        columns = tag_columns_of(self.parts)
        return {name.removeprefix("tag."): column for name, column in columns.items()}

    def tag(self, key: str) -> pa.Array[Any]:
        """Each call's own value, or else that of the nearest call around it."""
        own = self.own_tags[key]
        is_set = own.is_valid().to_numpy(zero_copy_only=False)
        if not np.any(self.column("parent_id", np.flatnonzero(~is_set)) >= 0):
            return own
        return own.take(self.nearest(is_set))


def _exact_counts(part: Part, name: str) -> NDArray[np.int64]:
    event: Event | None = next((event for event in part.process.events if event.name == name), None)
    if not event:
        return np.full(len(part.rows), -1)
    counts: NDArray[np.int64] = part.rows[f"event{event.slot}"]
    if event.lost_slot:
        return np.where(part.rows[f"event{event.lost_slot}"] > 0, -1, counts)
    return counts
