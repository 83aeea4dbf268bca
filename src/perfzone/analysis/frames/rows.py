"""The trees of the average frame, as rows. An overlay asks for these in every frame."""

from __future__ import annotations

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


def side_of(totals: FrameTotals, gpu: bool) -> Side:
    found = [row for row in totals.rows() if row[1] == gpu]
    if gpu:
        queues = [total_ns for level, _, _, _, total_ns in found if not level]
        frames, whole_ns, skipped = totals.gpu_frames, sum(queues), int(len(queues) == 1)
    else:
        frames, whole_ns, skipped = len(totals.durations_ns()), sum(totals.durations_ns()), 0
    del found[:skipped]
    names, ns_for_ms = totals.names, frames * 1e6
    rows = [
        _new_row(
            FrameRow,
            (
                names[name] if level or gpu else totals.thread_name(name),
                level - skipped,
                total_ns / ns_for_ms,
                calls / frames if level else 1.0,
                100 * total_ns / whole_ns if whole_ns else None,
                following[0] > level,
            ),
        )
        for (level, _, name, calls, total_ns), following in zip(
            found, [*found[1:], (0,)], strict=False
        )
    ]
    return Side(frames, whole_ns, rows)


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
        rows = side_of(totals, gpu).rows
        if self._min_ms or any(row[1] > self._depth for row in rows):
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
