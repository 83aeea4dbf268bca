"""Finds the lines at which the slow calls allocate more, and those that set off their collections.

Whether allocation or collection matters has been decided by then, from measured figures. This only
says where it happened, or adds a fact to a line that holds the time. So the one doubt that is left
is the error of the samples.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone._base.text import counted
from perfzone.analysis.explain.model import Cause
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.usage import HUGE_PAGE, MOST_COST_OF_FAULT_NS, PAGE
from perfzone.analysis.lines.allocations import (
    AllocatingLine,
    ByLine,
    ExtraAllocation,
    SourceOf,
    describe_allocating_line,
    describe_bytes,
)
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.wording import estimate
from perfzone.analysis.stats.regression import Floats
from perfzone.recording.allocation_samples import (
    ALLOCATION_KINDS,
    EXPLICIT_COLLECTION,
    FULL_COLLECTION,
    YOUNG_COLLECTION,
    AllocationSamples,
)

_MOST_LINES = 3
_LEAST_SHARE = 0.2  # of the extra bytes, or of the extra time in collections
_STANDARD_ERRORS = 3
_NEARLY_ALL = 0.9
_LARGE_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Questions:
    """What the verdict has said that a line could be added to."""

    of_bytes: Cause | None  # the allocated bytes, or a cause that they go with
    gc: Cause | None
    running_lines: Sequence[Line]

    @staticmethod
    def of(
        causes: Sequence[Cause], predictors: Predictors, lines: Sequence[Line], label: str
    ) -> Questions:
        """`label` is that of allocated-bytes."""
        told = [cause for cause in causes if cause.event == ALLOCATED_BYTES]
        told += (
            each for each in causes if label in predictors.redundant.get((each.kind, each.name), ())
        )
        return Questions(
            of_bytes=next(iter(told), None),
            gc=next((cause for cause in causes if cause.kind == "gc"), None),
            running_lines=[line for line in lines if line.waiting is None],
        )

    def __bool__(self) -> bool:
        return bool(self.of_bytes or self.gc or self.running_lines)


@dataclass(frozen=True)
class ComparedCalls:
    """Some slow calls and some typical ones. Each array has an entry for each of them."""

    found: AllocationSamples
    is_slow: NDArray[np.bool_]
    scales: Floats  # from a call to each of its items
    measured_bytes: Floats  # This and the next have NaN where there is no count.
    faults: Floats
    is_per_item: bool

    def factors(self, slow: NDArray[np.bool_]) -> Floats:
        """Those that turn a sum over calls into the mean of `slow`, less that of the typical."""
        slow, typical = slow & self.found.is_known, ~self.is_slow & self.found.is_known
        factors: Floats = self.scales * (
            slow / max(slow.sum(), 1) - typical / max(typical.sum(), 1)
        )
        return factors

    def extra(self, counts: Floats) -> float:
        """The slow calls' mean less that of the typical, or 0 if either has no count."""
        is_measured = ~np.isnan(counts)
        slow, typical = is_measured & self.is_slow, is_measured & ~self.is_slow
        if not slow.any() or not typical.any():
            return 0
        return float((counts * self.scales)[slow].mean() - (counts * self.scales)[typical].mean())


def find_allocating_lines(
    questions: Questions, calls: ComparedCalls, source_of: SourceOf
) -> Iterator[ExtraAllocation]:
    is_known = calls.found.is_known
    if not (is_known & calls.is_slow).any() or not (is_known & ~calls.is_slow).any():
        return
    yield from _of_bytes(questions, calls, source_of)
    if questions.gc:
        yield from _of_collections(questions.gc, calls, source_of)


def _of_bytes(
    questions: Questions, calls: ComparedCalls, source_of: SourceOf
) -> Iterator[ExtraAllocation]:
    by_line = ByLine(calls.found.of_kinds(*ALLOCATION_KINDS), source_of)
    own_bytes = calls.extra(calls.measured_bytes)
    for number in _standing_out(by_line, calls, own_bytes, by_line.samples["is_exact"]):
        slow = _calls_with_extra(by_line, number, calls)
        line, count = _extra_at(by_line, number, calls, slow), int(slow.sum())
        amount = describe_bytes(line) + (" for each item" if calls.is_per_item else "")
        place = describe_allocating_line(line)
        if count < calls.is_slow.sum():
            place += f" (in {counted(count, 'call')})"
        if questions.of_bytes:
            evidence = f"Of the extra memory, {amount} is allocated {place}."
            yield ExtraAllocation("allocation", line, count, evidence, questions.of_bytes)
            continue
        mean_bytes = line.amount * count / calls.is_slow.sum()
        if time := _time_at(line, mean_bytes, calls, questions.running_lines):
            evidence = f"Slow calls also allocate {amount} more {place}."
            yield ExtraAllocation("allocation", line, count, evidence, time)


