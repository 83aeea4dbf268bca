"""Chooses the frames that the page can open, and breaks each one down by zone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.frames.findings import Place, TypicalFrame, places_of_rows
from perfzone.analysis.page.meanwhile import places_within
from perfzone.recording.frames import FrameTotals

_MOST_SLOWEST = 20_000
_FEWEST_SLOWEST = 100
_MOST_ITEMS_READ = 600_000

# The breakdowns share a number of rows, but those of the very slowest frames are never shorter.
_MOST_PARTS = 120_000
_MOST_PARTS_OF_A_FRAME, _FEWEST_PARTS_OF_A_FRAME = 24, 4
_FULLEST_FRAMES = 500

_RUNGS = 2000

# struct pz_frame_item
_ITEM = np.dtype([(name, "<i8") for name in ("index", "row", "calls", "self_ns")])


class Breakdowns(NamedTuple):
    """The time of some frames in each path of zones, less the zones inside.

    The last three have the parts of one frame after another, each with the most extra time first.
    """

    places: list[Place]
    typical_ns: list[float] | None  # for each place, unless there are too few frames to say
    lengths: list[int]  # how many parts each frame has
    is_cut: list[bool]  # Its smaller parts are left out.
    place: list[int]
    self_ns: list[int]
    calls: list[int]


class Ladder(NamedTuple):
    """The duration of every so many frames in order of slowness, from the slowest to the fastest.

    It gives the number of frames over any budget, to within that step.
    """

    step: int
    durations_ns: list[int]


def slowest_to_list(frames: int, paths: int, calls: int) -> int:
    """How many of the slowest frames can have a breakdown."""
    items_of_a_frame = max(min(paths, calls // frames), 1)
    return min(max(_MOST_ITEMS_READ // items_of_a_frame, _FEWEST_SLOWEST), _MOST_SLOWEST, frames)


def ladder_of(slowest_first_ns: NDArray[np.int64]) -> Ladder:
    step = len(slowest_first_ns) // _RUNGS + 1
    return Ladder(step, np.append(slowest_first_ns[::step], slowest_first_ns[-1]).tolist())


def break_down(
    totals: FrameTotals,
    at: NDArray[np.intp],
    itemized: FrameTotals,
    raw_items: bytes,
    typical: TypicalFrame | None,
) -> Breakdowns:
    """For the frames at those places of `totals`. The items refer to the rows of `itemized`.

    Each frame also gets the time that the thread which marked it spent outside all zones.
    """
    indices, durations_ns, threads = (
        np.asarray(totals.column(name))[at] for name in ("number", "duration_ns", "thread")
    )
    markers, marker_of_frame = np.unique(threads, return_inverse=True)
    places = list(places_of_rows(itemized))
    first_outside = len(places)
    places += (Place(each, totals.thread_name(each), ()) for each in markers.tolist())

    frame, row, calls, self_ns = _merged(np.frombuffer(raw_items, _ITEM), indices, len(places))
    thread_of_row = np.array([-1 if each.gpu else each.number for each in places], np.int64)
    on_marker_ns = self_ns * (thread_of_row[row] == threads[frame])
    outside_ns = (durations_ns - np.bincount(frame, on_marker_ns, len(at))).clip(0)
    frame = np.append(frame, np.arange(len(at)))
    row = np.append(row, first_outside + marker_of_frame)
    calls = np.append(calls, np.zeros(len(at), np.int64))
    self_ns = np.append(self_ns, outside_ns.astype(np.int64))

    typical_ns = np.array([typical.self_ns(each) if typical else 0 for each in places])
    extra_ns = self_ns - typical_ns[row]
    kept = _largest_parts(frame, self_ns, extra_ns, len(at))
    kept = kept[np.lexsort((-extra_ns[kept], frame[kept]))]
    used, place = np.unique(row[kept], return_inverse=True)
    lengths = np.bincount(frame[kept], minlength=len(at))
    return Breakdowns(
        places=[places[each] for each in used.tolist()],
        typical_ns=typical_ns[used].round(1).tolist() if typical else None,
        lengths=lengths.tolist(),
        is_cut=(lengths < np.bincount(frame)).tolist(),
        place=place.tolist(),
        self_ns=self_ns[kept].tolist(),
        calls=calls[kept].tolist(),
    )


def _merged(
    items: NDArray[np.void], indices: NDArray[np.int64], rows: int
) -> Sequence[NDArray[np.int64]]:
    """One item for each frame and row: the frame's place in `indices`, the row, calls and time."""
    by_index = np.argsort(indices)
    frame = by_index[np.searchsorted(indices[by_index], items["index"])]
    keys, key_of_item = np.unique(frame * rows + items["row"], return_inverse=True)
    sums = (np.bincount(key_of_item, items[name]).astype(np.int64) for name in ("calls", "self_ns"))
    return *np.divmod(keys, rows), *sums


def _largest_parts(
    frame: NDArray[np.int64], self_ns: NDArray[np.int64], extra_ns: NDArray[np.float64], frames: int
) -> NDArray[np.intp]:
    """Those that grew most and those that took longest, in turn."""
    fair = min(max(_MOST_PARTS // frames, _FEWEST_PARTS_OF_A_FRAME), _MOST_PARTS_OF_A_FRAME)
    most = np.where(frame < _FULLEST_FRAMES, _MOST_PARTS_OF_A_FRAME, fair)
    if np.bincount(frame).max() <= fair:
        return np.arange(len(frame))
    turn = np.minimum(places_within(frame, -extra_ns), places_within(frame, -self_ns))
    return np.flatnonzero(places_within(frame, turn) < most)
