"""Chooses the calls to draw when there are too many, without losing the ones that stand out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import ROUTE, TASK_NAME
from perfzone._base.text import shorten
from perfzone.analysis.explain.calls import SLOWEST_SHOWN, ZoneCalls
from perfzone.analysis.explain.model import Bin
from perfzone.analysis.page.calls import heads_of
from perfzone.analysis.page.model import Axis, Points
from perfzone.analysis.slicing import as_levels, as_numbers, grouped, is_number
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.subsamples import Indices

_MAX_TAGS = 24
_POINTS_FOR_EACH_ROUTE = 10
_LEVEL_WIDTH = 60  # of a value of a tag that holds text
_POINTS_FOR_EACH_EXTREME = 100
_MOST_EXTREMES = 5  # at each end of each series
_FIXED_VALUES_PER_POINT = 3  # its start, its duration and its weight
_EXACT_INTEGER_LIMIT = 2**53  # below this, a float holds every integer
_HISTOGRAM_BINS = 48


def downsample(
    values: NDArray[Any], most: int, other_series: Sequence[NDArray[Any]] = ()
) -> Indices:
    """Choose about `most` positions in `values`, and return them in order.

    Half are those that stand out, and half are a random sample.
    """
    if len(values) <= most:
        return np.arange(len(values))
    sample = weighted.sample(len(values), None, most // 2)
    return np.union1d(_outstanding(values, most // 2, other_series), sample)


def _outstanding(values: NDArray[Any], most: int, other_series: Sequence[NDArray[Any]]) -> Indices:
    """The largest values, as many peaks of equal stretches, and the extremes of each series."""
    half = max(most // 2, 1)
    largest = np.argsort(-values, kind="stable")[: max(half, SLOWEST_SHOWN)]

    stretch_length = len(values) // half
    stretches = values[: stretch_length * half].reshape(half, stretch_length)
    peaks = stretches.argmax(axis=1) + stretch_length * np.arange(half)

    at_each_end = min(most // _POINTS_FOR_EACH_EXTREME + 1, _MOST_EXTREMES)
    extremes = [_extremes(series, at_each_end) for series in (values, *other_series)]
    return np.unique(np.concatenate([largest, peaks, *extremes]))


def _extremes(series: NDArray[Any], at_each_end: int) -> Indices:
    """The positions of the few smallest and largest values, ignoring NaN."""
    known = np.flatnonzero(~np.isnan(series))
    if len(known) <= 2 * at_each_end:
        return known
    values = series[known]
    if values.min() == values.max():
        return known[:1]
    order = np.argpartition(values, [at_each_end, -at_each_end])
    return known[np.append(order[:at_each_end], order[-at_each_end:])]


def histogram_of(calls: ZoneCalls) -> tuple[Bin, ...]:
    """Each bar must have a call to open. So one of which the sample has none joins the next."""
    bins = calls.histogram(_HISTOGRAM_BINS)
    sampled = np.bincount(_bin_of_each(bins, calls.durations), minlength=len(bins))
    joined: list[Bin] = []
    lacks_call = False
    for each, in_sample in zip(bins, sampled.tolist(), strict=False):
        if lacks_call:
            joined[-1] = Bin(joined[-1].from_ns, each.to_ns, joined[-1].calls + each.calls)
        else:
            joined.append(each)
        lacks_call = joined[-1].calls > 0 and not in_sample
    return tuple(joined)


def _bin_of_each(bins: Sequence[Bin], durations_ns: NDArray[Any]) -> Indices:
    return np.searchsorted([each.from_ns for each in bins[1:]], durations_ns, "right")


def numeric_series(calls: ZoneCalls) -> dict[str, NDArray[np.float64]]:
    """Each call's value of each numeric tag and of each event, or NaN where it has none."""
    tags = list(calls.tags.items())[:_MAX_TAGS]
    series = {f"tag.{key}": as_numbers(tag) for key, tag in tags if is_number(tag)}
    positions = calls.positions(np.arange(len(calls.durations)))
    for event in calls.events():
        series[event] = calls.rows.counts_or_nan(event, positions)
    return series


