"""Reads a recording again, for the samples of what its calls allocated and collected.

This is the Python side of native/replay/allocation_samples.h. A sample has a *size*, and stands for
a *weight* of the same unit: bytes for an allocation, and nanoseconds for a garbage collection. The
sum of the weights at a line is an unbiased estimate of the sum of the sizes there.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.names import decode
from perfzone.recording.process import Process
from perfzone.recording.stacks import Frame

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# enum pz_sample_kind
OBJECT, ARRAY, MALLOC, YOUNG_COLLECTION, FULL_COLLECTION, EXPLICIT_COLLECTION = range(16, 22)
ALLOCATION_KINDS = OBJECT, ARRAY, MALLOC
COLLECTION_KINDS = YOUNG_COLLECTION, FULL_COLLECTION, EXPLICIT_COLLECTION

_DEFINE_FRAME = 136

# struct pz_listed_sample
_SAMPLE = np.dtype(
    [
        *((field, "<u8") for field in ("time_ns", "size", "weight", "stack")),
        *(("samples", "<u4"), ("kind", "u1"), ("is_exact", "?"), ("is_kept", "<u2")),
    ]
)

Records = NDArray[np.void]
_Integers = NDArray[np.int64]


@dataclass(frozen=True)
class AllocationSamples:
    """Some of one process's samples, and which of the calls that were asked for they fell in."""

    samples: Records  # Each one's `stack` is an index into `stacks`.
    stacks: Sequence[tuple[Frame, ...]]  # outermost first; empty where there is none
    # These have an entry for each pair of a sample and a call that it fell in.
    sample: _Integers
    call_id: _Integers
    unknown_ids: _Integers  # of the calls whose samples cannot be told from those of others


def counts_allocations(process: Process) -> bool:
    return any(event.full_name == ALLOCATED_BYTES for event in process.events)


def read_allocation_samples(
    source: Source, process: Process, call_ids: _Integers, kinds_anywhere: Iterable[int] = ()
) -> AllocationSamples:
    """The samples inside those calls, finished or not, and all others of those kinds."""
    reading = source.reading(process.file, ignore_progress)
    ids, kinds = call_ids.astype("<u8").tobytes(), sum(1 << kind for kind in kinds_anywhere)
    raw, (listed, owners, frame_ids, unknown) = read_again(
        process.file, lambda: _replay.allocation_samples(reading, ids, kinds)
    )
    samples = np.frombuffer(listed, _SAMPLE).copy()
    starts, samples["stack"] = np.unique(samples["stack"], return_inverse=True)
    frames, all_ids = _frames_of(raw), np.frombuffer(frame_ids, "<u4").tolist()
    stacks = [
        _stack_of(all_ids[start : all_ids.index(0, start)], frames) for start in starts.tolist()
    ]
    sample, call_id = np.frombuffer(owners, "<i8").reshape(-1, 2).T
    return AllocationSamples(samples, stacks, sample, call_id, np.frombuffer(unknown, "<i8"))


def _frames_of(raw: RawProcess) -> dict[int, Frame]:
    frames = {}
    for kind, number, (line, *_), text in raw["definitions"]:
        if kind == _DEFINE_FRAME:
            file, _, function = text.partition(b"\0")
            frames[number] = Frame(decode(file), line or None, decode(function))
    return frames


def _stack_of(innermost_first: Sequence[int], frames: dict[int, Frame]) -> tuple[Frame, ...]:
    """A stack that has lost a frame's definition could lead to the wrong line, so it is dropped."""
    if not all(number in frames for number in innermost_first):
        return ()
    return tuple(frames[number] for number in reversed(innermost_first))
