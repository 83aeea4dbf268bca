"""Chooses and orders the rows of a report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from perfzone.analysis.model import GroupProfile, Node, Profile, QueueProfile, ThreadProfile

_Tables = TypeVar("_Tables", Profile, ThreadProfile, QueueProfile, GroupProfile)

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
    min_ms: float = 0
    sort: str = "total"

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise ValueError(f"depth is a number of levels, from 1; got {self.depth}")
        if not self.min_ms >= 0:
            raise ValueError(f"the least total to show cannot be {self.min_ms} ms; give 0 or more")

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
            if node.unfinished or (node.total_ns or 0) >= self.min_ms * 1e6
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
