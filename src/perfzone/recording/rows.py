"""Gives single calls as NumPy columns, each built only when it is asked for.

This costs less than the whole table of `calls`, for an analysis that needs only some columns. It
also links each call to its parent or spawner, so that a call can inherit the tags of the calls
around it, in its own task and in those that led to it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording import call_sets
from perfzone.recording.calls import stream_calls
from perfzone.recording.clocks import shifts_to_one_clock, wall_origin_ns
from perfzone.recording.directory import Progress, Source
from perfzone.recording.parts import Part, read_parts, tag_columns_of

Positions = NDArray[np.intp]  # indices into the rows

# When fewer than one row in this many is wanted, picking them from each process costs less than
# concatenating the whole column.
_SPARSE_RATIO = 8
# Pointer jumping ends long before this, unless a damaged file has a cycle of parents.
_MAX_JUMP_ROUNDS = 64


class Rows:
    """The calls of all processes, one process after another.

    A method that has the parameter `at` gives the values at those positions, or all if it is None.
    """

    def __init__(
        self, source: Source, names: Set[str] | None, progress: Progress, gpu: bool | None = None
    ) -> None:
        self._hold(source, *read_parts(source, names, progress, gpu))

    def _hold(self, source: Source, parts: list[Part], warnings: list[str]) -> None:
        self.source, self.parts, self.warnings = source, parts, warnings
        self.processes = [part.process for part in self.parts]
        self.events = {event.name: event for process in self.processes for event in process.events}
        self.event_names = {label: event.full_name for label, event in self.events.items()}
        # The position of each process's first row, and at the end the number of rows.
        self._offsets = np.cumsum([0, *(len(part.rows) for part in self.parts)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def process_numbers(self, at: Positions) -> Positions:
        """For each position, the index of its process in `processes`."""
        return np.searchsorted(self._offsets, at, "right") - 1

    def _gather(
        self, column_of: Callable[[Part], NDArray[Any]], at: Positions | None
    ) -> NDArray[Any]:
        """Join the columns that `column_of` gives for each process."""
        if len(self.parts) == 1:
            values = column_of(self.parts[0])
        elif at is not None and len(at) < len(self) // _SPARSE_RATIO:
            return self._gather_sparse(column_of, at)
        else:
            # The empty array lets this work when there are no processes.
            values = np.concatenate([np.empty(0, np.int8), *map(column_of, self.parts)])
        return np.ascontiguousarray(values) if at is None else values[at]

    def _gather_sparse(
        self, column_of: Callable[[Part], NDArray[Any]], at: Positions
    ) -> NDArray[np.int64]:
        numbers = self.process_numbers(at)
        values = np.empty(len(at), np.int64)
        for number in np.unique(numbers):
            in_part = numbers == number
            values[in_part] = column_of(self.parts[number])[at[in_part] - self._offsets[number]]
        return values

    def column(self, name: str, at: Positions | None = None) -> NDArray[Any]:
        """A field of the rows. Ids and threads are numbered within their process."""
        return self._gather(lambda part: part.rows[name], at)

    def since_start_ns(self, at: Positions) -> NDArray[np.int64]:
        """When each call began, counted from the start of the recording."""
        starts_ns = self.column("start_ns", at) + self._shifts_ns[self.process_numbers(at)]
        # A GPU zone's start is an estimate, which can fall before the recording's.
        since_start_ns: NDArray[np.int64] = starts_ns.clip(0)
        return since_start_ns

    def timestamps_ns(self, at: Positions) -> NDArray[np.int64]:
        """When each call began by the wall clock, counted from the Unix epoch."""
        origin_ns = wall_origin_ns(self.processes, self.source.from_ns)
        return self.since_start_ns(at) + origin_ns % 2**63

    @functools.cached_property
    def _shifts_ns(self) -> NDArray[np.int64]:
        shifts_ns = shifts_to_one_clock(self.processes, self.source.from_ns)
        # The clocks of a damaged file can be further apart than 63 bits hold.
        return np.array([shift_ns % 2**64 for shift_ns in shifts_ns], np.uint64).view(np.int64)

    def counts(self, name: str, at: Positions | None = None) -> NDArray[np.int64]:
        """An event's exact counts, with -1 for a call that has only an estimate or no count."""
        counts = self._gather(lambda part: _exact_counts(part, name), at)
        if self.source.later_passes() and not np.any(counts >= 0):
            return self._counts_from_later_pass(name, at)
        return counts

    def counts_or_nan(self, name: str, at: Positions | None = None) -> NDArray[np.float64]:
        """The same for arithmetic, with NaN in place of -1."""
        counts = self.counts(name, at)
        return np.where(counts < 0, np.nan, counts)

    def preempted_ns(self, at: Positions | None) -> NDArray[np.int64]:
        """The time that each call spent waiting for a CPU, or 0 where that is unknown."""

        def column_of(part: Part) -> NDArray[np.int64]:
            slot = part.process.preempted_slot
            return part.slot_values(slot) if slot else np.zeros(len(part.rows), np.int64)

        return self._gather(column_of, at).clip(0)

    def _counts_from_later_pass(self, name: str, at: Positions | None) -> NDArray[np.int64]:
        table = self._table_of_all_passes
        counts = np.nan_to_num(table[name].to_numpy(), nan=-1).astype(np.int64)
        if f"coverage.{name}" in table.column_names:
            counts = np.where(table[f"coverage.{name}"].to_numpy() < 1, -1, counts)
        ids = self._global_ids("call_id")
        by_row: NDArray[np.int64] = counts[np.searchsorted(table["call_id"].to_numpy(), ids)]
        return by_row if at is None else by_row[at]

    @functools.cached_property
    def _table_of_all_passes(self) -> pa.Table:
        """Only these rows' calls, in order of id."""
        ids = pa.array(self._global_ids("call_id"))
        stream = stream_calls(self.source, None).only(
            lambda table: pc.is_in(table["call_id"], ids).to_numpy()
        )
        return stream.read_all().table.sort_by("call_id")

    def _global_ids(self, name: str) -> NDArray[np.int64]:
        """A column of call ids, made unique across processes in the way that `read_calls` does."""
        ids = self._gather(Part.spawner_ids, None) if name == "spawned_by" else self.column(name)
        if len(self.parts) < 2:
            return ids
        numbers = np.repeat(np.arange(len(self.parts)), np.diff(self._offsets))
        return np.where(ids < 0, ids, ids + (numbers << _replay.CALL_ID_BITS))

    def is_of(self, name: str) -> NDArray[np.bool_]:
        """Whether each call is of a zone with that name."""

        def column_of(part: Part) -> NDArray[np.bool_]:
            numbers = [number for number, zone in part.process.zones.items() if zone.name == name]
            zones = part.rows["zone"]
            return zones == numbers[0] if len(numbers) == 1 else np.isin(zones, numbers)

        return self._gather(column_of, None).astype(bool, copy=False)

    def is_among(self, ids: Mapping[Path, bytes]) -> NDArray[np.bool_]:
        """Whether each call is in its file's set, as `call_sets` packs them."""

        def column_of(part: Part) -> NDArray[np.bool_]:
            return call_sets.contains(ids.get(part.process.file, b""), part.rows["call_id"])

        return self._gather(column_of, None).astype(bool, copy=False)

    def is_after_snapshot(self) -> NDArray[np.bool_] | None:
        """Whether each call is from the recent time for which every call still has a row.

        It is false for the old calls that a size limit kept only because they were slow. The result
        is None if no process reached its size limit.
        """
        if not any(process.snapshot for process in self.processes):
            return None

        def column_of(part: Part) -> NDArray[np.bool_]:
            snapshot = part.process.snapshot
            return part.rows["start_ns"] > (snapshot.until_ns if snapshot else -1)

        return self._gather(column_of, None).astype(bool)

    @functools.cached_property
    def parents(self) -> Positions:
        """The position of each call's parent, or its own position if the parent has no row."""
        return self._follow("parent_id")

    @functools.cached_property
    def spawners(self) -> Positions:
        """The same for the call that spawned each call's task, whatever its depth in that task."""
        return self._follow("spawned_by") if self._has_tasks else np.arange(len(self))

    @functools.cached_property
    def ancestors(self) -> Positions:
        """The position of each call's parent, or else of its spawner, or else its own."""
        if not self._has_tasks:
            return self.parents
        return np.where(self.parents == np.arange(len(self)), self.spawners, self.parents)

    @property
    def _has_tasks(self) -> bool:
        return any(len(part.tasks) for part in self.parts)

    def _follow(self, link: str) -> Positions:
        ids = self._global_ids("call_id")
        linked_ids = self._global_ids(link)
        order = np.argsort(ids) if np.any(ids[1:] < ids[:-1]) else np.arange(len(ids))
        candidates = order[np.searchsorted(ids[order], linked_ids).clip(max=len(ids) - 1)]
        return np.where(ids[candidates] == linked_ids, candidates, np.arange(len(ids)))

    def nearest(self, wanted: NDArray[np.bool_], *, across_spawns: bool = True) -> Positions:
        """For each call, the position of the nearest wanted call among itself and its ancestors.

        If none is wanted, the result is the outermost of them. This uses pointer jumping: each
        round doubles the number of levels that have been climbed.
        """
        above = self.ancestors if across_spawns else self.parents
        targets = np.where(wanted, np.arange(len(self)), above)
        for _ in range(_MAX_JUMP_ROUNDS):
            further = targets[targets]
            if np.array_equal(further, targets):
                break
            targets = further
        return targets

    @functools.cached_property
    def own_tags(self) -> dict[str, pa.Array[Any]]:
        """By key, the value that each call set itself, with nothing inherited."""
        columns = tag_columns_of(self.parts)
        return {name.removeprefix("tag."): column for name, column in columns.items()}

    def tag(self, key: str) -> pa.Array[Any]:
        """Each call's own value, or else that of its nearest ancestor that has one."""
        own = self.own_tags[key]
        is_set = own.is_valid().to_numpy(zero_copy_only=False)
        unset = np.flatnonzero(~is_set)
        if not any(np.any(self.column(link, unset) >= 0) for link in ("parent_id", "task")):
            return own
        return own.take(self.nearest(is_set))


def _exact_counts(part: Part, name: str) -> NDArray[np.int64]:
    event = next((event for event in part.process.events if event.name == name), None)
    if not event:
        return np.full(len(part.rows), -1)
    counts = part.slot_values(event.slot)
    if event.lost_slot:
        return np.where(part.slot_values(event.lost_slot) > 0, -1, counts)
    return counts
