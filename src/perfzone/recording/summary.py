"""Reads a recording as totals for each path of nested zones.

A plain report needs no more than this, and it must load neither NumPy nor PyArrow.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from perfzone import _replay
from perfzone.recording.boots import Boot
from perfzone.recording.clocks import wall_origin_ns
from perfzone.recording.directory import (
    END_OF_TIME,
    WHOLE_RECORDING,
    Chosen,
    Progress,
    Source,
    cut_window,
    ignore_progress,
    read_each,
    read_with_retries,
)
from perfzone.recording.machine import Machine
from perfzone.recording.machine_files import read_machines
from perfzone.recording.names import rename_collector
from perfzone.recording.pauses import NO_PAUSES, Pauses, read_pauses
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawNode
    from perfzone.recording.history_reading import History, HistoryTotals

TREE_LEVELS = _replay.LEVELS  # the depth below which a tree of zones is flattened
SLOWEST_CALLS = _replay.SLOWEST_CALLS  # how many calls of each zone a size limit keeps as rows
PERCENTILE_ERROR = 2.0 ** -(_replay.HISTOGRAM_BITS + 1)  # relative: half a histogram bucket


@dataclass(frozen=True)
class Summary:
    """Each process, with one node of totals for each of its paths. Parents precede children."""

    processes: list[tuple[Process, list[RawNode]]]  # in the order in which they started
    by_thread: bool
    window: tuple[int, int]
    warnings: list[str]  # one for each file that could not be read
    later_passes: list[Summary]
    chosen: Chosen | None  # if it is of only some calls
    machines: tuple[Machine, ...] = ()
    pauses: Pauses = NO_PAUSES
    history: HistoryTotals | None = None

    @property
    def trees(self) -> list[tuple[Process, list[RawNode]]]:
        """Those of the processes, and then those of the history."""
        return self.processes + (self.history.trees if self.history else [])

    def window_on(self, boot: Boot) -> tuple[int, int]:
        return cut_window(self.window, self.chosen, boot)


def read_summary(source: Source, by_thread: bool, progress: Progress = ignore_progress) -> Summary:
    """With `by_thread` each thread has its own tree. Otherwise a process's threads share one.

    It takes in a service's history, unless only some calls or files have been chosen.
    """
    summary = read_without_history(source, by_thread, progress)
    if source.window != WHOLE_RECORDING:
        return replace(summary, warnings=summary.warnings + _describe_folded(source, summary))
    history = None if source.chosen else read_history(source)
    if history is None:
        return summary
    totals = history.totals([process for process, _ in summary.processes])
    return with_history(summary, totals, history.warnings)


def read_history(source: Source) -> History | None:
    """None if it has none, or is only a part of a recording. The code for one is loaded late."""
    is_part = source.excerpts is not None or source.window != WHOLE_RECORDING
    if is_part or not any(folder.history() for folder in source.folders):
        return None
    from perfzone.recording.history_reading import History

    return History(source)


def _describe_folded(source: Source, summary: Summary) -> list[str]:
    """The history cannot tell the calls of a `record` block inside a service from the others."""
    history = read_history(replace(source, from_ns=0, to_ns=END_OF_TIME))
    processes = [process for process, _ in summary.processes]
    if not history or (
        processes and history.span.to_ns <= wall_origin_ns(processes, source.from_ns)
    ):
        return []
    return ["calls of this block that have passed into the service's history are left out"]


def with_history(summary: Summary, totals: HistoryTotals | None, warnings: list[str]) -> Summary:
    summary = replace(summary, history=totals, warnings=summary.warnings + warnings)
    rename_collector([(process, zones_called(nodes)) for process, nodes in summary.trees])
    return summary


def read_without_history(source: Source, by_thread: bool, progress: Progress) -> Summary:
    def read(file: Path, file_progress: Progress) -> tuple[Process, list[RawNode]]:
        process, nodes = read_with_retries(
            lambda: _replay.summarize(source.reading(file, file_progress), by_thread)
        )
        return describe(file, process), nodes

    processes, warnings = read_each(source, read, progress)
    rename_collector([(process, zones_called(nodes)) for process, nodes in processes])
    processes.sort(key=lambda pair: pair[0].start_wall_ns)
    later = [read_summary(later_source, by_thread) for later_source in source.later_passes()]
    return Summary(
        processes,
        by_thread,
        source.window,
        warnings,
        later,
        source.chosen,
        read_machines(source),
        read_pauses(source, [process for process, _ in processes]),
    )


def zones_called(nodes: list[RawNode]) -> set[int]:
    return {node["zone"] for node in nodes if node["calls"] or node["unfinished"]}
