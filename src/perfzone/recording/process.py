"""What one file says about its process, apart from the calls: its state, threads and zones."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _marks, _replay
from perfzone.recording.boots import Boot
from perfzone.recording.directory import Progress, Source, read_each
from perfzone.recording.events import (
    Cost,
    Event,
    describe_costs,
    describe_events,
    preempted_slot,
    why_wake_ups_unseen,
)
from perfzone.recording.inventory import DEFINE_PROPERTY
from perfzone.recording.names import decode

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# These numbers are those of native/format/format.h.
_DEFINE_STRING = 128
_DEFINE_ZONE = 129
_DEFINE_WARNING = 132
_DEFINE_OMITTED = 135
_ZONE_AUTOMATIC = 1
_ZONE_NATIVE = 2
_ZONE_GPU = 4
_ZONE_IREE = 16
OVERFLOW_ZONE = 0  # takes the calls of every zone past the limit on names

# A GPU queue is numbered like a thread. The number is made of this bit, the id of the string that
# names the queue, and a lane in the lowest bits.
_SHARED_THREAD = 1 << 38
_LANE_BITS = 12

_ERRNO_MASK = 0xFFFF  # keeps the value from a damaged file within what strerror accepts


@dataclass(frozen=True)
class Zone:
    name: str
    file: str = ""
    line: int = 0
    automatic: bool = False  # recorded with no mark in the program, as the garbage collector is
    native: bool = False  # marked in C or C++
    gpu: bool = False
    iree: bool = False


class OpenCall(NamedTuple):
    zone: str
    start_ns: int
    task: int = 0  # the number that stack samples give to its task, if it has one
    id: int = 0


@dataclass(frozen=True)
class Thread:
    tid: int
    name: str
    exited: bool
    open_calls: tuple[OpenCall, ...]  # when its records end, outermost first


@dataclass(frozen=True)
class Queue:
    """One lane of a GPU queue. Zones that overlap without nesting are in different lanes."""

    name: str
    error_ns: int | None  # the largest error in the start of any of its zones, if that is known


class GpuLosses(NamedTuple):
    """How many GPU zones went missing, for each reason."""

    unresolved: int = 0  # the device never gave their times
    skipped: int = 0  # their queue could take no timestamp
    late: int = 0  # their frame had left the live history; the file still has them

    @staticmethod
    def total(parts: Iterable[GpuLosses]) -> GpuLosses:
        return GpuLosses(*(sum(column) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Snapshot:
    """The part of a file that its size limit has reduced to totals."""

    until_ns: int  # the last time that it covers
    calls: int
    kept_calls: int  # those that still have a row of their own
    forgotten_threads: int
    is_checkpoint: bool  # Its calls are in the recording's history, and not in its own totals.


@dataclass(frozen=True)
class Process:
    file: Path
    host: str
    boot: Boot
    pid: int
    rank: int | None
    ranks: int  # how many ranks its launcher started, or 0
    command: tuple[str, ...]
    clock: str
    start_ns: int
    end_ns: int
    start_wall_ns: int
    state: str  # "running", "closed", or "ended" if it ended without closing its file
    buffered: bool  # whether it wrote through a private buffer, which a crash would lose
    damaged: bool
    dropped: int  # calls that could not be written
    failure: str | None  # why it stopped writing
    warnings: tuple[str, ...]
    events: tuple[Event, ...]
    slots: int  # how many counts each call has
    preempted_slot: int | None
    why_wake_ups_unseen: str | None
    costs: Mapping[str, dict[int | None, Cost]]
    threads: dict[int, Thread]
    unlisted_threads: int  # those that a size limit forgot, or whose blocks were all skipped
    queues: dict[int, Queue]
    gpu_losses: GpuLosses
    frames: int  # how many frames began
    waiting_calls: tuple[OpenCall, ...]  # suspended in an await at the end
    omitted_zones: tuple[str, ...]  # too short to measure, and so counted in their callers
    snapshot: Snapshot | None
    notes: tuple[tuple[str, str], ...]  # the file's properties as (key, value); a key can repeat
    strings: dict[int, str]
    zones: dict[int, Zone]

    def zone(self, number: int) -> Zone:
        return _zone(self.zones, number)

    def queue_name(self, thread: int) -> str | None:
        return _queue_name(self.strings, thread)

    def add_queue(self, queue: Queue) -> int:
        """For a process that stands for others. Returns the queue's number."""
        string = len(self.strings) + 1
        self.strings[string] = queue.name
        number = _SHARED_THREAD | string << _LANE_BITS
        self.queues[number] = queue
        return number

    def thread_name(self, thread: int) -> str:
        """The name to show for a thread or a GPU queue."""
        if queue_name := self.queue_name(thread):
            return queue_name
        known = self.threads.get(thread)
        return known.name if known and known.name else f"Thread {thread}"


def _queue_name(strings: dict[int, str], thread: int) -> str | None:
    """The name of the GPU queue with that number, or None if the number is a thread's."""
    if not _SHARED_THREAD < thread < 2 * _SHARED_THREAD:
        return None
    return strings.get((thread - _SHARED_THREAD) >> _LANE_BITS, "(other queues)")


def _zone(zones: dict[int, Zone], number: int) -> Zone:
    return zones.get(number) or Zone(f"(lost name {number})")


def distinct_notes(processes: Iterable[Process]) -> list[tuple[str, str]]:
    """The notes of all those processes, each once, in the order in which they first appear."""
    return list(dict.fromkeys(note for process in processes for note in process.notes))


def describe_again(process: Process, raw: RawProcess) -> Process:
    """The process as a later reading found it, with any alias that `rename_collector` gave."""
    described = describe(process.file, raw)
    described.zones.update(process.zones)
    return described


