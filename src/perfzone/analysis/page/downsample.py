"""Chooses the calls to draw when there are too many, without losing the ones that stand out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.page.model import Axis, Points
from perfzone.analysis.slicing import as_numbers, grouped, is_number
from perfzone.analysis.stats import weighted

_MAX_POINTS = 6000
_MAX_TAGS = 24
_EXTREMES_KEPT = 5  # at each end of each series
_FIXED_VALUES_PER_POINT = 2  # its start and its duration
_EXACT_INTEGER_LIMIT = 2**53  # below this, a float holds every integer


def downsample(
    values: NDArray[Any],
    most: int,
    other_series: Sequence[NDArray[Any]] = (),
    weights: weighted.Weights = None,
) -> NDArray[np.intp]:
    """Choose about `most` positions in `values`, and return them in order.

    A quarter are the largest values, a quarter are the peaks of equal stretches, and half are a
    random sample. The extremes of `values` and of each other series are added to those. With
    `weights` the values are a sample already, which favours the large ones.
    """
    if len(values) <= most:
        return np.arange(len(values))
    quarter = max(most // 4, 1)
    largest = np.argpartition(values, -quarter)[-quarter:]

    stretch_length = len(values) // quarter
    stretches = values[: stretch_length * quarter].reshape(quarter, stretch_length)
    peaks = stretches.argmax(axis=1) + stretch_length * np.arange(quarter)

    if weights is None:
        sample = np.random.default_rng(0).integers(len(values), size=2 * quarter)
    else:
        sample = weighted.even_sample(weights, 2 * quarter)
    extremes = [_extremes(series) for series in (values, *other_series)]
    return np.unique(np.concatenate([largest, peaks, sample, *extremes]))


def _extremes(series: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the few smallest and largest values, ignoring NaN."""
    known = np.flatnonzero(~np.isnan(series))
    if len(known) <= 2 * _EXTREMES_KEPT:
        return known
    order = np.argpartition(series[known], [_EXTREMES_KEPT, -_EXTREMES_KEPT])
    return known[np.append(order[:_EXTREMES_KEPT], order[-_EXTREMES_KEPT:])]


def points_of(calls: ZoneCalls, most_values: int) -> Points:
    """The points of a zone's scatter plot, with about `most_values` numbers in all."""
    rows = calls.rows
    all_positions = calls.positions(np.arange(len(calls.durations)))
    tags = dict(list(calls.tags.items())[:_MAX_TAGS])
    series = {f"tag.{key}": as_numbers(tag) for key, tag in tags.items() if is_number(tag)}
    for event in calls.events():
        series[event] = rows.counts_or_nan(event, all_positions)

    values_per_point = _FIXED_VALUES_PER_POINT + len(series) + len(tags)
    most_points = min(most_values // values_per_point, _MAX_POINTS)
    kept = downsample(calls.durations, most_points, list(series.values()), calls.weights)
    positions = all_positions[kept]
    durations_ns = calls.durations[kept]

    axes = []
    for name, values in series.items():
        axes.append(Axis(name, [_compact(value) for value in values[kept].tolist()]))
    for key, tag in tags.items():
        if not is_number(tag):
            codes, levels = grouped(tag.take(kept), durations_ns)
            axes.append(Axis(f"tag.{key}", codes.tolist(), levels))

    return Points(rows.since_start_ns(positions).tolist(), durations_ns.tolist(), axes)


def _compact(value: float) -> float | None:
    """A value as the page's JSON holds it: None for NaN, and a whole number as an integer."""
    if math.isnan(value):
        return None
    if value.is_integer() and abs(value) < _EXACT_INTEGER_LIMIT:
        return int(value)
    return value
