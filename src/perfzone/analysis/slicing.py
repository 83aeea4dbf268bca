"""Groups and weighs rows by their tags, as grouping.py does for a whole recording."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.analysis.grouping import (
    MAX_GROUPS,
    OTHER_VALUES,
    RANGE_COUNT,
    UNSET,
    describe_no_number,
    range_name,
)
from perfzone.recording.rows import Positions, Rows


def is_number(tag: pa.Array[Any]) -> bool:
    return pa.types.is_integer(tag.type) or pa.types.is_floating(tag.type)


def as_numbers(tag: pa.Array[Any]) -> NDArray[np.float64]:
    """A numeric tag as floats, with NaN where it is not set or not finite."""
    numbers = tag.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def items_of(
    key: str, tags: Mapping[str, pa.Array[Any]], rows: Rows, at: Positions | None = None
) -> NDArray[np.float64]:
    """Each call's number of items, for --per. `tags` are those of the calls at `at`.

    Raises ValueError for a tag that is not numeric.
    """
    if key not in tags:
        counts = rows.counts(key, at)
        return np.where(counts > 0, counts, np.nan)
    if not is_number(tags[key]):
        raise ValueError(describe_no_number(key))
    return as_numbers(tags[key])


def as_levels(tag: pa.Array[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Encode a tag as categories: an index for each call, and the list of distinct values."""
    encoded = tag.dictionary_encode(null_encoding="encode")
    levels = [UNSET if value is None else str(value) for value in encoded.dictionary.to_pylist()]
    return encoded.indices.to_numpy().astype(np.intp), levels


def grouped(
    tag: pa.Array[Any],
    durations: NDArray[Any],
    most: int = MAX_GROUPS,
    weights: NDArray[np.int64] | None = None,
) -> tuple[NDArray[np.intp], list[str]]:
    """Group calls by a tag. Returns the number of each call's group, and the groups' names.

    Each value is a group, and the one with the most time comes first. If there are too many values,
    numbers are grouped into ranges, and of other values the cheapest share one last group.
    `weights` say how many calls each stands for.
    """
    if weights is None:
        weights = np.ones(len(tag), np.int64)
    if is_number(tag) and len(pc.unique(tag)) > MAX_GROUPS:
        return _grouped_by_quantile(as_numbers(tag), weights)
    codes, levels = as_levels(tag)
    total_of_level = np.bincount(codes, durations.clip(0) * weights, len(levels))
    costliest_first = np.argsort(-total_of_level, kind="stable")
    names = [levels[code] for code in costliest_first[:most]]
    if len(levels) > most:
        names.append(OTHER_VALUES)
    group_of_level = np.argsort(costliest_first).clip(max=most)
    return group_of_level[codes], names


def _grouped_by_quantile(
    numbers: NDArray[np.float64], weights: NDArray[np.int64]
) -> tuple[NDArray[np.intp], list[str]]:
    """As `grouped`, into ascending ranges with about equally many calls, and then the unset."""
    is_unset = np.isnan(numbers)
    order = np.argsort(numbers)[: np.count_nonzero(~is_unset)]
    ordered, calls_through = numbers[order], np.cumsum(weights[order])
    if len(ordered):
        ranks = calls_through[-1] * np.arange(RANGE_COUNT) // RANGE_COUNT
        lower_bounds = np.unique(ordered[np.searchsorted(calls_through, ranks, "right")])
    else:
        lower_bounds = np.empty(0)
    boundaries = [*np.searchsorted(ordered, lower_bounds), len(ordered)]
    names = [
        range_name(ordered[start], ordered[end - 1])
        for start, end in itertools.pairwise(boundaries)
    ]
    if is_unset.any():
        names.append(UNSET)
    ranges = np.searchsorted(lower_bounds, numbers, "right") - 1
    return np.where(is_unset, len(lower_bounds), ranges), names
