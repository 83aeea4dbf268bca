"""The two ways in which `top` finds the calls of its window: as they end, or by looking back."""

from __future__ import annotations

import collections
import os
import time
from abc import ABC, abstractmethod
from dataclasses import replace

from perfzone._base.wall_times import Span
from perfzone.analysis.choice import Choice
from perfzone.analysis.delta import Lately, Reading
from perfzone.queries.narrowing import narrow
from perfzone.recording.directory import WHOLE_RECORDING, Source
from perfzone.recording.following import Follower, Update
from perfzone.recording.history_reading import Coverage, HistoryTotals
from perfzone.recording.history_rows import Tree, as_trees
from perfzone.recording.period_totals import (
    PATH_SUMS,
    Numbering,
    Period,
    Row,
    Subject,
    ZonePath,
    add_up,
)
from perfzone.recording.process import Process, read_processes
from perfzone.recording.summary import Summary, read_history, read_summary, with_history
from perfzone.recording.tracks import NO_CALLS, difference, total

_UNFINISHED = PATH_SUMS.index("unfinished")


class Window(ABC):
    """`read` sets these. It raises RecordingError, and at first ValueError for a bad choice."""

    source: Source
    now: Reading
    lately: Lately | None = None

    @abstractmethod
    def read(self) -> None: ...


def open_window(
    source: Source, choice: Choice, length_ns: int | None, *, looks_back: bool
) -> Window:
    """With no length, it goes back to the first reading."""
    if looks_back or choice or source.window != WHOLE_RECORDING or source.is_packed():
        return _RecordedWindow(source, choice, length_ns)
    return _FollowedWindow(source, length_ns)


class _FollowedWindow(Window):
    """Adds up what each reading has gained, so it needs no call to be kept for any time."""

    def __init__(self, source: Source, length_ns: int | None) -> None:
        self.source = source
        self._follower = Follower(source)
        self._length_ns = length_ns
        self._whole_run = NO_CALLS
        self._began_ns = 0  # by the wall clock
        # The time of each reading in the window, with its calls. The first one's are outside it.
        self._gains: collections.deque[tuple[int, Period]] = collections.deque()

    def read(self) -> None:
        gains = self._gains
        if not gains:
            self.source = self.source.as_it_stands()
            processes, _ = read_processes(self.source)
            if not _is_running(processes):
                self.now = _read_whole(self.source)
                return
            history = read_history(self.source)
            self._began_ns = history.span.from_ns if history else processes[0].start_wall_ns

        now_ns, wall_ns = time.monotonic_ns(), time.time_ns()
        update = self._follower.read()
        self.source = self._follower.source
        # The oldest reading goes once the one after it is old enough to span the window.
        while self._length_ns and len(gains) > 1 and now_ns - gains[1][0] >= self._length_ns:
            gains.popleft()
        calls = add_up([update.calls], Numbering(subjects=_if_path)).period()
        gains.append((now_ns, calls))
        self._whole_run = total([self._whole_run, calls])
        if not _is_running(update.processes):
            self.now = _read_whole(self.source)
            return
        span = Span(self._began_ns, wall_ns)
        self.now = Reading(_as_summary(update, [self._whole_run], span), now_ns, wall_ns)
        (first_ns, _), *inside = gains
        if inside:
            summary = _as_summary(update, [calls for _, calls in inside], span)
            self.lately = Lately(summary, now_ns - first_ns)


def _if_path(subject: Subject) -> Subject | None:
    return subject if isinstance(subject, ZonePath) else None


def _read_whole(source: Source) -> Reading:
    times_ns = time.monotonic_ns(), time.time_ns()
    return Reading(read_summary(source, by_thread=False), *times_ns)


def _is_running(processes: list[Process]) -> bool:
    return any(process.state == "running" for process in processes)


def _as_summary(update: Update, periods: list[Period], span: Span) -> Summary:
    """Like a history's, these totals belong to no process. Open calls keep their places in them."""
    rows = {row.subject: row for row in add_up([difference(periods, [])]).rows()}
    described = {subject.events for subject in rows if isinstance(subject, ZonePath)}
    for path in update.open_paths:
        for subject in (path._replace(events=events) for events in described or [path.events]):
            row = rows.get(subject) or Row((), subject, [0] * len(PATH_SUMS), (0, 2**64 - 1, 0, {}))
            row.sums[_UNFINISHED] = 1
            rows[subject] = row
    totals = HistoryTotals(as_trees(rows.values()), Coverage(span, 1, span.from_ns, 0, 0, 0), 0)
    processes: list[Tree] = [(process, []) for process in update.processes]
    summary = Summary(processes, False, WHOLE_RECORDING, [], [], None, pauses=update.pauses)
    return with_history(summary, totals, update.warnings)


class _RecordedWindow(Window):
    """Goes through the single calls at each reading, which lets it choose among them."""

    def __init__(self, source: Source, choice: Choice, length_ns: int | None) -> None:
        self.source = source
        self._choice = choice
        self._length_ns = length_ns
        self._first_ns: int | None = None
        self._packed_times_ns = None
        if source.is_packed():
            age_ns = time.time_ns() - source.now_ns()
            self._packed_times_ns = time.monotonic_ns() - age_ns, source.now_ns()

    def read(self) -> None:
        # The times come first, so that every call that ended before them is there to be read.
        times_ns = self._packed_times_ns or (time.monotonic_ns(), time.time_ns())
        source = self.source.as_it_stands()
        try:
            narrowed = narrow(source, self._choice)
        except ValueError:
            # The size limit has dropped the last call with the wanted value. Another may come.
            if self._first_ns is None:
                raise
            return
        summary = read_summary(narrowed, by_thread=False)
        if self._choice.where and not self._choice.has_times:
            summary = _with_every_open_call(summary, source)
        self.source, self.now = source, Reading(summary, *times_ns)
        self._first_ns = self._first_ns or self.now.monotonic_ns
        length_ns = self._length_ns or self.now.monotonic_ns - self._first_ns
        is_running = _is_running([process for process, _ in summary.processes])
        if length_ns and is_running and not self._choice.has_times:
            from perfzone.queries.recent import read_lately  # This loads NumPy.

            self.lately = read_lately(narrowed, self.now, length_ns, os.uname().nodename)


def _with_every_open_call(summary: Summary, source: Source) -> Summary:
    """A request gets its route and its status as it ends, so every open call may yet be chosen."""
    whole = read_summary(source, by_thread=False)
    by_file = {process.file: process for process, _ in whole.processes}
    processes = [(by_file.get(each.file, each), nodes) for each, nodes in summary.processes]
    return replace(summary, processes=processes)
