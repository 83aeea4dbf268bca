"""What one file says about its process, apart from the calls."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# The kinds of definition and the sources, as native/format/format.h numbers them.
_STRING, _ZONE, _EVENT, _PROPERTY, _WARNING, _REASON = range(128, 134)
_OMITTED = 135
_AUTOMATIC = 1
_SOURCES = {1: "thread clock", 2: "perf ring", 3: "getrusage"}


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so names stay distinct and valid everywhere."""
    return text.decode("utf-8", "backslashreplace")


@dataclass(frozen=True)
class Zone:
    name: str
    file: str = ""
    line: int = 0
    automatic: bool = False


@dataclass(frozen=True)
class Thread:
    tid: int
    name: str
    exited: bool
    open_zones: tuple[str, ...]  # when its records end, outermost first


@dataclass(frozen=True)
class Event:
    name: str
    sources: frozenset[str]
    trouble: str | None  # why some thread could not use the best source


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

    strings, event_names, reasons = (dict(texts(kind)) for kind in (_STRING, _EVENT, _REASON))
    notes = tuple(text.partition("=")[::2] for _, text in texts(_PROPERTY))
    properties = dict(notes)
    zones = {0: Zone("(other zones)")} | {
        number: Zone(
            strings[fields[0]], strings.get(fields[1], ""), fields[2], bool(fields[3] & _AUTOMATIC)
        )
        for kind, number, fields, _ in raw["definitions"]
        if kind == _ZONE and fields[0] in strings
    }
    events = (
        Event(
            event_names.get(event, f"(lost event {event})"),
            frozenset(
                _SOURCES.get(source, "unknown")
                for thread in raw["threads"]
                if (source := thread["sources"][event])
            ),
            reasons.get(event),
        )
        for event in range(raw["events"])
    )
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
        events=tuple(events),
        threads=threads,
        waiting_zones=tuple(_zone(zones, number).name for number in raw["waiting_zones"]),
        omitted_zones=tuple(_zone(zones, number).name for number, _ in texts(_OMITTED)),
        fold=Fold(*raw["fold"]) if raw["fold"] else None,
        notes=notes,
        strings=strings,
        zones=zones,
    )
