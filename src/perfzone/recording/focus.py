"""Reads a recording again, adding up only chosen calls and what is inside them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.process import Process, describe
from perfzone.recording.rows import Positions, Rows

if TYPE_CHECKING:
    from perfzone._replay import RawItems, RawNode

# As in native/replay/focus.h.
NO_TREE, SAME_TREE = -1, -2
_CHOICE = np.dtype([("call", "<u8"), ("tree", "<i8"), ("items", "<f8")])
_WATCH = np.dtype([(name, "<i8") for name in ("from_ns", "to_ns", "reach_ns", "thread", "tree")])
_OVERLAP = np.dtype([(name, "<i8") for name in ("watch", "thread", "zone", "ns", "ended_ns")])


@dataclass(frozen=True)
class Overlap:
    """What was innermost elsewhere during the call that begins a tree."""

    tree: int
    thread: int
    is_same_thread: bool
    zone: int
    ns: int
    ended_ns: int  # the part that was over before that call was


@dataclass(frozen=True)
class Focus:
    process: Process
    nodes: list[RawNode]  # a root's "thread" is the number of its tree
    items: list[RawItems | None]
    overlaps: list[Overlap]


def read_focus(
    source: Source,
    rows: Rows,
    at: Positions,
    trees: NDArray[np.int64],
    items: NDArray[np.float64] | None = None,
    *,
    watching: bool = False,
) -> Iterator[Focus]:
    """The calls at those positions begin those trees. `watching` finds what overlapped them."""
    numbers, ids = rows.process_numbers(at), rows.column("call_id", at)
    for number in np.unique(numbers):
        within = np.flatnonzero(numbers == number)
        within = within[np.argsort(ids[within], kind="stable")]
        choices = np.empty(len(within), _CHOICE)
        choices["call"], choices["tree"] = ids[within], trees[within]
        choices["items"] = np.nan if items is None else items[within]
        watched = within if watching else within[:0]
        yield _read(
            source, rows.processes[number], choices, _watches(rows, at[watched], trees[watched])
        )


def _watches(rows: Rows, at: Positions, trees: NDArray[np.int64]) -> NDArray[Any]:
    watches = np.empty(len(at), _WATCH)
    watches["from_ns"], watches["thread"] = rows.column("start_ns", at), rows.column("thread", at)
    watches["to_ns"], watches["tree"] = watches["from_ns"] + rows.column("duration_ns", at), trees
    watches.sort(order="from_ns")
    watches["reach_ns"] = np.maximum.accumulate(watches["to_ns"])
    return watches


def _read(source: Source, process: Process, choices: NDArray[Any], watches: NDArray[Any]) -> Focus:
    reading = source.reading(process.file, ignore_progress)
    raw, (nodes, items, found) = read_again(
        process.file, lambda: _replay.focus(reading, choices.data, watches.data)
    )
    trees, threads = watches["tree"].tolist(), watches["thread"].tolist()
    overlaps = [
        Overlap(trees[watch], thread, thread == threads[watch], zone, ns, ended_ns)
        for watch, thread, zone, ns, ended_ns in np.frombuffer(found, _OVERLAP).tolist()
    ]
    return Focus(describe(process.file, raw), nodes, items, overlaps)
