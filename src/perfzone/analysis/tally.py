"""Adds up replay's totals for the calls that share a row of a report.

Replay gives one node of totals for each path of zones in each process. A Tally sums the nodes that
make one row, and then works out that row's figures as a `model.Node`.
"""

from __future__ import annotations

import collections
import functools
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from perfzone.analysis.durations import Durations
from perfzone.analysis.event_tally import EventTally
from perfzone.analysis.model import Counter, Location, Node, PerItem
from perfzone.analysis.overhead import Overhead
from perfzone.analysis.ratios import CountedEvent, Ratio, Sums, find_ratios
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL, slow_count
from perfzone.recording.events import Event
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

# The fields of a RawNode that are summed. "broken" counts the calls that lost some of their
# records, and "unseen" those that may have been suspended with no record of it.
_SUMMED_FOR_EVERY_CALL = ("calls", "errors", "cancelled", "unfinished", "broken", "self_ns")
_SUMMED_FOR_OUTERMOST = (
    *_SUMMED_FOR_EVERY_CALL,
    *("total_ns", "active_ns", "yielded_ns", "stall_ns", "unseen"),
)
_GPU_COUNTER = Counter(None, "missing", "a GPU zone has no counters")


class RootTimes(NamedTuple):
    """The time spent in outermost zones. A row's share is a fraction of one of these."""

    cpu_ns: int
    gpu_ns: int


@dataclass(frozen=True)
class Columns:
    """The events and ratios that every row of a report has."""

    events: tuple[str, ...]
    ratios: tuple[str, ...]


@functools.lru_cache(maxsize=16)
def ratio_slots(events: tuple[Event, ...]) -> dict[str, Ratio]:
    """Each ratio, in terms of its events' slots. Other threads' counts give no ratio."""
    own = (event for event in events if not event.of_others)
    return find_ratios(CountedEvent(event.slot, event.full_name, event.group) for event in own)


def _ratio_sums(ratio: Ratio, node: RawNode) -> Sums:
    totals = {slot: node["events"][slot][0] for slot in ratio.events}
    calls_left_out = max((node["events"][slot][1] for slot in ratio.events), default=0)
    return ratio.sums(totals, node["calls"] - calls_left_out)


