"""What one file says about its process, apart from the calls."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from perfzone.recording.events import Cost, Event, describe_costs, describe_events, preempted_slot
from perfzone.recording.names import decode

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# The kinds of definition and the flags of a zone, as native/format/format.h numbers them.
_STRING, _ZONE, _PROPERTY, _WARNING, _OMITTED = 128, 129, 131, 132, 135
_AUTOMATIC, _NATIVE = 1, 2


@dataclass(frozen=True)
class Zone:
    name: str
    file: str = ""
    line: int = 0
    automatic: bool = False
    native: bool = False


@dataclass(frozen=True)
class Thread:
    tid: int
    name: str
    exited: bool
    open_zones: tuple[str, ...]  # when its records end, outermost first


@dataclass(frozen=True)
class Fold:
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
    waiting_zones: tuple[str, ...]  # one for each call that was suspended in an await at the end
    omitted_zones: tuple[str, ...]
    fold: Fold | None
    notes: tuple[tuple[str, str], ...]
    strings: dict[int, str]
    zones: dict[int, Zone]

    def zone(self, number: int) -> Zone:
        return _zone(self.zones, number)


def _zone(zones: dict[int, Zone], number: int) -> Zone:
    return zones.get(number) or Zone(f"(lost name {number})")


def describe(file: Path, raw: RawProcess) -> Process:
    def texts(wanted: int) -> list[tuple[int, str]]:
        return [(id_, decode(text)) for kind, id_, _, text in raw["definitions"] if kind == wanted]

    strings = dict(texts(_STRING))
    notes = tuple(text.partition("=")[::2] for _, text in texts(_PROPERTY))
    properties = dict(notes)
    zones = {0: Zone("(other zones)")} | {
        number: Zone(
            strings[fields[0]],
            strings.get(fields[1], ""),
            fields[2],
            bool(fields[3] & _AUTOMATIC),
            bool(fields[3] & _NATIVE),
        )
        for kind, number, fields, _ in raw["definitions"]
        if kind == _ZONE and fields[0] in strings
    }
    threads = {
        thread["index"]: Thread(
            thread["tid"],
            decode(thread["name"]),
            thread["exited"],
            tuple(_zone(zones, number).name for number in reversed(thread["open_zones"])),
        )
        for thread in raw["threads"]
    }
    return Process(
        file=file,
        host=properties.get("host", ""),
        pid=raw["pid"],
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
        waiting_zones=tuple(_zone(zones, number).name for number in raw["waiting_zones"]),
        omitted_zones=tuple(_zone(zones, number).name for number, _ in texts(_OMITTED)),
        fold=Fold(*raw["fold"]) if raw["fold"] else None,
        notes=notes,
        strings=strings,
        zones=zones,
    )