def read_processes(source: Source) -> tuple[list[Process], list[str]]:
    """Read only the processes, in the order in which they started, and `read_each`'s warnings.

    No calls are read, so the processes have no threads.
    """

    def read(file: Path, progress: Progress) -> Process:
        raw, _ = _replay.describe(source.reading(file, progress))
        return describe(file, raw)

    processes, warnings = read_each(source, read)
    return sorted(processes, key=lambda process: process.start_wall_ns), warnings


def describe(file: Path, raw: RawProcess) -> Process:
    """Build a Process from what `_replay` returned for its file."""
    strings = dict(_defined_texts(raw, _DEFINE_STRING))
    notes = _notes(raw)
    properties = dict(notes)
    zones = _zones(raw, strings)
    rank, ranks = _parse_rank(properties.get("rank", ""))
    # The snapshot of saved frames only lists the calls that were open. No size limit made it.
    is_saved = "saved" in properties
    snapshot = Snapshot(*raw["snapshot"]) if raw["snapshot"] and not is_saved else None
    omitted = _defined_texts(raw, _DEFINE_OMITTED)
    return Process(
        file=file,
        host=properties.get("host", ""),
        boot=Boot.of_file(file, properties.get("host", ""), properties.get("boot")),
        pid=raw["pid"],
        rank=rank,
        ranks=ranks,
        command=tuple(properties.get("command", "").removesuffix("\0").split("\0")),
        clock=properties.get("clock", ""),
        start_ns=raw["start_ns"],
        end_ns=max(raw["end_ns"], raw["start_ns"]),
        start_wall_ns=raw["start_wall_ns"],
        state=_state(raw),
        buffered=raw["buffered"],
        damaged=raw["damaged"],
        dropped=raw["dropped"],
        failure=os.strerror(raw["failure"] & _ERRNO_MASK) if raw["failure"] else None,
        warnings=tuple(text for _, text in _defined_texts(raw, _DEFINE_WARNING)),
        events=tuple(describe_events(raw)),
        slots=raw["events"],
        preempted_slot=preempted_slot(raw),
        why_wake_ups_unseen=why_wake_ups_unseen(raw),
        costs=describe_costs(notes),
        threads=_threads(raw, zones),
        unlisted_threads=raw["skipped_threads"] + (snapshot.forgotten_threads if snapshot else 0),
        queues=_queues(raw, strings),
        gpu_losses=_parse_gpu_losses(properties.get("gpu-lost", "")),
        frames=raw["frames"],
        waiting_calls=_open_calls(raw["waiting_calls"], zones),
        omitted_zones=tuple(_zone(zones, number).name for number, _ in omitted),
        snapshot=snapshot,
        notes=notes,
        strings=strings,
        zones=zones,
    )


def _defined_texts(raw: RawProcess, wanted_kind: int) -> list[tuple[int, str]]:
    """The id and the text of each definition of one kind."""
    return [(id_, decode(text)) for kind, id_, _, text in raw["definitions"] if kind == wanted_kind]


def _notes(raw: RawProcess) -> tuple[tuple[str, str], ...]:
    notes = []
    for kind, _, _, text in raw["definitions"]:
        if kind == DEFINE_PROPERTY:
            key, _separator, value = text.partition(b"=")
            if key == b"command":  # An older recorder wrote the secrets too.
                value = _marks.mask_command(value)
            notes.append((decode(key), decode(value)))
    return tuple(notes)


def _zones(raw: RawProcess, strings: dict[int, str]) -> dict[int, Zone]:
    zones = {OVERFLOW_ZONE: Zone("(other zones)")}
    for kind, number, (name_id, file_id, line, flags), _ in raw["definitions"]:
        if kind == _DEFINE_ZONE and name_id in strings:
            zones[number] = Zone(
                name=strings[name_id],
                file=strings.get(file_id, ""),
                line=line,
                automatic=bool(flags & _ZONE_AUTOMATIC),
                native=bool(flags & _ZONE_NATIVE),
                gpu=bool(flags & _ZONE_GPU),
                iree=bool(flags & _ZONE_IREE),
            )
    return zones


def _open_calls(
    calls: list[tuple[int, int, int, int]], zones: dict[int, Zone]
) -> tuple[OpenCall, ...]:
    return tuple(OpenCall(_zone(zones, number).name, *rest) for number, *rest in calls)


def _threads(raw: RawProcess, zones: dict[int, Zone]) -> dict[int, Thread]:
    threads = {}
    for thread in raw["threads"]:
        if thread["index"] < _SHARED_THREAD:
            innermost_first = _open_calls(thread["open_calls"], zones)
            threads[thread["index"]] = Thread(
                thread["tid"], decode(thread["name"]), thread["exited"], innermost_first[::-1]
            )
    return threads


def _queues(raw: RawProcess, strings: dict[int, str]) -> dict[int, Queue]:
    queues = {}
    for thread in raw["threads"]:
        if name := _queue_name(strings, thread["index"]):
            error_ns = thread["error_ns"] if thread["error_ns"] >= 0 else None
            queues[thread["index"]] = Queue(name, error_ns)
    return queues


def _state(raw: RawProcess) -> str:
    if raw["live"]:
        return "running"
    return "closed" if raw["closed"] else "ended"


def _parse_rank(text: str) -> tuple[int | None, int]:
    """The process's rank and the number of ranks, or (None, 0) if it is not part of a job."""
    match = re.fullmatch(r"(\d{1,8}) (\d{1,8})", text)
    if not match:
        return None, 0
    return int(match[1]), int(match[2])


def _parse_gpu_losses(text: str) -> GpuLosses:
    match = re.fullmatch(r"(\d{1,19}) (\d{1,19}) (\d{1,19})", text)
    if not match:
        return GpuLosses()
    return GpuLosses(*map(int, match.groups()))
