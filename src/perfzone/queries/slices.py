"""A report of the calls that have some tag, in groups by a tag, or for each item of one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.coverage import describe_coverage
from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile, regroup
from perfzone.analysis.slicing import UNSET, Slicing, grouped, items_of, matching
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import NO_TREE, SAME_TREE, read_focus
from perfzone.recording.rows import Rows
from perfzone.recording.summary import read_summary


def sliced_profile(
    source: Source, slicing: Slicing, progress: Progress = ignore_progress
) -> Profile:
    """A call has the tags of the calls around it, unless it sets its own."""
    whole = build_profile(read_summary(source, False, lambda done: progress(done / 4)))
    rows = Rows(source, None, lambda done: progress((1 + 2 * done) / 4))
    slicing.check(rows.own_tags)
    trees, values = _trees(rows, slicing)
    where = tuple(f"{key}={value}" for key, value in slicing.where)
    notes = [
        *describe_coverage(rows.processes),
        *(f"Only calls with {each} are shown, and those inside them." for each in where),
    ]
    if slicing.by is not None:
        notes.append(f"Calls with no {slicing.by}, and inside none that has it, are not shown.")
    if source.later_passes():
        notes.append("The events of later passes are not shown.")
    if (recent := rows.is_among_all_calls()) is not None:
        trees[~recent] = NO_TREE
        notes.append("The size limit was reached, so this covers only the newest calls.")

    inherited = np.where(rows.parents == np.arange(len(rows)), NO_TREE, trees[rows.parents])
    choices = np.where(trees == inherited, SAME_TREE, trees)
    items = (
        np.full(len(rows), np.nan)
        if slicing.per is None
        else items_of(slicing.per, rows.own_tags[slicing.per])
    )
    at = np.flatnonzero((choices != SAME_TREE) | ~np.isnan(items))
    focuses = list(read_focus(source, rows, at, choices[at], items[at]))
    return replace(
        regroup(whole, focuses, values if slicing.by is not None else None, slicing.per),
        where=where,
        by=slicing.by,
        notes=tuple(notes),
    )


def _trees(rows: Rows, slicing: Slicing) -> tuple[NDArray[np.int64], list[str]]:
    """The number of each call's group, and the groups' values."""
    kept = np.ones(len(rows), bool)
    for key, value in slicing.where:
        kept &= matching(key, rows.tag(key), value)
    trees, values = np.where(kept, 0, NO_TREE), [UNSET]
    if slicing.by is not None:
        tag = rows.tag(slicing.by)
        at = np.flatnonzero(kept & tag.is_valid().to_numpy(zero_copy_only=False))
        trees[:] = NO_TREE
        trees[at], values = grouped(tag.take(at), rows.column("self_ns", at))
    return trees, values
