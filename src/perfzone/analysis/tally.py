"""Adds up replay's totals for the calls that share a row of a report."""

from __future__ import annotations

import collections
import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perfzone.analysis.model import Counter, Location, Node
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_EVERY_CALL = ("calls", "errors", "cancelled", "unfinished", "broken", "self_ns")
_OUTERMOST_CALLS = ("total_ns", "active_ns", "yielded_ns", "stall_ns", "unseen")


def _counter() -> collections.Counter[str]:
    return collections.Counter()


@dataclass
class Tally:
    sums: collections.Counter[str] = field(default_factory=_counter)
    automatic: bool = True
    outermost_calls: int = 0
    min_ns: int = 2**64
    max_ns: int = 0
    histogram: collections.Counter[int] = field(default_factory=collections.Counter)
    event_sums: collections.Counter[str] = field(default_factory=_counter)
    event_calls: collections.Counter[str] = field(default_factory=_counter)
    troubles: dict[str, str] = field(default_factory=dict)
    locations: set[Location] = field(default_factory=set)
    children: dict[str, Tally] = field(default_factory=dict)

    def child(self, name: str) -> Tally:
        if name not in self.children:
            self.children[name] = Tally()
        return self.children[name]

    def add(self, process: Process, node: RawNode, *, recursive: bool) -> None:
        """The time and counts of `recursive` calls are already in those of an outer one."""
        for key in _EVERY_CALL if recursive else _EVERY_CALL + _OUTERMOST_CALLS:
            self.sums[key] += node[key]  # type: ignore[literal-required]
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
        for event, (total, left_out) in zip(process.events, node["events"], strict=True):
            self.event_sums[event.name] += total
            self.event_calls[event.name] += node["calls"] - left_out
            if left_out > node["unseen"] + node["broken"] and event.trouble:
                self.troubles[event.name] = event.trouble

    @property
    def held_ns(self) -> int:
        """Its total, less the time in which a generator had handed control back."""
        return self.sums["total_ns"] - self.sums["yielded_ns"]

    def covered_ns(self) -> int:
        """As held_ns, but the children of a call that never finished stand in for it."""
        if not self.sums["unfinished"]:
            return self.held_ns
        return max(self.held_ns, sum(child.covered_ns() for child in self.children.values()))

    def node(self, name: str, events: tuple[str, ...], whole_ns: int) -> Node:
        sums = self.sums
        timed = self.outermost_calls > 0
        followed = timed and not sums["unseen"] and not sums["broken"]
        return Node(
            name=name,
            automatic=self.automatic,
            calls=sums["calls"],
            errors=sums["errors"],
            cancelled=sums["cancelled"],
            unfinished=sums["unfinished"],
            total_ns=sums["total_ns"] if timed else None,
            self_ns=sums["self_ns"] if sums["calls"] and not sums["broken"] else None,
            active_ns=sums["active_ns"] if followed else None,
            stall_ns=sums["stall_ns"] if followed else None,
            share=self.held_ns / whole_ns if timed and whole_ns else None,
            p50_ns=self._percentile(50),
            p99_ns=self._percentile(99),
            max_ns=self.max_ns if sums["calls"] else None,
            counters={event: self._counter(event) for event in events},
            locations=tuple(sorted(self.locations)),
            children=self.child_nodes(events, whole_ns),
        )

    def child_nodes(self, events: tuple[str, ...], whole_ns: int) -> tuple[Node, ...]:
        return tuple(child.node(name, events, whole_ns) for name, child in self.children.items())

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

    def _counter(self, event: str) -> Counter:
        calls, counted = self.outermost_calls, self.event_calls[event]
        if not calls:
            return Counter(None, "missing", "no call finished")
        if counted == calls:
            return Counter(self.event_sums[event], "exact", None)
        reason = self.troubles.get(event) or self._why_uncounted()
        if not counted:
            return Counter(None, "missing", reason)
        return Counter(
            self.event_sums[event] * calls // counted,
            "estimated",
            f"scaled up from {counted:,} of {calls:,} calls; for the rest, {reason}",
        )

    def _why_uncounted(self) -> str:
        if self.sums["broken"]:
            return "some of their records are lost"
        if self.sums["unseen"]:
            return "they may have been suspended at times that perfzone could not see"
        return "their process or thread did not count it"
