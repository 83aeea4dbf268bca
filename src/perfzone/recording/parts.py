"""Reads each process's calls as a NumPy structured array, in the order in which they began.

This is replay's own layout, with nothing copied. `calls` and `rows` build their columns from it.
"""

from __future__ import annotations

import functools
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, read_each, read_with_retries
from perfzone.recording.names import rename_collector, zones_named
from perfzone.recording.process import Process, describe
from perfzone.recording.tags import TagColumns

if TYPE_CHECKING:
    from perfzone._replay import RawTable

TIMES = ("duration_ns", "self_ns", "active_ns", "stall_ns")

# struct pz_row_record in native/format/format.h. A value for each slot follows these fields.
RECORD_FIELDS = [
    *((field, "<i8") for field in ("call_id", "parent_id", "thread", "start_ns", *TIMES)),
    *((field, "<i4") for field in ("zone", "depth", "cpu", "node", "status", "exception")),
]
# struct pz_table_row in native/replay/table.h.
_ROW_FIELDS = [("attributes", "<i4"), ("task", "<i4"), *RECORD_FIELDS]
# struct pz_table_task.
_TASK = np.dtype([("spawner", "<i8"), ("name", "<u8"), ("level", "<i8")])


@functools.cache
def _row_dtype(slots: int) -> np.dtype[np.void]:
    return np.dtype(_ROW_FIELDS + [(f"event{slot}", "<i8") for slot in range(slots)])


@dataclass(frozen=True)
class Part:
    """One process's part of the recording, or of a batch."""

    process: Process
    rows: NDArray[np.void]  # -1 is a value that was not measured
    raw: RawTable

    @staticmethod
    def of(process: Process, raw: RawTable) -> Part:
        return Part(process, np.frombuffer(raw["rows"], _row_dtype(process.slots)), raw)

    def slot_values(self, slot: int) -> NDArray[np.int64]:
        """Each call's value in one slot, which is usually an event's count."""
        return self.rows[f"event{slot}"]

    @property
    def tasks(self) -> NDArray[np.void]:
        """What the rows' `task` is an index into."""
        return np.frombuffer(self.raw["tasks"], _TASK)

    def spawner_ids(self) -> NDArray[np.int64]:
        """For each call, the id of the call that spawned its task, or -1."""
        # A call outside any task has the task -1, which picks the -1 that is appended here.
        ids: NDArray[np.int64] = np.append(self.tasks["spawner"], -1)[self.rows["task"]]
        return ids


def read_parts(
    source: Source, names: Set[str] | None, progress: Progress, gpu: bool | None = None
) -> tuple[list[Part], list[str]]:
    """Read the calls of those zones, or of all. Also return a warning per unreadable file."""
    wanted = None if names is None else zones_named(names, gpu)

    def read(file: Path, file_progress: Progress) -> Part:
        raw_process, table = read_with_retries(
            lambda: _replay.tabulate(source.reading(file, file_progress), wanted)
        )
        return Part.of(describe(file, raw_process), table)

    parts, warnings = read_each(source, read, progress)
    rename_collector([(part.process, part.rows["zone"]) for part in parts])
    return parts, warnings


def tag_columns_of(parts: list[Part]) -> dict[str, pa.Array[Any]]:
    """A `tag.KEY` column for each key, over the rows of all the parts in order."""
    tags = TagColumns()
    for part in parts:
        tags.add(part.process, part.raw, part.rows)
    return tags.columns()