def _of_collections(
    gc: Cause, calls: ComparedCalls, source_of: SourceOf
) -> Iterator[ExtraAllocation]:
    for is_explicit in (False, True):
        kinds = (EXPLICIT_COLLECTION,) if is_explicit else (YOUNG_COLLECTION, FULL_COLLECTION)
        by_line = ByLine(calls.found.of_kinds(*kinds), source_of)
        # Which line a collection interrupts is a matter of chance, unless that line asked for it.
        is_certain = by_line.samples["is_exact"] & is_explicit
        for number in _standing_out(by_line, calls, gc.extra_ns or 0, is_certain):
            line = _extra_at(by_line, number, calls, calls.is_slow)
            # A sample's duration includes any wait for a CPU, which the cause leaves out.
            time = estimate(min(line.amount, gc.extra_ns or line.amount))
            how = (
                "was asked for with gc.collect()"
                if is_explicit
                else "is set off by the objects made"
            )
            yield ExtraAllocation(
                "explicit-collection" if is_explicit else "collection",
                line,
                int(calls.is_slow.sum()),
                f"About {time} of the collector's time {how} {describe_allocating_line(line)}.",
                gc,
            )


def _standing_out(
    by_line: ByLine, calls: ComparedCalls, measured_extra: float, is_certain: NDArray[np.bool_]
) -> list[int]:
    """The lines whose extra is a fair share of all, and is well beyond the error of its samples.

    The variance is that of the Horvitz-Thompson estimator, taken at its upper bound.
    """
    samples = by_line.samples
    weights = samples["weight"] * calls.factors(calls.is_slow)[samples["call"]]
    extras = by_line.totals(weights)
    errors = np.sqrt(by_line.totals(np.where(is_certain, 0, weights**2 / samples["samples"])))
    least = _LEAST_SHARE * max(measured_extra, weights.sum(), 0)
    standing_out = np.flatnonzero((extras > least) & (extras >= _STANDARD_ERRORS * errors))
    return sorted(standing_out.tolist(), key=lambda line: -extras[line])[:_MOST_LINES]


def _calls_with_extra(by_line: ByLine, line: int, calls: ComparedCalls) -> NDArray[np.bool_]:
    """The slow calls that have the line's extra bytes. If samples cannot tell which, it is all."""
    samples = by_line.samples[by_line.line == line]
    count = len(calls.is_slow)
    by_call = np.bincount(samples["call"], samples["weight"], count) * calls.scales
    extras = by_call - by_call[~calls.is_slow & calls.found.is_known].mean()
    has_extra = calls.is_slow & (extras > extras[calls.is_slow].mean() / 4)
    theirs = samples[has_extra[samples["call"]]]
    is_clear = theirs["weight"][theirs["is_exact"]].sum() > theirs["weight"].sum() / 2
    is_nearly_all = has_extra.sum() > _NEARLY_ALL * calls.is_slow.sum()
    return has_extra if is_clear and not is_nearly_all else calls.is_slow


def _extra_at(
    by_line: ByLine, line: int, calls: ComparedCalls, slow: NDArray[np.bool_]
) -> AllocatingLine:
    weights = by_line.samples["weight"] * calls.factors(slow)[by_line.samples["call"]]
    return by_line.describe(line, weights, float(weights[by_line.line == line].sum()))


def _time_at(
    line: AllocatingLine, extra_bytes: float, calls: ComparedCalls, running_lines: Sequence[Line]
) -> Line | None:
    """The extra time that stack samples saw at that line, if its large blocks can have cost half.

    The call's own blocks must have been touched, going by its faults, each of which may be of a
    huge page. Those of a task or a job are not in its counts.
    """
    is_large = line.blocks is not None and line.blocks.least_bytes >= _LARGE_BLOCK_BYTES
    is_own = calls.extra(calls.measured_bytes) > _LEAST_SHARE * extra_bytes
    may_be_touched = calls.extra(calls.faults) * HUGE_PAGE >= extra_bytes / 2
    if not is_large or (is_own and not may_be_touched):
        return None
    most_cost_ns = extra_bytes / PAGE * MOST_COST_OF_FAULT_NS
    there = (each for each in running_lines if line.frame in each.stack)
    return next((each for each in there if each.extra_ns <= 2 * most_cost_ns), None)
