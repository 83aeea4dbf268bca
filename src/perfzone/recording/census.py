"""Counts the calls of some zones exactly, and picks a bounded sample of them, in one replay.

This is the Python side of native/replay/census.h. `picked` then reads the rows of the picks.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone._base.errors import RecordingError
from perfzone._base.service_names import REQUEST, STATUS
from perfzone.recording.directory import Progress, Source
from perfzone.recording.names import ZoneKey, key_of
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import CensusFile, RawCensus, RawStratum

# struct pz_pick and struct pz_sum in native/replay/stratum.h.
_PICK = np.dtype(
    [
        *(("id", "<i8"), ("file", "<u4"), ("is_first", "<u4"), ("place", "<i8"), ("number", "<i8")),
        *(("size", "<f8"), ("unpreempted_size", "<f8"), ("draw", "<f8"), ("chance", "<f8")),
    ]
)
_SUM = np.dtype([("calls", "<i8"), ("total", "<f8")])
_CELL_BITS = 7
_NO_STRING = 2**32 - 1


@dataclass(frozen=True)
class Plan:
    """What a census is to find."""

    zones: Sequence[ZoneKey]
    calls: int  # in each zone's uniform sample. Its whole sample has about a third more.
    slowest: int  # how many of each zone's slowest calls are certain to be picked
    first_calls: int  # the same for the first calls of each process
    criteria: Sequence[Mapping[Path, bytes]] = ()  # A call must be in each of these sets.
    without_websockets: bool = True
    by: str | None = None  # a tag
    by_thread: bool = False
    per_tag: str | None = None
    per_event: str | None = None  # a label
    with_old_calls: bool = False  # Those that began before the end of a snapshot count too.


class Sum(NamedTuple):
    calls: int
    total: float


@dataclass(frozen=True)
class Totals:
    """Exact totals of some calls. With a `per`, its sizes and events are for each item."""

    calls: int
    total_ns: float
    items: float
    least: float
    most: float
    cells: NDArray[np.void]  # the calls and the total of each cell of a histogram, in order
    events: Mapping[str, Sum]  # over the calls that have an exact count
    cpus: NDArray[np.int64]  # the calls on each

    @staticmethod
    def of_all(parts: Sequence[Totals]) -> Totals:
        cells = np.concatenate([part.cells for part in parts])
        _, places = np.unique(start_of_cell(cells["total"] / cells["calls"]), return_inverse=True)
        merged = np.zeros(places.max() + 1, _SUM)
        for field in ("calls", "total"):
            np.add.at(merged[field], places, cells[field])
        cpus = np.zeros(max(len(part.cpus) for part in parts), np.int64)
        for part in parts:
            cpus[: len(part.cpus)] += part.cpus
        events = {
            name: Sum(
                sum(part.events[name].calls for part in parts),
                sum(part.events[name].total for part in parts),
            )
            for name in parts[0].events
        }
        return Totals(
            calls=sum(part.calls for part in parts),
            total_ns=sum(part.total_ns for part in parts),
            items=sum(part.items for part in parts),
            least=min(part.least for part in parts),
            most=max(part.most for part in parts),
            cells=merged,
            events=events,
            cpus=cpus,
        )


def start_of_cell(sizes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The least size of the histogram's cell that each is in."""
    spare_bits = np.uint64(52 - _CELL_BITS)
    return (sizes.astype(np.float64).view(np.uint64) >> spare_bits << spare_bits).view(np.float64)


class Stratum(NamedTuple):
    totals: Totals
    picks: NDArray[np.void]  # Their `file` is an index into the processes that were counted.


class Omitted(NamedTuple):
    """How many calls were left out for each reason, as enum pz_omission has them."""

    nested: int
    unfinished: int
    websockets: int
    without_items: int


