"""Reads what is needed to compare ranks: each process's totals by zone, or its time by frame."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, read_each, read_with_retries
from perfzone.recording.names import ZoneKey, key_of, label_zones, zones_with_keys
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawPacedNode


_MAX_INT64 = 2**63 - 1
_MAX_THREADS = 512  # of one process that are read apart
_MANY_THREADS = 2**40 - 1  # PZ_MANY_THREADS in native/replay/summary.h


@dataclass(slots=True)
class ZoneTotals:
    """The calls of one zone in one process, over all the paths on which it appears."""

    key: ZoneKey
    calls: int = 0
    total_ns: int = 0  # with recursion counted once
    self_ns: int = 0
    outermost_ns: int = 0  # of the calls that are inside no other
    is_leaf: bool = True  # no zone runs inside it, apart from itself and automatic ones
    sampled_ns: int = 0  # the total of its costliest path
    samples: bytes = b""  # some of that path's calls, each as its ordinal, start and duration


_ZonesByThread = dict[int, dict[ZoneKey, ZoneTotals]]


@dataclass(frozen=True)
class RankTimings:
    """The timings of one process, or of one of its threads."""

    process: Process
    thread: int | None
    zones: dict[str, ZoneTotals]  # by labels that mean the same in every process
    frames: NDArray[np.int64]  # rows of index, duration, and the time in the zones asked for


class _Node(NamedTuple):
    """The totals of one path of zones. It is a RawPacedNode with names for its fields."""

    parent: int  # the index of a node, or -1 in a root
    zone: int  # In a root, this is the thread that it stands for.
    calls: int
    total_ns: int
    self_ns: int
    samples: bytes


def read_rank_timings(
    source: Source, by_frame: Set[ZoneKey] | None, progress: Progress, *, by_thread: bool = False
) -> tuple[list[RankTimings], list[str]]:
    """Read every process, in the order in which they started, and `read_each`'s warnings.

    Without `by_frame`, this reads the totals of each zone. With it, it reads how much of each frame
    was spent in the zones that `by_frame` names. With `by_thread`, a process has one result for all
    its threads, with no zones, and then one for each thread.
    """
    wanted = None if by_frame is None else zones_with_keys(by_frame)

    max_threads = _MAX_THREADS if by_thread else 0

    def read(file: Path, file_progress: Progress) -> tuple[RankTimings, _ZonesByThread]:
        raw, (nodes, starts, times) = read_with_retries(
            lambda: _replay.pace(source.reading(file, file_progress), wanted, max_threads)
        )
        process = describe(file, raw)
        frames = _finished_frames(process, source, starts, times)
        zones = {} if wanted else _totals_by_thread(process, nodes, by_thread)
        return RankTimings(process, None, {}, frames), zones

    paces, warnings = read_each(source, read, progress)
    labels = label_zones(
        key for _, by_threads in paces for zones in by_threads.values() for key in zones
    )
    timings = []
    for whole, by_threads in sorted(paces, key=lambda pace: pace[0].process.start_wall_ns):
        labelled = {
            thread: {labels[key]: zone for key, zone in zones.items()}
            for thread, zones in by_threads.items()
        }
        rest = labelled.pop(_MANY_THREADS, {})
        threads = sorted(labelled, key=functools.partial(_order_of_creation, whole.process))
        timings.append(whole if by_thread else replace(whole, zones=rest))
        timings += [replace(whole, thread=each, zones=labelled[each]) for each in threads]
        if by_thread and rest:
            warnings.append(
                f"process {whole.process.pid} had too many threads, and only "
                f"{len(labelled):,} of them are compared"
            )
    return timings, warnings


def _order_of_creation(process: Process, thread: int) -> tuple[int, int]:
    """A thread's number in the file follows its first call, but its id follows its creation."""
    known = process.threads.get(thread)
    return known.tid if known else 0, thread


def _finished_frames(
    process: Process, source: Source, starts: bytes, times: bytes
) -> NDArray[np.int64]:
    """The rows of `RankTimings.frames`, for the frames whose start, end and calls are all known."""
    indices, starts_ns, _threads = np.frombuffer(starts, np.int64).reshape(-1, 3).T
    zone_times_ns = np.frombuffer(times, np.int64)
    # A frame ends where the next one starts, so the last has not ended.
    rows = np.column_stack([indices[:-1], np.diff(starts_ns), zone_times_ns[:-1]])

    from_ns, to_ns = source.window_on(process.boot)
    from_ns = max(process.snapshot.until_ns if process.snapshot else 0, from_ns)
    in_window = (starts_ns[:-1] > from_ns) & (starts_ns[1:] <= min(to_ns, _MAX_INT64))
    end_is_known = np.diff(indices) == 1
    finished: NDArray[np.int64] = rows[end_is_known & in_window]
    return finished


def _enclosing_zones(nodes: list[_Node], keys: list[ZoneKey], index: int) -> Iterator[ZoneKey]:
    """The zones around a node, from the inside out, but for those in which no call finished."""
    index = nodes[index].parent
    while nodes[index].parent >= 0:
        if nodes[index].calls:
            yield keys[index]
        index = nodes[index].parent


def _thread_of_each(process: Process, nodes: list[_Node], by_thread: bool) -> list[int | None]:
    """`_MANY_THREADS` stands for those that are not read apart, and None for those not read at all.

    Once threads share a root, as they do in a size limit's totals, a later root may lack some of
    its thread's calls.
    """
    threads: list[int | None] = []
    has_shared_root = not by_thread
    for node in nodes:
        if node.parent >= 0:
            threads.append(threads[node.parent])
        elif by_thread and process.queue_name(node.zone):
            threads.append(None)
        else:
            has_shared_root = has_shared_root or node.zone == _MANY_THREADS
            threads.append(_MANY_THREADS if has_shared_root else node.zone)
    return threads


def _totals_by_thread(
    process: Process, raw_nodes: list[RawPacedNode], by_thread: bool
) -> _ZonesByThread:
    nodes = list(map(_Node._make, raw_nodes))
    keys = [key_of(process.zone(node.zone)) for node in nodes]
    threads = _thread_of_each(process, nodes, by_thread)
    found: _ZonesByThread = {}
    for index, (parent, _, calls, total_ns, self_ns, samples) in enumerate(nodes):
        thread = threads[index]
        if parent < 0 or not calls or thread is None:
            continue
        by_key = found.setdefault(thread, {})
        key = keys[index]
        if key not in by_key:
            by_key[key] = ZoneTotals(key)
        totals = by_key[key]
        totals.calls += calls
        totals.self_ns += self_ns
        enclosing = set(_enclosing_zones(nodes, keys, index))
        if key not in enclosing:
            totals.total_ns += total_ns
        if not enclosing:
            totals.outermost_ns += total_ns
        if total_ns >= totals.sampled_ns:
            totals.sampled_ns = total_ns
            totals.samples = samples

        is_inside_another_zone = nodes[parent].parent >= 0 and keys[parent] != key
        if is_inside_another_zone and not key.automatic and keys[parent] in by_key:
            by_key[keys[parent]].is_leaf = False
    return found


def is_one_job(processes: Iterable[Process]) -> bool:
    """It is not if some rank's number is in two runs, which were read together or appended."""
    runs: dict[int, str | None] = {}
    for process in processes:
        run = dict(process.notes).get("run")
        if process.rank is not None and runs.setdefault(process.rank, run) != run:
            return False
    return True
