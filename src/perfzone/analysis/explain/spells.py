"""Words the minutes of a service's history in which its calls were slowest."""

from __future__ import annotations

from perfzone._base.text import approx_duration
from perfzone._base.wall_times import wall_minutes
from perfzone.analysis.explain.model import Pattern
from perfzone.analysis.explain.phrases import and_list
from perfzone.analysis.timeline import Timeline


def worst_spell(timeline: Timeline, noun: str) -> Pattern | None:
    """The history's totals have every call, so this takes the place of a burst."""
    if not timeline.slow_spells or timeline.usual_p99_ns is None:
        return None
    worst, *others = timeline.slow_spells
    summary = f"There was a slow spell from {wall_minutes(worst.span)}."
    proof = (
        f"The slowest 1% of its {worst.calls:,} {noun}s took {approx_duration(worst.p99_ns)} or "
        f"more, where {approx_duration(timeline.usual_p99_ns)} is usual."
    )
    if spans := [wall_minutes(each.span) for each in others]:
        proof += f" There were others from {and_list(spans)}."
    return Pattern("burst", worst.calls, summary, proof, span=worst.span, is_spell=True)
