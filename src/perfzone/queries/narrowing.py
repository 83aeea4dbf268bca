"""Narrows a recording to the calls that --where, --since and --until choose.

Whatever reads the narrowed source sees only those calls, so a command needs no code of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.history_notes import describe_cut
from perfzone.analysis.notes import describe_dropped
from perfzone.recording.directory import Chosen, Progress, Source, ignore_progress
from perfzone.recording.process import Process
from perfzone.recording.summary import read_history

if TYPE_CHECKING:
    from perfzone.recording.labelled import Taken
    from perfzone.recording.subjects import Ids


def narrow(
    source: Source,
    choice: Choice,
    progress: Progress = ignore_progress,
    *,
    zone: str | None = None,
    is_for_listing: bool = False,
) -> Source:
    """`zone` is the one that the command is about, if any. Raises what `Chooser` does.

    A listing has all the old calls that a size limit kept for being slow. Statistics do not.
    """
    if not choice:
        return source
    if not choice.where:
        choice = with_period(choice, source, with_kept_rows=is_for_listing)
        assert choice.period
        chosen = _chosen(source, choice, choice.period.ids, choice.period.processes)
        return replace(source, chosen=chosen)

    # This is imported late because a plain report has no time for it.
    from perfzone.analysis.criteria import Chooser

    choice = with_period(choice, source)
    chooser = Chooser(source.with_task_calls(), zone=zone)
    taken = chooser.choose(choice, progress)
    if not is_for_listing:
        taken = for_statistics(taken, choice)
    return narrow_to(source, choice, taken, chooser.processes)


def for_statistics(taken: Taken, choice: Choice) -> Taken:
    """Leaves out the old calls that a size limit kept, as they are all slow.

    Those stay if they are asked for by their id, or if --where has chosen no others.
    """
    if choice.is_by_id or (choice.where and not taken.recent):
        return taken
    return taken._replace(old={})


def narrow_to(source: Source, choice: Choice, taken: Taken, processes: Sequence[Process]) -> Source:
    """For a caller that has applied the choice itself."""
    chosen = _chosen(source, choice, taken.all_ids(), processes)
    if taken.old:
        chosen = replace(chosen, has_old_calls=True)
    elif choice.is_by_id and taken.recent:
        chosen = replace(chosen, dropped=None)
    return replace(source, chosen=chosen)


def _chosen(source: Source, choice: Choice, ids: Ids, processes: Sequence[Process]) -> Chosen:
    period = choice.period
    span = period.span if period else None
    return Chosen(
        ids,
        where=tuple(condition.text for condition in choice.where),
        span=span,
        windows=period.windows if period else {},
        dropped=describe_cut(read_history(source), span) or describe_dropped(processes, span),
        has_later_passes=bool(source.later_passes()),
        may_lack_tasks=period.may_lack_tasks if period else False,
    )
