"""Describes to replay what is to be followed in each call, and how its values are told apart.

A *subject* is a tag, a field of a call's row or an event. A *label* is a small number that stands
for some of its values. This is the Python side of native/slices/tracker.h and classifier.h.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from perfzone._base.service_names import CREATED_BY, QUEUED_NS, REQUEST, ROUTE, TASK
from perfzone.recording.directory import Progress, Source, read_again
from perfzone.recording.events import Event
from perfzone.recording.parallel import read_in_parallel
from perfzone.recording.process import Process, Zone

if TYPE_CHECKING:
    from perfzone._replay import RawClassifier, RawProcess, RawScope, RawSubject, Reading

Recorded = bool | int | float | bytes  # a value as it is in a file
Ids = Mapping[Path, bytes]  # some calls of each file, as `call_sets` packs them

# The labels from TAKEN up to ASK are those of groups.
NO_LABEL, REJECTED, TAKEN = range(3)
ASK = 255

KEYS_OF_TASKS = (QUEUED_NS, CREATED_BY)  # A spawned task never gives these to its spawner.

_OF_NOTHING, _OF_TAG, _OF_FIELD, _OF_GIVEN = range(4)
_HAS_VALUES, _HAS_TAGS, _HAS_OTHERS, _TAKES_GIFTS, _IS_COLLECTOR, _PASSES_ON = (
    1 << bit for bit in range(6)
)
# These count the words of a struct pz_row_record.
_FIELDS = {"duration_ns": 4, "self_ns": 5, "active_ns": 6}
_FIRST_SLOT = 11

_BITMAP_BYTES = 1024
_IDS_OF_BLOCK = struct.Struct(f"<Q{_BITMAP_BYTES}s")  # of native/replay/ids.h

_FILES_AT_A_TIME = 8  # Each may take some tens of megabytes.
_Found = TypeVar("_Found")
ZoneTest = Callable[[Zone], bool]


def _any_zone(zone: Zone) -> bool:
    return True


@dataclass(frozen=True)
class Subject:
    """This base is the subject of which no call has a value."""

    among: ZoneTest = field(default=_any_zone, kw_only=True)  # Other zones' calls have none.
    passes_on: ZoneTest = field(default=_any_zone, kw_only=True)  # its label, to the calls inside

    def raw(self, process: Process) -> RawSubject:
        return _OF_NOTHING, self._all_roles(process), 0, False, False, 0, 0, b""

    def _roles(self, zone: Zone) -> int:
        return _HAS_VALUES * self.among(zone) | _PASSES_ON * self.passes_on(zone)

    def _all_roles(self, process: Process) -> bytes:
        """The last is for any zone that a running program has made since it was described."""
        roles = bytearray([self._roles(Zone(""))]) * (max(process.zones, default=0) + 2)
        for number, zone in process.zones.items():
            roles[number] = self._roles(zone)
        return bytes(roles)


@dataclass(frozen=True)
class Tag(Subject):
    key: str
    # Where the program uses a key of the garbage collector's, the two are tags of their own.
    of_program: bool = True
    of_collector: bool = True
    files_with_gifts: Container[Path] = frozenset()

    def raw(self, process: Process) -> RawSubject:
        key = self.number_in(process)
        roles = self._all_roles(process)
        if key is None:
            return _OF_NOTHING, roles, 0, False, False, 0, 0, b""
        has_gifts = process.file in self.files_with_gifts
        # An unfinished request has only the route with which it began, if its router ran in a task.
        return _OF_TAG, roles, key, has_gifts, self.key == ROUTE, 0, 0, b""

    def number_in(self, process: Process) -> int | None:
        return next((number for number, text in process.strings.items() if text == self.key), None)

    def _roles(self, zone: Zone) -> int:
        roles = super()._roles(zone)
        if zone.automatic:
            roles |= _IS_COLLECTOR
        if self.of_collector if zone.automatic else self.of_program:
            roles |= _HAS_TAGS
        if self.of_program:
            roles |= _HAS_OTHERS
        if zone.name in (REQUEST, TASK):
            roles |= _TAKES_GIFTS
        return roles


@dataclass(frozen=True)
class Time(Subject):
    name: str  # duration_ns, self_ns or active_ns

    def raw(self, process: Process) -> RawSubject:
        return _OF_FIELD, self._all_roles(process), 0, False, False, _FIELDS[self.name], 0, b""


@dataclass(frozen=True)
class Count(Subject):
    """An event's exact counts. A call that has only an estimate has no value."""

    label: str

    def event_in(self, process: Process) -> Event | None:
        return next((event for event in process.events if event.name == self.label), None)

    def raw(self, process: Process) -> RawSubject:
        event = self.event_in(process)
        if not event:
            return super().raw(process)
        counted = _FIRST_SLOT + event.slot
        lost = _FIRST_SLOT + event.lost_slot if event.lost_slot else 0
        return _OF_FIELD, self._all_roles(process), 0, False, False, counted, lost, b""


