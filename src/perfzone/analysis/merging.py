"""Merges replay's trees of totals by zone name, across threads, processes and passes."""

from __future__ import annotations

import collections
import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from perfzone.analysis.model import Node
from perfzone.analysis.overhead import estimate_overheads
from perfzone.analysis.tally import Columns, RootTimes, Tally
from perfzone.recording.process import Process
from perfzone.recording.summary import TREE_LEVELS, Summary

if TYPE_CHECKING:
    from perfzone._replay import RawItems, RawNode


class Forest:
    """One process's nodes, which make a tree for each thread or one for all.

    A node is referred to by its index. A root stands for a thread and has no zone of its own.
    """

    def __init__(
        self, process: Process, nodes: list[RawNode], items: Sequence[RawItems | None] = ()
    ) -> None:
        self.process = process
        self.nodes = nodes
        self.items = dict(enumerate(items))
        self.overheads = estimate_overheads(process, nodes)
        self.roots: list[int] = []
        self.children: list[list[int]] = [[] for _ in nodes]
        self.levels = [0] * len(nodes)
        # Whether a spawn lies between the node and the nearest one above it that is not empty.
        self.is_spawned = [False] * len(nodes)
        for index, node in enumerate(nodes):
            parent = node["parent"]
            if parent < 0:
                self.roots.append(index)
                continue
            self.children[parent].append(index)
            self.levels[index] = self.levels[parent] + 1
            is_below_empty_spawn = self.is_spawned[parent] and self.is_empty(parent)
            self.is_spawned[index] = node["spawned"] or is_below_empty_spawn

    def thread_of(self, root: int) -> int:
        return self.nodes[root]["thread"]

    def is_empty(self, index: int) -> bool:
        """Whether all the node's calls are outside the part being read, or in another tree."""
        return not self.nodes[index]["calls"] and not self.nodes[index]["unfinished"]

    def empty_above(self, index: int) -> list[int]:
        """The empty nodes that are directly above that one, the outermost first."""
        path = []
        index = self.nodes[index]["parent"]
        while self.levels[index] and self.is_empty(index):
            path.append(index)
            index = self.nodes[index]["parent"]
        return path[::-1]


class _Spawn(NamedTuple):
    """A spawned node that is yet to be added."""

    level: int
    node: int
    row: Tally  # that of the nearest node above it that is not empty


