"""Builds a report whose calls are filtered, grouped or weighed by tags: --where, --by and --per.

The calls are first read as rows, to decide which group each belongs to. The recording is then
replayed once more, adding up the calls of each group in a tree of its own.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.choosing import chosen_rows
from perfzone.analysis.model import Profile
from perfzone.analysis.notes import describe_coverage
from perfzone.analysis.profile import build_profile, regroup
from perfzone.analysis.slicing import Slicing, grouped, items_of
from perfzone.queries.routes import with_routes
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import NO_TREE, SAME_TREE, Focus, read_focus
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.summary import read_summary


def sliced_profile(
    source: Source, slicing: Slicing, progress: Progress = ignore_progress
) -> Profile:
    """A call has the tags of the calls around it, unless it sets its own."""
    # The progress bar gives its first quarter to the totals, and the next half to the rows.
    whole = build_profile(read_summary(source, False, lambda done: progress(done / 4)))
    rows = Rows(source, None, lambda done: progress((1 + 2 * done) / 4))
    slicing.check(rows.own_tags)
    trees, group_names = _assign_trees(rows, slicing)

    where = tuple(condition.text for condition in slicing.choice.where)
    notes = list(describe_coverage(rows.processes))
    for condition in where:
        notes.append(f"Only calls with {condition} are shown, and those inside them.")
    if slicing.by is not None:
        notes.append(f"Calls with no {slicing.by}, and inside none that has it, are not shown.")
    if source.later_passes():
        notes.append("The events of later passes are not shown.")
    is_recent = rows.is_after_snapshot()
    if is_recent is not None:
        trees[~is_recent] = NO_TREE
        notes.append("The size limit was reached, so this covers only the newest calls.")

    focuses = _read_trees(source, rows, trees, slicing.per)
    profile = regroup(whole, focuses, group_names, slicing.per)
    profile = replace(profile, where=where, by=slicing.by, notes=tuple(notes))
    return with_routes(source, profile, lambda zone: _ids_by_file(rows, zone, trees))


def _ids_by_file(rows: Rows, zone: str, trees: NDArray[np.int64]) -> dict[Path, bytes]:
    """The ids of the zone's calls that are in some tree."""
    kept = np.flatnonzero(rows.is_of(zone) & (trees != NO_TREE))
    ids = rows.column("call_id", kept).astype("<u8")
    numbers = rows.process_numbers(kept)
    return {
        process.file: ids[numbers == number].tobytes()
        for number, process in enumerate(rows.processes)
    }


def _assign_trees(rows: Rows, slicing: Slicing) -> tuple[NDArray[np.int64], list[str] | None]:
    """Each call's tree, or NO_TREE to leave it out. With --by, also the trees' names."""
    is_kept = chosen_rows(rows, slicing.choice)
    if slicing.by is None:
        return np.where(is_kept, 0, NO_TREE), None

    tag = rows.tag(slicing.by)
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
    items = np.full(len(rows), np.nan) if per is None else items_of(per, rows.own_tags[per])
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
