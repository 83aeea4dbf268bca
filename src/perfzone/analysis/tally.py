"""Adds up replay's totals for the calls that share a row of a report."""

from __future__ import annotations

import collections
import functools
import itertools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from perfzone.analysis.counts import EventTally
from perfzone.analysis.model import Counter, Location, Node, PerItem
from perfzone.analysis.overhead import Overhead
from perfzone.analysis.ratios import Counted, pairs, ratio
from perfzone.analysis.tails import FEWEST_CALLS, slow_count
from perfzone.recording.events import Event
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_EVERY_CALL = ("calls", "errors", "cancelled", "unfinished", "broken", "self_ns")
_OUTERMOST_CALLS = ("total_ns", "active_ns", "yielded_ns", "stall_ns", "unseen")
_ON_GPU = Counter(None, "missing", "a GPU zone has no counters")

Wholes = tuple[int, int]  # the time in the outermost zones of the CPU, and of the GPU


@dataclass(frozen=True)
class Columns:
    events: tuple[str, ...]
    ratios: tuple[str, ...]


@functools.lru_cache(maxsize=16)
def ratio_slots(events: tuple[Event, ...]) -> dict[str, tuple[int, int]]:
    """The slots above and below the line, for each ratio of a process's own events."""
    own = {event.name: event for event in events if not event.of_others}
    found = pairs(Counted(name, event.full_name, event.group) for name, event in own.items())
    return {name: (own[above].slot, own[below].slot) for name, (above, below) in found.items()}