@dataclass(frozen=True)
class Given(Subject):
    """Numbers that are not in the files."""

    numbers: Mapping[Path, bytes]  # each call's id and number, as two int64, in order of id

    def raw(self, process: Process) -> RawSubject:
        numbers = self.numbers.get(process.file, b"")
        return _OF_GIVEN, self._all_roles(process), 0, False, False, 0, 0, numbers


class Classifier(NamedTuple):
    """Gives values their labels. All but `ask` only spare replay from calling that."""

    ask: Callable[[Recorded], int]
    listed: Sequence[tuple[Recorded, int]] = ()
    bounds: Sequence[float] = ()  # in ascending order
    number_labels: Sequence[int] = (ASK,)  # by how many bounds a number has reached
    text_label: int = ASK

    @staticmethod
    def constant(label: int) -> Classifier:
        return Classifier(lambda _: label, number_labels=[label], text_label=label)

    def raw(self) -> RawClassifier:
        bounds = struct.pack(f"{len(self.bounds)}d", *self.bounds)
        return self.ask, tuple(self.listed), bounds, bytes(self.number_labels), self.text_label


class Scope(NamedTuple):
    """The calls that a reading is about. Others still pass their values on."""

    ids: Ids | None = None  # None for all
    is_recent: bool = False  # It leaves out the old calls that a size limit kept.

    def among(self, processes: Sequence[Process]) -> list[Process]:
        """Those that may have some of the calls."""
        return [each for each in processes if self.ids is None or self.ids.get(each.file)]

    def raw(self, process: Process) -> RawScope:
        ids = None if self.ids is None else self.ids.get(process.file, b"")
        return ids, recent_from_ns(process) if self.is_recent else 0


EVERYWHERE = Scope()


def union(*sets: bytes) -> bytes:
    """Of some sets of one file's calls."""
    bits_by_serial: dict[int, int] = {}
    for serial, bits in _IDS_OF_BLOCK.iter_unpack(b"".join(sets)):
        bits_by_serial[serial] = bits_by_serial.get(serial, 0) | int.from_bytes(bits)
    return b"".join(
        _IDS_OF_BLOCK.pack(serial, bits.to_bytes(_BITMAP_BYTES))
        for serial, bits in bits_by_serial.items()
    )


def recent_from_ns(process: Process) -> int:
    """The time from which the size limit has kept every call that began."""
    return min(process.snapshot.until_ns + 1, 2**64 - 1) if process.snapshot else 0


def replay_each(
    source: Source,
    processes: Sequence[Process],
    replay: Callable[[Process, Reading], tuple[RawProcess, _Found]],
    progress: Progress,
) -> Iterator[tuple[Process, RawProcess, _Found]]:
    """Reads the processes again, a few at a time, so that the caller can add up what each gives."""
    by_file = {process.file: process for process in processes}
    files = list(by_file)

    def read(file: Path, file_progress: Progress) -> tuple[Process, RawProcess, _Found]:
        process = by_file[file]
        raw, found = read_again(file, lambda: replay(process, source.reading(file, file_progress)))
        return process, raw, found

    for first in range(0, len(files), _FILES_AT_A_TIME):
        some = files[first : first + _FILES_AT_A_TIME]
        shown = part_of(progress, first / len(files), (first + len(some)) / len(files))
        yield from read_in_parallel(some, read, source.size_of, shown, None)


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """For a step that takes the work from one fraction to another."""
    return lambda done: progress(start + done * (end - start))
