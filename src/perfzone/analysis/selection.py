"""Chooses and orders the rows of a report."""

import heapq
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from perfzone.analysis.model import GroupProfile, Node, Profile, QueueProfile, ThreadProfile

_Tables = TypeVar("_Tables", Profile, ThreadProfile, QueueProfile, GroupProfile)

_MOST_ROWS = 40
_FIGURES: dict[str, Callable[[Node], int | None]] = {
    "total": lambda node: node.total_ns,
    "self": lambda node: node.self_ns,
    "calls": lambda node: node.calls,
    "p50": lambda node: node.p50_ns,
    "p99": lambda node: node.p99_ns,
    "max": lambda node: node.max_ns,
}


@dataclass(frozen=True)
class Selection:
    depth: int | None = None
    min_ms: float | None = None
    sort: str = "total"

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise ValueError(f"depth is a number of levels, from 1; got {self.depth}")
        if self.min_ms is not None and not self.min_ms >= 0:
            raise ValueError(f"the least total to show cannot be {self.min_ms} ms; give 0 or more")

    @property
    def most_rows(self) -> int | None:
        """For a table of text, unless the user has said what to leave out."""
        return _MOST_ROWS if self.depth is None and self.min_ms is None else None

    def apply(self, profile: Profile) -> Profile:
        keys = [*_FIGURES, "name", *profile.events]
        if self.sort not in keys:
            raise ValueError(f"cannot sort by {self.sort!r}; choose from {', '.join(keys)}")
        threads = profile.threads and tuple(map(self._both, profile.threads))
        queues = tuple(map(self._both, profile.queues))
        groups = profile.groups and tuple(map(self._both, profile.groups))
        return replace(self._both(profile), threads=threads, queues=queues, groups=groups)

    def _both(self, tables: _Tables) -> _Tables:
        return replace(tables, zones=self._rows(tables.zones), flat=self._rows(tables.flat))

    def _rows(self, nodes: tuple[Node, ...], level: int = 1) -> tuple[Node, ...]:
        if self.depth is not None and level > self.depth:
            return ()
        rows = [
            replace(node, children=self._rows(node.children, level + 1))
            for node in nodes
            if node.unfinished or (node.total_ns or 0) >= (self.min_ms or 0) * 1e6
        ]
        return tuple(sorted(rows, key=self._order))

    def _order(self, node: Node) -> tuple[float, str]:
        if self.sort == "name":
            return 0, node.name
        figure = _FIGURES.get(self.sort, lambda node: node.counters[self.sort].value)(node)
        if figure is None:
            # A call that never finished is likely to be the longest of all.
            return float("-inf" if node.unfinished else "inf"), node.name
        return -figure, node.name


def largest_rows(roots: Sequence[Node], most: int) -> tuple[Node, ...]:
    """So many rows of a tree, in their order: the unfinished, and then those of most time."""
    waiting: list[tuple[bool, int, int, Node]] = []
    kept: set[int] = set()
    arrivals, offered = itertools.count(), roots
    while (waiting or offered) and len(kept) < most:
        for node in offered:
            heapq.heappush(
                waiting, (not node.unfinished, -(node.total_ns or 0), next(arrivals), node)
            )
        node = heapq.heappop(waiting)[-1]
        kept.add(id(node))
        offered = node.children

    def pruned(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(
            replace(each, children=pruned(each.children)) for each in nodes if id(each) in kept
        )

    return pruned(roots)
