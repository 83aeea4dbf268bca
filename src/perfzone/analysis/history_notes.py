"""The notes that say which of a report's calls are only in the history, and how finely."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from perfzone._base.text import counted
from perfzone._base.units import MILLISECOND_NS
from perfzone._base.wall_times import Span, wall_minute, wall_span, wall_time

if TYPE_CHECKING:
    from perfzone.recording.history_reading import Coverage, History
    from perfzone.recording.summary import Summary

_UNITS = ((24 * 60, "day"), (60, "hour"), (1, "minute"))


def minutes_in_words(minutes: int) -> str:
    size, unit = next((size, unit) for size, unit in _UNITS if minutes % size == 0)
    return counted(minutes // size, unit)


def describe_history(summary: Summary, calls: int) -> Iterator[str]:
    history = summary.history
    if not history or not history.old_calls:
        return
    coverage = history.coverage
    share = "All" if history.old_calls == calls else f"{history.old_calls:,}"
    yield (
        f"{share} of these calls are in the history, which has exact counts and totals, and "
        f"histograms, {_describe_periods(coverage)}."
    )
    if coverage.ended:
        killed = f", {coverage.killed:,} of them suddenly" if coverage.killed else ""
        yield f"In the history, {counted(coverage.ended, 'process')} ended{killed}."
    if coverage.gap_calls:
        yield (
            f"{counted(coverage.gap_calls, 'call')} passed a process's size limit before they "
            "could be compacted. They are counted, but not by minute, and only the routes of "
            "requests and tasks are known. A larger --max-size leaves more time."
        )
    if summary.by_thread:
        yield "The history has no threads, so the threads' tables have only the recent calls."


def _describe_periods(coverage: Coverage) -> str:
    if coverage.longest_minutes <= 1:
        return "for each minute"
    longer = f"for periods of up to {minutes_in_words(coverage.longest_minutes)}"
    if coverage.minutes_from_ns >= coverage.span.to_ns:
        return longer
    return f"for each minute from {wall_minute(coverage.minutes_from_ns)}, and before that {longer}"


def describe_cut(history: History | None, span: Span | None) -> str | None:
    """For an answer that needs single calls: a clause that says which it lacks, if any."""
    if not history or (span and span.from_ns >= history.span.to_ns):
        return None
    by = f", by {' or '.join(history.keys)}" if history.keys else ""
    return (
        f"older calls are in the history, which has only their totals{by}; every call is "
        f"kept from {wall_time(history.span.to_ns + MILLISECOND_NS)} on"
    )


def describe_widening(asked: Span, given: Span) -> Iterator[str]:
    if asked != given:
        yield f"That was widened from {wall_span(*asked)}, to take in the history's periods whole."
