"""Walks through the rows of a recording a batch at a time, to search them in bounded memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.errors import RecordingError
from perfzone._base.service_names import REQUEST, TASK, TASK_CALL
from perfzone.recording.batches import FileBatches
from perfzone.recording.directory import Chosen, Progress, Source, ignore_progress
from perfzone.recording.given_cells import GivenCells
from perfzone.recording.names import ZoneFilter, zones_named
from perfzone.recording.parts import Part, tag_columns_of
from perfzone.recording.process import Process
from perfzone.recording.spool import Spool
from perfzone.recording.subjects import Ids, part_of
from perfzone.recording.tags import CELL

Integers = NDArray[np.int64]

# A call of the Leaders. Its file is a number, in the order in which they were first seen.
_LEADER = np.dtype(
    [(name, "<i8") for name in ("priority", "file", "call_id", "zone", "duration_ns")]
)


def walk(
    source: Source,
    processes: Sequence[Process],
    names: Set[str] | None,
    progress: Progress = ignore_progress,
    *,
    with_given_tags: bool = False,
) -> Iterator[Part]:
    """The calls of those zones of the CPU's, or of all, in no useful order within a process.

    `with_given_tags` takes a further replay, for the tags that requests get from their tasks.
    """
    wanted = _is_of_cpu if names is None else zones_named(names, gpu=False)
    for number, process in enumerate(processes):
        shown = part_of(progress, number / len(processes), (number + 1) / len(processes))
        given = _given_cells(source, process) if with_given_tags else None
        for part in _parts(source, process, wanted, shown):
            if len(part.rows):
                yield given.complete(part) if given else part


def only_calls(source: Source, ids: Ids) -> Source:
    return replace(source, chosen=Chosen(ids, (), None, {}, None, has_later_passes=False))


def _is_of_cpu(_name: bytes, is_gpu: bool, _is_automatic: bool) -> bool:
    return not is_gpu


def _parts(
    source: Source, process: Process, wanted: ZoneFilter, progress: Progress
) -> Iterator[Part]:
    try:
        for batch in FileBatches(source, process.file, wanted, progress):
            # The caller's zones have any alias that `rename_collector` gave.
            batch.within.process.zones.update(process.zones)
            yield from batch
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot read {process.file} again: {error}") from None


def _given_cells(source: Source, process: Process) -> GivenCells | None:
    names = {zone.name for zone in process.zones.values()}
    if TASK_CALL not in names or names.isdisjoint((REQUEST, TASK)):
        return None
    given = GivenCells(Spool())
    for part in _parts(source, process, zones_named(set(), None), ignore_progress):
        given.add(part)
    return given


def is_of(part: Part, *names: str) -> NDArray[np.bool_]:
    """Whether each call is of a zone with one of those names."""
    numbers = [number for number, zone in part.process.zones.items() if zone.name in names]
    return np.isin(part.rows["zone"], numbers)


def own_tags(part: Part, keys: Set[str]) -> dict[str, pa.Array[Any]]:
    """The columns of only those keys, which saves making the others."""
    numbers = [number for number, text in part.process.strings.items() if text in keys]
    if not numbers:
        return {}
    cells = np.frombuffer(part.raw["cells"], CELL)
    raw = part.raw.copy()
    raw["cells"] = cells[np.isin(cells["key"], numbers)].tobytes()
    columns = tag_columns_of([replace(part, raw=raw)])
    return {key: columns[f"tag.{key}"] for key in keys if f"tag.{key}" in columns}


class Leaders:
    """Keeps the `most` calls with the lowest priorities, or all if it is None, and counts them all.

    Of equal ones, the earliest come first.
    """

    def __init__(self, most: int | None) -> None:
        self.counts: Counter[str] = Counter()  # by the name of the zone
        self._most = most
        self._processes: list[Process] = []
        self._pieces = [np.empty(0, _LEADER)]
        self._held = 0
        self._limit: int | None = None

    def add(self, part: Part, at: NDArray[np.intp], priorities: Integers) -> None:
        """`priorities` has one for each of the part's calls at those positions."""
        if not len(at):
            return
        if not self._processes or self._processes[-1].file != part.process.file:
            self._processes.append(part.process)
        for zone, calls in _count_each(part.rows["zone"][at]):
            self.counts[part.process.zone(zone).name] += calls
        if self._limit is not None:
            at, priorities = at[priorities < self._limit], priorities[priorities < self._limit]
        piece = np.empty(len(at), _LEADER)
        piece["priority"], piece["file"] = priorities, len(self._processes) - 1
        for name in ("call_id", "zone", "duration_ns"):
            piece[name] = part.rows[name][at]
        self._pieces.append(piece)
        self._held += len(piece)
        if self._most is not None and self._held > 2 * self._most:
            self._limit = int(self.kept()["priority"][-1])

    def kept(self) -> NDArray[np.void]:
        """In order of priority, with the fields `priority`, `call_id` and `duration_ns`."""
        calls = np.concatenate(self._pieces)
        calls = calls[np.lexsort((calls["call_id"], calls["file"], calls["priority"]))]
        self._pieces = [calls[: self._most]]
        self._held = len(self._pieces[0])
        return self._pieces[0]

    def file_of(self, call: np.void) -> Path:
        return self._processes[int(call["file"])].file

    def ids(self) -> dict[Path, Integers]:
        """Those of the kept calls, each file's in order of priority."""
        calls = self.kept()
        return {
            self._processes[number].file: calls["call_id"][calls["file"] == number]
            for number in np.unique(calls["file"]).tolist()
        }

    def not_kept(self) -> Counter[str]:
        pairs = Counter(self.kept()[["file", "zone"]].tolist())
        counts = self.counts.copy()
        for (number, zone), calls in pairs.items():
            counts[self._processes[number].zone(zone).name] -= calls
        return +counts


def _count_each(numbers: NDArray[Any]) -> Iterator[tuple[int, int]]:
    least = int(numbers.min())
    counts = np.bincount(numbers - least)
    return ((least + at, int(counts[at])) for at in np.flatnonzero(counts).tolist())
