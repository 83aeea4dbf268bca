"""A zone's statistics, in the lines that native/statistics/layout.h gives IREE's call hook."""

import math
from array import array
from collections.abc import Iterable, Iterator

from perfzone import _replay
from perfzone._base.event_units import Unit
from perfzone._base.text import printable
from perfzone.analysis.explain.model import Correlation, Sampling, Series, Statistics


def statistics_lines(subject: str, statistics: Statistics) -> list[str]:
    return "".join(_pieces(subject, statistics)).splitlines()


def estimate_mark(sampling: Sampling | None) -> str:
    """What goes before a count or a percentile of those calls."""
    return "~" if sampling and not sampling.has_totals else ""


def _pieces(subject: str, statistics: Statistics) -> Iterator[str]:
    """Each series is followed by its correlations with the series before it."""
    sampled_calls = statistics.sampling.calls if statistics.sampling else 0
    is_estimate = bool(estimate_mark(statistics.sampling))
    yield _replay.lay_out_heading(printable(subject), statistics.calls, sampled_calls, is_estimate)
    for cpu, calls in statistics.cpus.items():
        yield _replay.lay_out_cpu(int(cpu), calls, is_estimate)
    for series in statistics.series:
        yield _series_text(series, statistics.calls)
        yield from (_pair_text(pair) for pair in statistics.correlations if pair.b == series.name)


def _series_text(series: Series, all_calls: int) -> str:
    return _replay.lay_out_series(
        printable(series.name),
        series.calls,
        all_calls,
        _or_nan(series.mean),
        _doubles(series.bucket_means),
        series.unit is Unit.SIZE,
        series.is_estimate,
    )


def _pair_text(pair: Correlation) -> str:
    table = pair.table or ()
    return _replay.lay_out_correlation(
        printable(pair.a),
        printable(pair.b),
        _or_nan(pair.pearson),
        _or_nan(pair.spearman),
        _doubles(cell for row in table for cell in row),
        len(table),
    )


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number


def _doubles(numbers: Iterable[float | None]) -> bytes:
    return array("d", map(_or_nan, numbers)).tobytes()
