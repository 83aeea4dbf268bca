"""--where, --by and --per: choosing, grouping and weighing calls by their tags."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.analysis.near import hint

UNSET, OTHER_VALUES = "(not set)", "(other values)"
_MOST_GROUPS, _RANGES = 12, 5


@dataclass(frozen=True)
class Slicing:
    where: tuple[tuple[str, str], ...] = ()
    by: str | None = None
    per: str | None = None

    @staticmethod
    def of(
        where: str | Iterable[str] | Mapping[str, object] | None, by: str | None, per: str | None
    ) -> Slicing:
        if isinstance(where, Mapping):
            return Slicing(tuple((key, str(value)) for key, value in where.items()), by, per)
        conditions = [where] if isinstance(where, str) else list(where or ())
        for condition in conditions:
            if "=" not in condition[1:]:
                raise ValueError(f"{condition!r} is not a condition; write TAG=VALUE")
        return Slicing(tuple(condition.partition("=")[::2] for condition in conditions), by, per)

    def keys(self) -> list[str]:
        return [
            *(key for key, _ in self.where),
            *(key for key in (self.by, self.per) if key is not None),
        ]

    def check(self, known: Iterable[str]) -> None:
        tags = list(known)
        for key in self.keys():
            if key not in tags:
                raise ValueError(f"no call has the tag {key!r}; {hint(key, tags)}")


def is_number(tag: pa.Array[Any]) -> bool:
    return pa.types.is_integer(tag.type) or pa.types.is_floating(tag.type)


def as_numbers(tag: pa.Array[Any]) -> NDArray[np.float64]:
    """NaN where it is not set, or not finite."""
    numbers = tag.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def items_of(key: str, tag: pa.Array[Any]) -> NDArray[np.float64]:
    if not is_number(tag):
        raise ValueError(f"the tag {key!r} is not a number, so there is no cost for each of it")
    return as_numbers(tag)


def as_levels(tag: pa.Array[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Each call's place in a list of the tag's values."""
    encoded = tag.dictionary_encode(null_encoding="encode")
    levels = [UNSET if value is None else str(value) for value in encoded.dictionary.to_pylist()]
    return encoded.indices.to_numpy().astype(np.intp), levels


def matching(key: str, tag: pa.Array[Any], wanted: str) -> NDArray[np.bool_]:
    value: object = wanted
    if pa.types.is_boolean(tag.type):
        value = {"true": True, "1": True, "false": False, "0": False}.get(wanted.lower())
    elif is_number(tag):
        value = None
        for read in (float, int):
            with contextlib.suppress(ValueError):
                value = read(wanted)
    values = pc.unique(tag.drop_null()).to_pylist()
    if value not in values:
        raise ValueError(f"no call has {key}={wanted}; {hint(wanted, map(str, values[:10_000]))}")
    equal = pc.equal(tag, pa.scalar(values[values.index(value)], tag.type))
    return equal.fill_null(False).to_numpy(zero_copy_only=False)


def grouped(tag: pa.Array[Any], durations: NDArray[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Groups by value, the costliest first. Many numbers make ranges; many names, a remainder."""
    if is_number(tag) and len(pc.unique(tag)) > _MOST_GROUPS:
        return _in_ranges(as_numbers(tag))
    codes, levels = as_levels(tag)
    order = np.argsort(-np.bincount(codes, durations.clip(0), len(levels)), kind="stable")
    names = [levels[code] for code in order[:_MOST_GROUPS]] + [OTHER_VALUES] * (
        len(levels) > _MOST_GROUPS
    )
    return np.argsort(order).clip(max=_MOST_GROUPS)[codes], names


def _in_ranges(numbers: NDArray[np.float64]) -> tuple[NDArray[np.intp], list[str]]:
    unset = np.isnan(numbers)
    ordered = np.sort(numbers[~unset])
    lows = (
        np.unique(ordered[len(ordered) * np.arange(_RANGES) // _RANGES])
        if len(ordered)
        else ordered
    )
    starts = [*np.searchsorted(ordered, lows), len(ordered)]
    names = [
        f"{ordered[start]:.12g} to {ordered[end - 1]:.12g}"
        for start, end in itertools.pairwise(starts)
    ]
    codes = np.where(unset, len(lows), np.searchsorted(lows, numbers, "right") - 1)
    return codes, names + [UNSET] * bool(unset.any())
