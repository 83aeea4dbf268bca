"""Puts the two sorts of cause, parts of the time and associations, into one order."""

from __future__ import annotations

from dataclasses import replace

from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.clues import Clues
from perfzone.analysis.explain.model import LEAST_EFFECT, Cause
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.usage import OF_DISK

_LEAST_ROOM_FOR_COUNTER = 2 * LEAST_EFFECT

# These describe the input or who was given it, which is the deeper answer if it predicts nearly as
# much. So with this share of another cause's effect they rank level with it.
_DESCRIBE_THE_WORK = ("tag", "process")
_DISCOUNT = 0.8

_NEARLY = 0.6  # With this share of a part's effect, a resource is taken to be the reason for it.


def rank_causes(
    breakdown: Breakdown | None, predictors: Predictors, clues: Clues
) -> tuple[Cause, ...]:
    """Returns the causes, strongest first. A resource comes just before its own symptoms."""
    causes = list(breakdown.causes) if breakdown else []
    for cause in predictors.causes:
        room = _room(cause, breakdown, clues) if breakdown else 1
        if cause.kind in _DESCRIBE_THE_WORK:
            causes.append(cause)
        elif cause.kind != "counter" or room >= _LEAST_ROOM_FOR_COUNTER:
            causes.append(replace(cause, effect=min(cause.effect, room)))

    def rank(cause: Cause) -> tuple[float, bool]:
        symptoms = [other for other in causes if is_symptom(other, cause)]
        return max(map(_strength, (cause, *symptoms))), bool(symptoms)

    return tuple(sorted(causes, key=rank, reverse=True))


def is_symptom(part: Cause, of: Cause) -> bool:
    """Whether a part of the time is mostly the cost of a resource. A query's time never is."""
    return part.kind in of.symptoms and part.detail is None and of.effect >= _NEARLY * part.effect


def _room(cause: Cause, breakdown: Breakdown, clues: Clues) -> float:
    """The most effect that a counter or a CPU may claim.

    They also change with a collection or a preemption, which the breakdown has timed already. That
    leaves the call's own work and waits, and the collections that an allocation can have set off.
    """
    room = breakdown.work_effect + breakdown.wait_effect
    if "gc" in cause.symptoms:
        room += clues.gc_effect
    if cause.event in OF_DISK:
        room -= clues.share_of_other_waits
    return min(room, 1)


def _strength(cause: Cause) -> float:
    return cause.effect / _DISCOUNT if cause.kind in _DESCRIBE_THE_WORK else cause.effect
