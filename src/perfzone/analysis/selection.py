"""Chooses and orders the rows of a report."""

import functools
import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from perfzone._base.units import least_time_ms
from perfzone.analysis.event_names import find_event, spell_event
from perfzone.analysis.model import GroupProfile, Node, Profile, QueueProfile, ThreadProfile
from perfzone.analysis.routes import Route, RouteTable
from perfzone.recording.names import EVENT_PREFIX

_Tables = TypeVar("_Tables", Profile, ThreadProfile, QueueProfile, GroupProfile)

_DEFAULT_MAX_ROWS = 40
_SORT_FIGURES: dict[str, Callable[[Node], int | None]] = {
    "total": lambda node: node.total_ns,
    "self": lambda node: node.self_ns,
    "calls": lambda node: node.calls,
    "p50": lambda node: node.p50_ns,
    "p99": lambda node: node.p99_ns,
    "max": lambda node: node.max_ns,
}
_ROUTE_FIGURES: dict[str, Callable[[Route], int | None]] = {
    "calls": lambda route: route.durations.calls,
    "p50": lambda route: route.durations.percentile_ns(50),
    "p99": lambda route: route.durations.percentile_ns(99),
    "max": lambda route: route.durations.max_ns,
}
_OWN_ORDERS = (*_SORT_FIGURES, "name")


@dataclass(frozen=True)
class Selection:
    """How deep a report goes, the least total that it shows, and the order of its rows."""

    depth: int | None = None
    min_ms: float | str | None = None
    sort: str = "total"

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 1:
            raise ValueError(f"depth is a number of levels, from 1; got {self.depth}")
        if self.min_ms is not None:
            least_time_ms(self.min_ms)  # This refuses a bad one before anything is read.

    @functools.cached_property
    def min_ns(self) -> float | None:
        return None if self.min_ms is None else least_time_ms(self.min_ms) * 1e6

    @property
    def most_rows(self) -> int | None:
        """The limit on a table of text. There is none if the user has said what to leave out."""
        return _DEFAULT_MAX_ROWS if self.depth is None and self.min_ms is None else None

    def apply(self, profile: Profile) -> Profile:
        """A copy of the profile in which every table is filtered and sorted."""
        sort = self._sort_among(profile)
        return replace(self, sort=sort)._apply_to_profile(profile)

    def _sort_among(self, profile: Profile) -> str:
        """One of `_OWN_ORDERS`, or else an event's label with its prefix."""
        if self.sort in _OWN_ORDERS:
            return self.sort
        event = find_event(str(self.sort), profile.event_names)
        if event is None:
            keys = [*_OWN_ORDERS, *(spell_event(each, _OWN_ORDERS) for each in profile.events)]
            raise ValueError(f"cannot sort by {self.sort!r}; choose from {', '.join(keys)}")
        return EVENT_PREFIX + event

    def _apply_to_profile(self, profile: Profile) -> Profile:
        return replace(
            self._apply_to_tables(profile),
            threads=None if profile.threads is None else self._apply_to_each(profile.threads),
            queues=self._apply_to_each(profile.queues),
            groups=None if profile.groups is None else self._apply_to_each(profile.groups),
            route_tables=tuple(self._sort_routes(table) for table in profile.route_tables),
        )

    def _sort_routes(self, table: RouteTable) -> RouteTable:
        """They stay in order of their totals if the sort is by a figure that they lack."""
        routes = list(table.routes)
        if self.sort == "name":
            routes.sort(key=lambda route: (route.name, route.label))
        elif self.sort in _ROUTE_FIGURES:
            routes.sort(key=lambda route: -(_ROUTE_FIGURES[self.sort](route) or 0))
        return replace(table, routes=tuple(routes))

    def _apply_to_each(self, parts: tuple[_Tables, ...]) -> tuple[_Tables, ...]:
        return tuple(self._apply_to_tables(tables) for tables in parts)

    def _apply_to_tables(self, tables: _Tables) -> _Tables:
        return replace(tables, zones=self._rows(tables.zones), flat=self._rows(tables.flat))

    def _rows(self, nodes: tuple[Node, ...], level: int = 1) -> tuple[Node, ...]:
        if self.depth is not None and level > self.depth:
            return ()
        rows = [
            replace(node, children=self._rows(node.children, level + 1))
            for node in nodes
            if node.unfinished or node.largest_ns >= (self.min_ns or 0)
        ]
        return tuple(sorted(rows, key=self._sort_key))

    def _sort_key(self, node: Node) -> tuple[float, str]:
        """The largest figure sorts first, and ties go by name."""
        if self.sort == "name":
            return 0, node.name
        if self.sort in _SORT_FIGURES:
            figure = _SORT_FIGURES[self.sort](node)
        else:
            figure = node.counters[self.sort.removeprefix(EVENT_PREFIX)].value
        if figure is not None:
            return -figure, node.name
        if node.unfinished:  # a call that never finished is likely to be the longest of all
            return -math.inf, node.name
        return math.inf, node.name


def largest_rows(roots: Sequence[Node], most: int) -> tuple[Node, ...]:
    """Prune a tree to at most that many rows, which stay in their order.

    This is a best-first search: a row is a candidate once its parent has been kept. Rows with
    unfinished calls are taken first, and then those with the most time.
    """
    candidates: list[tuple[bool, int, int, Node]] = []
    tie_breakers = itertools.count()

    def add_candidates(nodes: Sequence[Node]) -> None:
        for node in nodes:
            entry = not node.unfinished, -node.largest_ns, next(tie_breakers), node
            heapq.heappush(candidates, entry)

    kept_ids: set[int] = set()
    add_candidates(roots)
    while candidates and len(kept_ids) < most:
        *_, best = heapq.heappop(candidates)
        kept_ids.add(id(best))
        add_candidates(best.children)

    def pruned(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(
            replace(node, children=pruned(node.children)) for node in nodes if id(node) in kept_ids
        )

    return pruned(roots)
