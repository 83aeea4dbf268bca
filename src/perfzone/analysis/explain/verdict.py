"""The sentences of the verdict, apart from those that each cause, line and pattern brings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import approx_duration, counted, shorten
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import (
    LEAST_EFFECT,
    NAME_WIDTH,
    Cause,
    Finding,
    Findings,
    Pattern,
    Sampling,
    Statement,
    Tail,
    Verdict,
)
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.ranking import is_symptom
from perfzone.analysis.explain.suggestions import is_slower_route
from perfzone.analysis.explain.tail import is_negligible
from perfzone.analysis.lines.model import Line, Lines
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL

# One or two calls are outliers if they have this share of the extra time of so many slow calls.
_OUTLIER_SHARE = 2 / 3
_FEWEST_CALLS_FOR_OUTLIERS = 5

_MOST = 0.5
_NEARLY = 0.6  # With this share of a cause's effect, lines say as much as the cause does.


def describe_sampling(calls: int, sampling: Sampling | None) -> Iterator[str]:
    if not sampling:
        return
    if sampling.has_totals:
        yield (
            f"Of these {calls:,} calls, a sample of {sampling.calls:,} was read closely. The "
            "count, the histogram and the slowest are exact, and the percentiles and the tail's "
            "times are right to 1%. The other figures are estimates."
        )
    else:
        yield f"The figures are estimates, from a sample of {counted(sampling.calls, 'call')}."


def of_sentences(
    sentences: Sequence[str], causes: Sequence[Cause] = (), lines: Sequence[Line] = ()
) -> Verdict:
    stragglers = (cause.straggler.line for cause in causes if cause.straggler)
    named = [*lines, *filter(None, stragglers)]

    def statement(text: str) -> Statement:
        source = (each for line in named if line.evidence in text for each in line.source)
        return Statement(text, source=tuple(source))

    opening, *evidence = map(statement, sentences)
    if not causes:
        return Verdict(opening, tuple(evidence))
    cause = causes[0]
    deeper = cause.name if cause.kind in ("child", "straggler") else None
    return Verdict(opening, tuple(evidence), None, Finding(*_identity(cause)), deeper)


def too_few_slow(seen: int) -> str:
    return f"The sample has only {seen} of those, which is too few to say why. Try a larger --tail."


def too_few(calls: int, sampling: Sampling | None) -> str:
    if sampling:
        return (
            f"Only {sampling.calls:,} of these calls were sampled, which is too few to tell slow "
            "from typical; choose them with --where."
        )
    return (
        f"With {counted(calls, 'call')} there are too few to tell slow from typical; that takes "
        f"{MIN_CALLS_FOR_TAIL}."
    )


def headline(calls: int, tail: Tail, per: str | None, sampling: Sampling | None) -> str:
    unit = f" for each of {shorten(per, NAME_WIDTH)}" if per else ""
    about = "about " if sampling and not sampling.has_totals else ""
    slowest = f"slowest {100 * tail.share:.2g}% ({about}{tail.calls:,} of {calls:,} calls)"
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
    found: Lines,
    breakdown: Breakdown | None,
    predictors: Predictors,
    patterns: tuple[Pattern, ...],
) -> Iterator[str]:
    """The sentences that follow the headline. The causes and the lines are already ranked."""
    leading = [each for each in patterns if _leads(each, causes)]
    yield from (pattern.evidence for pattern in leading)
    yield from _causes_and_lines(causes, found.lines)
    if not causes and not found.lines and not leading:
        yield _no_cause(breakdown)
    knows_wait = any(map(_is_blocked, found.lines)) or _is_wait_for_disk(causes)
    if breakdown and breakdown.meanwhile and not knows_wait:
        yield breakdown.meanwhile
    if breakdown and breakdown.hint:
        yield breakdown.hint.sentence
    yield from _redundant_features(causes, predictors)
    yield from (pattern.evidence for pattern in patterns if pattern not in leading)
    if found.shortage:
        yield found.shortage


def _leads(pattern: Pattern, causes: Sequence[Cause]) -> bool:
    """A warm-up comes first if it has most of the extra time, or more than any cause has."""
    strongest = max((cause.effect for cause in causes), default=LEAST_EFFECT)
    return (pattern.effect or 0) >= min(strongest, _MOST)


def _is_blocked(line: Line) -> bool:
    return line.waiting not in (None, "cpu")


def _is_wait_for_disk(causes: Sequence[Cause]) -> bool:
    waits = [cause for cause in causes if cause.kind == "blocked"]
    return any(is_symptom(wait, cause) for wait in waits for cause in causes)


def _is_told(cause: Cause, causes: Sequence[Cause], lines: Sequence[Line]) -> bool:
    """Whether the cause is a wait of which the lines or another cause already say more."""
    if cause.culprit:
        return False
    if cause.kind == "blocked" and _is_wait_for_disk(causes):
        return True
    waiting_effect = sum(line.effect for line in lines if _is_blocked(line))
    is_a_wait = cause.kind in ("blocked", "thread", "task")
    return is_a_wait and waiting_effect >= _NEARLY * cause.effect


def _cause_telling(line: Line, causes: Sequence[Cause]) -> Cause | None:
    """The cause whose sentence has the line's own in it."""
    return next((cause for cause in causes if line.evidence in cause.evidence), None)


