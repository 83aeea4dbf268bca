"""Finds the samples in which the GIL or the event loop was held by a garbage collection.

The holder's stack then shows only the line that the collection interrupted, which is not to blame.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.names import COLLECTOR_ALIAS
from perfzone.recording.parts import read_parts
from perfzone.recording.process import Process
from perfzone.recording.sample_runs import Samples
from perfzone.recording.stacks import COLLECTION_STACK, WAITS

_HELD_UP_BY_ANY_WORK = [WAITS.index("gil"), WAITS.index("await")]


def put_down_to_collections(source: Source, process: Process, samples: Samples) -> None:
    """Makes the collection the holder's stack, in each run of samples whose middle is in one."""
    is_held = (samples["holder_tid"] != 0) & np.isin(samples["waiting"], _HELD_UP_BY_ANY_WORK)
    if not is_held.any():
        return
    whole_process = replace(source, excerpts={process.file: None}, chosen=None, team=None)
    parts, _ = read_parts(whole_process, {COLLECTOR_ALIAS}, ignore_progress)
    middles_ns = samples["from_ns"].astype(np.int64) + samples["span_ns"] // 2
    for part in parts:
        automatic = [number for number, zone in part.process.zones.items() if zone.automatic]
        rows = part.rows[np.isin(part.rows["zone"], automatic)]
        for number, thread in part.process.threads.items():
            of_thread = rows[rows["thread"] == number]
            if not len(of_thread):
                continue
            at = np.flatnonzero(is_held & (samples["holder_tid"] == thread.tid))
            begun = np.searchsorted(of_thread["start_ns"], middles_ns[at], "right")
            # The leading 0 is for the samples before the first collection.
            ends_ns = np.append(0, of_thread["start_ns"] + of_thread["duration_ns"])
            samples["holder_stack"][at[middles_ns[at] < ends_ns[begun]]] = COLLECTION_STACK
