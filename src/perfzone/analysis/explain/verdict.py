"""The lines of the verdict. Each cause and pattern brings its own, and these are the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import approx_duration, counted, shorten
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import NAME_WIDTH, Cause, Findings, Pattern, Tail
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.tail import is_negligible
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL

# One or two calls are outliers if they have this share of the extra time of so many slow calls.
_OUTLIER_SHARE = 2 / 3
_FEWEST_CALLS_FOR_OUTLIERS = 5


def too_few(calls: int) -> str:
    return (
        f"With {counted(calls, 'call')} there are too few to tell slow from typical; that takes "
        f"{MIN_CALLS_FOR_TAIL}."
    )


def headline(calls: int, tail: Tail, per: str | None) -> str:
    unit = f" for each of {shorten(per, NAME_WIDTH)}" if per else ""
    slowest = f"slowest {100 * tail.share:.2g}% ({tail.calls:,} of {calls:,} calls)"
    if is_negligible(tail):
        return (
            f"There is no tail: the {slowest} take {approx_duration(tail.mean_ns)}{unit}, "
            f"and a typical call {approx_duration(tail.typical_ns)}."
        )
    return (
        f"The {slowest} take {approx_duration(tail.extra_ns)} more{unit} than a typical call: "
        f"{approx_duration(tail.mean_ns)} against {approx_duration(tail.typical_ns)}."
    )


def reasons(
    causes: tuple[Cause, ...],
    breakdown: Breakdown | None,
    predictors: Predictors,
    patterns: tuple[Pattern, ...],
) -> Iterator[str]:
    """The lines that follow the headline. The causes are already ranked."""
    yield from (cause.evidence for cause in causes)
    if not causes:
        yield _no_cause(breakdown)
    yield from _redundant_features(causes, predictors)
    yield from (pattern.evidence for pattern in patterns)


def _no_cause(breakdown: Breakdown | None) -> str:
    words = "Nothing that was measured explains that."
    if breakdown:
        largest = breakdown.parts[0]
        if largest.kind in ("own", "stall"):
            words += f" {approx_duration(largest.extra_ns)} of it is {largest.name}."
    return words


def _redundant_features(causes: tuple[Cause, ...], predictors: Predictors) -> Iterator[str]:
    """Names the features that go with the slow calls only because they go with a cause."""
    cause_names = {cause.name for cause in causes}
    names_by_cause: dict[str, list[str]] = {}
    for name, better in predictors.redundant.items():
        if better in cause_names:
            names_by_cause.setdefault(better, []).append(shorten(name, NAME_WIDTH))
    for better, names in names_by_cause.items():
        verb = "goes" if len(names) == 1 else "go"
        yield (
            f"{', '.join(names)} also {verb} with it, but no further than "
            f"{shorten(better, NAME_WIDTH)} does."
        )


def outliers(two_slowest_ns: NDArray[Any], tail: Tail) -> Iterator[str]:
    """Says so if the mean of the slow calls is really about one or two of them."""
    if tail.calls < _FEWEST_CALLS_FOR_OUTLIERS:
        return
    shares = np.cumsum(two_slowest_ns - tail.typical_ns) / (tail.extra_ns * tail.calls)
    for which, share in zip(("call is", "two calls are"), shares, strict=False):
        if share >= _OUTLIER_SHARE:
            yield f"The slowest {which} {share:.0%} of all that extra time."
            return


def behind_preemption(causes: tuple[Cause, ...], without_preemption: Findings) -> Iterator[str]:
    """Says which cause would lead on an idle machine, unless it has been named already."""
    if not without_preemption.tail or not without_preemption.causes:
        return
    leading = without_preemption.causes[0]
    if (leading.kind, leading.name) not in {(cause.kind, cause.name) for cause in causes}:
        extra = approx_duration(without_preemption.tail.extra_ns)
        yield f"With preemption taken out, the slowest calls take {extra} more. {leading.evidence}"
