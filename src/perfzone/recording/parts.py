"""Each process's calls as replay leaves them: a NumPy record for each, in order of beginning."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, read_each, read_steadily
from perfzone.recording.names import zones_named
from perfzone.recording.process import Process, describe
from perfzone.recording.tags import TagColumns

if TYPE_CHECKING:
    from perfzone._replay import RawTable

# struct pz_table_row in native/replay/table.h, up to its events.
TIMES = ("duration_ns", "self_ns", "active_ns", "stall_ns")
_ROW = [
    *((field, "<i4") for field in ("attributes", "task")),
    *((field, "<i8") for field in ("call_id", "parent_id", "thread", "start_ns", *TIMES)),
    *((field, "<i4") for field in ("zone", "depth", "cpu", "node", "status", "exception")),
]


@dataclass(frozen=True)
class Part:
    process: Process
    rows: NDArray[np.void]  # -1 is a value that was not measured
    raw: RawTable


def read_parts(
    source: Source, names: Set[str] | None, progress: Progress, gpu: bool | None = None
) -> tuple[list[Part], list[str]]:
    """The calls of those zones, or of all, and a warning for each file that cannot be read."""
    wanted = None if names is None else zones_named(names, gpu)

    def read(file: Path, file_progress: Progress) -> Part:
        process, raw = read_steadily(
            lambda: _replay.tabulate(source.reading(file, file_progress), wanted)
        )
        row = np.dtype([*_ROW, *((f"event{at}", "<i8") for at in range(process["events"]))])
        return Part(describe(file, process), np.frombuffer(raw["rows"], row), raw)

    return read_each(source, read, progress)


def tag_columns_of(parts: list[Part]) -> dict[str, pa.Array[Any]]:
    tags = TagColumns()
    for part in parts:
        tags.add(part.process, part.raw, part.rows["attributes"])
    return tags.columns()
