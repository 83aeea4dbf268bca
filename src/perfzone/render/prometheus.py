"""A dashboard's totals as Prometheus's metrics. docs/reference/production.md lists them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)

from perfzone.analysis.metrics import (
    Health,
    Histogram,
    Metrics,
    RouteLabels,
    RouteTotals,
    ZoneLabels,
    ZoneTotals,
)


def families(metrics: Metrics, health: Health | None, *, is_current: bool) -> list[Metric]:
    found = [
        _gauge("reading_ok", "1 if the latest reading of the recording succeeded.", is_current),
        *(_gauges(metrics, health) if health else ()),
        *_of_zones(metrics.zones),
        *_of_routes(metrics.routes),
    ]
    return [family for family in found if family.samples]


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"perfzone_{name}", text, float(value))


def _counter(name: str, text: str, labels: Sequence[str]) -> CounterMetricFamily:
    return CounterMetricFamily(f"perfzone_{name}", text, labels=labels)


def _gauges(metrics: Metrics, health: Health) -> Iterator[Metric]:
    read_at = health.read_wall_ns / 1e9
    yield _gauge("reading_timestamp_seconds", "When these figures were read.", read_at)
    yield _gauge("running_processes", "Those that have a file.", health.running_processes)
    yield _gauge("paused", "1 while `perfzone ctl` has recording paused.", health.is_paused)
    yield _gauge("warnings", "How many there are; `perfzone report` shows them.", health.warnings)
    yield _gauge("incomplete", "1 if the recording has lost calls.", health.is_incomplete)
    yield _gauge("series_overflow", "1 once --max-series has been reached.", metrics.has_overflowed)


def _add_histogram(family: HistogramMetricFamily, labels: Sequence[str], each: Histogram) -> None:
    bounds = [*(repr(ns / 1e9) for ns in each.bounds_ns), "+Inf"]
    buckets = list(zip(bounds, itertools.accumulate(each.counts), strict=True))
    family.add_metric(labels, buckets, each.total_ns / 1e9)


def _of_zones(zones: Mapping[ZoneLabels, ZoneTotals]) -> list[Metric]:
    names = ZoneLabels._fields
    with_event = [*names, "event"]
    durations = HistogramMetricFamily(
        "perfzone_zone_duration_seconds", "How long each call took.", labels=names
    )
    calls = _counter("zone_calls", "Calls that have ended.", names)
    errors = _counter("zone_errors", "Calls that ended in an error.", names)
    cancelled = _counter("zone_cancelled", "Calls that were cancelled.", names)
    cpu = _counter("zone_cpu_seconds", "CPU time, with that of the zones inside.", names)
    events = _counter("zone_events", "Other events, each in its own unit.", with_event)
    uncounted = _counter("zone_uncounted_calls", "Calls that lack an event's count.", with_event)
    for labels, totals in zones.items():
        _add_histogram(durations, labels, totals.histogram)
        calls.add_metric(labels, sum(totals.histogram.counts))
        errors.add_metric(labels, totals.errors)
        cancelled.add_metric(labels, totals.cancelled)
        for name, event in totals.events.items():
            if event.value is not None and event.is_cpu_time:
                cpu.add_metric(labels, event.value / 1e9)
            elif event.value is not None:
                events.add_metric([*labels, name], event.value)
            uncounted.add_metric([*labels, name], event.uncounted_calls)
    return [durations, calls, errors, cancelled, cpu, events, uncounted]


def _of_routes(routes: Mapping[RouteLabels, RouteTotals]) -> list[Metric]:
    names = RouteLabels._fields
    durations = HistogramMetricFamily(
        "perfzone_route_duration_seconds", "How long each request or task took.", labels=names
    )
    errors = _counter("route_errors", "An exception, or a status of 500 or more.", names)
    refused = _counter("route_client_errors", "A status from 400 to 499.", names)
    cancelled = _counter("route_cancelled", "Cancelled, as when a client hangs up.", names)
    waits = SummaryMetricFamily(
        "perfzone_route_queue_wait_seconds", "The wait before each began.", labels=names
    )
    for labels, totals in routes.items():
        _add_histogram(durations, labels, totals.histogram)
        errors.add_metric(labels, totals.errors)
        cancelled.add_metric(labels, totals.cancelled)
        if totals.client_errors is not None:
            refused.add_metric(labels, totals.client_errors)
        if totals.waits:
            waits.add_metric(labels, totals.waits, totals.waited_ns / 1e9)
    return [durations, errors, refused, cancelled, waits]
