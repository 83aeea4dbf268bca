"""A zone's statistics, laid out as IREE's call hook prints them."""

import math
from collections.abc import Iterator, Sequence

from perfzone._base.event_units import Unit
from perfzone._base.text import printable
from perfzone.analysis.explain.model import Correlation, Sampling, Series, Statistics

DEFAULT_GAMMA = 0.5  # A probability is raised to this power before it is shaded.

# Each shade is two characters wide. They run from a probability of 0 to one of 1.
_SHADES = "  ,_ ,__,▁_,▁▁,▂▁,▂▂,▃▂,▃▃,▄▃,▄▄,▅▄,▅▅,▆▅,▆▆,▇▆,▇▇,█▇,██".split(",")  # noqa: SIM905


def statistics_lines(
    subject: str,
    statistics: Statistics,
    gamma: float = DEFAULT_GAMMA,
    *,
    with_spearman: bool = True,
) -> Iterator[str]:
    """Each series is followed by its correlations with the series before it."""
    yield f"Statistics for {printable(subject)}:"
    sampling = statistics.sampling
    if sampling:
        yield f"  (~, n-iles, correlations and tables are estimates, from {sampling.calls} calls)"
    mark = estimate_mark(sampling)
    yield f"  {mark}{statistics.calls} matching calls, of which:"
    yield from (f"    {mark}{calls} calls on cpu {cpu}" for cpu, calls in statistics.cpus.items())
    for series in statistics.series:
        yield from _series_lines(series, statistics.calls)
        for pair in statistics.correlations:
            if pair.b == series.name:
                yield from _correlation_lines(pair, gamma, with_spearman)


def estimate_mark(sampling: Sampling | None) -> str:
    """What goes before a count or a percentile of those calls."""
    return "~" if sampling and not sampling.has_totals else ""


def table_lines(table: Sequence[Sequence[float]], gamma: float = DEFAULT_GAMMA) -> Iterator[str]:
    """A table of probabilities as shades, with its rows and columns numbered in hexadecimal."""
    yield " " * 8 + "".join(f" {column:2x}" for column in range(len(table)))
    for number, row in enumerate(table):
        cells = "".join(f" {_shade(probability, gamma)}" for probability in row)
        yield f"{' ' * 6}{number:2x}{cells}"
    yield ""


def _shade(probability: float, gamma: float) -> str:
    return _SHADES[min(int(len(_SHADES) * probability**gamma), len(_SHADES) - 1)]


def _series_lines(series: Series, all_calls: int) -> Iterator[str]:
    def figure(value: float | None) -> str:
        if series.unit is Unit.SIZE and value is not None:
            return series.unit.text(value)
        return _figure(value, 1e-3 if series.name == "duration_ns" else 1)

    yield f"  {_title(series.name)}:"
    mark = "~" if series.is_estimate else ""
    if series.calls < all_calls:
        yield f"    exact in {mark}{series.calls} calls"
    yield f"    mean: {mark}{figure(series.mean)}"
    if series.calls:
        means = " ".join(map(figure, series.bucket_means))
        yield f"    {len(series.bucket_means)}-ile means: {means}"


def _correlation_lines(pair: Correlation, gamma: float, with_spearman: bool) -> Iterator[str]:
    a, b = _title(pair.a), _title(pair.b)
    line = f"  correlation of {a} vs. {b}: {_figure(pair.pearson, digits=2)}"
    if with_spearman and pair.spearman is not None:
        line += f" (by rank: {_figure(pair.spearman, digits=2)})"
    yield line
    if pair.table and pair.pearson is not None:
        buckets = len(pair.table)
        yield f"  conditional probability of {a} {buckets}-ile (↓) given {b} {buckets}-ile (→):"
        yield from table_lines(pair.table, gamma)


def _title(series_name: str) -> str:
    """The hook gives durations in microseconds."""
    return "duration_us" if series_name == "duration_ns" else printable(series_name)


def _figure(value: float | None, scale: float = 1, digits: int = 3) -> str:
    if value is None or not math.isfinite(value):
        return "undefined"
    return f"{value * scale:.{digits}g}"
