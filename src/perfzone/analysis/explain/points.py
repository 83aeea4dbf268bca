"""Chooses which causes and lines a verdict tells, in what order, and with which it opens.

A *point* is a cause, a line or a pattern. Several may be about the same time: a wait is a cause,
and so is whoever was waited for, and it has a line. Only those that add something are told.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from perfzone.analysis.explain.model import LEAST_EFFECT, Cause, Finding, Part, Pattern, Tail
from perfzone.analysis.explain.ranking import is_symptom
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.wording import named_frames
from perfzone.recording.pools import CONNECTION_POOL

Point = Cause | Line | Pattern

MOST = 0.5  # of the extra time
LEAST_SHARE_OF_MAIN_CAUSE = 0.45
_NEARLY = 0.6  # With this share of a cause's effect, lines say as much as the cause does.
_NEAR_EQUAL = 0.7  # With this share of the best effect, a more useful point opens instead.
_MOST_IN_ALL = 1.1  # Two effects that add up to more than this are of the same time.
_WAITS_FOR_NOBODY = (None, "sleep", "file", "gil")


def to_tell(causes: Sequence[Cause], lines: Sequence[Line]) -> list[Cause | Line]:
    """Both are already ranked. A line goes before the first cause that is not much stronger."""
    unsaid = [line for line in lines if not _is_in_a_cause(line, causes)]
    points: list[Cause | Line] = []
    for cause in causes:
        while unsaid and unsaid[0].effect >= _NEARLY * cause.effect and unsaid[0].waiting != "cpu":
            points.append(unsaid.pop(0))
        # Tags that act together have the same words.
        is_new = not any(each.evidence == cause.evidence for each in points)
        if is_new and not is_told_otherwise(cause, causes, lines):
            points.append(cause)
    return [*points, *unsaid]


def _is_in_a_cause(line: Line, causes: Sequence[Cause]) -> bool:
    return any(line == cause.line for cause in causes)


def is_blocked(line: Line) -> bool:
    return line.waiting not in (None, "cpu")


def is_wait_for_disk(causes: Sequence[Cause]) -> bool:
    waits = [cause for cause in causes if cause.kind == "blocked"]
    return any(is_symptom(wait, cause) for wait in waits for cause in causes)


def is_told_otherwise(cause: Cause, causes: Sequence[Cause], lines: Sequence[Line]) -> bool:
    """Whether the cause is a wait of which the lines or another cause say more."""
    if cause.culprit:
        return False
    if cause.kind == "blocked" and is_wait_for_disk(causes):
        return True
    waiting_effect = sum(line.effect for line in lines if is_blocked(line))
    is_a_wait = cause.kind in ("blocked", "thread", "task")
    return is_a_wait and waiting_effect >= _NEARLY * cause.effect


def waits_for_straggler(causes: Sequence[Cause], lines: Sequence[Line]) -> Iterator[Line]:
    """The lines at which the slow calls wait or spin for a straggler, which are no news."""
    effect = room = sum(cause.effect for cause in causes if cause.straggler)
    for line in lines:
        may_be_for_it = line.waiting not in _WAITS_FOR_NOBODY and not line.holder
        if effect + line.effect > _MOST_IN_ALL or (may_be_for_it and room >= line.effect / 2):
            room -= line.effect
            yield line


def own_gap_share(parts: Sequence[Part], tail: Tail) -> float:
    """The share of the extra time that is left, without a wait for a CPU that only keeps pace.

    On a machine that is always busy every call is stretched alike, which tells none apart.
    """
    for part in parts:
        if part.kind == "preempted" and 0 < part.extra_ns < tail.extra_ns:
            own_extra_ns = tail.extra_ns - part.extra_ns
            usual_stretch = part.typical_ns / max(tail.typical_ns - part.typical_ns, 1)
            if usual_stretch * own_extra_ns >= _NEARLY * part.extra_ns:
                return own_extra_ns / tail.extra_ns
    return 1


def unpreempted_share(parts: Sequence[Part], tail: Tail) -> float:
    """The share of the extra time that is not a wait for a CPU."""
    preempted_ns = sum(max(part.extra_ns, 0) for part in parts if part.kind == "preempted")
    return 1 - preempted_ns / tail.extra_ns


def opener(
    points: Sequence[Cause | Line], patterns: Sequence[Pattern], own_share: float = 1
) -> Point | None:
    """The most useful of the strongest points."""
    # A warm-up is why its calls run the lines that they do, so it need only be nearly as strong.
    rivals = [each.effect * (_NEAR_EQUAL if isinstance(each, Line) else 1) for each in points]
    for pattern in patterns:
        if (pattern.effect or 0) >= min(max([LEAST_EFFECT, *rivals]), MOST):
            return pattern
    # A line at which calls wait for a CPU has done nothing to deserve it.
    points = [each for each in points if isinstance(each, Cause) or each.waiting != "cpu"] or points
    # Whatever runs for longer is also preempted for longer, so the work is then the real cause.
    of_work = [each for each in points if isinstance(each, Line) or each.kind != "preempted"]
    if any(each.effect >= MOST * own_share for each in of_work):
        points = of_work
    points = [each for each in points if not any(_says_why(other, each) for other in points)]
    least = _NEAR_EQUAL * max((point.effect for point in points), default=0)
    near_equals = [point for point in points if point.effect >= least]
    return min(near_equals, key=_vagueness, default=None)


def _says_why(cause: Cause | Line, line: Cause | Line) -> bool:
    """Whether the first is a main cause, such as an input or a query, and the second only a place.

    The line that works on the input, or waits for the query, can have the larger effect.
    """
    if not isinstance(cause, Cause) or not isinstance(line, Line):
        return False
    if cause.effect < LEAST_SHARE_OF_MAIN_CAUSE:
        return False
    if cause.kind == "child" and cause.detail is not None:
        return (
            line.waiting in ("await", "socket") and not line.holder and line.on != CONNECTION_POOL
        )
    return cause.kind in ("tag", "process") and not is_blocked(line)


def _vagueness(point: Cause | Line) -> int:
    """Why the time was spent says more than where, and where says more than how."""
    if isinstance(point, Line):
        return 2 if is_blocked(point) else 4
    if point.kind == "preempted":
        return 5
    if point.culprit or point.straggler or point.symptoms:
        return 0
    if point.kind == "child":
        return 6 if point.detail is None else 0
    if point.kind == "tag":
        return 1 if point.detail is None else 3
    if point.kind in ("process", "cpu", "counter"):
        return 3
    return 7 if point.kind == "blocked" else 2


def says_only_where(point: Point) -> bool:
    """Whether it is a zone, a running line or a bare wait, which leaves open why that was slow."""
    if isinstance(point, Cause):
        return point.kind in ("child", "blocked") and point.detail is None and not point.culprit
    return isinstance(point, Line) and not is_blocked(point)


def share_of_gap(point: Point, tail: Tail) -> float:
    """The larger of its effect, and its share of the mean slow call's extra time."""
    extra_ns = 0 if isinstance(point, Pattern) else point.extra_ns or 0
    return max(point.effect or 0, extra_ns / tail.extra_ns)


def finding_of(point: Point) -> Finding:
    if isinstance(point, Pattern):
        return Finding(point.kind, "")
    if isinstance(point, Cause):
        return Finding(point.kind, point.name, point.detail or point.side)
    holder = point.holder
    frame = next(named_frames(holder.stack if holder else point.stack), None)
    place = f"{frame.file}:{frame.line}" if frame else ""
    return Finding("holder" if holder else "line", place, point.waiting)
