"""A zone's statistics, laid out as IREE's call hook prints them."""

import math
from collections.abc import Iterator, Sequence

from perfzone._base.text import printable
from perfzone.analysis.explain.model import Statistics

_SHADES = "  ,_ ,__,▁_,▁▁,▂▁,▂▂,▃▂,▃▃,▄▃,▄▄,▅▄,▅▅,▆▅,▆▆,▇▆,▇▇,█▇,██".split(",")  # noqa: SIM905


def table_lines(table: Sequence[Sequence[float]], gamma: float = 0.5) -> Iterator[str]:
    yield " " * 8 + "".join(f" {column:2x}" for column in range(len(table)))
    for number, row in enumerate(table):
        shades = (min(int(len(_SHADES) * chance**gamma), len(_SHADES) - 1) for chance in row)
        yield f"{' ' * 6}{number:2x}" + "".join(f" {_SHADES[shade]}" for shade in shades)
    yield ""


def _shown(name: str) -> tuple[str, float]:
    return ("duration_us", 1e-3) if name == "duration_ns" else (printable(name), 1)


def _figure(value: float | None, scale: float = 1, digits: int = 3) -> str:
    return (
        "undefined" if value is None or not math.isfinite(value) else f"{value * scale:.{digits}g}"
    )


def statistics_lines(
    subject: str, statistics: Statistics, gamma: float = 0.5, *, with_ranks: bool = True
) -> Iterator[str]:
    yield f"Statistics for {printable(subject)}:"
    yield f"  {statistics.calls} matching calls, of which:"
    yield from (f"    {calls} calls on cpu {cpu}" for cpu, calls in statistics.cpus.items())
    for series in statistics.series:
        (name, scale), buckets = _shown(series.name), len(series.bucket_means)
        yield f"  {name}:"
        if series.calls < statistics.calls:
            yield f"    exact in {series.calls} calls"
        yield f"    mean: {_figure(series.mean, scale)}"
        if series.calls:
            yield f"    {buckets}-ile means: " + " ".join(
                _figure(mean, scale) for mean in series.bucket_means
            )
        for pair in (pair for pair in statistics.correlations if pair.b == series.name):
            earlier = _shown(pair.a)[0]
            rank = (
                f" (by rank: {_figure(pair.spearman, digits=2)})"
                if with_ranks and pair.spearman is not None
                else ""
            )
            yield f"  correlation of {earlier} vs. {name}: {_figure(pair.pearson, digits=2)}{rank}"
            if pair.table and pair.pearson is not None:
                yield (
                    f"  conditional probability of {earlier} {buckets}-ile (↓) given {name} "
                    f"{buckets}-ile (→):"
                )
                yield from table_lines(pair.table, gamma)
