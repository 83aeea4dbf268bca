"""Words what may be missing from the close-up of one call."""

from __future__ import annotations

from collections.abc import Iterator

from perfzone.analysis.show.calls import Mask
from perfzone.recording.families import Family
from perfzone.recording.legs import ENDED
from perfzone.recording.sampled_spans import SampledSpans


def describe_samples(samples: SampledSpans) -> Iterator[str]:
    if not samples.stacks:
        yield "Its process has no stack samples, which would give the lines."
    elif not samples.is_watched.all():
        extent = "only part" if len(samples.span) else "none"
        yield f"The stack samples cover {extent} of this call, so lines may be missing."
    elif not len(samples.span):
        yield "No stack sample fell in this call. `run --stacks HZ` takes more."


def describe_history(is_old: bool, family: Family) -> Iterator[str]:
    yield "Of older calls, the history has kept only the slowest and a sample."
    if not is_old:
        return
    if any(leg.call_id == family.root.id and leg.kind == ENDED for leg in family.legs):
        yield "This is one of those, so what else ran meanwhile is not known."
    else:
        yield "This is one of those, and much of what ran inside it or meanwhile may be missing."


def describe_size_limit(is_recent: Mask | None, position: int) -> Iterator[str]:
    if is_recent is None:
        return
    yield "The size limit has kept only the newest calls and the slowest."
    if not is_recent[position]:
        yield (
            "This one is older, so some of the calls inside it and most of those that ran "
            "meanwhile may be missing."
        )
