"""A recording as totals for each path of zones. This needs neither NumPy nor PyArrow."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress, read_each, read_steadily
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawNode

TREE_LEVELS = _replay.LEVELS
SLOWEST_CALLS = _replay.SLOWEST_CALLS
PERCENTILE_ERROR = 2.0 ** -(_replay.HISTOGRAM_BITS + 1)


@dataclass(frozen=True)
class Summary:
    processes: list[tuple[Process, list[RawNode]]]
    by_thread: bool
    window: tuple[int, int]
    warnings: list[str]
    later_passes: list[Summary]


def read_summary(source: Source, by_thread: bool, progress: Progress = ignore_progress) -> Summary:
    def read(file: Path, file_progress: Progress) -> tuple[Process, list[RawNode]]:
        process, nodes = read_steadily(
            lambda: _replay.summarize(source.reading(file, file_progress), by_thread)
        )
        return describe(file, process), nodes

    processes, warnings = read_each(source, read, progress)
    processes.sort(key=lambda pair: pair[0].start_wall_ns)
    later = [read_summary(other, by_thread) for other in source.later_passes()]
    return Summary(processes, by_thread, source.window, warnings, later)
