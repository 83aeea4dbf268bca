"""What is compared: a job's ranks, or else a run's processes or threads. Each is a *member*."""

from __future__ import annotations

import collections
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.paces import SampledCalls
from perfzone.recording.process import Process
from perfzone.recording.ranks import RankTimings


@dataclass(eq=False)
class Member:
    """Its totals by zone name. A rank's include those of the processes that it started."""

    number: int
    process: Process  # the first
    thread: int | None  # its number in the process, if the member is one thread
    calls: collections.Counter[str] = field(default_factory=collections.Counter)
    total_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    self_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    outermost_ns: collections.Counter[str] = field(default_factory=collections.Counter)
    samples: dict[str, SampledCalls] = field(default_factory=dict)
    with_children: set[str] = field(default_factory=set)  # the zones that have others inside them

    @property
    def is_complete(self) -> bool:
        process = self.process
        if process.failure or process.state != "ended":
            return not process.failure
        # A worker of multiprocessing never closes its file, as it leaves by os._exit.
        was_in_zone = any(thread.open_calls for thread in process.threads.values())
        return process.rank is None and not process.buffered and not was_in_zone

    @property
    def is_rank(self) -> bool:
        """Whether a launcher gave it its number."""
        return self.thread is None and self.process.rank is not None

    def self_ns_in(self, zones: Set[str]) -> int:
        return sum(ns for name, ns in self.self_ns.items() if name in zones)


def members_of(recorded: Sequence[RankTimings], *, of_threads: bool) -> list[Member]:
    """In order of number. Threads, and processes in a run with no ranks, are numbered from 0."""
    processes = [each.process for each in recorded]
    are_ranks = not of_threads and any(process.rank is not None for process in processes)
    by_number: dict[int, Member] = {}
    for each, shift_ns in zip(recorded, shifts_to_one_clock(processes, 0), strict=True):
        number = each.process.rank if are_ranks else len(by_number)
        if number is None or not (are_ranks or each.zones):
            continue
        member = by_number.setdefault(number, Member(number, each.process, each.thread))
        for name, zone in each.zones.items():
            member.calls[name] += zone.calls
            member.total_ns[name] += zone.total_ns
            member.self_ns[name] += zone.self_ns
            member.outermost_ns[name] += zone.outermost_ns
            member.samples.setdefault(name, SampledCalls(zone.samples, shift_ns))
            if not zone.is_leaf:
                member.with_children.add(name)
    return [by_number[number] for number in sorted(by_number)]
