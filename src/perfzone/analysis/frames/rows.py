"""The average frame as a flat list of rows, filtered and sorted for display.

A program's overlay may ask for these rows in every frame, so this code is written for speed.
benchmarks/frames.py measures it.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from perfzone._base.units import least_time_ms
from perfzone.recording.frames import FrameTotals


class FrameRow(NamedTuple):
    name: str
    depth: int  # 0 is a thread. On the GPU it is a queue, or a zone if there is just one queue.
    ms: float  # mean per frame
    calls: float  # mean per frame
    percent: float | None  # of the mean frame, or of the GPU's time in it; None if that is 0
    parent: bool  # whether the next row is a child of this one


_SortKey = Callable[[FrameRow], Any]

_SORT_KEYS: dict[str, _SortKey | None] = {
    "first": None,  # The rows already come in the order in which they were first seen.
    "total": lambda row: -row.ms,
    "time": lambda row: -row.ms,
    "calls": lambda row: -row.calls,
    "name": lambda row: row.name,
}

# This makes a row without calling the named tuple's constructor, which is written in Python.
_new_row: Callable[[type[FrameRow], tuple[object, ...]], FrameRow] = tuple.__new__


class AverageFrame(NamedTuple):
    """The mean of some frames, on the CPU or on the GPU."""

    frames: int  # how many were averaged
    total_ns: int  # of all those frames, or of the GPU's work in them
    rows: list[FrameRow]  # each comes before its children
    max_depth: int


def average_frame(totals: FrameTotals, gpu: bool) -> AverageFrame:
    """Divides the totals by the number of frames.

    It works column by column, which takes half the time of a loop over the rows.
    """
    levels, name_ids, calls, totals_ns = totals.columns(gpu)
    roots = [at for at, level in enumerate(levels) if not level]
    if gpu:
        frames = totals.gpu_frames
        total_ns = sum(map(totals_ns.__getitem__, roots))
        names = totals.names_of(name_ids, [])
    else:
        durations_ns = totals.durations_ns()
        frames = len(durations_ns)
        total_ns = sum(durations_ns)
        names = totals.names_of(name_ids, roots)

    calls_per_frame = [count / frames for count in calls]
    for at in roots:
        calls_per_frame[at] = 1.0

    # A lone GPU queue gets no row, and its zones move up a level.
    hidden_rows = 1 if gpu and len(roots) == 1 else 0
    depths = [level - 1 for level in levels] if hidden_rows else levels
    divisor = frames * 1e6  # from nanoseconds in all frames to milliseconds in each
    mean_ms = [ns / divisor for ns in totals_ns]
    percents = [100 * ns / total_ns for ns in totals_ns] if total_ns else itertools.repeat(None)
    next_levels = [*levels[1:], 0]
    is_parent = map(operator.lt, levels, next_levels)

    fields = zip(names, depths, mean_ms, calls_per_frame, percents, is_parent, strict=False)
    rows = list(map(_new_row, itertools.repeat(FrameRow), fields))
    return AverageFrame(frames, total_ns, rows[hidden_rows:], max(levels, default=0) - hidden_rows)


class RowSelection:
    """Which rows to show, and in what order."""

    def __init__(self, depth: int, min_ms: float | str, sort: str) -> None:
        if not isinstance(depth, int) or depth < 0:
            raise ValueError(f"depth is a level, from 0 for the threads; got {depth!r}")
        if sort not in _SORT_KEYS:
            raise ValueError(f"cannot sort by {sort!r}; choose from {', '.join(_SORT_KEYS)}")
        self._max_depth = depth
        self._min_ms = least_time_ms(min_ms)
        self._sort_key = _SORT_KEYS[sort]

    def rows(self, totals: FrameTotals, gpu: bool) -> list[FrameRow]:
        average = average_frame(totals, gpu)
        rows = average.rows
        if self._min_ms or average.max_depth > self._max_depth:
            rows = self._filtered(rows)
        return list(_sort_siblings(rows, self._sort_key)) if self._sort_key else rows

    def _filtered(self, rows: list[FrameRow]) -> list[FrameRow]:
        """Drops the rows that are too deep or too short, and all that is inside them."""
        kept: list[FrameRow] = []
        depth_limit = self._max_depth
        for row in rows:
            if row.depth > depth_limit:
                continue
            if row.ms >= self._min_ms:
                kept.append(row)
                depth_limit = self._max_depth
            else:
                depth_limit = row.depth  # This skips the row's descendants.

        # A row that has lost all its children is no longer a parent.
        next_depths = [row.depth for row in kept[1:]]
        next_depths.append(0)
        return [
            row._replace(parent=False) if row.parent and next_depth <= row.depth else row
            for row, next_depth in zip(kept, next_depths, strict=False)
        ]


def _sort_siblings(rows: list[FrameRow], key: _SortKey) -> Iterator[FrameRow]:
    """Sorts each level of a flattened tree. Siblings that tie keep their order."""
    starts = [at for at, row in enumerate(rows) if row.depth == rows[0].depth]
    subtrees = zip(starts, [*starts[1:], len(rows)], strict=False)
    for start, end in sorted(subtrees, key=lambda subtree: key(rows[subtree[0]])):
        yield rows[start]
        if end > start + 1:
            yield from _sort_siblings(rows[start + 1 : end], key)
