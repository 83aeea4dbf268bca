"""Writes a recording as a timeline, in Chrome's, Perfetto's or speedscope's format.

The code in native/export encodes one process's calls as they are replayed, and hands the bytes to
a joiner here. The joiner puts all the processes into one file, with its header and footer.
Stack samples come after all the calls, from the encoders in samples/, which load NumPy.
"""

from __future__ import annotations

import abc
import collections
import contextlib
import itertools
import json
import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from perfzone import _marks, _replay
from perfzone._base.text import shorten
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import Progress, Source
from perfzone.recording.names import collector_namesakes, decode
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone.queries.thread_samples import ThreadSamples
    from perfzone.recording.stacks import Stacks
    from perfzone.render.samples.speedscope import ListedFrame

_FIRST_SPARE_PID = 1 << 30  # above any real pid
_COMMAND_WIDTH = 80


class _SampledProcess(NamedTuple):
    pid: int  # as the trace has it
    title: str
    has_calls: bool
    threads: list[ThreadSamples]


class _Joiner(abc.ABC):
    """Takes the native encoder's output, and makes a whole file of it."""

    @abc.abstractmethod
    def write(self, track: int, data: bytes) -> None:
        """Takes some finished bytes. The track is 0 in every format but speedscope's."""

    def list_name(self, track: int, name: bytes) -> int:
        """Returns a name's index in the file's list of names, adding it if it is new."""
        raise AssertionError("only speedscope lists its names")

    def write_samples(self, processes: list[_SampledProcess], ids: Iterator[int]) -> None:
        """Adds the stack samples, after the last process's calls. `ids` are those still free."""
        raise AssertionError("Chrome's format is given no samples")

    @abc.abstractmethod
    def finish(self) -> None:
        """Completes the file, after the last process."""


class _PerfettoJoiner(_Joiner):
    """Perfetto's packets need only be concatenated."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, track: int, data: bytes) -> None:
        self._file.write(data)

    def write_samples(self, processes: list[_SampledProcess], ids: Iterator[int]) -> None:
        from perfzone.render.samples import perfetto

        # Suspended tasks are shown as a thread of their own. Its id is not any spare pid.
        spare_tids = itertools.count(_FIRST_SPARE_PID + _FIRST_SPARE_PID // 2)
        self._file.write(perfetto.clock_packet())
        for pid, title, has_calls, threads in processes:
            if not has_calls:
                self._file.write(perfetto.process_packet(next(ids), pid, title))
            for thread in threads:
                tid = next(spare_tids) if thread.is_suspended else thread.tid
                self._file.writelines(perfetto.thread_packets(next(ids), pid, tid, thread))

    def finish(self) -> None:
        self._file.flush()


class _ChromeJoiner(_Joiner):
    """Chrome's events all go into one JSON array."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._is_first = True
        file.write(b'{"displayTimeUnit":"ns","traceEvents":[')

    def write(self, track: int, data: bytes) -> None:
        # The encoder puts a comma before every event, which the first must not have.
        self._file.write(data[1:] if self._is_first else data)
        self._is_first = False

    def finish(self) -> None:
        self._file.write(b"\n]}\n")


class _SpeedscopeJoiner(_Joiner):
    """speedscope needs each track in one piece, but the tracks' bytes arrive interleaved.

    So they wait in a temporary file, `spill`, until all have come.
    """

    def __init__(self, file: BinaryIO, spill: BinaryIO) -> None:
        self._file = file
        self._spill = spill
        # For each track, the offset and size of each of its pieces in the temporary file.
        self._pieces: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)
        self._sampled_tracks: set[int] = set()
        self._frame_indices: dict[ListedFrame, int] = {}

    def write(self, track: int, data: bytes) -> None:
        offset = self._spill.tell()
        size = self._spill.write(data)
        self._pieces[track].append((offset, size))

    def list_name(self, track: int, name: bytes) -> int:
        return self._list_frame((("name", decode(name)),))

    def _list_frame(self, frame: ListedFrame) -> int:
        return self._frame_indices.setdefault(frame, len(self._frame_indices))

    def write_samples(self, processes: list[_SampledProcess], ids: Iterator[int]) -> None:
        from perfzone.render.samples.speedscope import sampled_profile

        for process in processes:
            for thread in process.threads:
                track = next(ids)
                title = f"Samples: {thread.name} of {process.title}"
                self._sampled_tracks.add(track)
                for data in sampled_profile(thread, title, self._list_frame):
                    self.write(track, data)

    def finish(self) -> None:
        header = {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": "perfzone",
            "exporter": f"perfzone@{_marks.VERSION}",
            "shared": {"frames": [dict(frame) for frame in self._frame_indices]},
        }
        self._file.write(json.dumps(header).removesuffix("}").encode() + b', "profiles": [')
        self._spill.flush()
        for at, track in enumerate(sorted(self._pieces, key=self._priority)):
            self._file.write(b"\n" if at == 0 else b",\n")
            for offset, size in self._pieces[track]:
                self._file.write(os.pread(self._spill.fileno(), size, offset))
        self._file.write(b"\n]}\n")

    def _priority(self, track: int) -> tuple[bool, int]:
        """speedscope opens at the first track, so the largest track of calls goes first."""
        return track in self._sampled_tracks, -sum(size for _, size in self._pieces[track])


