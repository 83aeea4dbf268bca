"""Running totals for a dashboard: for each zone and each route, within a bound on their series.

Only new calls are ever added to them, so none goes down.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.service_names import REQUEST, TASK
from perfzone.analysis.durations import Durations
from perfzone.analysis.event_tally import EventTally
from perfzone.analysis.routes import Route, as_route, overflow_name
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.history_rows import as_routes, as_trees
from perfzone.recording.period_totals import Period, Row, add_up
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone._replay import RawNode

# These are Renard's preferred numbers, which are round and almost evenly spaced in logarithm.
_DECADE = (
    *(100, 112, 125, 140, 160, 180, 200, 224, 250, 280),
    *(315, 355, 400, 450, 500, 560, 630, 710, 800, 900),
)
_SHORTEST_ZONE_NS = 10
_SHORTEST_ROUTE_NS = 1000
_LONGEST_NS = 4000 * 10**9

_CPU_TIME_SLOT = DEFAULT_EVENTS.index("task-clock")

# These count the series of render/prometheus.py, apart from the buckets that have a bound.
_GAUGES = 7
_OTHER_SERIES_OF_ZONE = 6
_OTHER_SERIES_OF_ROUTE = 8
_SERIES_OF_EVENT = 2


class ZoneLabels(NamedTuple):
    zone: str
    kind: str  # "cpu", "gpu" or "automatic"


class RouteLabels(NamedTuple):
    zone: str
    route: str
    method: str


OTHER_ZONES = ZoneLabels("(other zones)", "cpu")


class Health(NamedTuple):
    """How the recording stood at the latest reading that succeeded."""

    read_wall_ns: int
    running_processes: int
    is_paused: bool
    warnings: int
    is_incomplete: bool


def bucket_bounds_ns(per_decade: int, shortest_ns: int) -> list[int]:
    """Every zone has the same ones, as PromQL can add histograms up only if they do."""
    steps = _DECADE[:: len(_DECADE) // per_decade]
    bounds_ns = {step * 10**power // 100 for power in range(13) for step in steps}
    return sorted(ns for ns in bounds_ns if shortest_ns <= ns <= _LONGEST_NS)


class Histogram:
    def __init__(self, bounds_ns: Sequence[int]) -> None:
        self.bounds_ns = bounds_ns
        self.counts = [0] * (len(bounds_ns) + 1)
        self.total_ns = 0

    def add(self, durations: Durations) -> None:
        """A call counts where a report's percentiles would place it."""
        self.total_ns += durations.total_ns
        for midpoint_ns, calls in durations.histogram.items():
            ns = min(max(midpoint_ns, durations.min_ns), durations.max_ns)
            self.counts[bisect.bisect_left(self.bounds_ns, ns)] += calls


@dataclass
class EventTotals:
    is_cpu_time: bool
    value: int | None = None  # None until some call has a count
    uncounted_calls: int = 0


@dataclass
class ZoneTotals:
    histogram: Histogram
    errors: int = 0
    cancelled: int = 0
    events: dict[str, EventTotals] = field(default_factory=dict)


@dataclass
class RouteTotals:
    histogram: Histogram
    errors: int = 0
    cancelled: int = 0
    client_errors: int | None = None  # None until some call has a status
    waits: int = 0  # calls that said how long they had been in a queue
    waited_ns: int = 0


class _NewCalls(NamedTuple):
    process: Process
    node: RawNode
    is_recursive: bool  # An outer call of the same zone has its counts.


