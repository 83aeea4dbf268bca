"""Finds the samples in which the GIL or the event loop was held by a garbage collection.

The holder's stack then shows only the line that the collection interrupted, which is not to blame.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.names import COLLECTOR_ALIAS
from perfzone.recording.parts import read_parts
from perfzone.recording.process import Process
from perfzone.recording.sample_runs import Samples
from perfzone.recording.stacks import COLLECTION_STACK, WAITS, Stacks

_HELD_UP_BY_ANY_WORK = [WAITS.index("gil"), WAITS.index("await")]


class _Collections(NamedTuple):
    """Those of one thread, in order."""

    tid: int
    starts_ns: NDArray[np.int64]
    ends_ns: NDArray[np.int64]


# Reading them replays a whole file, so they are kept for as long as that process's samples are.
_kept: WeakKeyDictionary[Stacks, dict[Path, list[_Collections]]] = WeakKeyDictionary()


def put_down_to_collections(
    source: Source, process: Process, stacks: Stacks, samples: Samples
) -> None:
    """Makes the collection the holder's stack, in each run of samples whose middle is in one.

    `samples` are some of those of `stacks`.
    """
    is_held = (samples["holder_tid"] != 0) & np.isin(samples["waiting"], _HELD_UP_BY_ANY_WORK)
    if not is_held.any():
        return
    by_file = _kept.setdefault(stacks, {})
    if process.file not in by_file:
        by_file[process.file] = list(_read_collections(source, process))
    middles_ns = samples["from_ns"].astype(np.int64) + samples["span_ns"] // 2
    for tid, starts_ns, ends_ns in by_file[process.file]:
        at = np.flatnonzero(is_held & (samples["holder_tid"] == tid))
        begun = np.searchsorted(starts_ns, middles_ns[at], "right")
        # The leading 0 is for the samples before the first collection.
        is_inside = middles_ns[at] < np.append(0, ends_ns)[begun]
        samples["holder_stack"][at[is_inside]] = COLLECTION_STACK


def _read_collections(source: Source, process: Process) -> Iterator[_Collections]:
    whole_process = replace(source, excerpts={process.file: None}, chosen=None, team=None)
    parts, _ = read_parts(whole_process, {COLLECTOR_ALIAS}, ignore_progress)
    for part in parts:
        automatic = [number for number, zone in part.process.zones.items() if zone.automatic]
        rows = part.rows[np.isin(part.rows["zone"], automatic)]
        for number, thread in part.process.threads.items():
            of_thread = rows[rows["thread"] == number]
            if len(of_thread):
                starts_ns = of_thread["start_ns"].copy()
                yield _Collections(thread.tid, starts_ns, starts_ns + of_thread["duration_ns"])
