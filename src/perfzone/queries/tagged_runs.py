"""Reads the calls that `compare --by` compares, and groups them alike in all the recordings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone._base.service_names import REQUEST, ROUTE, TASK
from perfzone.analysis.choice import Choice
from perfzone.analysis.choosing import chosen_rows
from perfzone.analysis.compare.by_tag.calls import Calls
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.runs import Run, metric_of
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.failures import has_failed
from perfzone.analysis.near_matches import suggest_names
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.slicing import grouped
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.summary import read_summary

_MOST_VALUES = 200


@dataclass(frozen=True)
class TaggedRun:
    source: Source
    run: Run
    rows: Rows
    at: Positions  # the finished calls that have the tag, in order of time

    def seconds(self) -> float:
        """From the first call's start to the last one's."""
        return float(np.ptp(self.rows.since_start_ns(self.at))) / 1e9 if len(self.at) else 0

    def zone_names(self) -> list[str]:
        """The zones of those calls."""
        numbers = self.rows.process_numbers(self.at), self.rows.column("zone", self.at)
        pairs = np.unique(np.column_stack(numbers), axis=0).tolist()
        return sorted({self.rows.processes[process].zone(zone).name for process, zone in pairs})


class Group(NamedTuple):
    value: str
    zone: str
    calls: Pair[Calls]


def read_tagged_run(name: str, source: Source, by: str) -> TaggedRun:
    """Takes the requests or the tasks if they have the tag, and else the outermost that set it."""
    run = Run.of(name, read_summary(source, False))
    for zone in (REQUEST, TASK):
        if any(node.name == zone for node in run.profile.flat):
            rows = Rows(
                source, {zone, *zones_around(zone, run.profile)}, ignore_progress, gpu=False
            )
            if len(at := _outermost(rows, rows.is_of(zone) & _is_set(rows, by))):
                return TaggedRun(source, run, rows, at)
    names = {node.name for node in run.profile.flat if not node.automatic}
    rows = Rows(source, names, ignore_progress, gpu=False)
    if by not in rows.own_tags:
        advice = "record it with --requests" if by == ROUTE else suggest_names(by, rows.own_tags)
        raise ValueError(f"no call in {run.name} has the tag {by!r}; {advice}")
    return TaggedRun(source, run, rows, _outermost(rows, _is_set(rows, by)))


def _is_set(rows: Rows, key: str) -> NDArray[np.bool_]:
    if key not in rows.own_tags:
        return np.zeros(len(rows), bool)
    return rows.own_tags[key].is_valid().to_numpy(zero_copy_only=False)


def _outermost(rows: Rows, wanted: NDArray[np.bool_]) -> Positions:
    """The finished ones, in order of time. The old calls that a size limit kept are all slow."""
    is_inside = wanted[rows.nearest(wanted)[rows.ancestors]]
    is_inside &= rows.ancestors != np.arange(len(rows))
    is_taken = wanted & ~is_inside & (rows.column("duration_ns") >= 0)
    is_recent = rows.is_after_snapshot()
    at = np.flatnonzero(is_taken if is_recent is None else is_taken & is_recent)
    return at[np.argsort(rows.since_start_ns(at), kind="stable")]


# ---- Choosing ----


def choose(runs: Sequence[TaggedRun], choices: Sequence[Choice]) -> list[TaggedRun]:
    """Each run has its own choice. A value need only be in one of them, as a new route is."""
    chosen, errors = [], []
    for run, choice in zip(runs, choices, strict=True):
        zones = run.zone_names()
        try:
            is_chosen = chosen_rows(run.rows, choice, zones[0] if len(zones) == 1 else None)
        except AbsentValueError as error:
            is_chosen = np.zeros(len(run.rows), bool)
            errors.append(error)
        chosen.append(replace(run, at=run.at[is_chosen[run.at]]))
    if len(errors) == len(runs):
        raise errors[-1]
    return chosen


# ---- Grouping ----


def group(runs: Pair[Sequence[TaggedRun]], by: str, metric: str) -> list[Group]:
    """A group for each value and zone, with the costliest value first."""
    every_run = [*runs.base, *runs.head]
    tags = [run.rows.own_tags[by].take(run.at) for run in every_run]
    if len({tag.type for tag in tags}) > 1:
        tags = [tag.cast(pa.string()) for tag in tags]
    sides = Pair(*(_calls_of(side, metric) for side in runs))
    durations_ns = np.append(sides.base.durations_ns, sides.head.durations_ns)
    if not len(durations_ns):
        raise ValueError("no finished call is chosen in any of the recordings")
    codes, values = grouped(pa.concat_arrays(tags), durations_ns, _MOST_VALUES)

    groups = []
    zones = sorted({name for run in every_run for name in run.zone_names()})
    is_of = {
        zone: np.concatenate([run.rows.is_of(zone)[run.at] for run in every_run]) for zone in zones
    }
    for code, value in enumerate(values):
        for zone in zones:
            masks: list[NDArray[Any]] = np.split((codes == code) & is_of[zone], [len(sides.base)])
            calls = Pair(
                *(side.take(np.flatnonzero(mask)) for side, mask in zip(sides, masks, strict=True))
            )
            if any(calls):
                groups.append(Group(value, zone, calls))
    return groups


def _calls_of(runs: Sequence[TaggedRun], metric: str) -> Calls:
    parts = []
    for number, run in enumerate(runs):
        rows, at = run.rows, run.at
        event = next((name for name in rows.events if metric_of(name) == metric), None)
        counts = rows.counts(event, at) if event else np.full(len(at), -1)
        parts.append(
            Calls(
                runs=np.full(len(at), number),
                at=at,
                processes=rows.process_numbers(at),
                # A duration of 0 would have no logarithm.
                durations_ns=rows.column("duration_ns", at).astype(float).clip(1),
                counts=np.where(counts < 0, np.nan, counts),
                has_failed=has_failed(rows, at),
            )
        )
    return Calls.joined(parts)