@dataclass
class Tally:
    gpu: bool = False
    sums: collections.Counter[str] = field(default_factory=collections.Counter)
    automatic: bool = True
    outermost_calls: int = 0
    durations_ns: int = 0  # of every call
    min_ns: int = 2**64
    max_ns: int = 0
    histogram: collections.Counter[int] = field(default_factory=collections.Counter)
    events: dict[str, EventTally] = field(default_factory=dict)
    ratios: dict[str, tuple[int, int]] = field(default_factory=dict)
    overhead_ns: int | None = 0
    items: float = 0
    item_calls: int = 0  # that had any
    item_ns: int = 0
    locations: set[Location] = field(default_factory=set)
    children: dict[tuple[str, bool], Tally] = field(default_factory=dict)

    def child(self, name: str, gpu: bool) -> Tally:
        if (name, gpu) not in self.children:
            self.children[name, gpu] = Tally(gpu)
        return self.children[name, gpu]

    def add(self, process: Process, node: RawNode, overhead: Overhead, *, recursive: bool) -> None:
        """The time and counts of `recursive` calls are already in those of an outer one."""
        for key in _EVERY_CALL if recursive else _EVERY_CALL + _OUTERMOST_CALLS:
            self.sums[key] += node[key]  # type: ignore[literal-required]
        self.durations_ns += node["total_ns"]
        self.min_ns = min(self.min_ns, node["min_ns"])
        self.max_ns = max(self.max_ns, node["max_ns"])
        self.histogram.update(node["histogram"])
        zone = process.zone(node["zone"])
        self.automatic &= zone.automatic
        if zone.file:
            self.locations.add(Location(zone.file, zone.line))
        if recursive:
            return
        self.outermost_calls += node["calls"]
        if self.overhead_ns is not None:
            self.overhead_ns = self.overhead_ns + overhead[None] if None in overhead else None
        for event in process.events:
            tally = self.events.setdefault(event.name, EventTally())
            tally.add(event, node)
            tally.overhead += overhead.get(event.slot, 0)
        for name, slots in ratio_slots(process.events).items():
            above, below = self.ratios.get(name, (0, 0))
            self.ratios[name] = (
                above + node["events"][slots[0]][0],
                below + node["events"][slots[1]][0],
            )

    def add_items(self, items: float, calls: int, total_ns: int) -> None:
        self.items += items
        self.item_calls += calls
        self.item_ns += total_ns

    def borrow(self, later: Tally) -> None:
        """Take from the same row of a later pass the events that this one did not count."""
        for name, tally in later.events.items():
            if tally.calls and not self.events.get(name, EventTally()).calls:
                self.events[name] = replace(
                    tally, cause=tally.cause or "that pass made fewer calls"
                )
        for name, sums in later.ratios.items():
            if not any(self.ratios.get(name, ())):
                self.ratios[name] = sums
        for key in self.children.keys() & later.children.keys():
            self.children[key].borrow(later.children[key])

    @property
    def held_ns(self) -> int:
        """Its total, less the time in which a generator had handed control back."""
        return self.sums["total_ns"] - self.sums["yielded_ns"]

    def covered_ns(self) -> int:
        """As held_ns, but the children of a call that never finished stand in for it."""
        if not self.sums["unfinished"]:
            return self.held_ns
        return max(self.held_ns, sum(child.covered_ns() for child in self.children.values()))

    def node(self, name: str, columns: Columns, wholes: Wholes, items_around: float | None) -> Node:
        sums, whole_ns = self.sums, wholes[self.gpu]
        timed = self.outermost_calls > 0
        followed = timed and not sums["unseen"] and not sums["broken"]
        tallies = {event: self.events.get(event, EventTally()) for event in columns.events}
        counters = {
            event: _ON_GPU
            if self.gpu
            else tally.counter(self.outermost_calls, self._why_uncounted())
            for event, tally in tallies.items()
        }
        # The children of a call that never finished are in no total of its.
        whole = timed and not sums["unfinished"]
        per_item = self._per_item(counters, items_around) if timed else None
        complete = per_item and self.item_calls in (0, self.outermost_calls)
        return Node(
            name=name,
            automatic=self.automatic,
            gpu=self.gpu,
            calls=sums["calls"],
            errors=sums["errors"],
            cancelled=sums["cancelled"],
            unfinished=sums["unfinished"],
            total_ns=sums["total_ns"] if timed else None,
            self_ns=sums["self_ns"] if sums["calls"] and not sums["broken"] else None,
            active_ns=sums["active_ns"] if followed else None,
            stall_ns=sums["stall_ns"] if followed else None,
            share=self.held_ns / whole_ns if timed and whole_ns else None,
            mean_ns=self.durations_ns / sums["calls"] if sums["calls"] else None,
            p50_ns=self._percentile(50),
            p99_ns=self._percentile(99),
            max_ns=self.max_ns if sums["calls"] else None,
            tail_ns=self._tail_ns(),
            per_item=per_item,
            counters=counters,
            ratios={name: ratio(*self.ratios.get(name, (0, 0))) for name in columns.ratios},
            overhead_ns=min(self.overhead_ns, sums["total_ns"])
            if whole and self.overhead_ns is not None
            else None,
            overhead={
                event: min(tally.overhead, value)
                for event, tally in tallies.items()
                if whole and tally.overhead and (value := counters[event].value) is not None
            },
            locations=tuple(sorted(self.locations)),
            children=self.child_nodes(
                columns, wholes, per_item.items if per_item and complete else None
            ),
        )

    def child_nodes(
        self, columns: Columns, wholes: Wholes, items: float | None = None
    ) -> tuple[Node, ...]:
        return tuple(
            child.node(name, columns, wholes, items) for (name, _), child in self.children.items()
        )

    def _per_item(self, counters: dict[str, Counter], items_around: float | None) -> PerItem | None:
        """A zone with no items of its own has those of the calls around it."""
        items, total_ns = (
            (self.items, self.item_ns) if self.item_calls else (items_around, self.sums["total_ns"])
        )
        if items is None:
            return None
        defined, all_had = items > 0 and total_ns > 0, self.item_calls in (0, self.outermost_calls)
        return PerItem(
            items,
            total_ns / items if defined else None,
            items / total_ns * 1e9 if defined else None,
            {
                event: counter.value / items
                if defined and all_had and counter.value is not None
                else None
                for event, counter in counters.items()
            },
        )

    def _tail_ns(self) -> int | None:
        if self.sums["calls"] < FEWEST_CALLS:
            return None
        left, median, total = slow_count(self.sums["calls"]), self._percentile(50) or 0, 0
        for middle in sorted(self.histogram, reverse=True):
            taken = min(self.histogram[middle], left)
            total, left = total + taken * max(min(middle, self.max_ns) - median, 0), left - taken
        # Recursive calls would count the same time again and again.
        return min(total, self.sums["total_ns"])

    def _percentile(self, percent: int) -> int | None:
        """The shortest duration that this share of the calls stayed within."""
        calls = self.sums["calls"]
        rank = -(-calls * percent // 100)
        if not calls:
            return None
        if rank in (1, calls):
            return self.max_ns if rank == calls else self.min_ns
        middles = sorted(self.histogram)
        ranks = itertools.accumulate(self.histogram[middle] for middle in middles)
        middle = next(middle for middle, last in zip(middles, ranks, strict=True) if last >= rank)
        return min(max(middle, self.min_ns), self.max_ns)

    def _why_uncounted(self) -> str:
        if self.sums["broken"]:
            return "some of their records are lost"
        if self.sums["unseen"]:
            return "they may have been suspended at times that perfzone could not see"
        return "their process or thread did not count it"
