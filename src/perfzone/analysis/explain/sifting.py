"""Chooses which of a zone's rows can be explained, and says how many were left out and why."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base.service_names import REQUEST, STATUS
from perfzone._base.text import counted
from perfzone.analysis.criteria import Criterion
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.notes import describe_dropped, describe_size_limit, describe_span
from perfzone.analysis.slicing import items_of
from perfzone.analysis.stats import weighted
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL
from perfzone.analysis.websockets import find_websockets
from perfzone.recording.census import Omitted
from perfzone.recording.kept.old_calls import has_old_calls, is_thinned_for_reading
from perfzone.recording.rows import Positions, Rows

Mask = NDArray[np.bool_]  # has an entry for each row


class Unsifted(NamedTuple):
    """The zone's finished calls, whether or not they were chosen."""

    rows: Rows
    at: Positions  # less the old ones that a size limit kept for being slow
    weights: weighted.Weights
    earliest: Positions  # the first ones of each process, with none skipped


class Sampled(NamedTuple):
    """What is known of rows that a census picked."""

    weights: NDArray[np.int64]  # for each row; 0 unless it is in the sample of the chosen calls
    is_picked: Mask  # for any sample
    omitted: Omitted
    unmet: Sequence[int]  # for each criterion


class Sifted(NamedTuple):
    is_kept: Mask
    tags: Mapping[str, pa.Array[Any]]  # by row, with those that are inherited
    per: str | None  # a tag, or an event's label
    notes: list[str]


def sift(
    rows: Rows,
    zone: str,
    enclosing: Set[str],
    slicing: Slicing,
    criteria: Sequence[Criterion],
    sampled: Sampled | None = None,
) -> Sifted:
    """`rows` also has the calls of the `enclosing` zones, whose tags the zone's calls inherit.

    A census has left out most of what it should. The rest is left out here, as from whole rows.
    """
    is_of_zone = rows.is_of(zone)
    keep = is_of_zone & (sampled.weights > 0) if sampled else is_of_zone.copy()
    omitted = sampled.omitted if sampled else Omitted(0, 0, 0, 0)
    unmet = sampled.unmet if sampled else [0] * len(criteria)
    notes = []

    def keep_only(wanted: Mask, description_of_rest: str, without_rows: int) -> None:
        is_left_out = keep & ~wanted
        weights = sampled.weights[is_left_out] if sampled else is_left_out
        if calls := without_rows + int(weights.sum()):
            about = "about " if weights.max(initial=0) > 1 else ""
            notes.append(f"Left out: {about}{counted(calls, 'call')} {description_of_rest}.")
        np.logical_and(keep, wanted, out=keep)

    if zone in enclosing:
        keep_only(~_is_inside_any(rows, is_of_zone), f"inside another of {zone}", omitted.nested)
    keep_only(rows.column("duration_ns") >= 0, "that did not finish", omitted.unfinished)
    if period := slicing.choice.period:
        notes.append(describe_span(period.span, period.may_lack_tasks))
    are_met = [criterion.is_met(rows) for criterion in criteria]
    is_chosen = np.logical_and.reduce([keep, *are_met])
    if has_history := has_old_calls(rows.source):
        notes += _describe_old_calls(rows, is_chosen)
    else:
        notes += _drop_old_calls(rows, slicing, keep, is_chosen)

    is_known = keep | sampled.is_picked if sampled else keep
    tags = {key: rows.tag(key) if enclosing else own for key, own in rows.own_tags.items()}
    tags = {key: tag for key, tag in tags.items() if _is_set_in_any(tag, is_known)}
    per = slicing.resolve(tags, rows.event_names).per
    for criterion, is_met, without_rows in zip(criteria, are_met, unmet, strict=True):
        if has_history and period:  # The old calls of other times have not been read, or counted.
            keep &= is_met
        else:
            keep_only(is_met, criterion.description_of_rest, without_rows)
    if zone == REQUEST:
        is_plain = ~find_websockets(tags[STATUS]) if STATUS in tags else keep
        if np.any(keep & is_plain):
            description = "of a websocket, which --where status=101 chooses"
            keep_only(is_plain, description, omitted.websockets)
    if per is not None:
        keep_only(items_of(per, tags, rows) > 0, f"with no {per}", omitted.without_items)
    return Sifted(keep, tags, per, notes)


def _describe_old_calls(rows: Rows, is_chosen: Mask) -> Iterator[str]:
    is_recent = rows.is_after_snapshot()
    if is_recent is not None and np.any(is_chosen & ~is_recent):
        yield (
            "Of the older calls, the history has kept the slowest and a weighted sample, but not "
            "what else ran meanwhile."
        )
        if is_thinned_for_reading(rows.source):
            yield "A shorter time, with --since and --until, is read more closely."


def _drop_old_calls(rows: Rows, slicing: Slicing, keep: Mask, is_chosen: Mask) -> Iterator[str]:
    """Those that a size limit kept are all slow. So they are never judged, but a few are listed if
    they were asked for by their id, or if --where has chosen no others."""
    is_recent = rows.is_after_snapshot()
    if is_recent is None:
        return
    choice = slicing.choice
    is_asked_for = choice.is_by_id or (bool(choice.where) and not np.any(is_chosen & is_recent))
    old = is_chosen & ~is_recent & is_asked_for
    is_listed = bool(0 < np.count_nonzero(old) < MIN_CALLS_FOR_TAIL)
    keep &= is_recent | (old & is_listed)
    if dropped := describe_dropped(rows.processes, choice.period.span if choice.period else None):
        yield from describe_size_limit(dropped, is_listed)


def _is_set_in_any(tag: pa.Array[Any], calls: Mask) -> bool:
    return bool(pc.any(tag.is_valid().filter(calls)).as_py())


def _is_inside_any(rows: Rows, outer: Mask) -> Mask:
    """For each row, whether it is inside one of the `outer` calls of its own task."""
    is_inside: Mask = outer[rows.nearest(outer, across_spawns=False)[rows.parents]]
    # A call with no parent among the rows is given as its own parent, which does not count.
    is_inside &= rows.parents != np.arange(len(rows))
    return is_inside
