"""Narrows a recording to the calls that --where, --since and --until choose.

Whatever reads the narrowed source sees only those calls, so a command needs no code of its own.
Times alone are found by replay. Only --where makes rows, and so loads NumPy and PyArrow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.notes import describe_dropped
from perfzone.recording.directory import Chosen, Progress, Source, ignore_progress
from perfzone.recording.process import Process

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from perfzone.recording.rows import Rows


def narrow(
    source: Source,
    choice: Choice,
    progress: Progress = ignore_progress,
    *,
    zone: str | None = None,
    is_for_listing: bool = False,
) -> Source:
    """`zone` is the one that the command is about, if any. Raises what `chosen_rows` does.

    A listing has all the old calls that a size limit kept for being slow. Statistics do not.
    """
    if not choice:
        return source
    if not choice.where:
        choice = with_period(choice, source, with_kept_rows=is_for_listing)
        assert choice.period
        chosen = _chosen(source, choice, choice.period.ids, choice.period.processes)
        return replace(source, chosen=chosen)

    from perfzone.analysis.choosing import chosen_rows, without_old_calls
    from perfzone.recording.rows import Rows

    choice = with_period(choice, source)
    rows = Rows(source.with_task_calls(), None, progress)
    is_chosen = chosen_rows(rows, choice, zone)
    if not is_for_listing:
        is_chosen = without_old_calls(rows, choice, is_chosen)
    return narrow_to_rows(source, choice, rows, is_chosen)


def narrow_to_rows(
    source: Source, choice: Choice, rows: Rows, is_chosen: NDArray[np.bool_]
) -> Source:
    """For a caller that has applied the choice to the rows itself."""
    from perfzone.recording import call_sets

    ids = {}
    first = 0
    for part in rows.parts:
        end = first + len(part.rows)
        ids[part.process.file] = call_sets.pack(part.rows["call_id"][is_chosen[first:end]])
        first = end
    chosen = _chosen(source, choice, ids, rows.processes)
    is_recent = rows.is_after_snapshot()
    if is_recent is not None and (is_chosen & ~is_recent).any():
        chosen = replace(chosen, has_old_calls=True)
    elif choice.is_by_id and is_chosen.any():
        chosen = replace(chosen, dropped=None)
    return replace(source, chosen=chosen)


def _chosen(
    source: Source, choice: Choice, ids: Mapping[Path, bytes], processes: Sequence[Process]
) -> Chosen:
    period = choice.period
    return Chosen(
        ids,
        where=tuple(condition.text for condition in choice.where),
        span=period.span if period else None,
        windows=period.windows if period else {},
        dropped=describe_dropped(processes, period.span if period else None),
        has_later_passes=bool(source.later_passes()),
    )
