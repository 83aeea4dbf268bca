"""Finds the user's line from which a cause's queries or upstream calls were made."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from perfzone._base.text import counted
from perfzone.analysis.explain.accounts import Span
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import Cause
from perfzone.analysis.lines.frames import nearest_own
from perfzone.analysis.lines.model import Line, Lines
from perfzone.analysis.lines.wording import describe_frame, describe_line
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame

_FEWEST_SAMPLES = 3


def join_lines(
    breakdown: Breakdown, found: Lines, sampled: SampledSpans
) -> tuple[Breakdown, Lines]:
    """Adds the user's line to the sentence of each cause that has a detail."""
    causes, lines = list(breakdown.causes), list(found.lines)
    for at, cause in enumerate(causes):
        if place := _usual_place(sampled, breakdown.spans.get(cause, ())):
            causes[at], lines = _join_line(cause, place, lines)
    return replace(breakdown, causes=tuple(causes)), replace(found, lines=tuple(lines))


def _usual_place(sampled: SampledSpans, spans: Sequence[Span]) -> Frame | None:
    """The user's line that has most of the samples in those spans. Their calls index `sampled`."""
    middles_ns = (sampled.from_ns + sampled.to_ns) // 2
    counts: collections.Counter[int] = collections.Counter()
    for call, from_ns, to_ns in spans:
        first, last = np.searchsorted(sampled.span, [call, call + 1])
        is_inside = (middles_ns[first:last] >= from_ns) & (middles_ns[first:last] < to_ns)
        for at in (first + np.flatnonzero(is_inside)).tolist():
            counts[int(sampled.state[at])] += int(sampled.count[at])
    places: collections.Counter[Frame | None] = collections.Counter()
    for state, count in counts.items():
        places[nearest_own(sampled.states[state].stack)] += count
    for place, count in places.most_common(1):
        if count >= _FEWEST_SAMPLES and count > places.total() / 2:
            return place
    return None


def _join_line(cause: Cause, place: Frame, lines: Sequence[Line]) -> tuple[Cause, list[Line]]:
    """Says in the cause's sentence where it was. A line that stood out there is told with it."""
    for at, line in enumerate(lines):
        if nearest_own(line.stack) == place and line.waiting != "cpu" and not line.holder:
            words = f"That is {describe_line(line)} ({counted(line.samples, 'sample')})."
            lines = [*lines[:at], replace(line, evidence=words), *lines[at + 1 :]]
            break
    else:
        words = f"That is at {describe_frame(place)}."
    return replace(cause, evidence=f"{cause.evidence} {words}"), list(lines)
