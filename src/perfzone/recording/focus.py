"""Reads a recording again, adding up only chosen calls and what is inside them.

Each chosen call starts a numbered tree of totals, and several calls may share a tree. This is the
Python side of native/replay/focus.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.process import Process, describe_again
from perfzone.recording.rows import Positions, Rows

if TYPE_CHECKING:
    from perfzone._replay import RawNode

# These must match struct pz_choice, pz_watch and pz_overlap.
_CHOICE = np.dtype([("call", "<u8"), ("tree", "<i8"), ("long_ns", "<i8")])
_WATCH = np.dtype([(name, "<i8") for name in ("from_ns", "to_ns", "reach_ns", "thread", "tree")])
_OVERLAP = np.dtype([(name, "<u8") for name in ("watch", "thread", "zone", "ns")])

_MOST_LONG_STRETCHES = 256  # of a call, as a long one lasts for at least that share of it


class LongStretch(NamedTuple):
    """See struct pz_long_stretch."""

    node: int
    thread: int
    from_ns: int
    to_ns: int
    blocked_ns: int
    preempted_ns: int
    preemptions: int
    is_await: int


_LONG_STRETCH = np.dtype([(name, "<i8") for name in LongStretch._fields])


@dataclass(frozen=True)
class Overlap:
    """The time during a chosen call in which a zone outside it was the innermost on some thread."""

    tree: int  # the one that the chosen call starts
    thread: int
    is_same_thread: bool  # If so, the zone was in another task.
    zone: int
    ns: int


class ThreadTime(NamedTuple):
    """What the thread did from begin to end of a node's calls. See struct pz_thread_time."""

    off_cpu_ns: int
    preempted_ns: int
    preemptions: int
    seen_cpu_ns: int
    calls: int
    own_cpu_ns: int
    steps: int


@dataclass(frozen=True)
class Focus:
    """The trees of one process."""

    process: Process
    nodes: list[RawNode]  # A root's "thread" is the number of its tree.
    # These three are empty unless overlaps were asked for.
    overlaps: list[Overlap]
    thread_times: dict[int, ThreadTime]  # by node, where they were measured
    long_stretches: NDArray[np.void]  # with the fields of a LongStretch


def read_focus(
    source: Source,
    rows: Rows,
    at: Positions,
    trees: NDArray[np.int64],
    *,
    with_overlaps: bool = False,
    with_long_stretches: bool = False,
) -> Iterator[Focus]:
    """Reads each process that has one of the calls at the positions `at`.

    For each of those calls, `trees` has the tree that it starts. Long stretches need the overlaps.
    """
    process_numbers = rows.process_numbers(at)
    ids = rows.column("call_id", at)
    for number in np.unique(process_numbers):
        within = np.flatnonzero(process_numbers == number)
        within = within[np.argsort(ids[within], kind="stable")]
        choices = np.empty(len(within), _CHOICE)
        choices["call"] = ids[within]
        choices["tree"] = trees[within]
        long_ns = rows.column("duration_ns", at[within]) // _MOST_LONG_STRETCHES + 1
        choices["long_ns"] = long_ns if with_long_stretches else np.iinfo(np.int64).max
        watched = within if with_overlaps else within[:0]
        watches = _watches(rows, at[watched], trees[watched])
        yield _read(source, rows.processes[number], choices, watches)


def _watches(rows: Rows, at: Positions, trees: NDArray[np.int64]) -> NDArray[Any]:
    """The spans of time in which to look for overlaps, in the order in which they start."""
    watches = np.empty(len(at), _WATCH)
    watches["from_ns"] = rows.column("start_ns", at)
    watches["to_ns"] = watches["from_ns"] + rows.column("duration_ns", at)
    watches["thread"] = rows.column("thread", at)
    watches["tree"] = trees
    watches.sort(order="from_ns")
    watches["reach_ns"] = np.maximum.accumulate(watches["to_ns"])  # the latest end so far
    return watches


def _read(source: Source, process: Process, choices: NDArray[Any], watches: NDArray[Any]) -> Focus:
    reading = source.reading(process.file, ignore_progress)
    raw_process, (nodes, raw_overlaps, raw_thread_times, raw_stretches) = read_again(
        process.file, lambda: _replay.focus(reading, choices.data, watches.data)
    )
    return Focus(
        describe_again(process, raw_process),
        nodes,
        list(_overlaps(np.frombuffer(raw_overlaps, _OVERLAP), watches)),
        _thread_times(raw_thread_times),
        np.frombuffer(raw_stretches, _LONG_STRETCH),
    )


def _overlaps(raw_overlaps: NDArray[Any], watches: NDArray[Any]) -> Iterator[Overlap]:
    watch_list = watches.tolist()
    for watch, thread, zone, ns in raw_overlaps.tolist():
        *_, watched_thread, tree = watch_list[watch]
        yield Overlap(
            tree=tree,
            thread=thread,
            is_same_thread=thread == watched_thread,
            zone=zone,
            ns=ns,
        )


def _thread_times(raw_thread_times: bytes) -> dict[int, ThreadTime]:
    """Each struct has the fields of a ThreadTime, and then the number of unmeasured calls."""
    structs = np.frombuffer(raw_thread_times, "<i8").reshape(-1, len(ThreadTime._fields) + 1)
    return {
        node: ThreadTime(*fields)
        for node, (*fields, unmeasured) in enumerate(structs.tolist())
        if not unmeasured
    }
