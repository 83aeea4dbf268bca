"""The average frame as a flat list of rows, filtered and sorted for display.

The work is done in native/replay/frame_rows.c, as it is for C programs. A program's overlay may ask
for these rows in every frame, and benchmarks/frames.py measures that.
"""

from __future__ import annotations

from typing import NamedTuple

from perfzone import _replay
from perfzone._base.units import least_time_ms
from perfzone.recording.frames import FrameTotals

# The values are those of pz_row_order, in perfzone/frames.h.
_ORDERS = {"first": 0, "total": 1, "time": 1, "calls": 2, "name": 3}
_ANY_DEPTH = 2**31 - 1


class FrameRow(NamedTuple):
    name: str
    depth: int  # 0 is a thread. On the GPU it is a queue, or a zone if there is just one queue.
    ms: float  # mean per frame
    calls: float  # mean per frame
    percent: float | None  # of the mean frame, or of the GPU's time in it; None if that is 0
    parent: bool  # whether the next row is a child of this one


class AverageFrame(NamedTuple):
    """The mean of some frames, on the CPU or on the GPU."""

    frames: int  # how many were averaged
    ms: float  # of the mean frame, or of the GPU's work in it; 0 with no frames
    rows: list[FrameRow]  # each comes before its children


def average_frame(
    totals: FrameTotals, gpu: bool, depth: int = _ANY_DEPTH, min_ms: float = 0, sort: str = "first"
) -> AverageFrame:
    frames, ms, rows = _replay.frame_rows(
        totals.raw, totals.names, totals.thread_name, gpu, depth, min_ms, _ORDERS[sort], FrameRow
    )
    return AverageFrame(frames, ms if frames else 0.0, rows)


class RowSelection:
    """Which rows to show, and in what order."""

    def __init__(self, depth: int, min_ms: float | str, sort: str) -> None:
        if not isinstance(depth, int) or depth < 0:
            raise ValueError(f"depth is a level, from 0 for the threads; got {depth!r}")
        if sort not in _ORDERS:
            raise ValueError(f"cannot sort by {sort!r}; choose from {', '.join(_ORDERS)}")
        self._max_depth = min(depth, _ANY_DEPTH)
        self._min_ms = least_time_ms(min_ms)
        self._sort = sort

    def rows(self, totals: FrameTotals, gpu: bool) -> list[FrameRow]:
        return average_frame(totals, gpu, self._max_depth, self._min_ms, self._sort).rows
