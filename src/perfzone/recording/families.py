"""Reads some calls again, each with all that it contained and spawned.

A call's *family* is itself, the calls inside it, the tasks that any of those spawned, and so on.
Only those calls become rows, so the cost in memory does not grow with the recording.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from perfzone._base.service_names import CREATED_BY, DETAIL_TAGS, QUEUED_NS, TASK_CALL
from perfzone.recording import call_sets
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.legs import AWAITS, RUNS, TimedLeg, read_timed_legs
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.subjects import union
from perfzone.recording.walking import Leaders, only_calls, walk

_CANCELLED = 2  # enum pz_status


@dataclass(eq=False, slots=True)
class Member:
    """One call of a family. A spawned task is itself a call, from its first step to its end."""

    position: int  # in the rows of the Families
    id: int
    name: str
    detail: str | None  # the tag that says which sort of call it is, such as a query's statement
    is_task: bool
    is_automatic: bool
    is_cancelled: bool
    has_seen_steps: bool
    is_unbroken: bool  # It finished, and was never suspended.
    start_ns: int
    end_ns: int | None  # None if it did not finish
    stall_ns: int
    queued_ns: int  # how long a pool's job waited for a thread before its start

    # The call around it, or else the task that created it, or else its spawner. The root has none.
    parent: Member | None = field(default=None, repr=False)
    is_outermost: bool = True  # of the family's calls in its own task or thread
    children: list[Member] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Family:
    process: Process
    members: list[Member]  # the root, and then the others in order of start
    legs: list[TimedLeg]  # of all the members, in order of time
    end_ns: int  # the root's, or else the time to which it is followed

    @property
    def root(self) -> Member:
        return self.members[0]


@dataclass(frozen=True)
class Families:
    rows: Rows  # of all the members
    _families: list[Family | None]
    unread: Counter[str]  # how many members of each zone were left out for being too many
    all_ids: Mapping[Path, bytes]  # of those too, as `call_sets` packs them

    def family(self, index: int) -> Family | None:
        """That of one of the calls asked for, or None if a running program has overwritten it."""
        return self._families[index]

    def __iter__(self) -> Iterator[Family | None]:
        return iter(self._families)


def read_families(
    source: Source, rows: Rows, at: Positions, until_ns: int = 0, most: int | None = None
) -> Families:
    """The families of the calls at those positions, none of which is inside another.

    One that did not finish is followed until that time of its own process's clock. If they have
    more than `most` members in all, only the longest are read.
    """
    files = [rows.processes[number].file for number in rows.process_numbers(at).tolist()]
    ids = rows.column("call_id", at)
    source = source.with_task_calls()
    members_rows, unread, all_ids = _read_members(source, rows, at, most)
    process_numbers = members_rows.process_numbers(np.arange(len(members_rows)))
    found: dict[tuple[Path, int], Family] = {}
    for number, process in enumerate(members_rows.processes):
        root_ids = ids[[file == process.file for file in files]].tolist()
        members_at = np.flatnonzero(process_numbers == number)
        families = link_families(members_rows, members_at, process, set(root_ids), until_ns)
        read_legs_of(source, process, families)
        found |= {(process.file, family.root.id): family for family in families}
    return Families(
        members_rows, list(map(found.get, zip(files, ids.tolist(), strict=True))), unread, all_ids
    )


def _read_members(
    source: Source, rows: Rows, at: Positions, most: int | None
) -> tuple[Rows, Counter[str], dict[Path, bytes]]:
    numbers, root_ids = rows.process_numbers(at), rows.column("call_id", at)
    processes = [rows.processes[number] for number in np.unique(numbers)]
    roots = {rows.processes[each].file: root_ids[numbers == each] for each in np.unique(numbers)}
    longest, sets = Leaders(most), defaultdict(list)
    for part in walk(_only_families(source, rows, at), processes, None):
        ids, durations_ns = part.rows["call_id"], part.rows["duration_ns"]
        goes_first = (durations_ns < 0) | np.isin(ids, roots[part.process.file])
        priorities = np.where(goes_first, np.iinfo(np.int64).min, -durations_ns)
        longest.add(part, np.arange(len(ids)), priorities)
        sets[part.process.file].append(call_sets.pack(ids))
    kept = {file: call_sets.pack(ids) for file, ids in longest.ids().items()}
    only_files = replace(source, excerpts=dict.fromkeys(roots), team=None)
    members = Rows(only_calls(only_files, kept), None, ignore_progress, gpu=False)
    return members, longest.not_kept(), {file: union(*sets[file]) for file in roots}


def has_task_calls(rows: Rows) -> bool:
    """Whether any call of the recording spawned a task."""
    return any(zone.name == TASK_CALL for each in rows.processes for zone in each.zones.values())


def _only_families(source: Source, rows: Rows, at: Positions) -> Source:
    numbers, ids = rows.process_numbers(at), rows.column("call_id", at).astype("<u8")
    excerpts = {
        rows.processes[number].file: (0, 0, -1, -1, ids[numbers == number].tobytes())
        for number in np.unique(numbers)
    }
    return replace(source, excerpts=excerpts, team=None)


def _members(rows: Rows, at: Positions, process: Process) -> list[Member]:
    """The calls at those positions, which are all of one process's, linked to their parents."""

    def own_tag(key: str) -> list[Any]:
        return rows.own_tags[key].take(at).to_pylist() if key in rows.own_tags else [None] * len(at)

    zones = {number: process.zone(number) for number in np.unique(rows.column("zone", at)).tolist()}
    keys = {DETAIL_TAGS[zone.name] for zone in zones.values() if zone.name in DETAIL_TAGS}
    details = {key: own_tag(key) for key in keys}
    queued_ns, creators = own_tag(QUEUED_NS), own_tag(CREATED_BY)
    fields = "call_id", "zone", "status", "start_ns", "duration_ns", "active_ns", "stall_ns"
    columns = zip(*(rows.column(name, at).tolist() for name in fields), strict=True)

    members = []
    for index, (id_, number, status, start_ns, duration_ns, active_ns, stall_ns) in enumerate(
        columns
    ):
        zone = zones[number]
        detail = details[DETAIL_TAGS[zone.name]][index] if zone.name in DETAIL_TAGS else None
        members.append(
            Member(
                position=int(at[index]),
                id=id_,
                name=zone.name,
                detail=None if detail is None else str(detail),
                is_task=zone.name == TASK_CALL,
                is_automatic=zone.automatic,
                is_cancelled=status == _CANCELLED,
                has_seen_steps=active_ns >= 0 or duration_ns < 0,
                is_unbroken=active_ns == duration_ns >= 0,
                start_ns=start_ns,
                end_ns=start_ns + duration_ns if duration_ns >= 0 else None,
                stall_ns=max(stall_ns, 0),
                queued_ns=_as_count(queued_ns[index]) if zone.name == TASK_CALL else 0,
            )
        )

    by_position = {member.position: member for member in members}
    by_id = {member.id: member for member in members}
    links = zip(rows.parents[at].tolist(), rows.ancestors[at].tolist(), creators, strict=True)
    for member, (parent, ancestor, creator_id) in zip(members, links, strict=True):
        member.is_outermost = parent == member.position
        creator = by_id.get(_as_count(creator_id)) if member.is_task else None
        # A task that has the same spawner as its creator was made outside any of that one's calls.
        if creator and rows.ancestors[creator.position] == ancestor:
            member.parent = creator
        elif ancestor != member.position:
            member.parent = by_position.get(ancestor)
    return members


