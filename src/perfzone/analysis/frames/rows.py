"""The trees of the average frame, as rows. An overlay asks for these in every frame."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from perfzone.recording.frames import FrameTotals


class FrameRow(NamedTuple):
    name: str
    depth: int  # 0 is a thread. On the GPU it is a queue, or a zone if there is just one queue.
    ms: float  # these two are for each frame
    calls: float
    percent: float | None  # of the mean frame, or of the GPU's time in it; None if that is 0
    parent: bool  # of the next row


_ORDERS: dict[str, Callable[[FrameRow], Any] | None] = {
    "first": None,
    "total": lambda row: -row.ms,
    "time": lambda row: -row.ms,
    "calls": lambda row: -row.calls,
    "name": lambda row: row.name,
}
_new_row: Callable[[type[FrameRow], tuple[object, ...]], FrameRow] = tuple.__new__


class Side(NamedTuple):
    """The CPU's part of some frames, or the GPU's."""

    frames: int
    whole_ns: int
    rows: list[FrameRow]
    depth: int  # of the deepest


def side_of(totals: FrameTotals, gpu: bool) -> Side:
    """It works by columns, which takes half the time."""
    levels, numbers, calls, totals_ns = totals.columns(gpu)
    roots = [at for at, level in enumerate(levels) if not level]
    frames = totals.gpu_frames if gpu else len(totals.durations_ns())
    whole_ns = sum(map(totals_ns.__getitem__, roots) if gpu else totals.durations_ns())
    names, calls_a_frame = (
        totals.names_of(numbers, [] if gpu else roots),
        [n / frames for n in calls],
    )
    for at in roots:
        calls_a_frame[at] = 1.0
    skipped, ns_for_ms = int(gpu and len(roots) == 1), frames * 1e6
    columns = zip(
        names,
        [level - 1 for level in levels] if skipped else levels,
        [ns / ns_for_ms for ns in totals_ns],
        calls_a_frame,
        [100 * ns / whole_ns for ns in totals_ns] if whole_ns else itertools.repeat(None),
        map(operator.lt, levels, [*levels[1:], 0]),
        strict=False,
    )
    rows = list(map(_new_row, itertools.repeat(FrameRow), columns))
    return Side(frames, whole_ns, rows[skipped:], max(levels, default=0) - skipped)


class Shown:
    """Which rows to show, and in what order."""

    def __init__(self, depth: int, min_ms: float, sort: str) -> None:
        if not isinstance(depth, int) or depth < 0:
            raise ValueError(f"depth is a level, from 0 for the threads; got {depth!r}")
        if not min_ms >= 0:
            raise ValueError(f"the least time to show cannot be {min_ms} ms; give 0 or more")
        if sort not in _ORDERS:
            raise ValueError(f"cannot sort by {sort!r}; choose from {', '.join(_ORDERS)}")
        self._depth, self._min_ms, self._order = depth, min_ms, _ORDERS[sort]

    def rows(self, totals: FrameTotals, gpu: bool) -> list[FrameRow]:
        *_, rows, depth = side_of(totals, gpu)
        if self._min_ms or depth > self._depth:
            rows = self._filtered(rows)
        return list(_sorted(rows, self._order)) if self._order else rows

    def _filtered(self, rows: list[FrameRow]) -> list[FrameRow]:
        kept: list[FrameRow] = []
        deepest = self._depth
        for row in rows:
            if row.depth <= deepest:
                is_long = row.ms >= self._min_ms
                deepest = self._depth if is_long else row.depth
                if is_long:
                    kept.append(row)
        depths = [row.depth for row in kept[1:]]
        return [
            row._replace(parent=False) if row.parent and following <= row.depth else row
            for row, following in zip(kept, [*depths, 0], strict=False)
        ]


def _sorted(rows: list[FrameRow], order: Callable[[FrameRow], Any]) -> Iterator[FrameRow]:
    """Siblings that tie keep their order."""
    starts = [at for at, row in enumerate(rows) if row.depth == rows[0].depth]
    spans = zip(starts, [*starts[1:], len(rows)], strict=False)
    for start, end in sorted(spans, key=lambda span: order(rows[span[0]])):
        yield rows[start]
        if end > start + 1:
            yield from _sorted(rows[start + 1 : end], order)
