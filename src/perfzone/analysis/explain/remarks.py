"""The statements of a verdict that no cause, line or pattern brings with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfzone._base.text import approx_duration, counted
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import (
    Cause,
    Pattern,
    Rank,
    Sampling,
    Statement,
    Tail,
    Verdict,
)
from perfzone.analysis.explain.phrases import (
    and_list,
    as_clause,
    part_of_extra,
    share_in_words,
    short,
)
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.sizes import per_item
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL

# One or two calls are outliers if they have this share of the extra time of so many slow calls.
_OUTLIER_SHARE = 2 / 3
_FEWEST_CALLS_FOR_OUTLIERS = 5
_MOST_COUNTED = 99  # More slow calls than this are given as a share.

# What is known of the parts of the time that are never causes, by their names.
_PARTS = {
    "own work": "spent running this zone's own code on a CPU, outside any zone inside it",
    "own time": "in this zone's own code, outside any zone inside it",
    "its own or another task's work": "work on a CPU, by this task or by another",
    "work or waits": "work or waiting, which this recording cannot tell apart",
    "perfzone's stalls": "perfzone's own work, such as writing the recording",
}


def on_size(calls: int, tail: Tail, per: str | None, sampling: Sampling | None) -> Statement:
    """How many calls count as slow, and how much slower they are."""
    unit = f" {per_item(short(per))}" if per else ""
    about = "about " if sampling and not sampling.has_totals else ""
    which = share_in_words(tail.share) if about or tail.calls > _MOST_COUNTED else f"{tail.calls:,}"
    return Statement(
        f"The slowest {which} of {about}{calls:,} {tail.noun}s "
        f"{'takes' if which == '1' else 'average'} {approx_duration(tail.mean_ns)}{unit}, where "
        f"{approx_duration(tail.typical_ns)} is typical."
    )


def on_sampling(calls: int, sampling: Sampling | None) -> Iterator[str]:
    """A note, which is shown apart from the verdict."""
    if not sampling:
        return
    if sampling.has_totals:
        yield (
            f"Of these {calls:,} calls, a sample of {sampling.calls:,} was read closely. The "
            "count, the histogram and the slowest are exact, and the percentiles and the average "
            "times are right to 1%. The other figures are estimates."
        )
    else:
        yield f"The figures are estimates, from a sample of {counted(sampling.calls, 'call')}."


# ---- Verdicts that name no cause ----


def too_few(calls: int, sampling: Sampling | None, noun: str) -> Verdict:
    opening = Statement(f"There are too few {noun}s to tell slow ones from typical ones.")
    needed = f"At least {MIN_CALLS_FOR_TAIL} are needed"
    words = f"{needed}, and there {_are(calls)}."
    if sampling:
        words = (
            f"{needed}, and only {sampling.calls:,} of these {calls:,} were sampled. Choose them "
            "with --where to have more of them read."
        )
    return Verdict(opening, (Statement(words),))


def _are(calls: int) -> str:
    return {0: "are none", 1: "is only one"}.get(calls, f"are only {calls:,}")


def too_few_slow(seen: int, size: Statement, noun: str) -> Verdict:
    opening = Statement(f"No cause can be found, as too few of the slow {noun}s were sampled.")
    return Verdict(opening, (size, Statement(f"The sample has only {seen} of those.")))


def none_slow(size: Statement, noun: str) -> Verdict:
    return Verdict(Statement(f"No {noun}s are much slower than the rest."), (size,))


def with_spell(verdict: Verdict, spell: Pattern, noun: str) -> Verdict:
    """One of the verdicts above, for a history whose totals show what its sample does not."""
    return Verdict(no_cause(spell, noun), (Statement(spell.proof), *verdict.evidence))


def leading_pattern(patterns: Sequence[Pattern]) -> Pattern | None:
    """Where there is no cause, the one that says most of when the slow calls come."""
    kinds = ("burst", "period", "drift")
    return next((each for kind in kinds for each in patterns if each.kind == kind), None)


def no_cause(pattern: Pattern | None, noun: str) -> Statement:
    if pattern:
        return Statement(f"No cause was found, but {as_clause(pattern.summary)}")
    return Statement(f"No cause was found: nothing that was measured sets the slow {noun}s apart.")


def on_largest_part(breakdown: Breakdown | None, tail: Tail) -> Iterator[Statement]:
    largest = breakdown.parts[0] if breakdown else None
    if largest and largest.kind in ("own", "unknown", "stall"):
        yield Statement(
            f"{part_of_extra(largest.extra_ns, tail.extra_ns)} is {_PARTS[largest.name]}."
        )


# ---- Remarks on the evidence ----


def on_redundant(cause: Cause, predictors: Predictors, noun: str) -> Iterator[Statement]:
    """Names the features that go with the slow calls only because they go with the cause."""
    key = cause.kind, cause.name
    if names := predictors.redundant.get(key):
        words = (
            f"Slow {noun}s also differ in {and_list([*map(short, names)])}, but that explains "
            f"nothing that {short(cause.name)} does not."
        )
        yield Statement(words, Rank.MINOR)
        if key in predictors.amounts:
            yield Statement(predictors.amounts[key], Rank.SECONDARY)


def on_outliers(two_slowest_ns: NDArray[Any], tail: Tail) -> str | None:
    """Says so if the mean of the slow calls is really about one or two of them."""
    if tail.calls < _FEWEST_CALLS_FOR_OUTLIERS:
        return None
    shares = np.cumsum(two_slowest_ns - tail.typical_ns) / (tail.extra_ns * tail.calls)
    subjects = f"One {tail.noun} alone has", f"Two {tail.noun}s alone have"
    for subject, share in zip(subjects, shares, strict=False):
        if share >= _OUTLIER_SHARE:
            return f"{subject} {share:.0%} of the extra time of all {tail.calls:,} slow ones."
    return None
