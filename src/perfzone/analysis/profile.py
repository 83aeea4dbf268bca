"""Merges the totals of every thread and process into one tree and one flat list."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from perfzone.analysis.coverage import describe_coverage, describe_passes, describe_retention
from perfzone.analysis.model import (
    GroupProfile,
    Node,
    ProcessFacts,
    Profile,
    QueueProfile,
    ThreadProfile,
)
from perfzone.analysis.naming import spelling
from perfzone.analysis.overhead import estimate_overheads
from perfzone.analysis.tally import Columns, Tally, ratio_slots
from perfzone.analysis.warnings import describe_missing_ranks, describe_other_work, describe_trouble
from perfzone.recording.directory import END_OF_TIME
from perfzone.recording.process import GpuLosses, Process
from perfzone.recording.summary import PERCENTILE_ERROR, TREE_LEVELS, Summary

if TYPE_CHECKING:
    from perfzone._replay import RawItems, RawNode
    from perfzone.recording.focus import Focus


class _Forest:
    """One process's nodes, which make a tree for each thread or one for all."""

    def __init__(
        self, process: Process, nodes: list[RawNode], items: Sequence[RawItems | None] = ()
    ) -> None:
        self.process, self.nodes, self.items = process, nodes, dict(enumerate(items))
        self.overheads = estimate_overheads(process, nodes)
        self.below: list[list[int]] = [[] for _ in range(len(nodes) + 1)]
        for index, node in enumerate(nodes):
            self.below[node["parent"]].append(index)
        self.roots = self.below[-1]


class _Merger:
    def __init__(self) -> None:
        self.tree = Tally()
        self.flat = Tally()

    def add(self, forest: _Forest, root: int) -> None:
        """Walk one of replay's trees, without recursion: a path can be any length."""
        process, nodes, below = forest.process, forest.nodes, forest.below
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
            name, gpu = process.zone(node["zone"]).name, process.zone(node["zone"]).gpu
            overhead = forest.overheads[index]
            self.flat.child(name, gpu).add(process, node, overhead, recursive=open_names[name] > 0)
            row = parent.child(name, gpu)
            row.add(process, node, overhead, recursive=node["repeats"])

            if items := forest.items.get(index):
                for tally, recursive in (
                    (self.flat.child(name, gpu), open_names[name]),
                    (row, node["repeats"]),
                ):
                    if not recursive:
                        tally.add_items(*items)

            # Calls that never finished have no total for their inner calls to be part of.
            opened = name if node["calls"] else None
            open_names.update([opened] if opened else [])
            # Past the last level, everything stays a child of the row at that level.
            stack.append((iter(below[index]), row if len(stack) <= TREE_LEVELS else parent, opened))

    def borrow(self, later: _Merger) -> None:
        self.tree.borrow(later.tree)
        self.flat.borrow(later.flat)

    def nodes(self, columns: Columns) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        cpu_ns, gpu_ns = (
            sum(root.covered_ns() for root in self.tree.children.values() if root.gpu == gpu)
            for gpu in (False, True)
        )
        wholes = cpu_ns, gpu_ns
        return self.tree.child_nodes(columns, wholes), self.flat.child_nodes(columns, wholes)


class _Pass:
    def __init__(self, summary: Summary) -> None:
        self.merged = _Merger()
        self.threads: list[tuple[Process, int | None, str, _Merger]] = []
        self.queues: dict[str, _Merger] = collections.defaultdict(_Merger)
        for forest in itertools.starmap(_Forest, summary.processes):
            for root in forest.roots:
                self.merged.add(forest, root)
                if queue := forest.process.queue_name(forest.nodes[root]["thread"]):
                    self.queues[queue].add(forest, root)
                elif summary.by_thread:
                    alone, thread = (
                        _Merger(),
                        forest.process.threads.get(forest.nodes[root]["thread"]),
                    )
                    alone.add(forest, root)
                    tid, name = (thread.tid, thread.name) if thread else (None, "(other threads)")
                    self.threads.append((forest.process, tid, name, alone))

    def borrow(self, later: _Pass) -> None:
        """A thread's counterpart is the one of the same name, if no other has that."""
        self.merged.borrow(later.merged)
        names = collections.Counter(name for _, _, name, _ in self.threads + later.threads)
        theirs = {name: alone for _, _, name, alone in later.threads}
        for _, _, name, alone in self.threads:
            if names[name] == 2 and name in theirs:
                alone.borrow(theirs[name])


