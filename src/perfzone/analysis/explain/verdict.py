"""Puts the causes in order, and the whole in a few plain lines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import about, counted, shorten
from perfzone.analysis.explain.breakdown import LEAST_EFFECT, Breakdown
from perfzone.analysis.explain.model import Cause, Findings, Pattern, Tail
from perfzone.analysis.explain.predictors import Markers
from perfzone.analysis.tails import FEWEST_CALLS

LEAST_TAIL = 0.1  # of a typical call, for the extra time to be worth explaining
_NEARLY = 0.8


@dataclass(frozen=True)
class Measured:
    """What the recording has, and so what it would help to add."""

    gpu: bool
    automatic: bool  # the zone is not the user's, to add to
    children: bool
    tags: bool
    counters: bool
    hardware: bool
    other_threads: bool


def rank(breakdown: Breakdown | None, markers: Markers) -> tuple[Cause, ...]:
    timed = breakdown.causes if breakdown else ()
    # Counters also rise with a collection or a preemption, which the clock has already shown.
    room = min(breakdown.work_effect + breakdown.wait_effect, 1) if breakdown else 1
    marks = [
        replace(cause, effect=min(cause.effect, room)) if cause.kind != "tag" else cause
        for cause in markers.causes
        if cause.kind != "counter" or room >= 2 * LEAST_EFFECT
    ]

    def strength(cause: Cause) -> float:
        """An input that predicts nearly as much is the deeper answer."""
        return cause.effect / (_NEARLY if cause.kind == "tag" else 1)

    return tuple(sorted((*timed, *marks), key=strength, reverse=True))


def too_few(calls: int) -> tuple[str, ...]:
    return (
        f"With {counted(calls, 'call')} there are too few to tell slow from typical; that takes "
        f"{FEWEST_CALLS}.",
    )


def headline(calls: int, tail: Tail, per: str | None) -> str:
    unit = f" for each of {shorten(per, 60)}" if per else ""
    which = f"The slowest {100 * tail.share:.2g}% ({tail.calls:,} of {calls:,} calls)"
    if tail.extra_ns <= LEAST_TAIL * tail.typical_ns:
        return (
            f"There is no tail: {which.lower()} take {about(tail.mean_ns)}{unit}, and a typical "
            f"call {about(tail.typical_ns)}."
        )
    return (
        f"{which} take {about(tail.extra_ns)} more{unit} than a typical call: "
        f"{about(tail.mean_ns)} against {about(tail.typical_ns)}."
    )


def reasons(
    causes: tuple[Cause, ...],
    breakdown: Breakdown | None,
    markers: Markers,
    patterns: tuple[Pattern, ...],
) -> Iterator[str]:
    yield from (cause.evidence for cause in causes)
    if not causes:
        leading = breakdown.parts[0] if breakdown else None
        where = (
            f" {about(leading.extra_ns)} of it is {leading.name}."
            if leading and leading.kind in ("own", "stall")
            else ""
        )
        yield f"Nothing that was measured explains that.{where}"
    credited = {cause.name for cause in causes}
    for name in dict.fromkeys(better for _, better in markers.redundant if better in credited):
        others = [shorten(other, 60) for other, better in markers.redundant if better == name]
        verb = "goes" if len(others) == 1 else "go"
        yield (
            f"{', '.join(others)} also {verb} with it, but no further than {shorten(name, 60)} "
            "does."
        )
    yield from (pattern.evidence for pattern in patterns)


def lopsided(slowest_first: NDArray[Any], tail: Tail) -> tuple[str, ...]:
    """Whether a mean over the tail is really about one or two calls."""
    shares = np.cumsum(slowest_first[:2] - tail.typical_ns) / (tail.extra_ns * tail.calls)
    for which, share in zip(("call is", "two calls are"), shares, strict=False):
        if share >= 2 / 3 and tail.calls >= 5:
            return (f"The slowest {which} {share:.0%} of all that extra time.",)
    return ()


def behind_preemption(causes: tuple[Cause, ...], quiet: Findings) -> tuple[str, ...]:
    """What would lead on an idle machine, unless it has been named already."""
    named = {(cause.kind, cause.name) for cause in causes}
    if not quiet.tail or not quiet.causes or (quiet.causes[0].kind, quiet.causes[0].name) in named:
        return ()
    extra = about(quiet.tail.extra_ns)
    return (
        f"With preemption taken out, the slowest calls take {extra} more. "
        f"{quiet.causes[0].evidence}",
    )


def suggest(
    causes: tuple[Cause, ...], breakdown: Breakdown | None, measured: Measured
) -> Iterator[str]:
    first = causes[0] if causes else None
    if first and first.kind == "child":
        yield f"Explain {shorten(first.name, 60)}."
    elif first and first.kind == "blocked":
        elsewhere = (
            "" if measured.other_threads else ", and in any thread or task that it may wait for"
        )
        yield f"Add zones around what it waits on{elsewhere}."
    if measured.automatic or (
        first and max(first.effect, sum(cause.effect for cause in causes if cause.extra_ns)) >= 0.5
    ):
        return
    if measured.gpu:
        yield f"Add {'more ' * measured.children}GPU zones inside it, and tag what varies."
        return
    if not measured.counters:
        yield "Record with the default counters, which tell waiting from working."
    if not breakdown or breakdown.work_effect >= LEAST_EFFECT:
        yield f"Add {'more ' * measured.children}zones inside it, or run with --auto."
        yield (
            f"Tag each call with {'more of ' * measured.tags}what varies, such as its input's size."
        )
        if not measured.hardware:
            yield "Record with -e ipc,cache,branch to tell more work from slower work."
