"""Reads a recording again, for the samples of what its calls allocated and collected.

This is the Python side of native/replay/allocation_samples.h. A sample has a *size*, and stands for
a *weight* of the same unit: bytes for an allocation, and nanoseconds for a garbage collection. The
sum of the weights at a line is an unbiased estimate of the sum of the sizes there.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.names import decode
from perfzone.recording.process import Process, read_processes
from perfzone.recording.stacks import Frame

if TYPE_CHECKING:
    from perfzone._replay import RawProcess
    from perfzone.recording.paths import Paths
    from perfzone.recording.rows import Positions, Rows

# enum pz_sample_kind
OBJECT, ARRAY, MALLOC, YOUNG_COLLECTION, FULL_COLLECTION, EXPLICIT_COLLECTION = range(16, 22)
ALLOCATION_KINDS = OBJECT, ARRAY, MALLOC
_COLLECTION_KINDS = YOUNG_COLLECTION, FULL_COLLECTION, EXPLICIT_COLLECTION

_DEFINE_FRAME = 136

# struct pz_listed_sample
_LISTED = np.dtype(
    [
        *((field, "<u8") for field in ("time_ns", "size", "weight", "stack")),
        *(("samples", "<u4"), ("kind", "u1"), ("is_exact", "u1"), ("is_kept", "<u2")),
    ]
)

# One sample in one call. It may be several like `samples`, which have been added up.
SAMPLE = np.dtype(
    [
        *((field, np.intp) for field in ("call", "stack", "samples", "kind")),
        *(("size", float), ("weight", float), ("is_exact", bool)),
    ]
)

Records = NDArray[np.void]
_Stack = tuple[Frame, ...]


@dataclass(frozen=True)
class AllocationSamples:
    samples: Records  # of SAMPLE; `call` is an index into the calls that were asked for
    stacks: Sequence[_Stack]  # outermost first; a sample that has none has an empty one
    is_known: NDArray[np.bool_]  # for each call, whether its samples could be told from others'

    def of_kinds(self, *kinds: int) -> AllocationSamples:
        chosen = self.samples[np.isin(self.samples["kind"], kinds)]
        return AllocationSamples(chosen, self.stacks, self.is_known)


def _counts_allocations(process: Process) -> bool:
    return any(event.full_name == ALLOCATED_BYTES for event in process.events)


def allocations_of_processes(source: Source) -> AllocationSamples:
    """The allocations inside and outside calls, as if they were all in one call."""
    stacks: dict[_Stack, int] = {}
    parts = [np.empty(0, SAMPLE)]
    processes, _ = read_processes(replace(source, team=None))
    for process in filter(_counts_allocations, processes):
        listed = _read(source, process, (), ALLOCATION_KINDS, stacks).samples
        from_ns, to_ns = source.window_on(process.boot)
        is_in_window = (listed["time_ns"] >= from_ns) & (listed["time_ns"] <= to_ns)
        parts.append(_as_samples(listed[is_in_window]))
    return AllocationSamples(np.concatenate(parts), list(stacks), np.ones(1, bool))


def samples_in_calls(
    source: Source, rows: Rows, at: Positions, paths: Paths | None = None
) -> AllocationSamples:
    """The samples of the calls at those positions, finished or not, and of the calls inside them.

    With its entry in `paths`, a call also has those of each task that it waited for. A full
    collection is replaced by the young ones that brought it on, which share its weight.
    """
    stacks: dict[_Stack, int] = {}
    parts = [np.empty(0, SAMPLE)]
    is_known = np.zeros(len(at), bool)
    numbers, ids = rows.process_numbers(at), rows.column("call_id", at)
    for number in np.unique(numbers):
        process, calls = rows.processes[number], np.flatnonzero(numbers == number)
        if not _counts_allocations(process):
            continue
        calls_by_id = collections.defaultdict(list)
        for call in calls.tolist():
            for id_ in {int(ids[call]), *(paths.outermost_ids.get(call, ()) if paths else ())}:
                calls_by_id[id_].append(call)
        listing = _read(source, process, calls_by_id, _COLLECTION_KINDS, stacks)
        is_known[calls] = ~np.isin(ids[calls], listing.unknown_ids)
        # A call around an event loop has a task's samples twice: on its stack, and on its path.
        pairs = {(sample, call) for sample, id_ in listing.owners for call in calls_by_id[id_]}
        indices, owners = np.array(sorted(pairs), np.intp).reshape(-1, 2).T
        parts += _with_origins(listing.samples, indices, owners, stacks.setdefault((), len(stacks)))
    samples = np.concatenate(parts)
    return AllocationSamples(samples[is_known[samples["call"]]], list(stacks), is_known)


def allocations_by_call(
    source: Source, process: Process, call_ids: Sequence[int]
) -> dict[int, AllocationSamples]:
    """By id, for each of a process's calls whose samples can be told from others'."""
    stacks: dict[_Stack, int] = {}
    listing = _read(source.of_file(process.file), process, call_ids, (), stacks)
    indices: dict[int, list[int]] = {id_: [] for id_ in call_ids}
    for sample, id_ in listing.owners:
        indices[id_].append(sample)
    listed, is_known = list(stacks), np.ones(1, bool)
    return {
        id_: AllocationSamples(_as_samples(listing.samples[at]), listed, is_known).of_kinds(
            *ALLOCATION_KINDS
        )
        for id_, at in indices.items()
        if id_ not in listing.unknown_ids
    }


def _with_origins(
    listed: Records, indices: Positions, calls: Positions, empty_stack: int
) -> Iterator[Records]:
    """The samples at those indices, for those calls, with each full collection shared out.

    Python collects everything once enough objects have survived the young collections since it last
    did. So the line that happens to be running then is no more to blame than those before it.
    """
    is_full = listed["kind"][indices] == FULL_COLLECTION
    yield _as_samples(listed[indices[~is_full]], calls[~is_full])

    recent = listed[np.isin(listed["kind"], _COLLECTION_KINDS) & (listed["is_kept"] == 0)]
    recent = recent[np.argsort(recent["time_ns"], kind="stable")]
    ends = np.flatnonzero(recent["kind"] != YOUNG_COLLECTION)
    starts = np.append(0, ends + 1)
    for full, call in zip(listed[indices[is_full]], calls[is_full], strict=True):
        last = np.searchsorted(recent["time_ns"], full["time_ns"])
        origins = _as_samples(recent[starts[np.searchsorted(ends, last)] : last], call)
        total_ns = origins["weight"].sum()
        if total_ns:
            origins["weight"] *= float(full["weight"]) / total_ns
        else:
            origins = _as_samples(np.array([full]), call)
            origins["stack"] = empty_stack
        origins["kind"] = FULL_COLLECTION
        yield origins


def _as_samples(listed: Records, calls: Positions | int = 0) -> Records:
    samples = np.empty(len(listed), SAMPLE)
    samples["call"] = calls
    for field in ("stack", "kind", "size", "weight", "is_exact"):
        samples[field] = listed[field]
    samples["samples"] = listed["samples"].clip(1)
    return samples


class _Listing(NamedTuple):
    samples: Records  # of _LISTED
    owners: list[list[int]]  # an index into `samples`, and the id of a call that it fell in
    unknown_ids: NDArray[np.int64]


def _read(
    source: Source,
    process: Process,
    call_ids: Iterable[int],
    kinds_anywhere: Iterable[int],
    stacks: dict[_Stack, int],
) -> _Listing:
    """Each sample's `stack` becomes its number in `stacks`, to which new ones are added."""
    reading = source.reading(process.file, ignore_progress)
    ids = np.fromiter(call_ids, "<i8").tobytes()
    kinds = sum(1 << kind for kind in kinds_anywhere)
    raw, (listed, owners, frame_ids, unknown) = read_again(
        process.file, lambda: _replay.allocation_samples(reading, ids, kinds)
    )
    samples = np.frombuffer(listed, _LISTED).copy()
    starts, indices = np.unique(samples["stack"], return_inverse=True)
    frames, all_ids = _frames_of(raw), np.frombuffer(frame_ids, "<u4").tolist()
    found = (_stack_of(all_ids[at : all_ids.index(0, at)], frames) for at in starts.tolist())
    numbers = [stacks.setdefault(stack, len(stacks)) for stack in found]
    samples["stack"] = np.array(numbers, np.uint64)[indices]
    pairs = np.frombuffer(owners, "<i8").reshape(-1, 2).tolist()
    return _Listing(samples, pairs, np.frombuffer(unknown, "<i8"))


def _frames_of(raw: RawProcess) -> dict[int, Frame]:
    frames = {}
    for kind, number, (line, *_), text in raw["definitions"]:
        if kind == _DEFINE_FRAME:
            file, _, function = text.partition(b"\0")
            frames[number] = Frame(decode(file), line or None, decode(function))
    return frames


def _stack_of(innermost_first: Sequence[int], frames: dict[int, Frame]) -> _Stack:
    """A stack that has lost a frame's definition could lead to the wrong line, so it is dropped."""
    if not all(number in frames for number in innermost_first):
        return ()
    return tuple(frames[number] for number in reversed(innermost_first))
