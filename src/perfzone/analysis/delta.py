"""What a running recording did recently: the difference between two readings of its totals.

`perfzone top` shows this. Subtracting one reading's totals and histograms from a later one's leaves
the totals of the calls that ended in between, and an ordinary report is built from those.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.wall_times import Span
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.profile import build_profile
from perfzone.recording.clocks import shifts_to_wall_clock, wall_origin_ns
from perfzone.recording.labels import process_label
from perfzone.recording.process import OpenCall, Process
from perfzone.recording.summary import Summary

if TYPE_CHECKING:
    from perfzone._replay import RawNode
    from perfzone.recording.stacks import State

# The fields of a RawNode that only grow, and so can be subtracted.
_CUMULATIVE_FIELDS = (
    *("calls", "errors", "cancelled", "unseen", "broken"),
    *("total_ns", "self_ns", "active_ns", "yielded_ns", "stall_ns"),
)
_NO_PARENT = -1
_NO_MINIMUM_NS = 2**63  # the minimum of no calls, which is above any real duration


@dataclass(frozen=True)
class Reading:
    """A recording's totals, and when they were read."""

    summary: Summary
    monotonic_ns: int
    wall_ns: int


class Owner(NamedTuple):
    """Whose stack samples tell where an open call is."""

    process: Process
    now_ns: int  # the time of the reading, on that process's clock
    tid: int | None  # None if the call is awaiting
    task: int = 0  # that of a call that is awaiting


@dataclass(frozen=True)
class OpenCalls:
    """The calls that one thread is in, or those of one zone that are awaiting."""

    process: str  # as `process_label` words it
    thread: str | None  # None for the calls that are awaiting
    zones: tuple[str, ...]  # outermost first
    calls: int
    age_ns: int  # of the innermost, or of the oldest that awaits
    timestamp_ns: int  # when that same call began, by the wall clock
    owner: Owner  # of that same call
    state: State | None = None  # what its newest stack sample saw


@dataclass(frozen=True)
class Delta:
    profile: Profile  # of the calls that ended in the span
    span_ns: int
    recorded_ns: int | None  # the part of it that was not paused, if all processes agree on that
    is_whole_run: bool
    all_calls: int  # since the recording began
    running_processes: int
    open_calls: list[OpenCalls]  # the oldest first

    def per_second(self, amount: int | None) -> float | None:
        if amount is None or not self.recorded_ns:
            return None
        return amount / self.recorded_ns * 1e9

    @staticmethod
    def per_call(node: Node, event: str) -> float | None:
        value = node.counters[event].value
        if value is None or not node.calls:
            return None
        return value / node.calls


def delta_since(now: Reading, before: Reading | None, host: str) -> Delta:
    """What happened between two readings that were taken on `host`.

    If there is no earlier reading, or no process is still running, this covers the whole run.
    With --since or --until, it covers their span.
    """
    processes = [process for process, _ in now.summary.processes]
    running = [process for process in processes if process.state == "running"]
    whole_run = build_profile(now.summary)
    if not running or whole_run.span:
        profile = whole_run
        from_ns = wall_origin_ns(processes, now.summary.window[0])
        span = whole_run.span or Span(from_ns, from_ns + whole_run.duration_ns)
    elif not before:
        profile = whole_run
        span = Span(min(process.start_wall_ns for process in processes), now.wall_ns)
    else:
        profile = build_profile(_subtract_summary(now.summary, before.summary))
        span = Span(now.wall_ns - (now.monotonic_ns - before.monotonic_ns), now.wall_ns)

    wall_shifts_ns = shifts_to_wall_clock(processes)
    open_calls: list[OpenCalls] = []
    for process in running:
        label = process_label(process, with_host=len({boot.host for boot in wall_shifts_ns}) > 1)
        now_ns = _time_on_own_clock_ns(process, now, host)
        open_calls += _open_calls(process, label, now_ns, wall_shifts_ns[process.boot])
    return Delta(
        profile=profile,
        span_ns=span.length_ns,
        recorded_ns=now.summary.pauses.recorded_ns(span),
        is_whole_run=profile is whole_run,
        all_calls=whole_run.calls,
        running_processes=len(running),
        open_calls=sorted(open_calls, key=lambda calls: -calls.age_ns),
    )


