"""Finds the zones, queries and upstreams that hold a change.

Each moment of a call goes to the innermost call on its critical path. So spawned work counts where
the call waited for it, and two queries at once do not count twice.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS
from perfzone.analysis.compare.by_tag.calls import P50, P99, Calls
from perfzone.analysis.compare.by_tag.model import Pair, PartChange
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.tails import slow_count
from perfzone.recording.critical_path import critical_path
from perfzone.recording.families import Family, Member

_Key = tuple[Literal["zone", "own", "preempted"], str | None, str | None]  # kind, zone and detail
_OWN: _Key = "own", None, None
_PREEMPTED: _Key = "preempted", None, None
_ALL = "\0"  # No tag has this for its value.

_MOST_PARTS = 4
_LEAST_SHARE = 0.15  # of the change
_LEAST_SHARE_IF_RECOUNTED = 0.05
_STANDARD_ERRORS = 3
_LEAST_COUNT_CHANGE = 0.5  # for each call, and as a share of the smaller count


def deciding(calls: Calls, metric: str) -> Indices:
    """The calls that decide a metric, in order: all, all but the slowest, or only the slowest.

    The middle half would not do for the p50. If some calls get much slower they leave it, and those
    that take their place were slow for other reasons, which would be blamed.
    """
    by_duration = np.argsort(calls.durations_ns, kind="stable")
    count = len(calls)
    if metric == P50:
        by_duration = by_duration[: count - count // 20]
    elif metric == P99:
        # These lie around the p99, so that a few freak calls do not speak for it.
        slow = max(slow_count(count), 1)
        above = count // 200
        by_duration = by_duration[count - above - slow : count - above]
    return np.sort(by_duration)


class Spending:
    """How some calls spent their time. A zone's total over all its details has `_ALL` for one."""

    def __init__(self, families: Iterable[Family]) -> None:
        self._times_ns: list[dict[_Key, float]] = []  # for each call, as are the counts
        self._counts: list[dict[_Key, float]] = []
        for family in families:
            times_ns: list[tuple[_Key, float]] = []
            for stretch in critical_path(family):
                own_ns = stretch.to_ns - stretch.from_ns - stretch.preempted_ns
                times_ns += (_key(stretch.member), own_ns), (_PREEMPTED, stretch.preempted_ns)
            self._times_ns.append(_totals(times_ns))
            calls = (member for member in family.members if not member.is_task)
            self._counts.append(_totals((_key(member), 1) for member in calls))

    def __len__(self) -> int:
        return len(self._times_ns)

    def parts(self) -> Iterator[_Key]:
        yield from (key for counts in self._counts for key in counts if key[2] != _ALL)
        yield _PREEMPTED

    def times_ns(self, key: _Key) -> Floats:
        return np.array([times_ns.get(key, 0) for times_ns in self._times_ns], float)

    def counts(self, key: _Key) -> Floats:
        return np.array([counts.get(key, 0) for counts in self._counts], float)


def _key(member: Member) -> _Key:
    """A task's time is that of the call which spawned it."""
    while member.is_task and member.parent:
        member = member.parent
    return ("zone", member.name, member.detail) if member.parent else _OWN


def _whole_zone(key: _Key) -> _Key:
    return key[0], key[1], _ALL


def _totals(amounts: Iterable[tuple[_Key, float]]) -> dict[_Key, float]:
    totals: dict[_Key, float] = collections.defaultdict(float)
    for key, amount in amounts:
        totals[key] += amount
        totals[_whole_zone(key)] += amount
    return totals


def changed_parts(spending: Pair[Spending], extra_ns: float) -> tuple[PartChange, ...]:
    """The parts that hold much of `extra_ns`, which is negative if the head is the quicker.

    The whole zone must have changed too, or a statement that was only reworded would be blamed.
    """
    parts = []
    for key, part in _parts(spending):
        least = _LEAST_SHARE_IF_RECOUNTED if part.is_recounted else _LEAST_SHARE
        changes_ns = (
            _sure_change(spending, Spending.times_ns, each) for each in (key, _whole_zone(key))
        )
        if all(change_ns / extra_ns >= least for change_ns in changes_ns):
            parts.append(part)
    return _largest(parts)


def recounted_parts(spending: Pair[Spending]) -> tuple[PartChange, ...]:
    """The queries and the like that are made more often or less, whatever became of the time."""
    parts = (part for _, part in _parts(spending))
    return _largest(part for part in parts if part.is_recounted and part.zone in DETAIL_TAGS)


def _largest(parts: Iterable[PartChange]) -> tuple[PartChange, ...]:
    return tuple(sorted(parts, key=lambda part: -abs(part.extra_ns))[:_MOST_PARTS])


def _parts(spending: Pair[Spending]) -> Iterator[tuple[_Key, PartChange]]:
    if not all(spending):
        return
    for key in dict.fromkeys([*spending.head.parts(), *spending.base.parts()]):
        ns = Pair(*(float(side.times_ns(key).mean()) for side in spending))
        calls = Pair(*(float(side.counts(key).mean()) for side in spending))
        more = _sure_change(spending, Spending.counts, key)
        is_recounted = (
            abs(more) >= max(_LEAST_COUNT_CHANGE, _LEAST_COUNT_CHANGE * min(calls))
            and _sure_change(spending, Spending.counts, _whole_zone(key)) / more
            >= _LEAST_COUNT_CHANGE
        )
        yield key, PartChange(*key, ns, calls if key[0] == "zone" else None, is_recounted)


def _sure_change(
    spending: Pair[Spending], amounts_of: Callable[[Spending, _Key], Floats], key: _Key
) -> float:
    """The change of the mean, or 0 if it is within a few standard errors."""
    base, head = (amounts_of(side, key) for side in spending)
    change = float(head.mean() - base.mean())
    error = math.sqrt(base.var() / len(base) + head.var() / len(head))
    return change if abs(change) >= _STANDARD_ERRORS * error else 0