class Merger:
    """Adds trees up into two tables: a tree with a row per path, and a list with a row per zone."""

    def __init__(self) -> None:
        self._tree = Tally()
        self._flat = Tally()
        self._spawned_stall_ns = 0

    def add(self, forest: Forest, roots: Iterable[int]) -> None:
        """Add some of replay's trees.

        A task may run on another thread than its spawner, and so be in another of the trees. So
        spawned nodes are added last, the outermost first, when their spawners all have rows.
        """
        spawns: list[_Spawn] = []
        for root in roots:
            self._add_task(forest, forest.children[root], self._tree, spawns)
        while spawns:
            spawn = heapq.heappop(spawns)
            row = self._row_of_spawner(forest, spawn)
            if row is not self._tree:
                self._spawned_stall_ns += forest.nodes[spawn.node]["stall_ns"]
            self._add_task(forest, [spawn.node], row, spawns, spawned=spawn.node)

    def _row_of_spawner(self, forest: Forest, spawn: _Spawn) -> Tally:
        """Follow the path to a spawned node, leaving out each step for which there is no row."""
        row = spawn.row
        has_spawn = False  # since `row`
        for index in forest.empty_above(spawn.node):
            node = forest.nodes[index]
            zone = forest.process.zone(node["zone"])
            has_spawn = (has_spawn or node["spawned"]) and row is not self._tree
            if child := row.children.get((zone.name, zone.gpu, has_spawn)):
                row, has_spawn = child, False
        return row

    def _add_task(
        self,
        forest: Forest,
        tops: list[int],
        top_row: Tally,
        spawns: list[_Spawn],
        spawned: int | None = None,
    ) -> None:
        """Add nodes and all that is inside them, but leave in `spawns` what they spawned.

        `spawned` is the one spawned node whose turn has come. The walk is depth first, without
        recursion: a path can be any length.
        """
        process = forest.process
        # How often each zone appears on the path to the current node, which reveals recursion.
        open_names: collections.Counter[str] = collections.Counter()
        # For each level: the nodes still to visit, the row that they go under, and the name that
        # this level added to open_names.
        stack: list[tuple[Iterator[int], Tally, str | None]] = [(iter(tops), top_row, None)]
        while stack:
            siblings, parent_row, opened_name = stack[-1]
            index = next(siblings, None)
            if index is None:
                stack.pop()
                if opened_name:
                    open_names[opened_name] -= 1
                continue

            node = forest.nodes[index]
            children = iter(forest.children[index])
            if forest.is_empty(index):  # Its children take its place.
                stack.append((children, parent_row, None))
                continue
            if forest.is_spawned[index] and index != spawned:
                heapq.heappush(spawns, _Spawn(forest.levels[index], index, parent_row))
                continue

            zone = process.zone(node["zone"])
            overhead = forest.overheads[index]
            is_recursive = open_names[zone.name] > 0
            flat_row = self._flat.child(zone.name, zone.gpu)
            flat_row.add(process, node, overhead, recursive=is_recursive)
            has_spawner = index == spawned and parent_row is not self._tree
            tree_row = parent_row.child(zone.name, zone.gpu, has_spawner)
            tree_row.add(process, node, overhead, recursive=node["repeats"])
            if items := forest.items.get(index):
                if not is_recursive:
                    flat_row.add_items(*items)
                if not node["repeats"]:
                    tree_row.add_items(*items)

            # Calls that never finished have no total for their inner calls to be part of.
            opened_name = zone.name if node["calls"] else None
            if opened_name:
                open_names[opened_name] += 1
            # Past the last level, everything stays a child of the row at that level.
            row_for_children = tree_row if forest.levels[index] <= TREE_LEVELS else parent_row
            stack.append((children, row_for_children, opened_name))

    def merge_pass(self, later: Merger) -> None:
        self._tree.merge_pass(later._tree)
        self._flat.merge_pass(later._flat)

    def stall_ns(self) -> int:
        """The recorder's overhead inside the outermost zones of every thread and task."""
        roots = self._tree.children.values()
        return self._spawned_stall_ns + sum(row.sums["stall_ns"] for row in roots)

    def tables(self, columns: Columns) -> tuple[tuple[Node, ...], tuple[Node, ...]]:
        """The finished rows of the tree, and those of the flat list."""
        outermost = self._tree.children.values()
        root_times = RootTimes(
            cpu_ns=sum(row.covered_ns() for row in outermost if not row.gpu),
            gpu_ns=sum(row.covered_ns() for row in outermost if row.gpu),
        )
        tree = self._tree.child_nodes(columns, root_times)
        flat = self._flat.child_nodes(columns, root_times)
        return tree, flat


class ThreadTotals(NamedTuple):
    process: Process
    tid: int | None  # None for the threads that a size limit has merged
    name: str
    merger: Merger


class PassTotals:
    """One pass's totals: overall, for each GPU queue, and for each thread if that was asked for."""

    def __init__(self, summary: Summary) -> None:
        self.overall = Merger()
        self.threads: list[ThreadTotals] = []
        self.queues: dict[str, Merger] = collections.defaultdict(Merger)
        for number, (process, nodes) in enumerate(summary.trees):
            forest = Forest(process, nodes)
            self.overall.add(forest, forest.roots)
            for root in forest.roots:
                if queue := process.queue_name(forest.thread_of(root)):
                    self.queues[queue].add(forest, [root])
                elif summary.by_thread and number < len(summary.processes):
                    self.threads.append(_thread_totals(forest, root))

    def merge_pass(self, later: PassTotals) -> None:
        """Take a later pass's events. Threads are matched by name, where that is unambiguous."""
        self.overall.merge_pass(later.overall)
        name_counts = collections.Counter(thread.name for thread in self.threads + later.threads)
        later_mergers = {thread.name: thread.merger for thread in later.threads}
        for thread in self.threads:
            is_once_in_each_pass = name_counts[thread.name] == 2 and thread.name in later_mergers
            if is_once_in_each_pass:
                thread.merger.merge_pass(later_mergers[thread.name])


def _thread_totals(forest: Forest, root: int) -> ThreadTotals:
    merger = Merger()
    merger.add(forest, [root])
    thread = forest.process.threads.get(forest.thread_of(root))
    if not thread:
        return ThreadTotals(forest.process, None, "(other threads)", merger)
    return ThreadTotals(forest.process, thread.tid, thread.name, merger)
