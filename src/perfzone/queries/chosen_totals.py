"""Reads the totals of the chosen calls, from a service's history where that can answer."""

from typing import NamedTuple

from perfzone.analysis.choice import Choice, with_period
from perfzone.queries.narrowing import narrow
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.summary import Summary, read_history, read_summary


class ChosenTotals(NamedTuple):
    summary: Summary
    lacking: str | None  # why some of the calls that were asked for may be missing
    narrowed: Source | None  # to exactly those calls. None if the history has answered.


def read_chosen_totals(
    source: Source, choice: Choice, progress: Progress = ignore_progress
) -> ChosenTotals:
    """Raises what `narrow` does."""
    if choice and (history := read_history(source)):
        # This is imported late because most recordings have no history.
        from perfzone.queries.history import answer, pick

        choice = with_period(choice, source, with_kept_rows=bool(choice.where))
        if picked := pick(source, history, choice, None, progress):
            found = answer(picked)
            return ChosenTotals(found.summary, found.doubt, None)
    narrowed = narrow(source, choice, progress)
    lacking = narrowed.chosen.dropped if narrowed.chosen else None
    return ChosenTotals(read_summary(narrowed, False, progress), lacking, narrowed)