@contextlib.contextmanager
def _open_joiner(format: str, file: BinaryIO) -> Iterator[_Joiner]:
    """native/python/replay/traces.c chooses the matching encoder by the same name."""
    if format == "speedscope":
        with tempfile.TemporaryFile() as spill:
            yield _SpeedscopeJoiner(file, spill)
    elif format == "perfetto":
        yield _PerfettoJoiner(file)
    else:
        yield _ChromeJoiner(file)


def write_trace(
    format: str,
    source: Source,
    processes: Sequence[Process],
    threads: Sequence[ThreadSamples],
    file: BinaryIO,
    progress: Progress,
) -> tuple[list[Process], int]:
    """Writes the timeline. `format` is "trace" (Chrome's), "perfetto" or "speedscope".

    Returns the processes as they were found on reading, and how many calls it wrote.
    """
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    without_calls = {id(each.stacks): each.stacks for each in threads if not each.process}
    everyone: list[Process | Stacks] = [*processes, *without_calls.values()]
    several_hosts = len({process.host for process in everyone}) > 1
    pids = list(_distinct_pids(everyone))
    collector_has_alias = any(map(collector_namesakes, processes))
    processes_read = []
    total_calls = 0
    next_id = 1  # Processes, tracks and arrows need ids that are unique in the whole file.
    with _open_joiner(format, file) as joiner:
        for at, process in enumerate(processes):

            def file_progress(fraction: float, at: int = at) -> None:
                progress((at + fraction) / len(processes))

            title = _process_title(process, several_hosts)
            unsigned_shift_ns = shifts_ns[at] % 2**64  # C adds it as a uint64_t.
            events = tuple(
                (event.name, event.slot, event.lost_slot)
                for event in process.events
                if not event.is_dummy
            )
            raw_process, (next_id, calls) = _replay.trace(
                source.reading(process.file, file_progress),
                format,
                (title, pids[at], unsigned_shift_ns, next_id),
                events,
                collector_has_alias,
                joiner.write,
                joiner.list_name,
            )
            processes_read.append(describe(process.file, raw_process))
            total_calls += calls
        if threads:
            sampled = _sampled_processes(everyone, pids, threads, several_hosts)
            joiner.write_samples(list(sampled), itertools.count(next_id))
        joiner.finish()
    return processes_read, total_calls


def _sampled_processes(
    processes: Sequence[Process | Stacks],
    pids: Sequence[int],
    threads: Sequence[ThreadSamples],
    several_hosts: bool,
) -> Iterator[_SampledProcess]:
    by_process = collections.defaultdict(list)
    for thread in threads:
        by_process[id(thread.process or thread.stacks)].append(thread)
    for process, pid in zip(processes, pids, strict=True):
        title = _process_title(process, several_hosts)
        yield _SampledProcess(pid, title, isinstance(process, Process), by_process[id(process)])


def _distinct_pids(processes: Sequence[Process | Stacks]) -> Iterator[int]:
    """Each process's pid, or a spare number if that is taken.

    Hosts and containers can have the same pids, and a viewer would merge those processes.
    """
    taken = {0}
    spare_pids = itertools.count(_FIRST_SPARE_PID)
    for process in processes:
        if process.pid in taken or process.pid >= _FIRST_SPARE_PID:
            yield next(spare_pids)
        else:
            yield process.pid
        taken.add(process.pid)


def _process_title(process: Process | Stacks, with_host: bool) -> str:
    program, *arguments = process.command or ("",)
    command = shlex.join([os.path.basename(program), *arguments]) if program else "process"
    rank = ""
    if isinstance(process, Process) and process.rank is not None:
        rank = f"rank {process.rank}: "
    host = f" on {process.host}" if with_host else ""
    return f"{rank}{shorten(command, _COMMAND_WIDTH)} ({process.pid}){host}"
