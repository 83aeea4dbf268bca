"""What a running recording has done lately: the difference between two readings of its totals."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from perfzone.analysis.model import Node, Profile
from perfzone.analysis.profile import build_profile
from perfzone.recording.process import Process
from perfzone.recording.summary import Summary

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_SUMS = (
    *("calls", "errors", "cancelled", "unseen", "broken"),
    *("total_ns", "self_ns", "active_ns", "yielded_ns", "stall_ns"),
)


@dataclass(frozen=True)
class Reading:
    summary: Summary
    at_ns: int
    wall_ns: int


@dataclass(frozen=True)
class Open:
    """The calls that one thread is in, or those of one zone that are awaiting."""

    pid: int
    thread: str | None
    zones: tuple[str, ...]  # outermost first
    calls: int
    age_ns: int  # of the innermost, or of the oldest that awaits


@dataclass(frozen=True)
class Lately:
    profile: Profile  # of the calls that ended in the span
    span_ns: int
    is_whole: bool  # the span is the whole run
    all_calls: int
    running: int  # processes
    open: list[Open]  # the oldest first

    def a_second(self, amount: int | None) -> float | None:
        return amount / self.span_ns * 1e9 if amount is not None and self.span_ns else None

    @staticmethod
    def for_each_call(node: Node, event: str) -> float | None:
        value = node.counters[event].value
        return value / node.calls if value is not None and node.calls else None


def lately(now: Reading, before: Reading | None, host: str) -> Lately:
    """With nothing before, or nothing still running, it covers the whole run."""
    running = [process for process, _ in now.summary.processes if process.state == "running"]
    whole = build_profile(now.summary)
    if before and running:
        earlier = {process.file: nodes for process, nodes in before.summary.processes}
        since = [
            (process, _less(nodes, earlier.get(process.file, [])))
            for process, nodes in now.summary.processes
        ]
        profile = build_profile(replace(now.summary, processes=since, later_passes=[]))
        span_ns = now.at_ns - before.at_ns
    else:
        began_ns = min((process.start_wall_ns for process, _ in now.summary.processes), default=0)
        profile, span_ns = whole, now.wall_ns - began_ns if running else whole.duration_ns
    calls = (call for process in running for call in _open_calls(process, now, host))
    oldest_first = sorted(calls, key=lambda call: -call.age_ns)
    return Lately(profile, span_ns, profile is whole, whole.calls, len(running), oldest_first)


def _less(nodes: list[RawNode], earlier: list[RawNode]) -> list[RawNode]:
    """A parent comes before its children, and nodes match by their paths."""
    places = {_key(node, node["parent"]): at for at, node in enumerate(earlier)}
    matches: dict[int, int | None] = {-1: -1}
    for at, node in enumerate(nodes):
        matches[at] = places.get(_key(node, matches[node["parent"]]))
    return [
        node if (match := matches[at]) is None else _difference(node, earlier[match])
        for at, node in enumerate(nodes)
    ]


def _key(node: RawNode, parent: int | None) -> tuple[int | None, int]:
    return parent, node["thread"] if node["parent"] < 0 else node["zone"]


def _difference(node: RawNode, earlier: RawNode) -> RawNode:
    left = node.copy()
    for key in _SUMS:
        left[key] = max(node[key] - earlier[key], 0)  # type: ignore[literal-required]
    histogram = collections.Counter(node["histogram"]) - collections.Counter(earlier["histogram"])
    left["histogram"], left["calls"] = dict(histogram), histogram.total()
    left["min_ns"] = max(min(histogram, default=2**63), node["min_ns"])
    left["max_ns"] = min(max(histogram, default=0), node["max_ns"])
    left["events"] = [
        (max(new[0] - old[0], 0), max(new[1] - old[1], 0), max(new[2] - old[2], 0))
        for new, old in zip(node["events"], earlier["events"], strict=True)
    ]
    return left


def _open_calls(process: Process, now: Reading, host: str) -> Iterator[Open]:
    """Another host's clock is known only through the wall clock."""
    by_wall_ns = now.wall_ns - process.start_wall_ns + process.start_ns
    now_ns = max(now.at_ns if process.host == host else by_wall_ns, process.end_ns)
    for thread in process.threads.values():
        if (calls := thread.open_calls) and not thread.exited:
            zones = tuple(call.zone for call in calls)
            yield Open(process.pid, thread.name, zones, 1, now_ns - calls[-1].start_ns)
    starts = collections.defaultdict(list)
    for call in process.waiting_calls:
        starts[call.zone].append(call.start_ns)
    for zone, each in starts.items():
        yield Open(process.pid, None, (zone,), len(each), now_ns - min(each))