@dataclass(frozen=True)
class Census:
    """Of one zone. It has none of a snapshot's rows."""

    omitted: Omitted
    unmet: list[int]  # for each criterion, the calls that it was the first to leave out
    per: str | None  # what the totals are for each item of
    has_sure_items: bool  # One replay cannot tell a tag that is inherited late.
    chosen: Stratum
    unsifted: Stratum  # with the calls that the criteria and `per` leave out
    old: Stratum  # the calls that began before the end of a snapshot
    # The chosen calls for each value of `by`, and on each thread. These are None if there are too
    # many, or if they cannot be relied on.
    groups: list[Stratum] | None
    threads: list[Stratum] | None

    def strata(self) -> list[Stratum]:
        return [self.chosen, self.unsifted, self.old, *(self.groups or ()), *(self.threads or ())]


def take_census(
    source: Source, processes: Sequence[Process], plan: Plan, progress: Progress
) -> list[Census]:
    """One for each of the plan's zones. `processes` are those of a summary."""
    events = list(dict.fromkeys(event.name for process in processes for event in process.events))
    raw_plan = (
        bytes(plan.without_websockets and zone.name == REQUEST for zone in plan.zones),
        len(plan.criteria),
        len(events),
        plan.calls,
        plan.slowest,
        plan.first_calls,
        plan.by is not None,
        plan.by_thread,
        plan.per_tag is not None,
        -1 if plan.per_event is None else events.index(plan.per_event),
    )
    file = source.path

    def files() -> Iterator[CensusFile]:
        nonlocal file
        for done, process in enumerate(processes):
            file = process.file
            yield _file_of_census(source, process, plan, events, _step(progress, done, processes))

    try:
        return [_census(raw, plan, events) for raw in _replay.census(raw_plan, files())]
    except (OSError, ValueError) as error:
        raise RecordingError(f"cannot read {file} again: {error}") from None


def _step(progress: Progress, done: int, processes: Sequence[Process]) -> Progress:
    return lambda fraction: progress((done + fraction) / len(processes))


def _file_of_census(
    source: Source, process: Process, plan: Plan, events: Sequence[str], progress: Progress
) -> CensusFile:
    subjects = {zone: number for number, zone in enumerate(plan.zones)}
    keys = {number: key_of(zone) for number, zone in process.zones.items()}
    zones = [(number, subjects[key]) for number, key in keys.items() if key in subjects]
    slots = {event.name: (event.slot, event.lost_slot or -1) for event in process.events}
    strings: dict[str | None, int] = {text: number for number, text in process.strings.items()}
    by, per, status = (strings.get(key, _NO_STRING) for key in (plan.by, plan.per_tag, STATUS))
    snapshot = None if plan.with_old_calls else process.snapshot
    return (
        source.reading(process.file, progress),
        np.array(zones, "<u4").tobytes(),
        np.array([slots.get(name, (-1, -1)) for name in events], "<i4").tobytes(),
        tuple(ids.get(process.file, b"") for ids in plan.criteria),
        (by, per, status),
        snapshot.until_ns + 1 if snapshot else 0,
    )


def _census(raw: RawCensus, plan: Plan, events: Sequence[str]) -> Census:
    def strata(raws: list[RawStratum] | None) -> list[Stratum] | None:
        return None if raws is None else [_stratum(each, events) for each in raws]

    chosen = _stratum(raw["chosen"], events)
    return Census(
        omitted=Omitted(*np.frombuffer(raw["omitted"], "<i8").tolist()),
        unmet=np.frombuffer(raw["unmet"], "<i8").tolist(),
        per=plan.per_event if plan.per_tag is None else plan.per_tag,
        has_sure_items=raw["has_sure_items"],
        chosen=chosen,
        unsifted=_stratum(raw["unsifted"], events) if raw["unsifted"] else chosen,
        old=_stratum(raw["old"], events),
        groups=strata(raw["groups"]),
        threads=strata(raw["threads"]),
    )


def _stratum(raw: RawStratum, events: Sequence[str]) -> Stratum:
    calls, total_ns, items, least, most, cells, totals, cpus, picks = raw
    by_event = zip(events, np.frombuffer(totals, _SUM).tolist(), strict=True)
    exact = Totals(
        calls=calls,
        total_ns=total_ns,
        items=items,
        least=least,
        most=most,
        cells=np.frombuffer(cells, _SUM),
        events={name: Sum(*total) for name, total in by_event},
        cpus=np.frombuffer(cpus, "<i8"),
    )
    return Stratum(exact, np.frombuffer(picks, _PICK))
