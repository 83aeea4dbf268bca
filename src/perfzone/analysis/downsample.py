"""Chooses the calls to draw when there are too many, without losing the ones that stand out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.overview import Axis, Points
from perfzone.analysis.slicing import as_numbers, grouped, is_number
from perfzone.recording.clocks import shifts_to_one_clock

_MOST_POINTS, _MOST_TAGS, _EXTREMES = 6000, 24, 5


def thin(values: NDArray[Any], most: int, others: Sequence[NDArray[Any]] = ()) -> NDArray[np.intp]:
    """In order: the largest, the largest of each stretch, each series' extremes, and a sample."""
    if len(values) <= most:
        return np.arange(len(values))
    quarter = max(most // 4, 1)
    stretch = len(values) // quarter
    peaks = values[: stretch * quarter].reshape(quarter, stretch).argmax(axis=1)
    chosen = [
        np.argpartition(values, -quarter)[-quarter:],
        peaks + stretch * np.arange(quarter),
        np.random.default_rng(0).integers(len(values), size=2 * quarter),
    ]
    for series in (values, *others):
        known = np.flatnonzero(~np.isnan(series))
        if len(known) > 2 * _EXTREMES:
            order = np.argpartition(series[known], [_EXTREMES, -_EXTREMES])
            known = known[np.append(order[:_EXTREMES], order[-_EXTREMES:])]
        chosen.append(known)
    return np.unique(np.concatenate(chosen))


def points_of(calls: ZoneCalls, from_ns: int, most_values: int) -> Points:
    rows, everywhere = calls.rows, calls.positions(np.arange(len(calls.durations)))
    tags = dict(list(calls.tags.items())[:_MOST_TAGS])
    series = {f"tag.{key}": as_numbers(tag) for key, tag in tags.items() if is_number(tag)}
    for event in calls.events():
        counts = rows.counts(event, everywhere)
        series[event] = np.where(counts < 0, np.nan, counts)

    most = min(most_values // (2 + len(series) + len(tags)), _MOST_POINTS)
    kept = thin(calls.durations, most, list(series.values()))
    at, durations = everywhere[kept], calls.durations[kept]
    axes = [Axis(name, _listed(values[kept])) for name, values in series.items()]
    for key, tag in tags.items():
        if not is_number(tag):
            codes, levels = grouped(tag.take(kept), durations)
            axes.append(Axis(f"tag.{key}", codes.tolist(), levels))
    shifts = np.array(shifts_to_one_clock(rows.processes, from_ns), np.int64)
    starts = rows.column("start_ns", at) + shifts[rows.process_numbers(at)]
    return Points(starts.tolist(), durations.tolist(), axes)


def _listed(values: NDArray[np.float64]) -> list[float | None]:
    return [
        None
        if value != value
        else int(value)
        if value.is_integer() and abs(value) < 2**53
        else value
        for value in values.tolist()
    ]
