"""Compares ranks: zone by zone, as a whole, and frame by frame."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from perfzone._base.text import ranks_in_words
from perfzone.analysis.near import hint
from perfzone.analysis.ranks.model import FrameSpread, Imbalance, Rank, Straggler, ZoneSpread
from perfzone.analysis.ranks.waiting import is_waiting
from perfzone.analysis.warnings import describe_missing_ranks, describe_trouble, missing_ranks
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.process import Process
from perfzone.recording.ranks import Paced

_LEAST_LATENESS = 0.05  # of the mean time in zones


@dataclass
class _Member:
    """A rank: its first process, and the sums over that and any that it started."""

    process: Process
    calls: collections.Counter[str] = field(default_factory=collections.Counter)
    total_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    self_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    samples: dict[str, tuple[bytes, int]] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        return self.process.state != "ended" and not self.process.failure

    def self_in(self, zones: Set[str]) -> int:
        return sum(ns for name, ns in self.self_ns.items() if name in zones)


class Comparison:
    def __init__(self, paces: Sequence[Paced], waits: Sequence[str] | None) -> None:
        """`waits` are the zones in which ranks wait. Without them, it finds those."""
        self._processes = [paced.process for paced in paces]
        self._has_ranks = any(process.rank is not None for process in self._processes)
        self._all = dict(sorted(self._members(paces).items()))
        complete = {rank: member for rank, member in self._all.items() if member.is_complete}
        self._members_compared = complete if len(complete) > 1 else self._all
        members = self._members_compared.values()
        self._names = list(dict.fromkeys(name for member in members for name in member.calls))
        for name in waits or ():
            if name not in self._names:
                raise ValueError(f"no zone {name!r} was recorded; {hint(name, self._names)}")
        self._on_cpu = {name for name in self._names if not name.startswith("gpu:")}
        self.waits = set(waits or filter(self._is_waiting, self._on_cpu))
        # If no wait is in sight, one may hide in the self time of any zone with others inside.
        parents = {
            name for paced in paces for name, zone in paced.zones.items() if not zone.is_leaf
        }
        self.work = self._on_cpu - (self.waits or parents)

    def _members(self, paces: Sequence[Paced]) -> dict[int, _Member]:
        members: dict[int, _Member] = {}
        for paced, shift in zip(paces, shifts_to_one_clock(self._processes, 0), strict=True):
            if paced.process.rank is None and (self._has_ranks or not paced.zones):
                continue
            rank = len(members) if paced.process.rank is None else paced.process.rank
            member = members.setdefault(rank, _Member(paced.process))
            for name, zone in paced.zones.items():
                member.calls[name] += zone.calls
                member.total_ns[name] += zone.total_ns
                member.self_ns[name] += zone.self_ns
                member.samples.setdefault(name, (zone.samples, shift))
        return members

    def _is_waiting(self, name: str) -> bool:
        members = self._members_compared.values()
        return is_waiting([member.samples[name] for member in members if name in member.samples])

    def _spread(self, name: str) -> ZoneSpread:
        members, waiting = self._members_compared, name in self.waits
        times = {rank: each.total_ns[name] for rank, each in members.items() if each.calls[name]}
        mean_ns, max_ns, compared = (
            sum(times.values()) / len(times),
            max(times.values()),
            len(times) > 1,
        )
        return ZoneSpread(
            name=name,
            waiting=waiting,
            ranks=len(times),
            absent=tuple(rank for rank in members if rank not in times),
            calls=sum(member.calls[name] for member in members.values()),
            min_ns=min(times.values()),
            mean_ns=mean_ns,
            max_ns=max_ns,
            imbalance=max_ns / mean_ns - 1 if compared and mean_ns else None,
            straggler=(min if waiting else max)(times, key=times.__getitem__) if compared else None,
        )

    def _straggler(self) -> Straggler | None:
        """The one that waits least, which covers work outside all zones too; or else works most."""
        members = self._members_compared
        loads = {
            rank: -member.self_in(self.waits) if self.waits else member.self_in(self.work)
            for rank, member in members.items()
            if not self.waits or self.waits & member.calls.keys()
        }
        if len(loads) < 2:
            return None
        rank, late_ns = _most_beyond_the_rest(loads)
        if late_ns <= _LEAST_LATENESS * np.mean(
            [each.self_in(self._on_cpu) for each in members.values()]
        ):
            return None
        extras = {
            name: _beyond_the_rest({other: members[other].self_ns[name] for other in loads}, rank)
            for name in sorted(self.work)
        }
        zone = max(extras, key=extras.__getitem__, default=None)
        explains = zone is not None and extras[zone] >= late_ns / 4
        return Straggler(rank, members[rank].process.host, late_ns, zone if explains else None)

    def _frames(self, paces: Sequence[Paced]) -> Iterator[FrameSpread]:
        ranks = {member.process.file: rank for rank, member in self._members_compared.items()}
        framed = [
            (ranks[each.process.file], each.frames) for each in paces if each.process.file in ranks
        ]
        indices = np.unique(
            np.concatenate([np.empty(0, np.int64), *(rows[:, 0] for _, rows in framed)])
        )
        counts, sums, most, late = (np.full(len(indices), at_first) for at_first in (0, 0, -1, 0))
        for rank, rows in framed:
            at = np.searchsorted(indices, rows[:, 0])
            busy_ns = (rows[:, 1] - rows[:, 2]).clip(0) if self.waits else rows[:, 2]
            counts[at] += 1
            sums[at] += busy_ns
            late[at] = np.where(busy_ns > most[at], rank, late[at])
            most[at] = np.maximum(most[at], busy_ns)
        columns = (each.tolist() for each in (indices, counts, sums, most, late))
        for index, count, sum_ns, max_ns, rank in zip(*columns, strict=True):
            if count > 1:
                imbalance = max_ns * count / sum_ns - 1 if sum_ns else None
                yield FrameSpread(index, count, sum_ns / count, max_ns, imbalance, rank)

    def _notes(self) -> Iterator[str]:
        if not self._has_ranks and self._all:
            yield "No launcher gave ranks, so the processes are numbered in the order they started."
        if self.waits and len({process.host for process in self._processes}) > 1:
            yield "Waits are found by the hosts' wall clocks; --wait ZONE names them instead."

    def _warnings(self, window: tuple[int, int]) -> Iterator[str]:
        yield from describe_missing_ranks(self._processes)
        if cut_short := [rank for rank, member in self._all.items() if not member.is_complete]:
            left_out = ", and is in none of the figures" * (self._members_compared is not self._all)
            yield f"the recording of {ranks_in_words(cut_short)} ends early{left_out}"
        yield from describe_trouble(self._processes, window)

    def result(
        self, framed: Sequence[Paced], window: tuple[int, int], warnings: Sequence[str]
    ) -> Imbalance:
        """`framed` has the time in each frame of the waits or, if there are none, of the work."""
        ranks = tuple(
            Rank(
                rank,
                member.process.host,
                member.process.pid,
                member.is_complete,
                member.self_in(self.work) if rank in self._members_compared else None,
            )
            for rank, member in self._all.items()
        )
        return Imbalance(
            ranks=ranks,
            missing=tuple(missing_ranks(self._processes)),
            straggler=self._straggler(),
            zones=tuple(sorted(map(self._spread, self._names), key=lambda zone: -zone.mean_ns)),
            frames=tuple(self._frames(framed)),
            notes=tuple(self._notes()),
            warnings=(*warnings, *self._warnings(window)),
        )


def _beyond_the_rest(values: Mapping[int, int], rank: int) -> float:
    return values[rank] - (sum(values.values()) - values[rank]) / (len(values) - 1)


def _most_beyond_the_rest(values: Mapping[int, int]) -> tuple[int, float]:
    rank = max(values, key=values.__getitem__)
    return rank, _beyond_the_rest(values, rank)
