"""Builds a report whose calls are filtered, grouped or weighed by tags: --where, --by and --per.

The calls are first read as rows, to decide which group each belongs to. The recording is then
replayed once more, adding up the calls of each group in a tree of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.choice import with_period
from perfzone.analysis.choosing import chosen_rows, without_old_calls
from perfzone.analysis.model import Profile
from perfzone.analysis.notes import describe_choice, describe_coverage
from perfzone.analysis.profile import build_profile, regroup, with_choice
from perfzone.analysis.slicing import Slicing, grouped, items_of
from perfzone.queries.narrowing import narrow_to_rows
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import NO_TREE, SAME_TREE, Focus, read_focus
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.summary import read_summary


def sliced_profile(
    source: Source, slicing: Slicing, progress: Progress = ignore_progress
) -> tuple[Profile, Source]:
    """Also returns the source, narrowed to the calls that are shown.

    A call has the tags of the calls around it, unless it sets its own.
    """
    # The progress bar gives its first quarter to the totals, and the next half to the rows.
    whole = build_profile(read_summary(source, False, lambda done: progress(done / 4)))
    choice = with_period(slicing.choice, source)
    rows = Rows(source, None, lambda done: progress((1 + 2 * done) / 4))
    slicing = slicing.resolve(rows.own_tags, rows.event_names)
    is_kept = without_old_calls(rows, choice, chosen_rows(rows, choice))
    is_recent = rows.is_after_snapshot()
    if is_recent is not None and np.any(is_kept & ~is_recent):
        # Only a summary can add up the old calls that a size limit kept, and it has no groups.
        if slicing.by is None and slicing.per is None:
            narrowed = narrow_to_rows(source, choice, rows, is_kept)
            return build_profile(read_summary(narrowed, by_thread=False)), narrowed
        is_kept &= is_recent
    trees, group_names = _assign_trees(rows, is_kept, slicing.by)
    narrowed = narrow_to_rows(source, choice, rows, trees != NO_TREE)

    notes = [*describe_coverage(rows.processes), *describe_choice(narrowed.chosen)]
    if slicing.by is not None:
        notes.append(f"Calls with no {slicing.by}, and inside none that has it, are not shown.")
    focuses = _read_trees(source, rows, trees, slicing.per)
    profile = regroup(whole, focuses, group_names, slicing.per)
    profile = replace(profile, by=slicing.by, notes=tuple(notes))
    return with_choice(profile, narrowed.chosen), narrowed


def _assign_trees(
    rows: Rows, is_kept: NDArray[np.bool_], by: str | None
) -> tuple[NDArray[np.int64], list[str] | None]:
    """Each call's tree, or NO_TREE to leave it out. With --by, also the trees' names."""
    if by is None:
        return np.where(is_kept, 0, NO_TREE), None

    tag = rows.tag(by)
    positions = np.flatnonzero(is_kept & tag.is_valid().to_numpy(zero_copy_only=False))
    groups, names = grouped(tag.take(positions), rows.column("self_ns", positions))
    trees = np.full(len(rows), NO_TREE)
    trees[positions] = groups
    return trees, names


def _read_trees(
    source: Source, rows: Rows, trees: NDArray[np.int64], per: str | None
) -> list[Focus]:
    """Replay the recording, adding each call to its tree."""
    is_outermost = rows.parents == np.arange(len(rows))
    parent_trees = np.where(is_outermost, NO_TREE, trees[rows.parents])
    choices = np.where(trees == parent_trees, SAME_TREE, trees)
    items = np.full(len(rows), np.nan) if per is None else items_of(per, rows.own_tags, rows)
    # Replay keeps a call in its parent's tree, so it is told only of those that move or have items.
    listed = np.flatnonzero((choices != SAME_TREE) | ~np.isnan(items))
    levels_above = _levels_above(rows, trees, listed)
    return list(
        read_focus(source, rows, listed, choices[listed], items[listed], levels_above=levels_above)
    )


def _levels_above(rows: Rows, trees: NDArray[np.int64], at: Positions) -> NDArray[np.int64] | None:
    """For each call in its ancestor's tree, the level of that tree's top call, and otherwise -1."""
    if np.array_equal(rows.ancestors, rows.parents):
        return None
    tops = rows.nearest(trees != trees[rows.ancestors])[at]
    return np.where(tops == at, -1, rows.levels(tops))
