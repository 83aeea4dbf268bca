"""Brings in the old calls that a choice can be about, for a command that reads single calls."""

from __future__ import annotations

from dataclasses import replace

from perfzone._base.units import MILLISECOND_NS
from perfzone._base.wall_times import Span, wall_time
from perfzone.analysis.choice import Choice, with_period
from perfzone.recording.directory import Source
from perfzone.recording.names import SAMPLE_WEIGHT
from perfzone.recording.summary import read_history


def with_old_calls_for(source: Source, choice: Choice) -> Source:
    """Call this before applying the choice. Raises ValueError for a time outside the recording."""
    if not any(folder.kept_calls() for folder in source.folders):
        return source
    from perfzone.recording.kept.old_calls import with_old_calls  # This loads NumPy.

    period = with_period(choice, source).period
    comparisons = (condition.comparison(()) for condition in choice.where)
    texts = [value for _, operator, value in comparisons if operator == "="]
    return with_old_calls(source, period.span if period else None, texts)


def describe_old_rows(source: Source, span: Span | None, has_calls: bool = True) -> str | None:
    """A warning for a listing of the calls of a span, or of their samples, if some are old."""
    history = read_history(replace(source, excerpts=None))
    if not history or (span and span.from_ns >= history.span.to_ns):
        return None
    from perfzone.recording.kept.old_calls import has_old_calls, is_thinned_for_reading

    before = f"before {wall_time(history.span.to_ns + MILLISECOND_NS)}"
    if not has_calls or not has_old_calls(source):
        return f"most {'calls' if has_calls else 'stack samples'} from {before} are missing"
    warning = (
        f"of the calls {before}, only the slowest and a sample are left; in a table, "
        f"{SAMPLE_WEIGHT} says how many each stands for"
    )
    if is_thinned_for_reading(source):
        warning += ", and a shorter time with --since and --until has more of them"
    return warning
