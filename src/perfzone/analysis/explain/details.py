"""Words a cause that is one sort of a service's calls, such as the queries of one statement.

Such calls have a *detail*: the value of their zone's tag in service_names.DETAIL_TAGS.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfzone._base.service_names import HTTP, QUERY, REDIS, RPC
from perfzone._base.text import approx_duration, counted, shorten
from perfzone.analysis.explain.accounts import Span
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, rounded_count
from perfzone.analysis.explain.model import NAME_WIDTH, Cause
from perfzone.analysis.lines.frames import nearest_own
from perfzone.analysis.lines.model import Line
from perfzone.analysis.lines.wording import describe_frame, describe_line
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame

_DETAIL_WIDTH = 120
_COLUMNS = re.compile(r"^(SELECT\s+)(?:.{30,}?)(\s+FROM\s)", re.IGNORECASE | re.DOTALL)
_FEWEST_SAMPLES = 3
_RARE = 0.1  # A typical call that makes fewer of them than this makes none.

# For each zone, what one and several of its calls are, and what follows the comparison.
_NOUNS = {
    QUERY: ("query", "queries of this shape", ": `{}`"),
    REDIS: ("Redis command", "Redis commands of this shape", ": `{}`"),
    HTTP: ("call to {}", "calls to {}", ""),
    RPC: ("call of {}", "calls of {}", ""),
}


class Figures(NamedTuple):
    """The calls of one sort, in the mean slow call that they slowed or in the mean typical one."""

    count: float
    total_ns: float


def short_detail(detail: str, width: int = _DETAIL_WIDTH) -> str:
    """A long statement loses its list of columns first."""
    if len(detail) > width:
        detail = _COLUMNS.sub(r"\1…\2", detail)
    return shorten(" ".join(detail.split()), width)


def describe_detail(zone: str, detail: str, slow: Figures, typical: Figures, noun: str) -> str:
    """Says whether there were more of them, or they were slower. `noun` names a slow call."""
    name = shorten(zone, NAME_WIDTH).replace("{", "{{").replace("}", "}}")
    forms = _NOUNS.get(zone, (f"call of {name} for {{}}", f"calls of {name} for {{}}", ""))
    one, several, ending = (form.format(short_detail(detail)) for form in forms)
    count, usual_count = rounded_count(slow.count), rounded_count(typical.count)
    each_ns = slow.total_ns / slow.count if slow.count else 0
    usual_each_ns = typical.total_ns / typical.count if typical.count else 0
    is_one = slow.count < TIMES_AS_OFTEN
    subject = f"one {one}" if is_one else f"{count} {several}"

    if typical.count < _RARE and is_one:
        return f"{subject} of {approx_duration(each_ns)}, which a typical {noun} lacks{ending}"
    from_count_ns = (slow.count - typical.count) * each_ns
    from_length_ns = (each_ns - usual_each_ns) * slow.count
    is_more_often = slow.count >= TIMES_AS_OFTEN * typical.count
    lengths = f"{approx_duration(each_ns)}{'' if is_one else ' each'}"
    usual_length = approx_duration(usual_each_ns)
    if not is_more_often:
        verb = "takes" if is_one else "take"
        return f"{subject}, which {verb} {lengths} in a slow {noun}, against {usual_length}{ending}"
    words = f"{subject} in a slow {noun}, against {usual_count}"
    if typical.count >= _RARE and from_length_ns > from_count_ns / 2:
        words += f", taking {lengths} against {usual_length}"
    return words + ending


def usual_place(sampled: SampledSpans, spans: Sequence[Span]) -> Frame | None:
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


def join_line(cause: Cause, place: Frame, lines: Sequence[Line]) -> tuple[Cause, list[Line]]:
    """Says in the cause's sentence where it was. A line that stood out there is told with it."""
    for at, line in enumerate(lines):
        if nearest_own(line.stack) == place and line.waiting != "cpu" and not line.holder:
            words = f"That is {describe_line(line)} ({counted(line.samples, 'sample')})."
            lines = [*lines[:at], replace(line, evidence=words), *lines[at + 1 :]]
            break
    else:
        words = f"That is at {describe_frame(place)}."
    return replace(cause, evidence=f"{cause.evidence} {words}"), list(lines)