class Metrics:
    def __init__(self, buckets_per_decade: int, most_series: int) -> None:
        """Raises ValueError if the bound leaves no room for a zone."""
        self.zones: dict[ZoneLabels, ZoneTotals] = {}
        self.routes: dict[RouteLabels, RouteTotals] = {}
        self.has_overflowed = False
        self._zone_bounds_ns = bucket_bounds_ns(buckets_per_decade, _SHORTEST_ZONE_NS)
        self._route_bounds_ns = bucket_bounds_ns(buckets_per_decade, _SHORTEST_ROUTE_NS)
        of_events = len(DEFAULT_EVENTS) * _SERIES_OF_EVENT
        self._zone_series = len(self._zone_bounds_ns) + _OTHER_SERIES_OF_ZONE + of_events
        self._route_series = len(self._route_bounds_ns) + _OTHER_SERIES_OF_ROUTE
        reserved = _GAUGES + self._zone_series + 2 * self._route_series  # for the overflows
        self._room = most_series - reserved
        if self._room < 2 * self._zone_series:
            raise ValueError(
                f"--max-series must be at least {reserved + 2 * self._zone_series}, as a zone has "
                f"{self._zone_series} series; a smaller --buckets gives it fewer"
            )
        # Neither a flood of routes nor one of zones may leave the other kind no room.
        self._most_of_one_kind = self._room * 3 // 4

    def add(self, calls: Period) -> None:
        """If there is not room for all that are new, those that took longest get it."""
        rows = list(add_up([calls]).rows())
        zones = _by_zone(rows)
        for labels in sorted(zones, key=lambda each: -_total_ns(zones[each])):
            self._add_zone(self._zone(labels), zones[labels])
        routes = [
            (zone, as_route(zone, raw, has_queries=False))
            for zone in (REQUEST, TASK)
            for raw in as_routes(rows, zone)
        ]
        for zone, route in sorted(routes, key=lambda pair: -pair[1].durations.total_ns):
            if route.durations.calls:
                _add_route(self._route(RouteLabels(zone, route.name, route.method or "")), route)

    def _take_room(self, series: int, taken_by_kind: int = 0) -> bool:
        if series > self._room or taken_by_kind + series > self._most_of_one_kind:
            self.has_overflowed = True
            return False
        self._room -= series
        return True

    def _zone(self, labels: ZoneLabels) -> ZoneTotals:
        is_new = labels not in self.zones and labels != OTHER_ZONES
        if is_new and not self._take_room(self._zone_series, len(self.zones) * self._zone_series):
            labels = OTHER_ZONES
        if labels not in self.zones:
            self.zones[labels] = ZoneTotals(Histogram(self._zone_bounds_ns))
        return self.zones[labels]

    def _route(self, labels: RouteLabels) -> RouteTotals:
        overflow = RouteLabels(labels.zone, overflow_name(labels.zone), "")
        is_new = labels not in self.routes and labels != overflow
        taken = len(self.routes) * self._route_series
        if is_new and not self._take_room(self._route_series, taken):
            labels = overflow
        if labels not in self.routes:
            self.routes[labels] = RouteTotals(Histogram(self._route_bounds_ns))
        return self.routes[labels]

    def _add_zone(self, totals: ZoneTotals, parts: Iterable[_NewCalls]) -> None:
        for process, node, is_recursive in parts:
            times_ns = node["total_ns"], node["min_ns"], node["max_ns"]
            totals.histogram.add(Durations(*times_ns, node["histogram"]))
            totals.errors += node["errors"]
            totals.cancelled += node["cancelled"]
            if not is_recursive and not process.zone(node["zone"]).gpu:
                self._add_events(totals.events, process, node)

    def _add_events(self, events: dict[str, EventTotals], process: Process, node: RawNode) -> None:
        """A count is scaled for multiplexing, but never for the calls that have none."""
        for event in process.events:
            is_extra = event.name not in events and len(events) >= len(DEFAULT_EVENTS)
            if event.is_dummy or (is_extra and not self._take_room(_SERIES_OF_EVENT)):
                continue
            tally = EventTally()
            tally.add(event, node)
            value = tally.counter(tally.calls, "").value if tally.calls > 0 else None
            totals = events.setdefault(event.name, EventTotals(event.slot == _CPU_TIME_SLOT))
            if value is None:
                totals.uncounted_calls += node["calls"]
            else:
                totals.value = (totals.value or 0) + value
                totals.uncounted_calls += node["calls"] - tally.calls


def _add_route(totals: RouteTotals, route: Route) -> None:
    totals.histogram.add(route.durations)
    totals.errors += route.errors
    totals.cancelled += route.cancelled
    if route.client_errors is not None:
        totals.client_errors = (totals.client_errors or 0) + route.client_errors
    totals.waits += route.waits.calls
    totals.waited_ns += route.waits.total_ns


def _total_ns(parts: Iterable[_NewCalls]) -> int:
    return sum(part.node["total_ns"] for part in parts)


def _by_zone(rows: Sequence[Row]) -> dict[ZoneLabels, list[_NewCalls]]:
    zones = collections.defaultdict(list)
    for process, nodes in as_trees(rows):
        for node in nodes:
            if node["calls"]:
                labels = _labels_of(process, node)
                outer = (_labels_of(process, each) for each in _around(node, nodes))
                zones[labels].append(_NewCalls(process, node, node["repeats"] or labels in outer))
    return zones


def _labels_of(process: Process, node: RawNode) -> ZoneLabels:
    zone = process.zone(node["zone"])
    if zone.gpu:
        return ZoneLabels(zone.name, "gpu")
    return ZoneLabels(zone.name, "automatic" if zone.automatic else "cpu")


def _around(node: RawNode, nodes: Sequence[RawNode]) -> Iterator[RawNode]:
    """The nodes above it, as far as its task goes."""
    while not node["spawned"] and nodes[node["parent"]]["parent"] >= 0:
        node = nodes[node["parent"]]
        yield node
