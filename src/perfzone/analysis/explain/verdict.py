"""Puts the verdict together: the cause, how much slower the slow calls are, and the evidence.

Each cause, line and pattern brings its own sentences, and points.py chooses among them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from perfzone._base.text import approx_duration
from perfzone.analysis.explain import points, remarks
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN
from perfzone.analysis.explain.model import (
    LEAST_EFFECT,
    Cause,
    Findings,
    Pattern,
    Rank,
    Statement,
    Tail,
    Verdict,
)
from perfzone.analysis.explain.phrases import as_clause, slow_ones
from perfzone.analysis.explain.points import LEAST_SHARE_OF_MAIN_CAUSE, MOST, Point
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.lines.allocations import ExtraAllocation
from perfzone.analysis.lines.model import Line, SourceLine
from perfzone.analysis.lines.wording import describe_deed, describe_place, line_proof, named_frames

_LEAST_MAIN_SHARE = 0.3  # of the extra time, for a point that does not open
_MOST_MAIN = 5  # statements after the opening


@dataclass(frozen=True)
class Facts:
    """All that was found. The causes and the lines are ranked."""

    tail: Tail
    size: Statement  # how much slower the slow calls are
    causes: Sequence[Cause]
    lines: Sequence[Line]
    patterns: Sequence[Pattern]
    allocations: Sequence[ExtraAllocation]
    breakdown: Breakdown | None
    predictors: Predictors
    outliers: str | None
    shortage: str | None  # of stack samples
    without_preemption: Findings | None
    hidden_lines: Sequence[Line]  # those that stand out only there


class Teller:
    """Writes one verdict. Afterwards `allocations` has those that it told."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._tail = facts.tail
        hidden = facts.without_preemption.allocations if facts.without_preemption else ()
        self._untold = [*facts.allocations, *hidden]
        self._shown = {each.frame[:2] for line in facts.lines for each in line.source}
        self.allocations: list[ExtraAllocation] = []

        self._waits = list(points.waits_for_straggler(facts.causes, facts.lines))
        lines = [line for line in facts.lines if line not in self._waits]
        self._points = points.to_tell(facts.causes, lines)
        parts = facts.breakdown.parts if facts.breakdown else ()
        self._unpreempted_share = points.unpreempted_share(parts, facts.tail)
        own_share = points.own_gap_share(parts, facts.tail)
        self.opener = points.opener(self._points, facts.patterns, own_share)

    def verdict(self) -> Verdict:
        facts, opener = self._facts, self.opener
        pattern = None if opener else remarks.leading_pattern(facts.patterns)
        spells = [each for each in facts.patterns if each.is_spell and each is not pattern]
        others = [each for each in facts.patterns if each not in (opener, pattern, *spells)]
        evidence = [
            facts.size,
            *(Statement(each.evidence) for each in spells),
            *(self._causes_and_lines(opener) if opener else self._without_cause(pattern)),
            *self._behind_preemption(),
            *self._on_waits(),
            *(Statement(each.evidence, self._rank_of_pattern(each)) for each in others),
            *self._caveats(),
        ]
        opening = self._opening(opener) if opener else remarks.no_cause(pattern, self._tail.noun)
        finding = points.finding_of(opener) if opener else None
        main = (each for each in self._points if self._rank(each) == Rank.MAIN)
        return Verdict(
            opening,
            _with_few_main(evidence),
            finding=finding,
            deeper_zone=_deeper_zone(facts.causes),
            lesser_findings=frozenset(map(points.finding_of, main)),
        )

    def _opening(self, point: Point) -> Statement:
        """What opens ahead of a wait for a CPU is measured against the rest of the extra time."""
        opening = _summary(point, self._tail)
        whole = 1 if points.finding_of(point).kind == "preempted" else self._unpreempted_share
        if points.share_of_gap(point, self._tail) >= LEAST_SHARE_OF_MAIN_CAUSE * whole:
            return opening
        joint = ";" if ", but " in opening.text else ", but"
        return replace(opening, text=f"No main cause was found{joint} {as_clause(opening.text)}")

    def _causes_and_lines(self, opener: Point) -> Iterator[Statement]:
        """If the opening does not say where the time went, the best line does so at once."""
        rest = [point for point in self._points if point is not opener]
        if isinstance(opener, Cause) and opener.extra_ns is None:
            place = next((each for each in rest if isinstance(each, Line)), None)
            if place and place.waiting != "cpu":
                rest.remove(place)
                yield from self._tell(place, Rank.MAIN)
        yield from _proof(opener)
        yield from self._additions(opener, Rank.MAIN)
        for point in rest:
            yield from self._tell(point, self._rank(point))

    def _rank(self, point: Cause | Line) -> Rank:
        if isinstance(point, Line) and point.waiting == "cpu":
            return Rank.MINOR
        if points.share_of_gap(point, self._tail) < _LEAST_MAIN_SHARE:
            return Rank.SECONDARY
        # A zone adds little to a line that is known to hold the same time.
        is_zone = isinstance(point, Cause) and point.kind == "child" and point.detail is None
        has_line = any(each.effect >= point.effect / 2 for each in self._facts.lines)
        return Rank.SECONDARY if is_zone and has_line else Rank.MAIN

    def _rank_of_pattern(self, pattern: Pattern) -> Rank:
        is_slight = pattern.effect is not None and pattern.effect < LEAST_EFFECT
        says_nothing_new = self.opener is not None and pattern.kind == "modes"
        return Rank.MINOR if is_slight or says_nothing_new else Rank.SECONDARY

    def _tell(self, point: Cause | Line, rank: Rank) -> Iterator[Statement]:
        """A point that does not open is one statement."""
        if isinstance(point, Line):
            yield Statement(point.evidence, rank, point.source)
        else:
            source = tuple(line for each in point.proof for line in each.source)
            zones = *point.zones, *(zone for each in point.proof for zone in each.zones)
            yield Statement(point.evidence, rank, source, tuple(dict.fromkeys(zones)))
        yield from self._additions(point, rank)

    def _additions(self, point: Point, rank: Rank) -> Iterator[Statement]:
        """What else goes with a cause, and the lines that allocate."""
        if isinstance(point, Cause):
            yield from remarks.on_redundant(point, self._facts.predictors, self._tail.noun)
            rank = rank if point.event or point.kind == "gc" else max(rank, Rank.SECONDARY)
        for each in self._untold:
            frame, text = each.line.frame, each.line.source
            is_told = any(
                (each.kind, frame) == (old.kind, old.line.frame) for old in self.allocations
            )
            if not is_told and self._follows(each, point):
                self.allocations.append(each)
                source = (SourceLine(frame, text),) if text and frame[:2] not in self._shown else ()
                yield Statement(each.evidence, rank, source)

    def _follows(self, allocation: ExtraAllocation, point: Point) -> bool:
        """An allocation follows its cause if that is told, and otherwise the time at its line."""
        if isinstance(allocation.follows, Cause):
            finding = points.finding_of(allocation.follows)
            if finding == points.finding_of(point):
                return True
            if finding in map(points.finding_of, self._points):
                return False
        return isinstance(point, Line) and allocation.line.frame in point.stack

    def _without_cause(self, pattern: Pattern | None) -> Iterator[Statement]:
        if pattern and pattern.proof:
            yield Statement(pattern.proof)
        yield from remarks.on_largest_part(self._facts.breakdown, self._tail)

    def _on_waits(self) -> Iterator[Statement]:
        facts = self._facts
        for line in self._waits[:1]:
            stack = tuple(named_frames(line.stack))[:1]
            words = f"The slow {self._tail.noun}s do their waiting {describe_place(stack)}."
            yield Statement(words, Rank.SECONDARY, line.source[:1])
        if not facts.breakdown:
            return
        knows_wait = any(map(points.is_blocked, facts.lines)) or points.is_wait_for_disk(
            facts.causes
        )
        if facts.breakdown.meanwhile and not knows_wait:
            yield facts.breakdown.meanwhile
        if facts.breakdown.hint:
            yield facts.breakdown.hint.statement

    def _caveats(self) -> Iterator[Statement]:
        facts, opener = self._facts, self.opener
        if facts.outliers:  # A warm-up has said as much.
            yield Statement(
                facts.outliers, Rank.MINOR if isinstance(opener, Pattern) else Rank.MAIN
            )
        if facts.shortage:
            needs_line = not opener or points.says_only_where(opener)
            yield Statement(facts.shortage, Rank.SECONDARY if needs_line else Rank.MINOR)

    def _behind_preemption(self) -> Iterator[Statement]:
        """Says what would open the verdict on an idle machine, unless it has been told already."""
        facts, hidden = self._facts, self._facts.without_preemption
        if not hidden or not hidden.tail:
            return
        waits = list(points.waits_for_straggler(hidden.causes, hidden.lines))
        named = {points.finding_of(cause) for cause in facts.causes}
        new = [
            each
            for each in points.to_tell(hidden.causes, [a for a in hidden.lines if a not in waits])
            if each in facts.hidden_lines
            or (isinstance(each, Cause) and _stands_out(each, hidden, facts.hidden_lines))
            if points.finding_of(each) not in named
        ]
        has_burst = any(pattern.kind == "burst" for pattern in facts.patterns)
        bursts = [each for each in hidden.patterns if each.kind == "burst" and not has_burst]
        first = points.opener(new, ()) or next(iter(bursts), None)
        if not first:
            return
        is_preempted = isinstance(self.opener, Cause) and self.opener.kind == "preempted"
        rank = Rank.MAIN if is_preempted else Rank.SECONDARY
        if not is_preempted and points.says_only_where(first):
            rank = Rank.MINOR
        lesser = max(rank, Rank.SECONDARY)
        summary = _summary(first, hidden.tail)
        words = (
            f"Even without the wait for a CPU, the slowest {hidden.tail.noun}s would take an extra "
            f"{approx_duration(hidden.tail.extra_ns)}. {summary.text}"
        )
        yield replace(summary, text=words, rank=rank)
        yield from (replace(each, rank=max(each.rank, rank)) for each in _proof(first))
        yield from self._additions(first, rank)
        for point in new:
            if point is not first:
                yield from self._tell(point, lesser)
        yield from (Statement(each.evidence, lesser) for each in bursts if each is not first)


