"""Turns critical paths into legs, so that a call gets the stack samples of what it waited for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.critical_path import Path, find_path
from perfzone.recording.directory import Source
from perfzone.recording.families import Member, has_task_calls, read_families
from perfzone.recording.legs import Legs
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.stretches import Stretch

# Families are read in batches of about this many calls, which bounds the memory.
_MOST_MEMBERS = 100_000
_FIRST_BATCH = 100

_Integers = NDArray[np.int64]


class PathLegs(NamedTuple):
    """The legs on some paths, and those of the tasks that were waiting for them."""

    legs: Legs
    is_on_path: NDArray[np.bool_]
    waiter: Positions  # the index of the leg that was waiting for each, or else its own


@dataclass(frozen=True)
class Paths:
    """Each has an entry for each call that spawned a task or did not finish, by its index."""

    legs: dict[int, _Integers]  # a row for each leg, as `legs_of` reads it
    spawned: dict[int, _Integers]  # a row for each time that one of its tasks ran: tid, from, to
    outermost_ids: dict[int, set[int]]  # of the outermost call of each task on the path

    @staticmethod
    def of(paths: Iterable[Path | None]) -> Paths:
        found = Paths({}, {}, {})
        for index, path in enumerate(paths):
            if path and path.stretches and (path.spawned or path.family.root.end_ns is None):
                found.legs[index] = np.array(_as_legs(path.stretches), np.int64)
                runs = [(each.leg.tid, each.from_ns, each.to_ns) for each in path.spawned]
                found.spawned[index] = np.array(runs, np.int64).reshape(-1, 3)
                members = {stretch.member for stretch in path.stretches}
                found.outermost_ids[index] = {_outermost(member).id for member in members}
        return found

    def legs_of(self, indices: Positions) -> PathLegs:
        """Those must all have an entry, and there must be at least one."""
        tables = [self.legs[index] for index in indices.tolist()]
        call = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
        kind, from_ns, to_ns, tid, task, is_main, is_on_path, back = np.concatenate(tables).T
        legs = Legs(call, kind, from_ns, to_ns, tid, task, is_main != 0)
        return PathLegs(legs, is_on_path != 0, np.arange(len(call)) - back)


def read_paths(source: Source, rows: Rows, at: Positions) -> Paths:
    """The paths of the finished calls at those positions."""
    return Paths.of(_read_in_batches(source, rows, at) if has_task_calls(rows) else ())


def _read_in_batches(source: Source, rows: Rows, at: Positions) -> Iterator[Path | None]:
    size = _FIRST_BATCH
    while len(at):
        batch, at = at[:size], at[size:]
        families = read_families(source, rows, batch)
        yield from (find_path(family) if family else None for family in families)
        size = max(_MOST_MEMBERS * len(batch) // max(len(families.rows), len(batch)), 1)


def _outermost(member: Member) -> Member:
    while member.parent and not member.is_outermost:
        member = member.parent
    return member


def _as_legs(stretches: list[Stretch]) -> list[list[int]]:
    """A waiter's row comes before those of the legs that it waited for."""
    rows: list[list[int]] = []
    rows_of_waiters: dict[int, int] = {}  # by the id of the stretch

    def add(stretch: Stretch, *, is_on_path: bool) -> None:
        leg, times = stretch.leg, (stretch.from_ns, stretch.to_ns)
        back = len(rows) - rows_of_waiters[id(stretch.waiter)] if stretch.waiter else 0
        rows.append([leg.kind, *times, leg.tid, leg.task, leg.is_main_greenlet, is_on_path, back])

    for previous, stretch in zip([None, *stretches], stretches, strict=False):
        if previous and previous.leg is stretch.leg and previous.waiter is stretch.waiter:
            rows[-1][2] = stretch.to_ns
            continue
        unlisted = []
        waiter = stretch.waiter
        while waiter and id(waiter) not in rows_of_waiters:
            unlisted.append(waiter)
            waiter = waiter.waiter
        for waiter in reversed(unlisted):
            rows_of_waiters[id(waiter)] = len(rows)
            add(waiter, is_on_path=False)
        add(stretch, is_on_path=True)
    return rows