def _as_count(value: object) -> int:
    """A tag's column is of another type if the program uses the same key for something else."""
    try:
        return max(int(float(str(value))), 0)
    except (ValueError, OverflowError):
        return 0


def link_families(
    rows: Rows, at: Positions, process: Process, root_ids: set[int], until_ns: int = 0
) -> list[Family]:
    """Divides some of a process's calls among roots, none of which is inside another.

    The families have no legs yet.
    """
    members = _members(rows, at, process)
    roots = [member for member in members if member.id in root_ids]
    for root in roots:
        root.parent, root.is_outermost = None, True
    for member in members:
        if member.parent:
            member.parent.children.append(member)

    families = []
    for root in roots:
        found = [root]
        for member in found:  # The list grows as it is read.
            found += member.children
        found[1:] = sorted(found[1:], key=lambda member: member.start_ns)
        families.append(Family(process, found, [], root.end_ns or max(until_ns, root.start_ns)))
    return families


def read_legs_of(source: Source, process: Process, families: Sequence[Family]) -> None:
    """Fills in the legs of some of a process's families, which may have calls in common."""
    members = [member for family in families for member in family.members]
    places_by_id = defaultdict(list)
    for family in families:
        for member in family.members:
            places_by_id[member.id].append((family, member))

    ids = np.array([member.id for member in members], np.int64)
    is_outermost = np.array([member.is_outermost for member in members], bool)
    may_wait = any(member.is_task or not member.is_unbroken for member in members)
    outer_ids = np.unique(ids[is_outermost])
    inner_ids = np.setdiff1d(ids, outer_ids)
    latest_kinds: dict[int, int] = {}
    for leg in read_timed_legs(source, process, outer_ids, inner_ids, may_wait=may_wait):
        is_resumed = leg.kind == RUNS and latest_kinds.get(leg.call_id) == AWAITS
        latest_kinds[leg.call_id] = leg.kind
        for family, member in places_by_id[leg.call_id]:
            # One family's root can be an inner call of another, which has no use for its awaits.
            if member.is_outermost or not (is_resumed or leg.kind == AWAITS):
                family.legs.append(leg)
