"""Adds up the values of one quantity as they come in batches, exactly and in bounded memory."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.rules import Condition
from perfzone.analysis.stats.selection import nth_smallest
from perfzone.recording.spool import Spool

MAX_OFFENDERS = 10


class Breach(NamedTuple):
    """A call whose value is past a rule's bound. The worst sorts first, and then the earliest."""

    badness: float
    at_ns: int
    file: Path
    call_id: int
    value: float


class Measures:
    """The values that some calls have."""

    def __init__(self, condition: Condition, spool: Spool | None) -> None:
        """Only with a spool does it keep the values themselves, as percentiles need."""
        self.count = 0
        self.least: float = math.inf
        self.most: float = -math.inf
        self.breaking = 0  # how many do not meet the condition
        self.worst: list[Breach] = []  # of those
        self._condition = condition
        self._spool = spool
        self._sums: list[float] = []
        self._chunks: list[Callable[[], NDArray[Any]]] = []

    def add(
        self, values: NDArray[Any], file: Path, ids: NDArray[np.int64], at_ns: NDArray[np.int64]
    ) -> None:
        """Each value comes with its call's id, and with when that began."""
        if not len(values):
            return
        self.count += len(values)
        self.least = min(self.least, values.min().item())
        self.most = max(self.most, values.max().item())
        self._sums += _partial_sums(values)
        if self._spool:
            load, dtype = self._spool.put(values.tobytes()), values.dtype
            self._chunks.append(lambda: np.frombuffer(load(), dtype))

        at = np.flatnonzero(~self._condition.holds(values))
        self.breaking += len(at)
        badness = values[at].astype(float) * (-1 if self._condition.is_upper_bound else 1)
        if len(self.worst) == MAX_OFFENDERS:
            may_be_worse = badness <= self.worst[-1].badness
            at, badness = at[may_be_worse], badness[may_be_worse]
        worst = np.lexsort((at_ns[at], badness))[:MAX_OFFENDERS]
        self._keep_worst(
            Breach(bad, int(at_ns[row]), file, int(ids[row]), values[row].item())
            for bad, row in zip(badness[worst].tolist(), at[worst], strict=True)
        )

    def merge(self, other: Measures) -> None:
        self.count += other.count
        self.least = min(self.least, other.least)
        self.most = max(self.most, other.most)
        self.breaking += other.breaking
        self._keep_worst(other.worst)
        self._sums += other._sums
        self._chunks += other._chunks

    def _keep_worst(self, more: Iterable[Breach]) -> None:
        self.worst = heapq.nsmallest(MAX_OFFENDERS, [*self.worst, *more])

    def total(self) -> float:
        is_whole = all(isinstance(each, int) for each in self._sums)
        return sum(self._sums) if is_whole else _float_sum(self._sums)

    def nth(self, index: int) -> float:
        """Counted from the least, which is the 0th."""
        if index in (0, self.count - 1):
            return self.most if index else self.least
        return nth_smallest(lambda: (load() for load in self._chunks), index)


def _partial_sums(values: NDArray[Any]) -> list[float]:
    """Numbers whose sum is that of the values, with no overflow and next to no rounding."""
    if values.dtype.kind != "f":
        return [(int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())]
    terms = values.tolist()
    total = _float_sum(terms)
    return [total, _float_sum([*terms, -total])] if math.isfinite(total) else [total]


def _float_sum(terms: list[float]) -> float:
    try:
        return math.fsum(terms)
    except (OverflowError, ValueError):  # The sum is infinite, or is not a number.
        return sum(terms)
