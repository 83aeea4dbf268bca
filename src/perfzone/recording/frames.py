"""The totals of some frames, from a file or from the live history. Neither needs NumPy."""

from __future__ import annotations

import bisect
import functools
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _marks, _replay
from perfzone.recording.directory import Progress, Source, ignore_progress, read_again
from perfzone.recording.events import Event
from perfzone.recording.process import GpuLosses, Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawFrames

# struct pz_frame_row and struct pz_frame_span in native/replay/frames.h.
_ROW, _SPAN = struct.Struct("<HHIQQ"), struct.Struct("<QQQq")
TYPICAL = -1
_NAMELESS = "(other zones)"


class Span(NamedTuple):
    number: int
    duration_ns: int
    thread: int  # that marked it
    rank: int  # among the slowest, from 0; or TYPICAL, or less


class Detail(NamedTuple):
    typical_self_ns: int  # in all typical frames together
    slow_self_ns: tuple[int, ...]  # by rank
    counts: tuple[int, ...]  # by slot; -1 if some call lacked it


class Names(dict[int, str]):
    """Strings by number, each looked up once."""

    def __init__(self, look_up: Callable[[int], str | None]) -> None:
        self._look_up = look_up

    def __missing__(self, number: int) -> str:
        name = self._look_up(number)
        return self.setdefault(number, name) if name else _NAMELESS


@dataclass
class FrameTotals:
    raw: RawFrames
    names: Mapping[int, str]
    threads: Mapping[int, str]
    events: tuple[Event, ...]
    gpu_losses: GpuLosses
    process: Process | None = None  # unless they are from the live history
    others: tuple[int, ...] = ()  # the pids of the other processes that have frames
    warnings: tuple[str, ...] = ()

    @property
    def gpu_frames(self) -> int:
        return self.raw[3]

    @property
    def has_left_out(self) -> bool:
        return self.raw[4]

    def rows(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Level, whether on the GPU, name or thread, calls and total. Parents come first."""
        return _ROW.iter_unpack(self.raw[0])

    def columns(self, gpu: bool) -> tuple[list[int], list[int], list[int], list[int]]:
        """Those rows of the CPU or of the GPU, as their levels, names, calls and totals."""
        view = memoryview(self.raw[0])
        split = bisect.bisect(view.cast("H")[1 :: _ROW.size // 2], 0) * _ROW.size
        view = view[split:] if gpu else view[:split]
        levels, names, words = view.cast("H")[::12], view.cast("I")[1::6], view.cast("Q")
        return levels.tolist(), names.tolist(), words[1::3].tolist(), words[2::3].tolist()

    def details(self) -> Iterator[Detail]:
        if rows := len(self.raw[0]) // _ROW.size:
            slow = 1 + _replay.SLOWEST_FRAMES
            for words in struct.iter_unpack(f"<{len(self.raw[1]) // rows // 8}q", self.raw[1]):
                yield Detail(words[0], words[1:slow], words[slow:])

    def spans(self) -> list[Span]:
        return list(map(Span._make, _SPAN.iter_unpack(self.raw[2])))

    def durations_ns(self) -> memoryview:
        return memoryview(self.raw[2]).cast("Q")[1 :: _SPAN.size // 8]

    def names_of(self, numbers: list[int], threads_at: list[int]) -> list[str]:
        names = list(map(self.names.__getitem__, numbers))
        for at in threads_at:
            names[at] = self.thread_name(numbers[at])
        return names

    def thread_name(self, number: int) -> str:
        if number >= _replay.FRAME_THREADS:
            return "(other threads)"
        return self.threads.get(number) or f"Thread {number}"


class History:
    """Reads the running recording of this process."""

    def __init__(self, from_ns: int) -> None:
        self.pid = os.getpid()
        self._from_ns, self._names = from_ns, Names(_marks.string)

    def read(self, last: int) -> FrameTotals:
        raw = _marks.read_history(self._from_ns, last)
        threads, losses = dict(enumerate(_marks.thread_names())), GpuLosses(*_marks.gpu_losses())
        return FrameTotals(raw, self._names, threads, self._events, losses)

    @functools.cached_property
    def _events(self) -> tuple[Event, ...]:
        source = Source(Path(os.fsdecode(_marks.own_file())))
        try:
            raw, _ = _replay.describe(source.reading(source.path, ignore_progress))
        except (OSError, ValueError):  # the file was removed, but the frames are still in memory
            return ()
        return describe(source.path, raw).events


def read_frame_starts(source: Source, file: Path) -> memoryview:
    """Three numbers for each frame: its index, its start and the thread that marked it."""
    reading = bytes(file), source.window, None, ignore_progress
    return memoryview(read_again(file, lambda: _replay.frame_starts(reading))[1]).cast("q")


def read_frames(source: Source, file: Path, last: int, progress: Progress) -> FrameTotals:
    """A growing file's threads are read in turn, so its frames are those that had ended before."""
    raw, frames = read_again(
        file, lambda: _replay.frames(source.reading(file, progress), last, _marks.now_ns())
    )
    process = describe(file, raw)
    threads = {number: thread.name for number, thread in process.threads.items()}
    names = Names(process.strings.get)
    return FrameTotals(frames, names, threads, process.events, process.gpu_losses, process)
