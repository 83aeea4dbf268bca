"""Points from the explanation of a long time to the minutes in which its calls were slowest."""

from __future__ import annotations

from dataclasses import replace

from perfzone._base.text import approx_duration, list_some
from perfzone._base.wall_times import wall_minutes
from perfzone.analysis.explain.bursts import flags_for
from perfzone.analysis.explain.model import Explained, Pattern, Statement
from perfzone.analysis.timeline import Timeline


def with_slow_spells(explained: Explained, timeline: Timeline) -> Explained:
    """The history's totals have every call, so their worst spell takes the place of a burst."""
    if not timeline.slow_spells or timeline.usual_p99_ns is None:
        return explained
    worst, *others = timeline.slow_spells
    p99, usual = approx_duration(worst.p99_ns), approx_duration(timeline.usual_p99_ns)
    sentences = [
        f"A slow spell: from {wall_minutes(worst.span)}, {worst.calls:,} calls had a p99 of {p99}, "
        f"against {usual} usually."
    ]
    if spans := [wall_minutes(each.span) for each in others]:
        sentences.append(f"There were others from {list_some(spans, len(spans))}.")
    sentences.append(f"See {flags_for(worst.span)}")
    spell = Pattern("burst", worst.calls, " ".join(sentences), span=worst.span)

    bursts = [each for each in explained.patterns if each.kind == "burst"]
    replaced = {each.evidence for each in bursts}
    rest = (each for each in explained.verdict.evidence if each.text not in replaced)
    verdict = replace(explained.verdict, evidence=(Statement(spell.evidence), *rest))
    patterns = spell, *(each for each in explained.patterns if each not in bursts)
    return replace(explained, verdict=verdict, patterns=patterns)
