"""Writes a recording as a timeline, in Chrome's, Perfetto's or speedscope's format.

The code in native/export encodes one process's calls as they are replayed, and hands the bytes to
a joiner here. The joiner puts all the processes into one file, with its header and footer.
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
from typing import BinaryIO

from perfzone import _marks, _replay
from perfzone._base.text import shorten
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import Progress, Source
from perfzone.recording.names import collector_namesakes, decode
from perfzone.recording.process import Process, describe

_FIRST_SPARE_PID = 1 << 30  # above any real pid
_COMMAND_WIDTH = 80


class _Joiner(abc.ABC):
    """Takes the native encoder's output, and makes a whole file of it."""

    @abc.abstractmethod
    def write(self, track: int, data: bytes) -> None:
        """Takes some finished bytes. The track is 0 in every format but speedscope's."""

    def list_name(self, track: int, name: bytes) -> int:
        """Returns a name's index in the file's list of names, adding it if it is new."""
        raise AssertionError("only speedscope lists its names")

    @abc.abstractmethod
    def finish(self) -> None:
        """Completes the file, after the last process."""


class _PerfettoJoiner(_Joiner):
    """Perfetto's packets need only be concatenated."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, track: int, data: bytes) -> None:
        self._file.write(data)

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
        self._name_indices: dict[str, int] = {}

    def write(self, track: int, data: bytes) -> None:
        offset = self._spill.tell()
        size = self._spill.write(data)
        self._pieces[track].append((offset, size))

    def list_name(self, track: int, name: bytes) -> int:
        return self._name_indices.setdefault(decode(name), len(self._name_indices))

    def finish(self) -> None:
        header = {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": "perfzone",
            "exporter": f"perfzone@{_marks.VERSION}",
            "shared": {"frames": [{"name": name} for name in self._name_indices]},
        }
        self._file.write(json.dumps(header).removesuffix("}").encode() + b', "profiles": [')
        self._spill.flush()
        # speedscope opens at the first track, so the largest goes first.
        tracks = sorted(self._pieces.values(), key=lambda pieces: -sum(size for _, size in pieces))
        for at, pieces in enumerate(tracks):
            self._file.write(b"\n" if at == 0 else b",\n")
            for offset, size in pieces:
                self._file.write(os.pread(self._spill.fileno(), size, offset))
        self._file.write(b"\n]}\n")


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
    format: str, source: Source, processes: Sequence[Process], file: BinaryIO, progress: Progress
) -> tuple[list[Process], int]:
    """Writes the timeline. `format` is "trace" (Chrome's), "perfetto" or "speedscope".

    Returns the processes as they were found on reading, and how many calls it wrote.
    """
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    several_hosts = len({process.host for process in processes}) > 1
    collector_has_alias = any(map(collector_namesakes, processes))
    processes_read = []
    total_calls = 0
    next_id = 1  # Processes, tracks and arrows need ids that are unique in the whole file.
    with _open_joiner(format, file) as joiner:
        for at, (process, pid) in enumerate(zip(processes, _distinct_pids(processes), strict=True)):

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
                (title, pid, unsigned_shift_ns, next_id),
                events,
                collector_has_alias,
                joiner.write,
                joiner.list_name,
            )
            processes_read.append(describe(process.file, raw_process))
            total_calls += calls
        joiner.finish()
    return processes_read, total_calls


def _distinct_pids(processes: Sequence[Process]) -> Iterator[int]:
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


def _process_title(process: Process, with_host: bool) -> str:
    program, *arguments = process.command
    command = shlex.join([os.path.basename(program), *arguments]) if program else "process"
    rank = "" if process.rank is None else f"rank {process.rank}: "
    host = f" on {process.host}" if with_host else ""
    return f"{rank}{shorten(command, _COMMAND_WIDTH)} ({process.pid}){host}"
