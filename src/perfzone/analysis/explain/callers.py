"""Finds the user's line from which a cause's queries or upstream calls were made."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from perfzone._base.text import counted
from perfzone.analysis.explain.accounts import Span
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import Cause, Statement
from perfzone.analysis.lines.frames import Stack, inside_request, nearest_own, python_part
from perfzone.analysis.lines.model import Line, SourceLine
from perfzone.analysis.lines.wording import describe_frame, estimate
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame

_FEWEST_SAMPLES = 3
_MUCH_MORE = 1.3  # A line may have this much more than its queries, which is an ORM's work.
_CLIENT_CODE = ("/django/db/", "/sqlalchemy/", "/opentelemetry/instrumentation/")


def join_lines(breakdown: Breakdown, lines: Sequence[Line], sampled: SampledSpans) -> Breakdown:
    """Adds the user's line to the proof of each cause that has a detail."""
    causes = list(breakdown.causes)
    for at, cause in enumerate(causes):
        if place := _usual_place(sampled, breakdown.spans.get(cause, ())):
            causes[at] = _join_line(cause, place, lines, sampled.source_line(place))
    return replace(breakdown, causes=tuple(causes))


def _caller(stack: Stack) -> Frame | None:
    """The user's line. A generic view has none, so it is then the line that used the ORM."""
    outside = itertools.takewhile(
        lambda frame: not any(code in frame.file for code in _CLIENT_CODE),
        inside_request(python_part(stack)),
    )
    return nearest_own(stack) or next(reversed(list(outside)), None)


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
        places[_caller(sampled.states[state].stack)] += count
    for place, count in places.most_common(1):
        if count >= _FEWEST_SAMPLES and count > places.total() / 2:
            return place
    return None


def _join_line(cause: Cause, place: Frame, lines: Sequence[Line], text: str | None) -> Cause:
    """A line that stood out there is told with the cause, and without the driver's frames."""
    words = f"They do that at {describe_frame(place)}"
    line = next((each for each in lines if _only_adds_figures(each, place)), None)
    if line:
        if line.extra_ns > _MUCH_MORE * (cause.extra_ns or 0):
            extra = estimate(line.extra_ns)
            words += (
                f". With its other work and waits, that line has about {extra} of the extra time"
            )
        words += f" ({counted(line.samples, 'sample')})"
    where = Statement(f"{words}.", source=(SourceLine(place, text),) if text else ())
    return replace(cause, proof=(where, *cause.proof), line=line)


def _only_adds_figures(line: Line, place: Frame) -> bool:
    says_more = line.waiting == "cpu" or line.holder or line.on == CONNECTION_POOL
    return not says_more and _caller(line.stack) == place
