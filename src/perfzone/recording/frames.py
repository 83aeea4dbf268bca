"""Reads the totals of a range of frames, from a file or from the recorder's live history.

The native replay returns them as packed arrays, which this module decodes without NumPy. A program
may read its history in every frame, so `History.read` must stay cheap.
"""

from __future__ import annotations

import array
import functools
import itertools
import os
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _marks, _replay
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Progress, Source, ignore_progress, read_again
from perfzone.recording.events import Event
from perfzone.recording.labels import ProcessId
from perfzone.recording.names import COLLECTOR_ALIAS
from perfzone.recording.process import GpuLosses, Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawFrames

# These are struct pz_frame_row and struct pz_frame_span in native/replay/frames.h.
_ROW = struct.Struct("<HHIQQ")  # level, gpu, name, calls, total_ns
_SPAN = struct.Struct("<QQQQq")  # index, start_ns, duration_ns, thread, rank

# The `slow_rank` of a frame in the middle half by duration.
TYPICAL = -1

_ALL_FRAMES = 2**62  # more than any recording has, and still within a C integer
_UNKNOWN_NAME = "(other zones)"
_NOBODY = ProcessId("", 0, None)


class FrameSpan(NamedTuple):
    """One finished frame."""

    number: int
    start_ns: int
    duration_ns: int
    thread: int  # the number of the thread that marked it
    slow_rank: int  # its place among the slowest, from 0; or TYPICAL; or less for any other frame


class RowDetail(NamedTuple):
    """The rest of a row's figures: struct pz_frame_detail in native/replay/frames.h."""

    typical_self_ns: int  # summed over the typical frames
    slow_self_ns: tuple[int, ...]  # in each of the slowest frames, by `slow_rank`
    counts: tuple[int, ...]  # by the event's slot; -1 if some call lacked the event


class NameCache(dict[int, str]):
    """Maps a string's id to its text, and looks each one up only once."""

    def __init__(self, look_up: Callable[[int], str | None]) -> None:
        self._look_up = look_up
        self[_replay.COLLECTOR_ALIAS_ID] = COLLECTOR_ALIAS

    def __missing__(self, string_id: int) -> str:
        name = self._look_up(string_id)
        if not name:
            return _UNKNOWN_NAME
        self[string_id] = name
        return name