def _causes_and_lines(causes: Sequence[Cause], lines: Sequence[Line]) -> Iterator[str]:
    """A line goes before the first cause that is not much stronger, as it says more.

    With a resource, a culprit or a straggler it is the other way round, as that says why the line
    was slow.
    """
    unsaid = [line for line in lines if not _cause_telling(line, causes)]
    for cause in causes:
        says_why = cause.symptoms or cause.culprit or cause.straggler
        least_effect = cause.effect / _NEARLY if says_why else cause.effect * _NEARLY
        while unsaid and unsaid[0].effect >= least_effect:
            yield unsaid.pop(0).evidence
        if is_slower_route(cause):
            yield f"{cause.evidence} So this mostly sets a slow {cause.name} against quicker ones."
        elif not _is_told(cause, causes, lines):
            yield cause.evidence
    yield from (line.evidence for line in unsaid)


def _no_cause(breakdown: Breakdown | None) -> str:
    words = "Nothing that was measured explains that."
    if breakdown:
        largest = breakdown.parts[0]
        if largest.kind in ("own", "unknown", "stall"):
            words += f" {approx_duration(largest.extra_ns)} of it is {largest.name}."
    return words


def _redundant_features(causes: tuple[Cause, ...], predictors: Predictors) -> Iterator[str]:
    """Names the features that go with the slow calls only because they go with a cause."""
    for cause in causes:
        key = cause.kind, cause.name
        if names := predictors.redundant.get(key):
            listed = ", ".join(shorten(name, NAME_WIDTH) for name in names)
            verb = "goes" if len(names) == 1 else "go"
            words = (
                f"{listed} also {verb} with it, but no further than "
                f"{shorten(cause.name, NAME_WIDTH)} does."
            )
            yield f"{words} {predictors.amounts[key]}" if key in predictors.amounts else words


def outliers(two_slowest_ns: NDArray[Any], tail: Tail) -> Iterator[str]:
    """Says so if the mean of the slow calls is really about one or two of them."""
    if tail.calls < _FEWEST_CALLS_FOR_OUTLIERS:
        return
    shares = np.cumsum(two_slowest_ns - tail.typical_ns) / (tail.extra_ns * tail.calls)
    for which, share in zip(("call is", "two calls are"), shares, strict=False):
        if share >= _OUTLIER_SHARE:
            yield f"The slowest {which} {share:.0%} of all that extra time."
            return


def _identity(cause: Cause) -> tuple[str, str, str | None]:
    return cause.kind, cause.name, cause.detail if cause.kind == "child" else None


def behind_preemption(
    causes: tuple[Cause, ...],
    patterns: tuple[Pattern, ...],
    hidden_lines: Sequence[Line],
    without_preemption: Findings,
) -> Iterator[str]:
    """Says what would lead on an idle machine, unless it has been named already."""
    named = {_identity(cause) for cause in causes}
    hidden = without_preemption.causes
    # Tags that act together have the same effect, and so lead together.
    leading = [cause for cause in hidden if cause.effect == hidden[0].effect]
    sentences = [
        cause.evidence
        for cause in leading
        if _identity(cause) not in named and not _is_told(cause, hidden, without_preemption.lines)
    ]
    if not any(pattern.kind == "burst" for pattern in patterns):
        sentences += [each.evidence for each in without_preemption.patterns if each.kind == "burst"]
    of_lines = []
    for line in hidden_lines:
        cause = _cause_telling(line, hidden)
        if not cause:
            of_lines.append(line.evidence)
        elif _identity(cause) not in named and cause not in leading:
            of_lines.append(cause.evidence)
    if (sentences or of_lines) and without_preemption.tail:
        extra = approx_duration(without_preemption.tail.extra_ns)
        opening = f"With preemption taken out, the slowest calls take {extra} more."
        yield " ".join([opening, *sentences])
        yield from of_lines
