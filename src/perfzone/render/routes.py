"""Words a service's table of routes or of tasks, for both the text and the page."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from perfzone._base.service_names import DETAIL_TAGS, REQUEST
from perfzone._base.text import amount, duration, quantity
from perfzone.analysis.routes import Route, RouteTable
from perfzone.render.columns import REQUESTS, TASKS, Meanings


class WordedTable(NamedTuple):
    """The labels and each column begin with their heading."""

    labels: list[str]
    columns: list[tuple[str, ...]]
    meanings: Meanings


class _Column(NamedTuple):
    heading: str
    words: Callable[..., str]
    figure: Callable[[Route], float | None]
    is_optional: bool = False  # It is left out if no row has anything in it.

    def cells(self, routes: Sequence[Route]) -> tuple[str, ...]:
        return self.heading, *(self.words(self.figure(route)) for route in routes)


_TIMES = (
    _Column("total", duration, lambda route: route.durations.total_ns),
    _Column("p50", duration, lambda route: route.durations.percentile_ns(50)),
    _Column("p99", duration, lambda route: route.durations.percentile_ns(99)),
    _Column("max", duration, lambda route: route.durations.max_ns),
)
_QUERIES = _Column("queries", amount, lambda route: route.queries_per_call, True)
_OF_REQUESTS = (
    _Column("calls", quantity, lambda route: route.durations.calls),
    _Column("errors", quantity, lambda route: route.errors),
    _Column("4xx", quantity, lambda route: route.client_errors, True),
    _Column("499", quantity, lambda route: route.cancelled, True),
    *_TIMES,
    _QUERIES,
)
_OF_TASKS = (
    _Column("calls", quantity, lambda route: route.durations.calls),
    _Column("errors", quantity, lambda route: route.errors),
    _Column("cancelled", quantity, lambda route: route.cancelled, True),
    *_TIMES,
    _Column("wait p50", duration, lambda route: route.waits.percentile_ns(50), True),
    _Column("wait p99", duration, lambda route: route.waits.percentile_ns(99), True),
    _QUERIES,
)


def word_routes(table: RouteTable, most_rows: int | None) -> WordedTable:
    routes = table.first_rows(most_rows)
    columns = [
        column
        for column in (_OF_REQUESTS if table.zone == REQUEST else _OF_TASKS)
        if not column.is_optional or any(map(column.figure, routes))
    ]
    return WordedTable(
        [DETAIL_TAGS[table.zone], *(route.label for route in routes)],
        [column.cells(routes) for column in columns],
        REQUESTS if table.zone == REQUEST else TASKS,
    )
