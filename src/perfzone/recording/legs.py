"""Says where each of some calls was, from its start to its end."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.directory import Source
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows


class Legs(NamedTuple):
    """A leg is a stretch of time in which a call was on one thread."""

    # These two have an entry for each call.
    is_known: NDArray[np.bool_]
    first_tid: NDArray[np.int64]

    call: Positions
    tid: NDArray[np.int64]
    from_ns: NDArray[np.int64]
    to_ns: NDArray[np.int64]


def read_legs(source: Source, rows: Rows, at: Positions, process: Process) -> Legs:
    """The calls must all be finished, and of that process."""
    starts_ns, durations_ns = rows.column("start_ns", at), rows.column("duration_ns", at)
    tids = _tids_of(process, rows.column("thread", at))
    is_known = (rows.column("active_ns", at) == durations_ns) & (tids > 0)
    return Legs(is_known, tids, np.arange(len(at)), tids, starts_ns, starts_ns + durations_ns)


def _tids_of(process: Process, threads: NDArray[np.int64]) -> NDArray[np.int64]:
    """The kernel's id of each thread, or 0 for a GPU queue or a thread that is not known."""
    distinct, indices = np.unique(threads, return_inverse=True)
    known = [process.threads.get(thread) for thread in distinct.tolist()]
    return np.array([each.tid % 2**32 if each else 0 for each in known], np.int64)[indices]
