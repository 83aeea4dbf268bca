"""A recording as a timeline, in Chrome's, Perfetto's or speedscope's format.

native/export writes each process's slices as they are replayed. This joins them into one file.
"""

from __future__ import annotations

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
from perfzone.recording.names import decode
from perfzone.recording.process import Process, describe

_PAST_REAL_PIDS = 1 << 30


class _Perfetto:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, track: int, data: bytes) -> None:
        self._file.write(data)

    def list_name(self, _: int, name: bytes) -> int:
        raise AssertionError("only speedscope lists its names")

    def finish(self) -> None:
        self._file.flush()


class _Chrome(_Perfetto):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        file.write(b'{"displayTimeUnit":"ns","traceEvents":[')
        self._is_first = True

    def write(self, track: int, data: bytes) -> None:
        self._file.write(data[1:] if self._is_first else data)  # each event starts with a comma
        self._is_first = False

    def finish(self) -> None:
        self._file.write(b"\n]}\n")


class _Speedscope(_Perfetto):
    """The tracks' pieces come mixed, and wait in a temporary file."""

    def __init__(self, file: BinaryIO, spill: BinaryIO) -> None:
        super().__init__(file)
        self._spill = spill
        self._pieces: dict[int, list[tuple[int, int]]] = collections.defaultdict(list)
        self._names: dict[str, int] = {}

    def write(self, track: int, data: bytes) -> None:
        self._pieces[track].append((self._spill.tell(), self._spill.write(data)))

    def list_name(self, _: int, name: bytes) -> int:
        return self._names.setdefault(decode(name), len(self._names))

    def finish(self) -> None:
        head = {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "name": "perfzone",
            "exporter": f"perfzone@{_marks.VERSION}",
            "shared": {"frames": [{"name": name} for name in self._names]},
        }
        self._file.write(json.dumps(head).removesuffix("}").encode() + b', "profiles": [')
        self._spill.flush()
        # speedscope opens at the first, which had better be the busiest.
        tracks = sorted(self._pieces.values(), key=lambda pieces: -sum(size for _, size in pieces))
        for at, pieces in enumerate(tracks):
            self._file.write(b",\n" if at else b"\n")
            for offset, size in pieces:
                self._file.write(os.pread(self._spill.fileno(), size, offset))
        self._file.write(b"\n]}\n")


@contextlib.contextmanager
def _joiner(format: str, file: BinaryIO) -> Iterator[_Perfetto]:
    if format == "speedscope":
        with tempfile.TemporaryFile() as spill:
            yield _Speedscope(file, spill)
    else:
        yield _Perfetto(file) if format == "perfetto" else _Chrome(file)


def write_trace(
    format: str, source: Source, processes: Sequence[Process], file: BinaryIO, progress: Progress
) -> tuple[list[Process], int]:
    """Returns the processes as they were found on reading, and how many calls it wrote."""
    shifts, several_hosts = (
        shifts_to_one_clock(processes, source.from_ns),
        len(_hosts(processes)) > 1,
    )
    read, number, calls = [], 1, 0
    with _joiner(format, file) as joiner:
        for at, (process, pid) in enumerate(zip(processes, _distinct_pids(processes), strict=True)):

            def file_progress(fraction: float, at: int = at) -> None:
                progress((at + fraction) / len(processes))

            name = _name(process) + f" on {process.host}" * several_hosts
            raw, (number, written) = _replay.trace(
                source.reading(process.file, file_progress),
                format,
                (name, pid, shifts[at] % 2**64, number),
                tuple((e.name, e.slot, e.lost_slot) for e in process.events if not e.is_dummy),
                joiner.write,
                joiner.list_name,
            )
            read.append(describe(process.file, raw))
            calls += written
        joiner.finish()
    return read, calls


def _hosts(processes: Sequence[Process]) -> set[str]:
    return {process.host for process in processes}


def _distinct_pids(processes: Sequence[Process]) -> Iterator[int]:
    """Hosts and containers can have the same pids, and a viewer would merge those processes."""
    seen, spare = {0}, itertools.count(_PAST_REAL_PIDS)
    for process in processes:
        yield next(spare) if process.pid in seen or process.pid >= _PAST_REAL_PIDS else process.pid
        seen.add(process.pid)


def _name(process: Process) -> str:
    program, *arguments = process.command
    command = shlex.join([os.path.basename(program), *arguments]) if program else "process"
    rank = "" if process.rank is None else f"rank {process.rank}: "
    return f"{rank}{shorten(command, 80)} ({process.pid})"
