"""Counts a zone's calls by their duration and by a counter or tag, for the page's heat maps."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.page.downsample import numeric_series
from perfzone.analysis.page.model import Band, Heat
from perfzone.analysis.stats import weighted

# Each band takes this share of the calls that the bands before it have left. If no values tie, the
# bands then end at the three quartiles, at the p90 and at the p99, and the last is the tail.
_SHARES_OF_THE_REST = (1 / 4, 1 / 3, 1 / 2, 3 / 5, 9 / 10, 1)
_WIDE_GAP = 2  # as the ratio of a value to the one before it


def heat_maps(calls: ZoneCalls) -> Iterator[Heat]:
    """One for each series that varies, over the calls that have a value of it."""
    for name, values in numeric_series(calls).items():
        known = np.isfinite(values)
        values = values[known]
        if not len(values) or values.min() == values.max():
            continue
        weights = weighted.among(calls.weights, known)
        rows, row_of_call = _bands(calls.durations[known], weights)
        columns, column_of_call = _bands(values, weights)
        cell_of_call = column_of_call * len(rows) + row_of_call
        counts = np.bincount(cell_of_call, weights, len(columns) * len(rows)).astype(np.int64)
        yield Heat(name, rows, columns, counts.reshape(len(columns), len(rows)).tolist())


def _bands(values: NDArray[Any], weights: weighted.Weights) -> tuple[list[Band], NDArray[np.intp]]:
    """Rising ranges that each hold some of the values, and the place of each value's range."""
    distinct, codes = np.unique(values, return_inverse=True)
    calls_through = np.cumsum(np.bincount(codes, weights))
    lasts = _end_at_widest_gap(_ends_by_shares(calls_through), distinct, calls_through)
    firsts = [0, *(last + 1 for last in lasts[:-1])]
    bands = list(map(Band, distinct[firsts].tolist(), distinct[lasts].tolist()))
    return bands, np.searchsorted(lasts, codes)


def _ends_by_shares(calls_through: NDArray[Any]) -> list[int]:
    """The place of each band's last value. `calls_through` counts the calls up to each value."""
    lasts: list[int] = []
    first, calls_before = 0, 0
    for share in _SHARES_OF_THE_REST:
        wanted = calls_before + share * (calls_through[-1] - calls_before)
        lasts.append(first + int(np.abs(calls_through[first:] - wanted).argmin()))
        first, calls_before = lasts[-1] + 1, calls_through[lasts[-1]]
        if first == len(calls_through):
            break
    return lasts


def _end_at_widest_gap(
    lasts: list[int], distinct: NDArray[Any], calls_through: NDArray[Any]
) -> list[int]:
    """If the high values stand apart, moves the next end there, so that no band has both."""
    is_high = (distinct[:-1] > 0) & (calls_through[:-1] >= calls_through[-1] / 2)
    places = np.flatnonzero(is_high)
    ratios = distinct[places + 1] / distinct[places]
    if len(lasts) < 2 or ratios.max(initial=0) <= _WIDE_GAP:
        return lasts
    gap = int(places[ratios.argmax()])
    moved = min(bisect.bisect_left(lasts, gap), len(lasts) - 2)
    return [gap if at == moved else last for at, last in enumerate(lasts)]
