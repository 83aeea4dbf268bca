"""Reads the history of a recording, or of several, one segment at a time."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perfzone._base.wall_times import Span, wall_span
from perfzone.recording.contents import Contents
from perfzone.recording.directory import Progress, Source, read_each
from perfzone.recording.folders import File
from perfzone.recording.folding import begun_by, fold_in_parts
from perfzone.recording.history import StoredSegment, merge_periods
from perfzone.recording.history_rows import Tree, as_trees
from perfzone.recording.period_totals import (
    ENDED,
    GAP_CALLS,
    KILLED,
    LOSSES,
    MINUTE_NS,
    Numbering,
    Period,
    Tags,
    Totals,
    add_up,
    hull,
)
from perfzone.recording.process import Process

ALL_TIME = Span(-(2**64), 2**64)

# A command reads the totals of all time several times, and a segment never changes.
_sums: weakref.WeakKeyDictionary[File, Period] = weakref.WeakKeyDictionary()


class Coverage(NamedTuple):
    """What some periods of the history are like."""

    span: Span
    longest_minutes: int  # of any period
    minutes_from_ns: int  # All later periods are minutes.
    ended: int  # processes
    killed: int
    gap_calls: int


class HistoryTotals(NamedTuple):
    """The part of a summary that belongs to none of its processes."""

    trees: list[Tree]
    coverage: Coverage
    old_calls: int  # that are in the history. With a choice, the trees have recent calls too.


def overlaps(first: Span, second: Span) -> bool:
    return first.from_ns < second.to_ns and second.from_ns < first.to_ns


def whole_steps(span: Span, step_ns: int) -> Span:
    return Span(span.from_ns // step_ns * step_ns, -(-span.to_ns // step_ns) * step_ns)


def no_tags(_: Tags) -> Tags:
    return ()


class History:
    """What cannot be read is left out, and adds to `warnings`. It is false if that is all."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._warnings: dict[str, None] = {}
        self._segments: dict[File, StoredSegment] = {}
        self._names: dict[File, Path] = {}
        self.recent: list[Period] = []  # what `fold_recent` has made of the other calls
        for folder in source.folders:
            for file in folder.history():
                self._names[file] = folder.path
                with self._leaving_out(file):
                    self._segments[file] = StoredSegment(file)

    def __bool__(self) -> bool:
        return bool(self._segments)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    @property
    def span(self) -> Span:
        return hull(segment.span for segment in self._segments.values())

    @property
    def keys(self) -> list[str]:
        """The chosen tags. They differ between periods if a restart chose another."""
        return list(dict.fromkeys(key for each in self._segments.values() for key in each.keys))

    @contextlib.contextmanager
    def _leaving_out(self, file: File) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            stored = self._segments.get(file)
            calls = f"its calls from {wall_span(*stored.span)}" if stored else "its calls"
            cause = getattr(error, "strerror", None) or error
            where = self._names[file]
            warning = f"cannot read a part of the history of {where}: {cause}; {calls} are left out"
            self._warnings[warning] = None

    def _stored(self, span: Span, *, with_rows: bool) -> Iterator[list[Period]]:
        for file, segment in self._segments.items():
            periods = []
            if overlaps(segment.span, span):
                with self._leaving_out(file):
                    periods = segment.periods() if with_rows else segment.outline()
            yield [period for period in periods if overlaps(period.span, span)]

    def old_periods(self, span: Span) -> Iterator[Period]:
        for periods in self._stored(span, with_rows=True):
            yield from periods

    def recent_periods(self, span: Span) -> list[Period]:
        return [period for period in self.recent if overlaps(period.span, span)]

    def batches(self, span: Span, *, with_rows: bool = True) -> Iterator[list[Period]]:
        """All the periods that reach into a span, as many at a time as are in memory anyway."""
        yield from self._stored(span, with_rows=with_rows)
        yield self.recent_periods(span)

    def periods(self, span: Span, *, with_rows: bool = True) -> Iterator[Period]:
        for periods in self.batches(span, with_rows=with_rows):
            yield from periods

    def widened(self, span: Span) -> Span:
        """The shortest span of whole minutes around that one which cuts no period in two."""
        while True:
            spans = {period.span for period in self.periods(span, with_rows=False)}
            wider = whole_steps(hull([span, *spans]), MINUTE_NS)
            if wider == span:
                return span
            span = wider

    def coverage(self, span: Span) -> Coverage:
        """Of the old periods in that span. It adds a warning if they have lost calls."""
        totals = Totals()
        minutes_from_ns = max(span.from_ns, self.span.from_ns)
        losses: list[Span] = []
        for periods in self._stored(span, with_rows=False):
            for period in periods:
                totals.add(period)
                if period.minutes > 1:
                    minutes_from_ns = max(minutes_from_ns, period.span.to_ns)
                if period.facts.get(LOSSES):
                    losses = [hull([period.span, *losses])]
        for lost in losses:
            warning = f"the history lacks calls that were dropped or damaged, in {wall_span(*lost)}"
            self._warnings[warning] = None
        facts = (totals.facts[name] for name in (ENDED, KILLED, GAP_CALLS))
        return Coverage(totals.span or span, totals.minutes, minutes_from_ns, *facts)

    def sum_of_old(self) -> Period | None:
        """All of it, without tags. None if nothing can be read."""
        for file, segment in self._segments.items():
            if file not in _sums:
                with self._leaving_out(file):
                    _sums[file] = add_up(segment.periods(), Numbering(no_tags)).period()
        sums = [_sums[file] for file in self._segments if file in _sums]
        return add_up(sums).period() if sums else None

    def totals(self, living: Sequence[Process]) -> HistoryTotals | None:
        """Those of all time. `living` are the processes that still have files."""
        whole = self.sum_of_old()
        if not whole:
            return None
        trees = trees_of([whole], living)
        return HistoryTotals(trees, self.coverage(ALL_TIME), count_calls(trees))

    def fold_recent(self, keys: Sequence[str], span: Span, progress: Progress) -> None:
        """Makes periods, in memory, of the calls in that span that are not in the history yet."""

        def fold(contents: Contents, file_progress: Progress) -> tuple[list[Period], bool]:
            """Also says whether some call of the span goes on past those blocks."""
            periods: list[Period] = []
            for part in fold_in_parts(contents, None, keys, file_progress):
                inside = (each for each in part.periods if each.rows and overlaps(each.span, span))
                periods += (each._replace(facts={}) for each in inside)
            minutes = (Span(at * MINUTE_NS, (at + 1) * MINUTE_NS) for at in part.open_minutes)
            return _merged(periods), any(overlaps(minute, span) for minute in minutes)

        def read(file: Path, file_progress: Progress) -> list[Period]:
            calls = self._source.folder_of(file).calls(file)
            contents = calls if isinstance(calls, Contents) else Contents.of_file(file)
            first = begun_by(contents, span.to_ns)
            periods, goes_on = fold(first, file_progress)
            if goes_on and len(first.blocks) < len(contents.blocks):
                periods, _ = fold(contents, file_progress)
            return periods

        by_file, _ = read_each(self._source, read, progress)  # A summary has the warnings.
        self.recent = _merged(period for periods in by_file for period in periods)


def _merged(periods: Iterable[Period]) -> list[Period]:
    return [each.period for each in merge_periods(periods, max_values=None)]


def trees_of(periods: Iterable[Period], living: Sequence[Process]) -> list[Tree]:
    """The history has no costs of zones, so it takes those of a process with the same events."""

    def slots_of(process: Process) -> list[tuple[str, int]]:
        return [(event.full_name, event.slot) for event in process.events]

    trees = []
    for process, nodes in as_trees(add_up(periods, Numbering(no_tags)).rows()):
        alike = (each for each in living if each.costs and slots_of(each) == slots_of(process))
        trees.append((replace(process, costs=next(alike, process).costs), nodes))
    return trees


def count_calls(trees: Iterable[Tree]) -> int:
    return sum(node["calls"] for _, nodes in trees for node in nodes)
