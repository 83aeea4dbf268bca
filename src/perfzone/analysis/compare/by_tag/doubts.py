"""Says when a change may be only the luck of two runs, which no interval from within them covers.

The evidence for such luck is how far one run drifts, and whether the other values moved too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from perfzone.analysis.compare.by_tag.calls import P50, P99, Calls
from perfzone.analysis.compare.by_tag.changes import FEWEST_CALLS
from perfzone.analysis.compare.by_tag.model import Behind, Pair, ValueChange
from perfzone.analysis.compare.model import Change
from perfzone.analysis.compare.runs import TIMES

LEAST_CHANGE = 0.05
TOO_SMALL = f"two runs of the same code often differ by {LEAST_CHANGE:.0%}"
_NOTABLE_CHANGE = 0.1  # If drift hides one as large, that is said.
_PARTS_OF_A_RUN = 3

# A slower machine slows a route that computes more than one that waits. So a route moved with the
# others unless it moved this many times as far.
_STANDS_APART = 3
_ENOUGH_OTHERS = 1 / 3  # The rest may mostly wait, or have been changed the other way.
_NEARLY_ALL = 0.75  # of the values


def with_doubts(
    value: ValueChange, calls: Pair[Calls], others: Sequence[ValueChange]
) -> ValueChange:
    changes = dict(value.changes)
    for metric, change in value.changes.items():
        if change.change is None or change.low is None or metric not in TIMES:
            continue
        shift = math.log1p(change.change)
        doubt = None
        if change.significant and not any(map(_is_from_other_count, value.behind)):
            doubt = (
                _too_small(change)
                or _moved_alike(shift, metric, others)
                or _drifted(shift, calls)
                or _preempted(value.behind, metric)
            )
        elif not change.significant and metric != P99 and abs(change.change) >= _NOTABLE_CHANGE:
            doubt = _drifted(shift, calls)
        if doubt:
            changes[metric] = replace(change, significant=False, reason=doubt)
    return replace(value, changes=changes)


def common_change(values: Sequence[ValueChange]) -> float | None:
    """The change of the median value's p50, if there are several and nearly all moved that way."""
    shifts = _shifts(values, P50)
    if len(shifts) < 2:
        return None
    common = median(shifts)
    alike = sum(_is_alike(shift, common) and _is_alike(common, shift) for shift in shifts)
    has_moved = any(each.changes[P50].excludes_zero for each in values)
    if has_moved and abs(common) >= LEAST_CHANGE and alike > _NEARLY_ALL * len(shifts):
        return math.expm1(common)
    return None


def _shifts(values: Sequence[ValueChange], metric: str) -> list[float]:
    changes = (value.changes[metric] for value in values)
    return [math.log1p(each.change or 0) for each in changes if each.low is not None]


def _is_alike(shift: float, common: float) -> bool:
    return shift * common > 0 and abs(shift) < _STANDS_APART * abs(common)


def _is_from_other_count(behind: Behind) -> bool:
    """Neither a machine nor its load makes a request run more queries."""
    return behind.is_mostly(lambda part: part.is_recounted)


def _too_small(change: Change) -> str | None:
    return TOO_SMALL if abs(change.change or 0) < LEAST_CHANGE else None


def _moved_alike(shift: float, metric: str, others: Sequence[ValueChange]) -> str | None:
    for each in (metric, P50):
        shifts = _shifts(others, each)
        if not shifts:
            continue
        theirs = float(np.quantile(shifts, 1 - _ENOUGH_OTHERS if shift > 0 else _ENOUGH_OTHERS))
        if _is_alike(shift, theirs):
            return (
                f"the others' {each} moved too, by "
                f"{math.expm1(theirs):+.0%}, as with another machine or load"
            )
    return None


def _drifted(shift: float, calls: Pair[Calls]) -> str | None:
    drift, side = max((_drift(each), side) for side, each in calls._asdict().items())
    if drift < abs(shift):
        return None
    return f"within the {side} its p50 drifts by {math.expm1(drift):.0%}, which is as much"


def _drift(calls: Calls) -> float:
    """The logarithm of the highest median over the lowest, among a few stretches of time."""
    if len(calls) < FEWEST_CALLS:
        return 0
    medians_ns = [np.median(part) for part in np.array_split(calls.durations_ns, _PARTS_OF_A_RUN)]
    return float(np.ptp(np.log(medians_ns)))


def _preempted(behind: Sequence[Behind], metric: str) -> str | None:
    if any(each.is_preemption for each in behind if each.metric == metric):
        return "most of it is waiting for a CPU, as on a busier machine"
    return None
