"""Reads IREE's workgroups and groups them as its call hook does: by thread, across dispatches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import ThreadStatistics
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.directory import Progress, Source
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.process import read_processes
from perfzone.recording.rows import Rows

_DURATION_COLUMN = 3  # In the CSV, it follows the thread, the CPU and the NUMA node.


class Dispatch(NamedTuple):
    name: str
    workgroups: int
    total_ns: int


class Workgroups:
    """Each workgroup is a call of a zone that is named after its dispatch."""

    def __init__(
        self,
        source: Source,
        only: str | None,
        labels: Sequence[str],
        buckets: int,
        progress: Progress,
    ) -> None:
        """Reads the dispatch named `only`, or else all of them.

        The events are those with these labels, and then any others but the default counters.
        """
        self._names = _dispatch_names(source, only)
        rows = Rows(source, self._names, progress, gpu=False)
        self._rows = rows
        self.why_incomplete = why_incomplete(rows.processes, rows.warnings)

        wanted = [*labels, *(name for name in rows.events if name not in DEFAULT_EVENTS)]
        self._events = [name for name in dict.fromkeys(wanted) if name in rows.events]

        self._kept = rows.column("duration_ns") >= 0  # An unfinished call's is negative.
        is_recent = rows.is_after_snapshot()
        self.reached_size_limit = is_recent is not None
        if is_recent is not None:
            self._kept &= is_recent
        self._calls = ZoneCalls(rows, np.flatnonzero(self._kept), {}, None, buckets)

    def dispatches(self) -> list[Dispatch]:
        """Those that have a finished workgroup, the costliest first."""
        all_durations = self._rows.column("duration_ns")
        found = []
        for name in self._names:
            durations = all_durations[self._rows.is_of(name) & self._kept]
            if len(durations):
                found.append(Dispatch(name, len(durations), int(durations.sum())))
        return sorted(found, key=lambda dispatch: (-dispatch.total_ns, dispatch.name))

    def statistics(self, with_tables: bool) -> Iterator[ThreadStatistics]:
        if self._kept.any():
            for calls in self._calls.by_thread():
                yield calls.thread_statistics(with_tables, self._events)

    def tables(self) -> Iterator[pa.Table]:
        """Each thread's workgroups as rows for a CSV file, in the order of the statistics."""
        for calls in self._calls.by_thread():
            process, thread = calls.thread()
            at = calls.positions(np.arange(len(calls.durations)))
            columns: dict[str, Any] = {"thread": [process.thread_name(thread)] * len(at)}
            for name in ("cpu", "node"):
                columns[name] = _null_if_negative(self._rows.column(name, at))
            for name in self._events:
                columns[name] = _null_if_negative(self._rows.counts(name, at))
            durations_us = pa.array(calls.durations / 1000)
            yield pa.table(columns).add_column(_DURATION_COLUMN, "duration_us", durations_us)


def _dispatch_names(source: Source, only: str | None) -> set[str]:
    processes, _ = read_processes(source)
    names = set()
    for process in processes:
        for zone in process.zones.values():
            if zone.iree and (only is None or zone.name == only):
                names.add(zone.name)
    return names


def _null_if_negative(numbers: NDArray[Any]) -> pa.Array[Any]:
    column: pa.Array[Any] = pa.array(numbers, mask=numbers < 0)
    return column