def _subtract_summary(summary: Summary, earlier: Summary) -> Summary:
    earlier_nodes = {process.file: nodes for process, nodes in earlier.processes}
    differences = [
        (process, _subtract_tree(nodes, earlier_nodes.get(process.file, [])))
        for process, nodes in summary.processes
    ]
    return replace(summary, processes=differences, later_passes=[], history=None)


def _subtract_tree(nodes: list[RawNode], earlier: list[RawNode]) -> list[RawNode]:
    """Subtract from each node the earlier one with the same path, if there is one."""
    earlier_by_key = {_path_key(node, node["parent"]): index for index, node in enumerate(earlier)}
    # A parent comes before its children, so its match has been found by the time they need it.
    matches: dict[int, int | None] = {_NO_PARENT: _NO_PARENT}
    differences = []
    for index, node in enumerate(nodes):
        match = earlier_by_key.get(_path_key(node, matches[node["parent"]]))
        matches[index] = match
        differences.append(node if match is None else _subtract_node(node, earlier[match]))
    return differences


def _path_key(node: RawNode, parent: int | None) -> tuple[int | None, int, bool]:
    """A node is identified by its parent, its zone and `spawned`, and a root by its thread."""
    is_root = node["parent"] < 0
    return parent, (node["thread"] if is_root else node["zone"]), node["spawned"]


def _subtract_node(node: RawNode, earlier: RawNode) -> RawNode:
    result = node.copy()
    for key in _CUMULATIVE_FIELDS:
        result[key] = max(node[key] - earlier[key], 0)  # type: ignore[literal-required]
    histogram = collections.Counter(node["histogram"]) - collections.Counter(earlier["histogram"])
    result["histogram"] = dict(histogram)
    result["calls"] = histogram.total()
    # Extremes cannot be subtracted, so they come from the buckets that still hold calls.
    result["min_ns"] = max(min(histogram, default=_NO_MINIMUM_NS), node["min_ns"])
    result["max_ns"] = min(max(histogram, default=0), node["max_ns"])
    result["events"] = [
        _subtract_event(new, old)
        for new, old in zip(node["events"], earlier["events"], strict=True)
    ]
    return result


def _subtract_event(new: tuple[int, int, int], old: tuple[int, int, int]) -> tuple[int, int, int]:
    total, missing_calls, nonzero_calls = new
    old_total, old_missing_calls, old_nonzero_calls = old
    return (
        max(total - old_total, 0),
        max(missing_calls - old_missing_calls, 0),
        max(nonzero_calls - old_nonzero_calls, 0),
    )


def _time_on_own_clock_ns(process: Process, now: Reading, host: str) -> int:
    """When the reading was taken, on the process's clock."""
    if process.host == host:
        now_ns = now.monotonic_ns
    else:  # another host's clock is known only through the wall clock
        now_ns = now.wall_ns - process.start_wall_ns + process.start_ns
    return max(now_ns, process.end_ns)


def _open_calls(
    process: Process, label: str, now_ns: int, wall_shift_ns: int
) -> Iterator[OpenCalls]:
    def times_of(call: OpenCall) -> tuple[int, int]:
        return now_ns - call.start_ns, call.start_ns + wall_shift_ns

    for thread in process.threads.values():
        if thread.open_calls and not thread.exited:
            zones = tuple(call.zone for call in thread.open_calls)
            innermost = thread.open_calls[-1]
            owner = Owner(process, now_ns, thread.tid)
            yield OpenCalls(label, thread.name, zones, 1, *times_of(innermost), owner)

    calls_by_zone = collections.defaultdict(list)
    for call in process.waiting_calls:
        calls_by_zone[call.zone].append(call)
    for zone, calls in calls_by_zone.items():
        oldest = min(calls, key=lambda call: call.start_ns)
        owner = Owner(process, now_ns, None, oldest.task)
        yield OpenCalls(label, None, (zone,), len(calls), *times_of(oldest), owner)
