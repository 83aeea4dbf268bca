"""IREE's workgroups by thread, whatever dispatch they are of, as its call hook groups them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import ThreadStatistics
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.directory import Progress, Source
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.process import read_processes
from perfzone.recording.rows import Rows


class Workgroups:
    def __init__(
        self,
        source: Source,
        only: str | None,
        labels: Sequence[str],
        buckets: int,
        progress: Progress,
    ) -> None:
        """The events are those with these labels, and any other that was asked for."""
        zones = (zone for process in read_processes(source)[0] for zone in process.zones.values())
        self._names = {zone.name for zone in zones if zone.iree and only in (None, zone.name)}
        self._rows = rows = Rows(source, self._names, progress, gpu=False)
        self.incomplete = why_incomplete(rows.processes, rows.warnings)
        named = [*labels, *(name for name in rows.events if name not in DEFAULT_EVENTS)]
        self._events = [name for name in dict.fromkeys(named) if name in rows.events]
        recent, finished = rows.is_among_all_calls(), rows.column("duration_ns") >= 0
        self.is_whole, self._kept = (
            recent is None,
            finished if recent is None else finished & recent,
        )
        self._calls = ZoneCalls(rows, np.flatnonzero(self._kept), {}, None, buckets)

    def dispatches(self) -> list[tuple[str, int, int]]:
        """Each name with its calls and their total time, the costliest first."""
        durations = self._rows.column("duration_ns")
        own = ((name, durations[self._rows.is_of(name) & self._kept]) for name in self._names)
        found = [(name, len(each), int(each.sum())) for name, each in own if len(each)]
        return sorted(found, key=lambda dispatch: (-dispatch[2], dispatch[0]))

    def statistics(self, tables: bool) -> Iterator[ThreadStatistics]:
        if self._kept.any():
            yield from self._calls.statistics_by_thread(tables, self._events)

    def tables(self) -> Iterator[pa.Table]:
        """In the order of the statistics."""
        for process, thread, calls in self._calls.by_thread():
            at, rows = calls.positions(np.arange(len(calls.durations))), self._rows
            numbers = {name: rows.column(name, at) for name in ("cpu", "node")}
            counts = {name: rows.counts(name, at) for name in self._events}
            columns = {
                name: pa.array(each, mask=each < 0) for name, each in (numbers | counts).items()
            }
            table = pa.table({"thread": [process.thread_name(thread)] * len(at), **columns})
            yield table.add_column(3, "duration_us", pa.array(calls.durations / 1000))
