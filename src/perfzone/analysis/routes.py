"""The table with which a service's report opens: a row for each route, or for each task's name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone._base.service_names import DETAIL_TAGS
from perfzone.analysis.durations import Durations
from perfzone.recording.names import decode

if TYPE_CHECKING:
    from perfzone._replay import RawRoute


@dataclass(frozen=True)
class Route:
    """The finished requests of one method and route, or the finished tasks of one name."""

    name: str
    method: str | None
    errors: int  # an exception, or a status of 500 or more
    cancelled: int  # for a request, its client hung up
    client_errors: int | None  # a status from 400 to 499; None if no call has a status
    queries: int | None  # None if the recording has no queries, or they are known for no call
    queried_calls: int  # that those are of, which leaves out what a size limit has added up
    durations: Durations
    waits: Durations  # in the queue, of those calls that say

    @property
    def label(self) -> str:
        return f"{self.method} {self.name}" if self.method else self.name

    @property
    def queries_per_call(self) -> float | None:
        return None if self.queries is None else self.queries / self.queried_calls


@dataclass(frozen=True)
class RouteTable:
    zone: str
    routes: tuple[Route, ...]

    @property
    def calls(self) -> int:
        return sum(route.durations.calls for route in self.routes)

    def first_rows(self, most: int | None) -> list[Route]:
        """At most so many rows, of which the last then stands for all the others."""
        if most is None or len(self.routes) <= most:
            return list(self.routes)
        rest = self.routes[most - 1 :]
        return [*self.routes[: most - 1], _merged(f"({len(rest):,} more)", None, rest)]


def build_route_table(zone: str, raws: Sequence[RawRoute], has_queries: bool) -> RouteTable | None:
    """Merges the processes' routes, with the costliest first. None if no call has a route."""
    if not any(raw["name"] for raw in raws):
        return None
    parts: defaultdict[tuple[str, str | None], list[Route]] = defaultdict(list)
    for raw in raws:
        route = as_route(zone, raw, has_queries)
        if route.durations.calls:
            parts[route.name, route.method].append(route)
    routes = [_merged(name, method, same) for (name, method), same in parts.items()]
    routes.sort(key=lambda route: (-route.durations.total_ns, route.label))
    return RouteTable(zone, tuple(routes))


def overflow_name(zone: str) -> str:
    """That of the row which stands for all the routes past a limit."""
    return f"(other {DETAIL_TAGS[zone]}s)"


def as_route(zone: str, raw: RawRoute, has_queries: bool) -> Route:
    unnamed = overflow_name(zone) if raw["is_overflow"] else f"(no {DETAIL_TAGS[zone]})"
    return Route(
        name=decode(raw["name"]) or unnamed,
        method=decode(raw["method"]) or None,
        errors=raw["errors"],
        cancelled=raw["cancelled"],
        client_errors=raw["client_errors"] if raw["with_status"] else None,
        queries=raw["queries"] if has_queries and raw["queried_calls"] else None,
        queried_calls=raw["queried_calls"],
        durations=Durations(*raw["durations"]),
        waits=Durations(*raw["waits"]),
    )


def _merged(name: str, method: str | None, routes: Sequence[Route]) -> Route:
    return Route(
        name=name,
        method=method,
        errors=sum(route.errors for route in routes),
        cancelled=sum(route.cancelled for route in routes),
        client_errors=_sum_of_known([route.client_errors for route in routes]),
        queries=_sum_of_known([route.queries for route in routes]),
        queried_calls=sum(route.queried_calls for route in routes),
        durations=Durations.merged(route.durations for route in routes),
        waits=Durations.merged(route.waits for route in routes),
    )


def _sum_of_known(counts: list[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