def _stands_out(cause: Cause, hidden: Findings, hidden_lines: Sequence[Line]) -> bool:
    """Tags that act together have the same effect, and so lead together."""
    return cause.effect == hidden.causes[0].effect or cause.line in hidden_lines


def _summary(point: Point, tail: Tail) -> Statement:
    if isinstance(point, Line):
        subject = slow_ones(_share_of_calls(point, tail), tail.noun)
        return Statement(f"{subject} {describe_deed(point)}.")
    return Statement(point.summary, zones=point.zones if isinstance(point, Cause) else ())


def _share_of_calls(line: Line, tail: Tail) -> float:
    """A line with far more of the mean's extra time than of each call's is in the longest few."""
    if line.only_in_calls:
        return min(line.only_in_calls / tail.seen_calls, MOST)
    share = line.effect / points.share_of_gap(line, tail)
    return share if share < MOST else 1


def _proof(point: Point) -> Sequence[Statement]:
    """What follows the point's summary."""
    if isinstance(point, Line):
        return [Statement(line_proof(point), source=point.source)]
    if isinstance(point, Pattern):
        return [Statement(point.proof)] if point.proof else []
    return point.proof


def _with_few_main(evidence: Sequence[Statement]) -> tuple[Statement, ...]:
    main = [at for at, each in enumerate(evidence) if each.rank == Rank.MAIN]
    return tuple(
        replace(each, rank=Rank.SECONDARY) if at in main[_MOST_MAIN:] else each
        for at, each in enumerate(evidence)
    )


def _deeper_zone(causes: Sequence[Cause]) -> str | None:
    """The zone whose calls have most of the extra time by being slower, and not by being more."""
    for cause in causes:
        counts = cause.slow_count, cause.typical_count
        if cause.straggler:
            counts = cause.straggler.slow_calls, cause.straggler.typical_calls
        elif cause.kind != "child" or cause.detail is not None:
            continue
        slow, typical = (count or 0 for count in counts)
        if cause.effect >= MOST and slow <= TIMES_AS_OFTEN * typical:
            return cause.name
    return None