def build_profile(summary: Summary) -> Profile:
    processes = [process for process, _ in summary.processes]
    event_names = {event.name: event.full_name for process in processes for event in process.events}
    ratios = dict.fromkeys(name for process in processes for name in ratio_slots(process.events))
    columns = Columns(tuple(event_names), tuple(ratios))
    first = _Pass(summary)
    for later in summary.later_passes:
        first.borrow(_Pass(later))
    merged = first.merged
    threads = (
        ThreadProfile(process.host, process.pid, tid, name, *alone.nodes(columns))
        for process, tid, name, alone in first.threads
    )

    zones, flat = merged.nodes(columns)
    calls = sum(node.calls for node in flat)
    snapshots = [process.snapshot for process in processes if process.snapshot]
    is_view = summary.window != (0, END_OF_TIME)
    retained = (
        calls
        if is_view
        else calls - sum(snapshot.calls - snapshot.kept_calls for snapshot in snapshots)
    )
    return Profile(
        calls=calls,
        retained_calls=retained,
        zone_count=len(flat),
        thread_count=sum(len(process.threads) for process in processes)
        + sum(snapshot.forgotten_threads for snapshot in snapshots),
        duration_ns=_duration_ns(processes, summary.window),
        stall_ns=sum(root.sums["stall_ns"] for root in merged.tree.children.values()),
        percentile_error=PERCENTILE_ERROR,
        events=columns.events,
        event_names=event_names,
        ratios=columns.ratios,
        passes=1 + len(summary.later_passes),
        zones=zones,
        flat=flat,
        threads=tuple(threads) if summary.by_thread else None,
        queues=tuple(
            QueueProfile(name, _start_error_ns(processes, name), *alone.nodes(columns))
            for name, alone in first.queues.items()
        ),
        frames=sum(max(process.frames - 1, 0) for process in processes),
        processes=tuple(map(_facts, processes)),
        dropped=sum(process.dropped for process in processes),
        gpu_lost=GpuLosses.total(process.gpu_losses for process in processes),
        notes=(
            *describe_retention(calls, retained),
            *describe_coverage(processes),
            *describe_passes(1 + len(summary.later_passes)),
        ),
        warnings=tuple(dict.fromkeys(_warnings(summary))),
        costliest_tail=_costliest_tail(flat),
    )


def _costliest_tail(flat: Sequence[Node]) -> str | None:
    tails = [node for node in flat if node.tail_ns and not node.automatic]
    return spelling(max(tails, key=lambda node: node.tail_ns or 0), flat) if tails else None


def _start_error_ns(processes: Sequence[Process], name: str) -> int | None:
    lanes = [queue for process in processes for queue in process.queues.values()]
    errors = [lane.error_ns for lane in lanes if lane.name == name]
    return None if None in errors else max(filter(None, errors), default=0)


def regroup(
    whole: Profile, focuses: Sequence[Focus], values: Sequence[str] | None, per: str | None
) -> Profile:
    """The profile of the calls in those trees. `values` name the trees, if they are to be shown."""
    columns, merged = Columns(whole.events, whole.ratios), _Merger()
    groups: dict[int, _Merger] = collections.defaultdict(_Merger)
    for focus in focuses:
        forest = _Forest(focus.process, focus.nodes, focus.items)
        for root in forest.roots:
            merged.add(forest, root)
            groups[focus.nodes[root]["thread"]].add(forest, root)
    zones, flat = merged.nodes(columns)
    calls = sum(node.calls for node in flat)
    shown = (
        GroupProfile(values[tree], *groups[tree].nodes(columns))
        for tree in sorted(groups)
        if values
    )
    return replace(
        whole,
        calls=calls,
        retained_calls=calls,
        zone_count=len(flat),
        stall_ns=sum(root.sums["stall_ns"] for root in merged.tree.children.values()),
        zones=zones,
        flat=flat,
        costliest_tail=_costliest_tail(flat),
        queues=(),
        per=per,
        groups=None if values is None else tuple(shown),
    )


def _warnings(summary: Summary) -> Iterator[str]:
    processes = [process for process, _ in summary.processes]
    yield from summary.warnings
    yield from describe_missing_ranks(processes)
    yield from describe_trouble(processes, summary.window)
    with_zones = [
        process
        for process, nodes in summary.processes
        if any(node["calls"] and not process.zone(node["zone"]).automatic for node in nodes)
    ]
    yield from describe_other_work(with_zones, summary.window)
    for later in summary.later_passes:
        yield from later.warnings
        yield from describe_trouble([process for process, _ in later.processes], later.window)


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
        rank=process.rank,
        command=process.command,
        state=process.state,
        clock=process.clock,
        start_ns=process.start_ns,
        start_wall_ns=process.start_wall_ns,
        sources={event.name: tuple(sorted(event.sources)) for event in process.events},
        zone_cost_ns={
            language: costs[None].whole
            for language, costs in process.costs.items()
            if None in costs
        },
    )