def points_of(
    calls: ZoneCalls, bins: Sequence[Bin], first_call: int, most_points: int, most_values: int
) -> Points:
    """The dots of a zone's charts: about `most_points`, with about `most_values` numbers in all."""
    rows = calls.rows
    all_positions = calls.positions(np.arange(len(calls.durations)))
    tags = dict(list(calls.tags.items())[:_MAX_TAGS])
    series = numeric_series(calls)

    values_per_point = _FIXED_VALUES_PER_POINT + len(series) + len(tags)
    most_points = min(most_values // values_per_point, most_points)
    kept, weights = _choose(calls, bins, most_points, list(series.values()))
    positions = all_positions[kept]
    durations_ns = calls.durations[kept]

    axes = []
    for name, values in series.items():
        axes.append(Axis(name, [_compact(value) for value in values[kept].tolist()]))
    for key, tag in tags.items():
        if not is_number(tag):
            codes, levels = grouped(tag.take(kept), durations_ns)
            axes.append(
                Axis(f"tag.{key}", codes.tolist(), [shorten(each, _LEVEL_WIDTH) for each in levels])
            )

    heads = heads_of(calls, kept)
    return Points(
        first_call=first_call,
        heads=heads,
        starts_ns=rows.since_start_ns(positions).tolist(),
        durations_ns=durations_ns.tolist(),
        weights=weights,
        ranks=[head.call.process.rank for head in heads],
        axes=axes,
    )


def _choose(
    calls: ZoneCalls, bins: Sequence[Bin], most: int, series: Sequence[NDArray[Any]]
) -> tuple[Indices, list[float] | None]:
    """The calls to draw and, unless those are all, how many calls each stands for.

    One that was chosen for standing out stands for itself. The random ones share the rest of their
    bin, so the weights of any span of time are an unbiased count of its calls.
    """
    durations_ns = calls.durations
    if len(durations_ns) <= most:
        return np.arange(
            len(durations_ns)
        ), None if calls.weights is None else calls.weights.tolist()

    bin_of_call = _bin_of_each(bins, durations_ns)
    slowest_first = np.argsort(-durations_ns, kind="stable")
    numbers = calls.rows.process_numbers(calls.positions(slowest_first))
    ranks = np.array([-1 if each.rank is None else each.rank for each in calls.rows.processes])
    sample = calls.sample(max(most // 2, 1))
    chosen = [
        sample,
        _outstanding(durations_ns, most // 2, series),
        slowest_first[np.unique(bin_of_call[slowest_first], return_index=True)[1]],
        slowest_first[np.unique(ranks[numbers], return_index=True)[1][:most]],
    ]
    # The table of routes, or of tasks, opens the slowest call of each.
    for key in calls.tags.keys() & {ROUTE, TASK_NAME}:
        codes, _ = as_levels(calls.tags[key])
        firsts = np.sort(np.unique(codes[slowest_first], return_index=True)[1])
        chosen.append(slowest_first[firsts[: most // _POINTS_FOR_EACH_ROUTE]])
    kept = np.unique(np.concatenate(chosen))

    bin_of_dot = bin_of_call[kept]
    counts = np.array([each.calls for each in bins] or [calls.count])
    undrawn = (counts - np.bincount(bin_of_dot, minlength=len(counts))).clip(0)
    is_random = np.isin(kept, sample)
    has_random = np.bincount(bin_of_dot, is_random, len(counts)) > 0
    shares_rest = is_random | ~has_random[bin_of_dot]
    sharers = np.bincount(bin_of_dot, shares_rest, len(counts))
    weights = 1 + shares_rest * undrawn[bin_of_dot] / sharers[bin_of_dot]
    return kept, weights.round(2).tolist()


def _compact(value: float) -> float | None:
    """A value as the page's JSON holds it: None for NaN, and a whole number as an integer."""
    if math.isnan(value):
        return None
    if value.is_integer() and abs(value) < _EXACT_INTEGER_LIMIT:
        return int(value)
    return value
