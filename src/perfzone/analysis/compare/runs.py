"""One run, reduced to the figures that are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from perfzone._base import resource_names
from perfzone.analysis.event_names import spell_event
from perfzone.analysis.machine_notes import cpu_limits
from perfzone.analysis.model import Counter, Node, Profile
from perfzone.analysis.profile import build_profile
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.names import ZoneKey, key_of
from perfzone.recording.summary import Summary

# Any metric but these is an event, as `metric_of` spells it.
TIME = "time"
TIMES = (TIME, "mean", "p50", "p99")
CALLS = "calls"
OWN_METRICS = (*TIMES, CALLS)

# Two of the times have a twin that leaves out waiting for a CPU.
WITHOUT_CPU_WAITS = {TIME: "time without waits", "mean": "mean without waits"}

SIMULATED = "simulated-instructions"

Path = tuple[ZoneKey, ...]  # nested zones, inside the one being compared

# These count what the program did, whatever the machine did. So do all of a simulator's events.
ALLOCATION_EVENTS = (resource_names.ALLOCATED_BYTES, resource_names.ALLOCATIONS)
_REPEATABLE_EVENTS = (
    *ALLOCATION_EVENTS,
    *(resource_names.READ_BYTES, resource_names.WRITTEN_BYTES),
    *(resource_names.READ_SYSCALLS, resource_names.WRITE_SYSCALLS),
)

_SAME_SOURCE = {"register": "perf read"}  # These are two ways to read one counter.


def metric_of(event: str) -> str:
    return spell_event(event, OWN_METRICS)


def is_simulated(full_name: str) -> bool:
    return full_name.startswith("simulated-")


def may_repeat(full_name: str) -> bool:
    """Whether an event has the same count in every run of a program that does the same work."""
    return full_name in _REPEATABLE_EVENTS or is_simulated(full_name)


def _counter_of(node: Node, metric: str) -> Counter | None:
    return next(
        (count for event, count in node.counters.items() if metric_of(event) == metric), None
    )


@dataclass(frozen=True)
class Run:
    name: str
    profile: Profile
    zones: dict[ZoneKey, Node]
    properties: frozenset[tuple[str, str]]  # the keys and values that any of its processes noted
    # For each event's metric: what was counted and how, as in "cycles by perf read".
    sources: dict[str, frozenset[str]]
    defect: str | None  # why all its totals are too small
    cpu_limit: str | None = None  # in words, if it is known
    other_cpu_ns: int | None = None  # what its command used outside the threads that have zones

    @staticmethod
    def of(name: str, summary: Summary) -> Run:
        profile = build_profile(summary)
        properties: set[tuple[str, str]] = set()
        for process, _ in summary.processes:
            properties.update(process.notes)
        return Run(
            name=name,
            profile=profile,
            zones={key_of(node): node for node in profile.flat},
            properties=frozenset(properties),
            sources={
                metric_of(event): _sources_of(event, profile, properties)
                for event in profile.event_names
            },
            defect=_defect(summary),
            cpu_limit=cpu_limits(summary),
        )

    def value(self, zone: ZoneKey, metric: str) -> float | str:
        """The zone's figure, or else words that say why there is none."""
        node = self.zones.get(zone)
        if not node:
            return "it was not recorded"
        if self.defect:
            return self.defect
        if node.unfinished:
            return "some calls did not finish"
        return _value_of(node, metric)

    def waiting_share(self, zone: ZoneKey) -> float:
        """The share of the zone's time in which it is known to have waited for a CPU."""
        node = self.zones[zone]
        return node.preempted_ns / node.total_ns if node.total_ns else 0

    def inside(self, zone: ZoneKey, metric: str) -> dict[Path, float]:
        """The figure of each path under that zone's outermost calls, in their own tasks."""
        sums: dict[Path, float] = {}

        def find_zone(nodes: Sequence[Node]) -> None:
            for node in nodes:
                if key_of(node) == zone:
                    add(node.children, ())
                else:
                    find_zone(node.children)

        def add(nodes: Sequence[Node], parent: Path) -> None:
            for node in nodes:
                if node.spawned:
                    find_zone([node])
                    continue
                if key_of(node) == zone:  # A recursive call adds nothing to the path.
                    add(node.children, parent)
                    continue
                value = _value_of(node, metric)
                if not isinstance(value, str):
                    path = (*parent, key_of(node))
                    sums[path] = sums.get(path, 0) + value
                    add(node.children, path)

        find_zone(self.profile.zones)
        return sums


def _value_of(node: Node, metric: str) -> float | str:
    """The node's figure, or else words that say why there is none."""
    if metric == CALLS:
        return node.calls
    if metric in WITHOUT_CPU_WAITS.values():
        if not node.total_ns or node.mean_ns is None:
            return "no call finished"
        total_ns = node.total_ns - node.preempted_ns
        is_total = metric == WITHOUT_CPU_WAITS[TIME]
        return total_ns if is_total else node.mean_ns * total_ns / node.total_ns
    if metric in TIMES:
        times = {TIME: node.total_ns, "mean": node.mean_ns, "p50": node.p50_ns, "p99": node.p99_ns}
        ns = times[metric]
        return "no call finished" if ns is None else ns
    counter = _counter_of(node, metric)
    if not counter:
        return f"{metric} was not counted"
    if counter.status != "exact" or counter.value is None:
        return f"{metric} is {counter.status}: {counter.reason}"
    return counter.value


def _sources_of(event: str, profile: Profile, properties: set[tuple[str, str]]) -> frozenset[str]:
    full_name = profile.event_names[event]
    allocators = sorted(text for key, text in properties if key == "allocators")
    which = f" ({'; '.join(allocators)})" if allocators and full_name in ALLOCATION_EVENTS else ""
    ways = set()
    for process in profile.processes:
        for source in process.sources.get(event, ()):
            ways.add(f"{full_name} by {_SAME_SOURCE.get(source, source)}{which}")
    return frozenset(ways)


def _defect(summary: Summary) -> str | None:
    processes = [process for process, _ in summary.processes]
    if any(process.state == "running" for process in processes):
        return "it is still being recorded"
    passes = (summary, *summary.later_passes)
    return why_incomplete(processes, [warning for each in passes for warning in each.warnings])
