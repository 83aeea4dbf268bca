"""How some calls went over a long time, in bins, and when they were slower than usual."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from perfzone._base.wall_times import Span

_MIN_CALLS = 20  # in a bin that is judged. The p99 of fewer is only their slowest.
_MIN_BINS = 5  # from which to tell what is usual
SLOW_RATIO = 2


class Bin(NamedTuple):
    """The calls that began in a span. There is at least one."""

    span: Span
    calls: int
    errors: int
    total_ns: int
    p50_ns: int
    p99_ns: int
    max_ns: int
    recorded_ns: int | None  # of the span, without its pauses, if that is known

    @property
    def per_second(self) -> float | None:
        return self.calls / self.recorded_ns * 1e9 if self.recorded_ns else None


class Series(NamedTuple):
    name: str  # of a zone, or a route's label
    bins: list[Bin]  # in order of time


class Timeline(NamedTuple):
    """That of the zone which matters most in a report."""

    zone: str  # as `explain` takes it
    span: Span
    bins: list[Bin]
    usual_p99_ns: int | None
    slow_spells: list[Bin]  # the worst first
    others: list[Series]  # of the costliest routes and zones, for the page


def join_overlapping(spans: Iterable[Span]) -> list[Span]:
    """In order. Those that only touch stay apart."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.from_ns < joined[-1].to_ns:
            joined[-1] = Span(joined[-1].from_ns, max(joined[-1].to_ns, span.to_ns))
        else:
            joined.append(span)
    return joined


def usual_p99_ns(bins: Sequence[Bin]) -> int | None:
    """The median over the bins, or None if too few of them have enough calls."""
    p99s_ns = sorted(each.p99_ns for each in bins if each.calls >= _MIN_CALLS)
    return p99s_ns[(len(p99s_ns) - 1) // 2] if len(p99s_ns) >= _MIN_BINS else None


def slow_spans(bins: Sequence[Bin], usual_ns: int) -> list[Span]:
    """The runs of bins whose p99 is far above the usual, with the highest first."""

    def is_slow(each: Bin) -> bool:
        return each.calls >= _MIN_CALLS and each.p99_ns > SLOW_RATIO * usual_ns

    runs = [list(run) for slow, run in itertools.groupby(bins, is_slow) if slow]
    runs.sort(key=lambda run: -max(each.p99_ns for each in run))
    return [Span(run[0].span.from_ns, run[-1].span.to_ns) for run in runs]