@dataclass
class Tally:
    """The running sums of one row. An outermost call is one that is not inside its own zone."""

    gpu: bool = False
    spawned: bool = False
    sums: collections.Counter[str] = field(default_factory=collections.Counter)
    automatic: bool = True
    outermost_calls: int = 0
    durations_ns: int = 0  # of every call, recursive ones too
    min_ns: int = 2**64
    max_ns: int = 0
    # The number of calls in each bucket of durations, by the bucket's midpoint.
    histogram: collections.Counter[int] = field(default_factory=collections.Counter)
    events: dict[str, EventTally] = field(default_factory=dict)
    ratios: dict[str, Sums] = field(default_factory=dict)
    overhead_ns: int | None = 0  # None once it includes a process that measured no cost
    # For --per: the sum of that tag, and the number and total time of the calls that had it.
    items: float = 0
    item_calls: int = 0
    item_ns: int = 0
    locations: set[Location] = field(default_factory=set)
    # By name, `gpu` and `spawned`.
    children: dict[tuple[str, bool, bool], Tally] = field(default_factory=dict)

    def child(self, name: str, gpu: bool, spawned: bool = False) -> Tally:
        """The row of that zone below this one, which is created if it is new."""
        if (name, gpu, spawned) not in self.children:
            self.children[name, gpu, spawned] = Tally(gpu, spawned)
        return self.children[name, gpu, spawned]

    def add(self, process: Process, node: RawNode, overhead: Overhead, *, recursive: bool) -> None:
        """Add a node. If it is `recursive`, an outer call already holds its time and counts."""
        for key in _SUMMED_FOR_EVERY_CALL if recursive else _SUMMED_FOR_OUTERMOST:
            self.sums[key] += node[key]  # type: ignore[literal-required]
        self.durations_ns += node["total_ns"]
        self.min_ns = min(self.min_ns, node["min_ns"])
        self.max_ns = max(self.max_ns, node["max_ns"])
        self.histogram.update(node["histogram"])
        zone = process.zone(node["zone"])
        if not zone.automatic:
            self.automatic = False
        if zone.file:
            self.locations.add(Location(zone.file, zone.line))
        if recursive:
            return

        self.outermost_calls += node["calls"]
        if process.preempted_slot:
            preempted_ns, _, _ = node["events"][process.preempted_slot]
            self.sums["preempted_ns"] += preempted_ns
        if self.overhead_ns is not None and None in overhead:
            self.overhead_ns += overhead[None]
        else:
            self.overhead_ns = None
        for event in process.events:
            tally = self.events.setdefault(event.name, EventTally())
            tally.add(event, node)
            tally.overhead += overhead.get(event.slot, 0)
        for name, ratio in ratio_slots(process.events).items():
            self.ratios[name] = self.ratios.get(name, Sums()).plus(_ratio_sums(ratio, node))

    def add_items(self, items: float, calls: int, total_ns: int) -> None:
        self.items += items
        self.item_calls += calls
        self.item_ns += total_ns

    def merge_pass(self, later: Tally) -> None:
        """Take from the same row of a later pass the events that this one did not count."""
        for name, tally in later.events.items():
            is_counted_here = name in self.events and self.events[name].calls
            if tally.calls and not is_counted_here:
                cause = tally.cause or "that pass made fewer calls"
                self.events[name] = replace(tally, cause=cause)
        for name, sums in later.ratios.items():
            if not self.ratios.get(name, Sums()).denominator:
                self.ratios[name] = sums
        for key in self.children.keys() & later.children.keys():
            self.children[key].merge_pass(later.children[key])

    @property
    def held_ns(self) -> int:
        """Its total, less the time in which a generator had handed control back."""
        return self.sums["total_ns"] - self.sums["yielded_ns"]

    def covered_ns(self) -> int:
        """As held_ns, but the children of a call that never finished stand in for it.

        Spawned children can be many at a time, so they are the last resort.
        """
        if not self.sums["unfinished"]:
            return self.held_ns
        children = self.children.values()
        own_ns = sum(child.covered_ns() for child in children if not child.spawned)
        spawned_ns = sum(child.covered_ns() for child in children if child.spawned)
        return max(self.held_ns, own_ns) or spawned_ns

    def child_nodes(
        self, columns: Columns, root_times: RootTimes, inherited_items: float | None = None
    ) -> tuple[Node, ...]:
        """The finished rows below this one."""
        return tuple(
            child._to_node(name, columns, root_times, inherited_items)
            for (name, _, _), child in self.children.items()
        )

    def _to_node(
        self, name: str, columns: Columns, root_times: RootTimes, inherited_items: float | None
    ) -> Node:
        sums = self.sums
        calls = sums["calls"]
        root_ns = root_times.gpu_ns if self.gpu else root_times.cpu_ns
        has_total = self.outermost_calls > 0
        has_active_time = has_total and not sums["unseen"] and not sums["broken"]
        # A generator whose earlier steps were lost has yielded for an unknown time.
        has_held_time = has_total and not (sums["broken"] and sums["yielded_ns"])
        # The overhead includes that of the children of a call that never finished, but the total
        # does not, so the two could not be compared.
        has_overhead = has_total and not sums["unfinished"]
        counters = {event: self._counter(event) for event in columns.events}
        ratios = {name: self.ratios.get(name, Sums()).outcome() for name in columns.ratios}
        per_item = self._per_item(counters, inherited_items) if has_total else None
        items_for_children = per_item.items if per_item and self._items_cover_all_calls else None
        return Node(
            name=name,
            automatic=self.automatic,
            gpu=self.gpu,
            spawned=self.spawned,
            calls=calls,
            errors=sums["errors"],
            cancelled=sums["cancelled"],
            unfinished=sums["unfinished"],
            total_ns=sums["total_ns"] if has_total else None,
            self_ns=sums["self_ns"] if calls and not sums["broken"] else None,
            active_ns=sums["active_ns"] if has_active_time else None,
            stall_ns=sums["stall_ns"] if has_active_time else None,
            preempted_ns=min(sums["preempted_ns"], sums["total_ns"]),
            share=self.held_ns / root_ns if has_held_time and root_ns else None,
            mean_ns=self.durations_ns / calls if calls else None,
            p50_ns=self._percentile_ns(50),
            p99_ns=self._percentile_ns(99),
            max_ns=self.max_ns if calls else None,
            tail_ns=self._tail_ns(),
            per_item=per_item,
            counters=counters,
            ratios={name: outcome.value for name, outcome in ratios.items()},
            ratio_reasons={name: each.reason for name, each in ratios.items() if each.reason},
            overhead_ns=self._time_overhead_ns() if has_overhead else None,
            overhead=self._event_overheads(counters) if has_overhead else {},
            locations=tuple(sorted(self.locations)),
            children=self.child_nodes(columns, root_times, items_for_children),
            durations=self._durations,
        )

    def _counter(self, event: str) -> Counter:
        if self.gpu:
            return _GPU_COUNTER
        tally = self.events.get(event) or EventTally()
        return tally.counter(self.outermost_calls, self._why_uncounted())

    def _why_uncounted(self) -> str:
        if self.sums["broken"]:
            return "some of their records are lost"
        if self.sums["unseen"]:
            return "they may have been suspended at times that perfzone could not see"
        return "their process or thread did not count it"

    def _time_overhead_ns(self) -> int | None:
        """The estimated overhead, capped at the time that was measured."""
        if self.overhead_ns is None:
            return None
        return min(self.overhead_ns, self.sums["total_ns"])

    def _event_overheads(self, counters: dict[str, Counter]) -> dict[str, int]:
        """The estimated overhead of each event that has one, capped at the event's count."""
        overheads = {}
        for event, counter in counters.items():
            tally = self.events.get(event)
            if tally and tally.overhead and counter.value is not None:
                overheads[event] = min(tally.overhead, counter.value)
        return overheads

    @property
    def _items_cover_all_calls(self) -> bool:
        """Whether every call had items of its own, or none had and so all inherit them."""
        return self.item_calls in (0, self.outermost_calls)

    def _per_item(
        self, counters: dict[str, Counter], inherited_items: float | None
    ) -> PerItem | None:
        """The costs for --per. A zone with no items of its own has those of the calls around it."""
        if self.item_calls:
            items = self.items
            total_ns = self.item_ns
        elif inherited_items is not None:
            items = inherited_items
            total_ns = self.sums["total_ns"]
        else:
            return None

        counts_per_item: dict[str, float | None] = dict.fromkeys(counters)
        is_defined = items > 0 and total_ns > 0
        if not is_defined:
            return PerItem(items, None, None, counts_per_item)
        # A counter covers all the calls, so it can be divided only by items that do so too.
        if self._items_cover_all_calls:
            for event, counter in counters.items():
                if counter.value is not None:
                    counts_per_item[event] = counter.value / items
        return PerItem(items, total_ns / items, items / total_ns * 1e9, counts_per_item)

    def _tail_ns(self) -> int | None:
        """How much time the slowest calls took beyond the median, going by the histogram."""
        if self.sums["calls"] < MIN_CALLS_FOR_TAIL:
            return None
        median_ns = self._percentile_ns(50) or 0
        calls_left = slow_count(self.sums["calls"])
        excess_ns = 0
        for midpoint_ns in sorted(self.histogram, reverse=True):
            calls = min(self.histogram[midpoint_ns], calls_left)
            excess_ns += calls * max(min(midpoint_ns, self.max_ns) - median_ns, 0)
            calls_left -= calls
        # Recursive calls would count the same time again and again.
        return min(excess_ns, self.sums["total_ns"])

    @property
    def _durations(self) -> Durations:
        return Durations(self.durations_ns, self.min_ns, self.max_ns, self.histogram)

    def _percentile_ns(self, percent: int) -> int | None:
        return self._durations.percentile_ns(percent)
