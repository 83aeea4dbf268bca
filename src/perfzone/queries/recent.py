"""Reads the chosen calls that ended lately, from what a running recording still has of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from perfzone._base.units import SECOND_NS, parse_time
from perfzone._base.wall_times import Span
from perfzone.analysis.delta import Lately, Reading, time_on_own_clock_ns
from perfzone.recording import call_sets
from perfzone.recording.boots import Boot
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Chosen, Source
from perfzone.recording.process import Process
from perfzone.recording.roster import read_manifest
from perfzone.recording.service_names import KEEP
from perfzone.recording.streams import Batch, stream_values
from perfzone.recording.subjects import Scope, Subject, union
from perfzone.recording.summary import read_history, read_summary

_TOO_YOUNG = "the recording has nothing earlier"
_EXPIRED = "--keep removes earlier calls"
_SIZE_LIMIT = (
    "the size limit has kept only the totals of earlier calls; raise --max-size, or watch for that "
    "long with --interval in place of --window"
)
_IN_HISTORY = "earlier calls are in the history; `perfzone report --since` reads that by the minute"


def read_lately(source: Source, now: Reading, window_ns: int, host: str) -> Lately:
    """`now` is a reading of the source. The window is cut to where no process lacks any call."""
    processes = [process for process, _ in now.summary.processes]
    shifts_ns = _shifts_ns(processes, now, host)
    if history := read_history(source):
        beginning = history.span.to_ns, _IN_HISTORY
    else:
        beginning = min(each.start_ns + shifts_ns[each.boot] for each in processes), _TOO_YOUNG
    starts = [(now.wall_ns - window_ns, ""), beginning, *_ends_of_snapshots(processes, shifts_ns)]
    for folder in source.folders:
        if keep_ns := parse_time((read_manifest(folder) or {}).get(KEEP, ""), SECOND_NS):
            starts.append((now.wall_ns - keep_ns, _EXPIRED if keep_ns < window_ns else ""))
    span = Span(max(starts)[0], now.wall_ns)

    active = [
        each
        for each in processes
        if each.state == "running" or each.end_ns + shifts_ns[each.boot] >= span.from_ns
    ]
    takers = stream_values(
        replace(source, chosen=None),
        active,
        Subject(),
        lambda process: _Ended(process, span, shifts_ns[process.boot]),
        scope=Scope(source.chosen.ids if source.chosen else None),
    )
    ids = {each.process.file: each.ids(with_open_calls=not source.chosen) for each in takers}
    chosen = replace(source.chosen or Chosen({}, (), None, {}, None, False), ids=ids)
    summary = read_summary(replace(source, chosen=chosen), by_thread=False)

    # The size limit may have taken more while those were being read.
    read_again = [process for process, _ in summary.processes if process.boot in shifts_ns]
    from_ns, shortfall = max([*starts, *_ends_of_snapshots(read_again, shifts_ns)])
    return Lately(summary, max(now.wall_ns - from_ns, 0), shortfall or None)


def _ends_of_snapshots(
    processes: Sequence[Process], shifts_ns: Mapping[Boot, int]
) -> list[tuple[int, str]]:
    return [
        (
            each.snapshot.until_ns + 1 + shifts_ns[each.boot],
            _IN_HISTORY if each.snapshot.is_checkpoint else _SIZE_LIMIT,
        )
        for each in processes
        if each.snapshot
    ]


def _shifts_ns(processes: Sequence[Process], now: Reading, host: str) -> Mapping[Boot, int]:
    """This host's wall clock may have been set since its processes began."""
    shifts_ns = shifts_to_wall_clock(processes)
    for process in processes:
        if process.state == "running":
            unread = replace(process, end_ns=process.start_ns)
            shifts_ns[process.boot] = now.wall_ns - time_on_own_clock_ns(unread, now, host)
    return shifts_ns


class _Ended:
    """Collects the calls of one process that ended in a span of the wall clock."""

    def __init__(self, process: Process, span: Span, shift_ns: int) -> None:
        self.process = process
        self._from_ns, self._to_ns = (max(ns - shift_ns, 0) for ns in span)
        self._sets: list[bytes] = []

    def take(self, batch: Batch) -> None:
        ends_ns = batch["start_ns"] + batch["duration_ns"]
        is_inside = (self._from_ns <= ends_ns) & (ends_ns < self._to_ns)
        if is_inside.any():
            self._sets.append(call_sets.pack(batch["call_id"][is_inside]))

    def ids(self, *, with_open_calls: bool) -> bytes:
        """The open calls keep their places in the tree."""
        stacks = [thread.open_calls for thread in self.process.threads.values()]
        calls = [call for stack in (*stacks, self.process.waiting_calls) for call in stack]
        open_ids = np.array([call.id for call in calls if with_open_calls], np.int64)
        return union(*self._sets, call_sets.pack(open_ids))
