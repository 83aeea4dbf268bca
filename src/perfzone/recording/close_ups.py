"""Finds, in one reading of a file, what was inside each of many calls and what ran beside it.

This is the Python side of native/replay/close_ups.h.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.process import Process

# Another call that overlaps this share of a close-up is found. One that overlaps less may not be.
LEAST_SHARE = 1 / 64
_BITS_BETWEEN_GROUPS = 3

# These must match struct pz_close_up, pz_close_up_tally and pz_close_up_call.
_TIMES = "least_ns", "from_ns", "to_ns", "max_to_ns"
CLOSE_UP = np.dtype(
    [(name, "<i8") for name in (*_TIMES, "call", "most_members", "most_others", "wants_longest")]
)
_TALLY = np.dtype([(name, "<i8") for name in ("members", "others", "level")])
_CALL = np.dtype(
    [("close_up", "<i8"), ("id", "<i8"), ("score", "<i8"), ("zone", "<u4"), ("is_member", "<u4")]
)


def find_calls(
    source: Source, process: Process, close_ups: NDArray[np.void], least_share: float = LEAST_SHARE
) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """A tally for each close-up, and the calls that were kept for them all.

    The close-ups may be in any order, and need no `least_ns` or `max_to_ns`.
    """
    share_ns = ((close_ups["to_ns"] - close_ups["from_ns"]) * least_share).clip(1)
    bits = np.log2(share_ns).astype(np.int64) // _BITS_BETWEEN_GROUPS * _BITS_BETWEEN_GROUPS
    order = np.lexsort((close_ups["from_ns"], bits))
    given = close_ups[order]
    given["least_ns"] = 1 << bits[order]
    for least_ns in np.unique(given["least_ns"]):
        is_in_group = given["least_ns"] == least_ns
        given["max_to_ns"][is_in_group] = np.maximum.accumulate(given["to_ns"][is_in_group])

    reading = source.with_task_calls().reading(process.file, ignore_progress)
    _, (tallies, raw_calls) = read_again(
        process.file, lambda: _replay.close_ups(reading, given.data)
    )
    calls = np.frombuffer(raw_calls, _CALL).copy()
    calls["close_up"] = order[calls["close_up"]]
    return np.frombuffer(tallies, _TALLY)[np.argsort(order)], calls
