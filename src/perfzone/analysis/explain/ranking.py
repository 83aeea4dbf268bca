"""Puts the two sorts of cause, parts of the time and associations, into one order."""

from __future__ import annotations

from dataclasses import replace

from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import LEAST_EFFECT, Cause
from perfzone.analysis.explain.predictors import Predictors

_LEAST_ROOM_FOR_COUNTER = 2 * LEAST_EFFECT

# These describe the input or who was given it, which is the deeper answer if it predicts nearly as
# much. So with this share of another cause's effect they rank level with it.
_DESCRIBE_THE_WORK = ("tag", "process")
_DISCOUNT = 0.8


def rank_causes(breakdown: Breakdown | None, predictors: Predictors) -> tuple[Cause, ...]:
    """Returns the causes, strongest first."""
    causes = list(breakdown.causes) if breakdown else []
    # Counters and CPUs also change with a collection or a preemption, which the breakdown has timed
    # already. So they may claim only the room that is left: the call's own work and waits.
    room = min(breakdown.work_effect + breakdown.wait_effect, 1) if breakdown else 1
    for cause in predictors.causes:
        if cause.kind in _DESCRIBE_THE_WORK:
            causes.append(cause)
        elif cause.kind != "counter" or room >= _LEAST_ROOM_FOR_COUNTER:
            causes.append(replace(cause, effect=min(cause.effect, room)))
    return tuple(sorted(causes, key=_strength, reverse=True))


def _strength(cause: Cause) -> float:
    return cause.effect / _DISCOUNT if cause.kind in _DESCRIBE_THE_WORK else cause.effect
