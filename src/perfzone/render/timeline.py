"""Words when a report's calls were slow, for both the text and the page."""

import math
from collections.abc import Sequence

from perfzone._base.text import duration, quantity
from perfzone._base.wall_times import wall_minutes
from perfzone.analysis.timeline import SLOW_RATIO, Bin, Timeline

_BARS = "▁▂▃▄▅▆▇█"
_LEAST_RANGE = 4  # The highest bar is at least so many times the lowest, so that noise looks flat.


def sparkline(timeline: Timeline, width: int) -> str:
    """The highest p99 in each column, on a logarithmic scale. It is blank where no call began."""
    span = timeline.span
    width = min(
        width, math.ceil(span.length_ns / min(each.span.length_ns for each in timeline.bins))
    )
    peaks_ns = [0] * width
    for each in timeline.bins:
        first, last = (
            (ns - span.from_ns) * width // span.length_ns
            for ns in (each.span.from_ns, each.span.to_ns - 1)
        )
        for column in range(max(first, 0), min(last + 1, width)):
            peaks_ns[column] = max(peaks_ns[column], each.p99_ns, 1)
    low_ns = min(filter(None, peaks_ns))
    scale = (len(_BARS) - 1) / math.log(max(max(peaks_ns) / low_ns, _LEAST_RANGE))
    return "".join(_BARS[round(math.log(ns / low_ns) * scale)] if ns else " " for ns in peaks_ns)


def describe_usual(timeline: Timeline, subject: str) -> str:
    p99s_ns = [each.p99_ns for each in timeline.bins]
    if timeline.usual_p99_ns is None:
        return f"{subject} ranges from {duration(min(p99s_ns))} to {duration(max(p99s_ns))}."
    usual = f"{subject} is usually {duration(timeline.usual_p99_ns)}"
    if timeline.slow_spells:
        return f"{usual}. The slowest spells, at over {SLOW_RATIO}x that:"
    return f"{usual}, and at most {duration(max(p99s_ns))}."


def spell_rows(spells: Sequence[Bin]) -> list[tuple[str, ...]]:
    """A table, with its headings first."""
    rows = [("when", "calls", "errors", "p50", "p99", "max")]
    for each in spells:
        counts = quantity(each.calls), quantity(each.errors)
        times = duration(each.p50_ns), duration(each.p99_ns), duration(each.max_ns)
        rows.append((wall_minutes(each.span), *counts, *times))
    return list(rows)
