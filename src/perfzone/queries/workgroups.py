"""Reads IREE's workgroups and groups them as its call hook does: by thread, across dispatches."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.directory import Progress, Source
from perfzone.recording.process import read_processes
from perfzone.recording.rows import Rows


class Reported(NamedTuple):
    text: str
    notes: list[str]  # what the user should know besides
    csv_problem: str  # why the files could not be written, or empty


class Workgroups:
    """Each workgroup is a call of a zone that is named after its dispatch."""

    def __init__(self, source: Source, only: str | None, progress: Progress) -> None:
        """Reads the dispatch named `only`, or else all of them."""
        self._names = _dispatch_names(source, only)
        rows = Rows(source, self._names, progress, gpu=False)
        self._rows = rows
        self.why_incomplete = why_incomplete(rows.processes, rows.warnings)

        places = {label: _replay.workgroup_event_place(label) for label in rows.events}
        shown = [label for label, place in places.items() if place >= 0]
        self._events = sorted(shown, key=places.__getitem__)

        self._kept: NDArray[np.bool_] = rows.column("duration_ns") >= 0  # These are finished.
        is_recent = rows.is_after_snapshot()
        self._reached_size_limit = is_recent is not None
        if is_recent is not None:
            self._kept &= is_recent

    def __bool__(self) -> bool:
        return bool(self._kept.any())

    def report(self) -> Reported:
        """Has the hook's own C make the text, and write the CSV files if those are asked for."""
        events = [(label, self._rows.event_names[label]) for label in self._events]
        text, notes, csv_problem = _replay.report_workgroups(
            events, self._dispatches(), self._threads(), self._reached_size_limit
        )
        return Reported(text, notes.splitlines(), os.fsdecode(csv_problem))

    def _dispatches(self) -> Iterator[tuple[str, int, int]]:
        all_durations = self._rows.column("duration_ns")
        for name in self._names:
            durations = all_durations[self._rows.is_of(name) & self._kept]
            yield name, len(durations), int(durations.sum())

    def _threads(self) -> Iterator[tuple[str, memoryview]]:
        """Each thread's name, and its rows as native/statistics/workgroups.h has them."""
        for calls in ZoneCalls(self._rows, np.flatnonzero(self._kept), {}, None, 1).by_thread():
            process, thread = calls.thread()
            at = calls.positions(np.arange(calls.count))
            columns = [self._rows.column(name, at) for name in ("cpu", "node", "duration_ns")]
            columns += [self._rows.counts(label, at) for label in self._events]
            yield process.thread_name(thread), np.stack(columns, axis=1, dtype=np.int64).data


def _dispatch_names(source: Source, only: str | None) -> set[str]:
    processes, _ = read_processes(source)
    names = set()
    for process in processes:
        for zone in process.zones.values():
            if zone.iree and (only is None or zone.name == only):
                names.add(zone.name)
    return names