@dataclass
class FrameTotals:
    """The calls of some frames, summed into one row for each thread, queue and path of zones.

    The CPU's rows come before the GPU's, and each row comes before its children.
    """

    raw: RawFrames  # rows, details, spans, gpu_frames, has_too_many_paths
    names: Mapping[int, str]
    threads: Mapping[int, str]
    events: tuple[Event, ...]
    gpu_losses: GpuLosses
    owner: ProcessId
    wall_shift_ns: int  # from the frames' times to the wall clock
    process: Process | None = None  # None for the live history
    other_pids: tuple[int, ...] = ()  # of the other processes that have frames
    notes: tuple[str, ...] = ()  # on how the frames were chosen
    warnings: tuple[str, ...] = ()

    @staticmethod
    def empty() -> FrameTotals:
        return FrameTotals((b"", b"", b"", 0, False), {}, {}, (), GpuLosses(), _NOBODY, 0)

    @property
    def has_too_many_paths(self) -> bool:
        """Whether some zones got no row, and were counted as part of their parents."""
        _, _, _, _, has_too_many_paths = self.raw
        return has_too_many_paths

    def rows(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Each row as (level, gpu, name, calls, total_ns).

        The name is a string's id, except at level 0 on the CPU, where it is a thread's number.
        """
        rows, _, _, _, _ = self.raw
        return _ROW.iter_unpack(rows)

    def details(self) -> Iterator[RowDetail]:
        """One for each row, in the same order."""
        rows, details, _, _, _ = self.raw
        row_count = len(rows) // _ROW.size
        if not row_count:
            return
        words_per_row = len(details) // row_count // 8  # It depends on the number of events.
        counts_at = 1 + _replay.SLOWEST_FRAMES
        for words in struct.iter_unpack(f"<{words_per_row}q", details):
            yield RowDetail(words[0], words[1:counts_at], words[counts_at:])

    def span(self, at: int) -> FrameSpan:
        """The frame at that place among these."""
        _, _, spans, _, _ = self.raw
        return FrameSpan._make(_SPAN.unpack_from(spans, at * _SPAN.size))

    def column(self, field: str) -> memoryview:
        """One field of FrameSpan for every frame. There may be too many to make a tuple of each."""
        _, _, spans, _, _ = self.raw
        fields = FrameSpan._fields
        return memoryview(spans).cast("q")[fields.index(field) :: len(fields)]

    def spans(self) -> Iterator[FrameSpan]:
        _, _, spans, _, _ = self.raw
        return map(FrameSpan._make, _SPAN.iter_unpack(spans))

    def slowest(self) -> list[FrameSpan]:
        """The few frames that have a place among the slowest, in that order."""
        is_slowest = map(TYPICAL.__lt__, self.column("slow_rank"))
        places = itertools.compress(itertools.count(), is_slowest)
        return sorted(map(self.span, places), key=lambda span: span.slow_rank)

    def thread_name(self, number: int) -> str:
        if number >= _replay.FRAME_THREADS:
            return "(other threads)"
        return self.threads.get(number) or f"Thread {number}"


class History:
    """Reads the recent frames that this process's running recorder keeps in memory."""

    def __init__(self, from_ns: int) -> None:
        self.pid = os.getpid()
        self._from_ns = from_ns
        self._names = NameCache(_marks.string)

    def read(self, last: int) -> FrameTotals:
        """The totals of the newest `last` finished frames."""
        raw = _marks.read_history(self._from_ns, last)
        threads = dict(enumerate(_marks.thread_names()))
        gpu_losses = GpuLosses(*_marks.gpu_losses())
        events, owner, wall_shift_ns = self._facts
        return FrameTotals(raw, self._names, threads, events, gpu_losses, owner, wall_shift_ns)

    @functools.cached_property
    def _facts(self) -> tuple[tuple[Event, ...], ProcessId, int]:
        """The events, the process and the shift to the wall clock, as its own file has them."""
        source = Source(Path(os.fsdecode(_marks.own_file())))
        try:
            raw, _ = _replay.describe(source.reading(source.path, ignore_progress))
        except (OSError, ValueError):  # The file was removed, but the frames are still in memory.
            owner = ProcessId(os.uname().nodename, self.pid, None)
            return (), owner, time.time_ns() - _marks.now_ns()
        process = describe(source.path, raw)
        return process.events, ProcessId.of(process), shifts_to_wall_clock([process])[process.boot]


def frame_limit(last: int | None) -> int:
    """The most frames to take, for a user's `last`."""
    if last is not None and (not isinstance(last, int) or last < 1):
        raise ValueError(f"last is a number of frames, from 1; got {last!r}")
    return _ALL_FRAMES if last is None else min(last, _ALL_FRAMES)


def read_frame_starts(source: Source, file: Path) -> memoryview:
    """Three numbers for each frame: its index, its start and the thread that marked it."""
    reading = replace(source, excerpts=None, chosen=None).reading(file, ignore_progress)
    _, starts = read_again(file, lambda: _replay.frame_starts(reading))
    return memoryview(starts).cast("q")


def read_frames(
    source: Source,
    file: Path,
    wall_shift_ns: int,
    last: int,
    indices: list[int] | None,
    progress: Progress,
) -> FrameTotals:
    """The totals of the newest `last` finished frames in one process's file.

    If `indices` is given, only those frames count.

    The file may still be growing, and its threads are read one after another. So only the frames
    that had ended when the reading began are counted.
    """
    wanted = None if indices is None else struct.pack(f"{len(indices)}Q", *indices)
    raw_process, raw_frames = read_again(
        file, lambda: _replay.frames(source.reading(file, progress), last, _marks.now_ns(), wanted)
    )
    process = describe(file, raw_process)
    threads = {number: thread.name for number, thread in process.threads.items()}
    names = NameCache(process.strings.get)
    return FrameTotals(
        raw_frames,
        names,
        threads,
        process.events,
        process.gpu_losses,
        ProcessId.of(process),
        wall_shift_ns,
        process,
    )


def read_frame_items(
    source: Source, totals: FrameTotals, file: Path, indices: list[int]
) -> tuple[FrameTotals, bytes]:
    """Reads some of the frames of `totals` again, for each one's own figures.

    Returns their totals, and the pz_frame_item structs that refer to the rows of those.
    """
    reading, wanted = source.reading(file, ignore_progress), array.array("Q", indices).tobytes()
    _, (raw, items) = read_again(
        file, lambda: _replay.frame_items(reading, _ALL_FRAMES, _marks.now_ns(), wanted)
    )
    return replace(totals, raw=raw), items
