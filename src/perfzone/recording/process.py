"""What one file says about its process, apart from the calls."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _replay
from perfzone.recording.directory import Source, read_each
from perfzone.recording.events import Cost, Event, describe_costs, describe_events, preempted_slot
from perfzone.recording.names import decode

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# The kinds of definition and the flags of a zone, as native/format/format.h numbers them.
_STRING, _ZONE, _PROPERTY, _WARNING, _OMITTED = 128, 129, 131, 132, 135
_AUTOMATIC, _NATIVE, _GPU, _IREE = 1, 2, 4, 16
_SHARED_THREAD, _LANE_BITS = 1 << 38, 12


@dataclass(frozen=True)
class Zone:
    name: str
    file: str = ""
    line: int = 0
    automatic: bool = False
    native: bool = False
    gpu: bool = False
    iree: bool = False


class OpenCall(NamedTuple):
    zone: str
    start_ns: int


@dataclass(frozen=True)
class Thread:
    tid: int
    name: str
    exited: bool
    open_calls: tuple[OpenCall, ...]  # when its records end, outermost first


@dataclass(frozen=True)
class Queue:
    """One lane of a GPU queue, which is numbered like a thread."""

    name: str
    error_ns: int | None  # the largest in its zones' starts


class GpuLosses(NamedTuple):
    unresolved: int = 0
    skipped: int = 0
    late: int = 0  # for the live history alone

    @staticmethod
    def total(parts: Iterable[GpuLosses]) -> GpuLosses:
        return GpuLosses(*(sum(column) for column in zip(*parts, strict=True)))


@dataclass(frozen=True)
class Snapshot:
    """The part of a file that its size limit has reduced to totals."""

    until_ns: int
    calls: int
    kept_calls: int
    forgotten_threads: int


@dataclass(frozen=True)
class Process:
    file: Path
    host: str
    pid: int
    rank: int | None
    ranks: int  # that its launcher started, or 0
    command: tuple[str, ...]
    clock: str
    start_ns: int
    end_ns: int
    start_wall_ns: int
    state: str  # running, closed, or ended without closing its file
    buffered: bool
    damaged: bool
    dropped: int
    failure: str | None  # why it stopped writing
    warnings: tuple[str, ...]
    events: tuple[Event, ...]
    preempted_slot: int | None
    costs: Mapping[str, dict[int | None, Cost]]
    threads: dict[int, Thread]
    queues: dict[int, Queue]
    gpu_losses: GpuLosses
    frames: int  # that began
    waiting_calls: tuple[OpenCall, ...]  # suspended in an await at the end
    omitted_zones: tuple[str, ...]
    snapshot: Snapshot | None
    notes: tuple[tuple[str, str], ...]
    strings: dict[int, str]
    zones: dict[int, Zone]

    def zone(self, number: int) -> Zone:
        return _zone(self.zones, number)

    def queue_name(self, thread: int) -> str | None:
        return _queue_name(self.strings, thread)

    def thread_name(self, thread: int) -> str:
        """Or that of a queue."""
        known = self.threads.get(thread)
        return self.queue_name(thread) or (known and known.name) or f"Thread {thread}"


def _queue_name(strings: dict[int, str], thread: int) -> str | None:
    if not _SHARED_THREAD < thread < 2 * _SHARED_THREAD:
        return None
    return strings.get((thread - _SHARED_THREAD) >> _LANE_BITS, "(other queues)")


def _zone(zones: dict[int, Zone], number: int) -> Zone:
    return zones.get(number) or Zone(f"(lost name {number})")


def read_processes(source: Source) -> tuple[list[Process], list[str]]:
    """In the order they started, without their threads; and warnings, as from `read_each`."""
    processes, warnings = read_each(
        source, lambda file, _: describe(file, _replay.describe(source.reading(file, _))[0])
    )
    return sorted(processes, key=lambda process: process.start_wall_ns), warnings


def describe(file: Path, raw: RawProcess) -> Process:
    def texts(wanted: int) -> list[tuple[int, str]]:
        return [(id_, decode(text)) for kind, id_, _, text in raw["definitions"] if kind == wanted]

    def named(calls: list[tuple[int, int]]) -> tuple[OpenCall, ...]:
        return tuple(OpenCall(_zone(zones, number).name, start_ns) for number, start_ns in calls)

    strings = dict(texts(_STRING))
    notes = tuple(text.partition("=")[::2] for _, text in texts(_PROPERTY))
    properties = dict(notes)
    zones = {0: Zone("(other zones)")} | {
        number: Zone(
            strings[fields[0]],
            strings.get(fields[1], ""),
            fields[2],
            *(bool(fields[3] & flag) for flag in (_AUTOMATIC, _NATIVE, _GPU, _IREE)),
        )
        for kind, number, fields, _ in raw["definitions"]
        if kind == _ZONE and fields[0] in strings
    }
    threads = {
        thread["index"]: Thread(
            thread["tid"],
            decode(thread["name"]),
            thread["exited"],
            named(thread["open_calls"])[::-1],
        )
        for thread in raw["threads"]
        if thread["index"] < _SHARED_THREAD
    }
    queues = {
        thread["index"]: Queue(name, thread["error_ns"] if thread["error_ns"] >= 0 else None)
        for thread in raw["threads"]
        if (name := _queue_name(strings, thread["index"]))
    }
    losses = re.fullmatch(r"(\d{1,19}) (\d{1,19}) (\d{1,19})", properties.get("gpu-lost", ""))
    place = re.fullmatch(r"(\d{1,8}) (\d{1,8})", properties.get("rank", ""))
    return Process(
        file=file,
        host=properties.get("host", ""),
        pid=raw["pid"],
        rank=int(place[1]) if place else None,
        ranks=int(place[2]) if place else 0,
        command=tuple(properties.get("command", "").removesuffix("\0").split("\0")),
        clock=properties.get("clock", ""),
        start_ns=raw["start_ns"],
        end_ns=max(raw["end_ns"], raw["start_ns"]),
        start_wall_ns=raw["start_wall_ns"],
        state="running" if raw["live"] else "closed" if raw["closed"] else "ended",
        buffered=raw["buffered"],
        damaged=raw["damaged"],
        dropped=raw["dropped"],
        failure=os.strerror(raw["failure"] & 0xFFFF) if raw["failure"] else None,
        warnings=tuple(text for _, text in texts(_WARNING)),
        events=tuple(describe_events(raw)),
        preempted_slot=preempted_slot(raw),
        costs=describe_costs(notes),
        threads=threads,
        queues=queues,
        gpu_losses=GpuLosses(*map(int, losses.groups() if losses else ())),
        frames=raw["frames"],
        waiting_calls=named(raw["waiting_calls"]),
        omitted_zones=tuple(_zone(zones, number).name for number, _ in texts(_OMITTED)),
        snapshot=Snapshot(*raw["snapshot"]) if raw["snapshot"] else None,
        notes=notes,
        strings=strings,
        zones=zones,
    )
