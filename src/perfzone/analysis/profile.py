"""Merges the totals of every thread and process into one tree and one flat list."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import TYPE_CHECKING

from perfzone.analysis.coverage import describe_coverage, describe_retention
from perfzone.analysis.model import Node, ProcessFacts, Profile, ThreadProfile
from perfzone.analysis.tally import Tally
from perfzone.analysis.trouble import describe_trouble
from perfzone.recording.directory import END_OF_TIME
from perfzone.recording.process import Process
from perfzone.recording.summary import PERCENTILE_ERROR, TREE_LEVELS, Summary

if TYPE_CHECKING:
    from perfzone._replay import RawNode


class _Merger:
    def __init__(self) -> None:
        self.tree = Tally()
        self.flat = Tally()

    def add(
        self, process: Process, nodes: list[RawNode], below: list[list[int]], root: int
    ) -> None:
        """Walk one of replay's trees, without recursion: a path can be any length."""
        open_names: collections.Counter[str] = collections.Counter()
        stack: list[tuple[Iterator[int], Tally, str | None]] = [
            (iter(below[root]), self.tree, None)
        ]
        while stack:
            children, parent, opened = stack[-1]
            index = next(children, None)
            if index is None:
                stack.pop()
                open_names.subtract([opened] if opened else [])
                continue
            node = nodes[index]
            if not node["calls"] and not node["unfinished"]:  # all its calls are outside a view
                stack.append((iter(below[index]), parent, None))
                continue
            name = process.zone(node["zone"]).name
            self.flat.child(name).add(process, node, recursive=open_names[name] > 0)
            row = parent.child(name)
            row.add(process, node, recursive=node["repeats"])

            # Calls that never finished have no total for their inner calls to be part of.
            opened = name if node["calls"] else None
            open_names.update([opened] if opened else [])
            # Past the last level, everything stays a child of the row at that level.
            stack.append((iter(below[index]), row if len(stack) <= TREE_LEVELS else parent, opened))

    def nodes(self, events: tuple[str, ...]) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        whole_ns = sum(root.covered_ns() for root in self.tree.children.values())
        return self.tree.child_nodes(events, whole_ns), self.flat.child_nodes(events, whole_ns)


def build_profile(summary: Summary) -> Profile:
    processes = [process for process, _ in summary.processes]
    events = tuple(dict.fromkeys(event.name for process in processes for event in process.events))
    merged = _Merger()
    threads = []
    for process, nodes in summary.processes:
        below: list[list[int]] = [[] for _ in range(len(nodes) + 1)]
        for index, node in enumerate(nodes):
            below[node["parent"]].append(index)  # the roots go last
        for root in below[-1]:
            merged.add(process, nodes, below, root)
            if summary.by_thread:
                alone, thread = _Merger(), process.threads.get(nodes[root]["thread"])
                alone.add(process, nodes, below, root)
                tid, name = (thread.tid, thread.name) if thread else (None, "(other threads)")
                threads.append(
                    ThreadProfile(process.host, process.pid, tid, name, *alone.nodes(events))
                )

    zones, flat = merged.nodes(events)
    calls = sum(node.calls for node in flat)
    folds = [process.fold for process in processes if process.fold]
    is_view = summary.window != (0, END_OF_TIME)
    retained = calls if is_view else calls - sum(fold.calls - fold.kept_calls for fold in folds)
    return Profile(
        calls=calls,
        retained_calls=retained,
        zone_count=len(flat),
        thread_count=sum(len(process.threads) for process in processes)
        + sum(fold.forgotten_threads for fold in folds),
        duration_ns=_duration_ns(processes, summary.window),
        stall_ns=sum(root.sums["stall_ns"] for root in merged.tree.children.values()),
        percentile_error=PERCENTILE_ERROR,
        events=events,
        zones=zones,
        flat=flat,
        threads=tuple(threads) if summary.by_thread else None,
        processes=tuple(map(_facts, processes)),
        dropped=sum(process.dropped for process in processes),
        notes=(*describe_retention(calls, retained), *describe_coverage(processes)),
        warnings=(*summary.warnings, *describe_trouble(processes, summary.window)),
    )


def _duration_ns(processes: list[Process], window: tuple[int, int]) -> int:
    """From the first start to the last end, by the wall clock, which hosts share."""
    times = []
    for process in processes:
        start_ns, end_ns = max(process.start_ns, window[0]), min(process.end_ns, window[1])
        if start_ns <= end_ns:
            times += [ns - process.start_ns + process.start_wall_ns for ns in (start_ns, end_ns)]
    return max(times) - min(times) if times else 0


def _facts(process: Process) -> ProcessFacts:
    return ProcessFacts(
        host=process.host,
        pid=process.pid,
        command=process.command,
        state=process.state,
        clock=process.clock,
        start_ns=process.start_ns,
        start_wall_ns=process.start_wall_ns,
        sources={event.name: tuple(sorted(event.sources)) for event in process.events},
    )
