"""Reads which calls of a process ended during some spans of time.

This is the Python side of native/replay/runs.h, which says what a *run* is.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.names import decode
from perfzone.recording.process import Process, describe_again

# This must match struct pz_run_span.
_SPAN = np.dtype([(name, "<i8") for name in ("from_ns", "to_ns", "reach_ns", "least_ns")])


class Run(NamedTuple):
    """See struct pz_run."""

    span: int
    thread: int
    zone: int
    calls: int
    from_ns: int
    to_ns: int
    covered_ns: int
    total_ns: int
    preempted_ns: int
    blocked_ns: int
    last_id: int
    longest_id: int
    longest_ns: int
    long_to_ns: int
    late_from_ns: int
    late_to_ns: int


_RUN = np.dtype([(name, "<i8") for name in Run._fields])


def read_runs(
    source: Source, process: Process, spans: NDArray[np.int64], is_wanted: Callable[[str], bool]
) -> tuple[Process, NDArray[np.void]]:
    """Gives the process as it now is, and runs with the fields of a Run.

    A row of `spans` has a start, an end, and how much of that a run must cover. A run's `span` is
    the number of its row. `is_wanted` takes a zone's name; no GPU zone or collection is wanted.
    """
    order = np.argsort(spans[:, 0], kind="stable")
    given = np.empty(len(spans), _SPAN)
    given["from_ns"], given["to_ns"], given["least_ns"] = spans[order].T
    given["reach_ns"] = np.maximum.accumulate(given["to_ns"])

    # A call's counts are whole only if its begin is played too, and a late call needs its end.
    lengths_ns = given["to_ns"] - given["from_ns"]
    starts_ns = np.minimum.accumulate((given["from_ns"] - lengths_ns).clip(0)[::-1])[::-1]
    played = np.column_stack([starts_ns, np.maximum.accumulate(given["to_ns"] + lengths_ns)])

    def is_zone_wanted(name: bytes, is_gpu: bool, is_automatic: bool) -> bool:
        return not is_gpu and not is_automatic and is_wanted(decode(name))

    reading = source.reading(process.file, ignore_progress)
    raw_process, raw_runs = read_again(
        process.file, lambda: _replay.runs(reading, is_zone_wanted, given.data, played.tobytes())
    )
    runs = np.frombuffer(raw_runs, _RUN).copy()
    runs["span"] = order[runs["span"]]
    return describe_again(process, raw_process), runs
