"""Groups and weighs calls by their tags, for the options --by and --per."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base import resource_names
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.event_names import find_event
from perfzone.analysis.near_matches import suggest_names
from perfzone.recording.names import as_typed
from perfzone.recording.rows import Positions, Rows

UNSET = "(not set)"
OTHER_VALUES = "(other values)"
_MAX_GROUPS = 12
_RANGE_COUNT = 5  # a numeric tag with too many values for groups is split into quintiles


@dataclass(frozen=True)
class Slicing:
    choice: Choice = EVERY_CALL
    by: str | None = None  # the tag by which calls are grouped
    per: str | None = None  # the tag or the event that says how many items a call worked on

    @staticmethod
    def of(choice: Choice, by: str | None, per: str | None) -> Slicing:
        return Slicing(
            choice,
            None if by is None else as_typed(str(by)),
            None if per is None else as_typed(str(per)),
        )

    def resolve(self, tags: Collection[str], event_names: Mapping[str, str]) -> Slicing:
        """Gives an event of --per its label. Raises ValueError for a name that no call has."""
        if self.by is not None and self.by not in tags:
            if find_event(self.by, event_names):
                raise ValueError(
                    f"--by takes a tag, but {self.by} is an event; choose calls by it with "
                    f"--where '{self.by}>0'"
                )
            raise ValueError(describe_absent(self.by, tags))
        if self.per is None or self.per in tags:
            return self
        if event := find_event(self.per, event_names):
            return replace(self, per=event)
        raise ValueError(describe_absent(self.per, tags))


def describe_absent(key: str, tags: Collection[str]) -> str:
    """Why a name that is neither a tag nor a recorded event cannot be used."""
    if key in resource_names.SET_OF:
        return f"{key} was not recorded; run with -e {resource_names.SET_OF[key]}"
    return f"no call has the tag {key!r}; {suggest_names(key, tags)}"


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
        raise ValueError(f"the tag {key!r} is not a number, so there is no cost for each of it")
    return as_numbers(tags[key])


def as_levels(tag: pa.Array[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Encode a tag as categories: an index for each call, and the list of distinct values."""
    encoded = tag.dictionary_encode(null_encoding="encode")
    levels = [UNSET if value is None else str(value) for value in encoded.dictionary.to_pylist()]
    return encoded.indices.to_numpy().astype(np.intp), levels


def grouped(
    tag: pa.Array[Any], durations: NDArray[Any], most: int = _MAX_GROUPS
) -> tuple[NDArray[np.intp], list[str]]:
    """Group calls by a tag. Returns the number of each call's group, and the groups' names.

    Each value is a group, and the one with the most time comes first. If there are too many values,
    numbers are grouped into ranges, and of other values the cheapest share one last group.
    """
    if is_number(tag) and len(pc.unique(tag)) > _MAX_GROUPS:
        return _grouped_by_quantile(as_numbers(tag))
    codes, levels = as_levels(tag)
    total_of_level = np.bincount(codes, durations.clip(0), len(levels))
    costliest_first = np.argsort(-total_of_level, kind="stable")
    names = [levels[code] for code in costliest_first[:most]]
    if len(levels) > most:
        names.append(OTHER_VALUES)
    group_of_level = np.argsort(costliest_first).clip(max=most)
    return group_of_level[codes], names


def _grouped_by_quantile(numbers: NDArray[np.float64]) -> tuple[NDArray[np.intp], list[str]]:
    """As `grouped`, into ascending ranges with about equally many calls, and then the unset."""
    is_unset = np.isnan(numbers)
    ordered = np.sort(numbers[~is_unset])
    if len(ordered):
        lower_bounds = np.unique(ordered[len(ordered) * np.arange(_RANGE_COUNT) // _RANGE_COUNT])
    else:
        lower_bounds = np.empty(0)
    boundaries = [*np.searchsorted(ordered, lower_bounds), len(ordered)]
    names = [
        f"{ordered[start]:.12g} to {ordered[end - 1]:.12g}"
        for start, end in itertools.pairwise(boundaries)
    ]
    if is_unset.any():
        names.append(UNSET)
    ranges = np.searchsorted(lower_bounds, numbers, "right") - 1
    return np.where(is_unset, len(lower_bounds), ranges), names
