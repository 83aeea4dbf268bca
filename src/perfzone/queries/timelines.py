"""Cuts the periods that a report covers into bins, to show when its calls were slow."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from perfzone._base.wall_times import Span
from perfzone.analysis.durations import Durations
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import spelling
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.routes import RouteTable
from perfzone.analysis.timeline import (
    Bin,
    Series,
    Timeline,
    join_overlapping,
    slow_spans,
    usual_p99_ns,
)
from perfzone.queries.history import Picked
from perfzone.recording.history_reading import whole_steps
from perfzone.recording.names import key_of
from perfzone.recording.period_totals import (
    LENGTHS,
    MINUTE_NS,
    PATH_SUMS,
    ROUTE_SUMS,
    Numbering,
    Period,
    RouteKey,
    Row,
    Subject,
    ZonePath,
    add_up,
    hull,
)

_MOST_BINS = 750  # A month has as many hours.
_MOST_SPELLS = 3
_MOST_ZONES, _MOST_ROUTES = 8, 12  # that the page draws

# Says which of some series a subject's calls belong to, if any.
_Sorter = Callable[[Subject], int | None]


def with_timeline(picked: Picked, profile: Profile, *, with_others: bool) -> Profile:
    """Adds that of the requests, or else of the tasks, or else of the costliest tail."""
    sorter, zone = _main_series(profile)
    if zone is None:
        return profile
    [bins] = _read_bins(picked, picked.span, sorter, 1)
    if len(bins) < 2:
        return profile
    usual_ns = usual_p99_ns(bins)
    spells = _slow_spells(picked, sorter, bins, usual_ns)
    others = _read_others(picked, profile) if with_others else []
    return replace(profile, timeline=Timeline(zone, picked.span, bins, usual_ns, spells, others))


def read_timeline(picked: Picked, zone: Node) -> Timeline:
    sorter = _of_zones([zone])
    [bins] = _read_bins(picked, picked.span, sorter, 1)
    usual_ns = usual_p99_ns(bins)
    spells = _slow_spells(picked, sorter, bins, usual_ns)
    return Timeline(zone.name, picked.span, bins, usual_ns, spells, [])


def _slow_spells(
    picked: Picked, sorter: _Sorter, bins: list[Bin], usual_ns: int | None
) -> list[Bin]:
    spells = []
    for span in slow_spans(bins, usual_ns)[:_MOST_SPELLS] if usual_ns is not None else ():
        [finer] = _read_bins(picked, span, sorter, 1)
        narrower = hull(slow_spans(finer, usual_ns or 0) or [span])
        [whole] = _read_bins(picked, narrower, sorter, 1, cells=[narrower])
        spells += whole
    return spells


def _read_others(picked: Picked, profile: Profile) -> list[Series]:
    """Those of the costliest routes, and of the costliest zones."""
    routes = [(table.zone, route) for table in profile.route_tables for route in table.routes]
    routes.sort(key=lambda pair: -pair[1].durations.total_ns)
    del routes[_MOST_ROUTES:]
    numbers: dict[Subject, int] = {
        RouteKey(zone, route.name, route.method or "", False): number
        for number, (zone, route) in enumerate(routes)
    }
    of_routes = _read_bins(picked, picked.span, numbers.get, len(routes)) if routes else []

    nodes = sorted(profile.flat, key=lambda node: -(node.total_ns or 0))[:_MOST_ZONES]
    of_zones = _read_bins(picked, picked.span, _of_zones(nodes), len(nodes))
    labels = [route.label for _, route in routes]
    names = [spelling(node, profile.flat) for node in nodes]
    return _named(labels, of_routes) + _named(names, of_zones)


def _named(names: Sequence[str], all_bins: Sequence[list[Bin]]) -> list[Series]:
    return [Series(name, bins) for name, bins in zip(names, all_bins, strict=True) if bins]


def _main_series(profile: Profile) -> tuple[_Sorter, str | None]:
    if profile.route_tables:
        return _of_table(profile.route_tables[0]), profile.route_tables[0].zone
    own = [node for node in profile.flat if node.calls and not node.automatic]
    node = costliest_node(profile) or max(own, key=lambda node: node.calls, default=None)
    return (_of_zones([node]), spelling(node, profile.flat)) if node else (_of_zones([]), None)


def _of_table(table: RouteTable) -> _Sorter:
    """The routes know more errors than the zone does, as a status of 500 is one."""

    def sort(subject: Subject) -> int | None:
        if isinstance(subject, RouteKey) and subject.zone == table.zone and not subject.of_waits:
            return 0
        return None

    return sort


def _of_zones(nodes: Sequence[Node]) -> _Sorter:
    numbers = {key_of(node): number for number, node in enumerate(nodes)}

    def sort(subject: Subject) -> int | None:
        if not isinstance(subject, ZonePath) or not subject.steps:
            return None
        return numbers.get(key_of(subject.steps[-1].zone))

    return sort


def _cells(picked: Picked, span: Span) -> list[Span]:
    """Spans of one round length, but for those that must be longer to hold a period whole."""
    lengths_ns = [minutes * MINUTE_NS for minutes in LENGTHS]
    step_ns = next((ns for ns in lengths_ns if span.length_ns <= ns * _MOST_BINS), lengths_ns[-1])
    periods = picked.history.periods(span, with_rows=False)
    cells = join_overlapping({whole_steps(period.span, step_ns) for period in periods})
    return [Span(max(start, span.from_ns), min(end, span.to_ns)) for start, end in cells]


def _read_bins(
    picked: Picked, span: Span, sort: _Sorter, count: int, cells: Sequence[Span] | None = None
) -> list[list[Bin]]:
    """The bins of each of so many series."""
    cells = cells or _cells(picked, span)
    starts_ns = [cell.from_ns for cell in cells]
    stand_ins: dict[int, Subject] = {}  # The first subject of each series stands for all of them.

    def as_stand_in(subject: Subject) -> Subject | None:
        number = sort(subject)
        return None if number is None else stand_ins.setdefault(number, subject)

    # Each bin is kept as rows, since a histogram that can be added to is much larger.
    numbering = Numbering(picked.if_chosen, as_stand_in)
    parts = collections.defaultdict(list)
    for periods in picked.history.batches(span):
        by_cell = collections.defaultdict(list)
        for period in periods:
            by_cell[max(bisect.bisect(starts_ns, period.span.from_ns) - 1, 0)].append(period)
        for at, in_cell in by_cell.items():
            parts[at].append(add_up(in_cell, numbering).period())

    series: list[list[Bin]] = [[] for _ in range(count)]
    for at in sorted(parts):
        recorded_ns = picked.living.pauses.recorded_ns(cells[at])
        for row in _rows_with_calls(parts[at]):
            series[sort(row.subject) or 0].append(_bin(cells[at], row, recorded_ns))
    return series


def _rows_with_calls(periods: Sequence[Period]) -> Iterator[Row]:
    return (row for row in add_up(periods).rows() if Durations(*row.durations).calls)


def _bin(span: Span, row: Row, recorded_ns: int | None) -> Bin:
    durations = Durations(*row.durations)
    names = PATH_SUMS if isinstance(row.subject, ZonePath) else ROUTE_SUMS
    return Bin(
        span,
        calls=durations.calls,
        errors=row.sums[names.index("errors")],
        total_ns=durations.total_ns,
        p50_ns=durations.percentile_ns(50) or 0,
        p99_ns=durations.percentile_ns(99) or 0,
        max_ns=durations.max_ns,
        recorded_ns=recorded_ns,
    )
