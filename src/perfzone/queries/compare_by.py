"""Compares two versions for each value of a tag, then reads again what is behind each change.

The steps themselves are in analysis/compare/by_tag, whose __init__.py lists them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from perfzone._base.wall_times import Span
from perfzone.analysis.choice import Choice
from perfzone.analysis.compare.by_tag.calls import P50, P99, Calls
from perfzone.analysis.compare.by_tag.changes import FEWEST_CALLS, Estimator
from perfzone.analysis.compare.by_tag.doubts import LEAST_CHANGE, common_change, with_doubts
from perfzone.analysis.compare.by_tag.gate import apply_gate
from perfzone.analysis.compare.by_tag.model import Behind, ComparedBy, Pair, ValueChange
from perfzone.analysis.compare.by_tag.moved_lines import changed_lines, some_spans
from perfzone.analysis.compare.by_tag.parts import (
    Spending,
    changed_parts,
    deciding,
    recounted_parts,
)
from perfzone.analysis.compare.caveats import find_caveats
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.gate import Gate, find_metric, overall_outcome, units_of
from perfzone.analysis.compare.model import Change
from perfzone.analysis.compare.runs import TIME, TIMES
from perfzone.analysis.history_notes import describe_cut
from perfzone.analysis.stats.intervals import CONFIDENCE
from perfzone.analysis.stats.subsamples import Indices, systematic_sample
from perfzone.queries.compare_zones import open_recordings
from perfzone.queries.tagged_groups import Group, group
from perfzone.queries.tagged_runs import TaggedRun, choose, read_tagged_run
from perfzone.recording.directory import Progress, ignore_progress
from perfzone.recording.families import read_families
from perfzone.recording.paths import read_paths
from perfzone.recording.picked import PickedRows
from perfzone.recording.rows import Positions
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls
from perfzone.recording.stacks import read_stacks
from perfzone.recording.summary import read_history

_MOST_CHANGES_TRACED = 10
_MOST_VALUES_COUNTED = 20
_CLOSE_LOOKS = 200  # the calls of each side whose families are read, for each change
_SAMPLED_CALLS = 2000  # and those whose stack samples are
_TAIL_APART = 2  # A p99 that moved no more times as far as the p50 has the same cause.

_Key = tuple[int, str]  # a value's index, and a metric
_Found = TypeVar("_Found")


def compare_by(
    paths: Pair[Sequence[Path]],
    by: str,
    choice: Choice,
    gate: Gate,
    progress: Progress = ignore_progress,
) -> ComparedBy:
    """Raises ValueError for a tag, a metric or a pattern that the recordings lack."""
    recordings, notes = open_recordings([*paths.base, *paths.head], choice)
    read = []
    for recording in recordings:
        read.append(read_tagged_run(recording.name, recording.source, by))
        progress(len(read) / len(recordings))
    read = choose(read, [recording.choice for recording in recordings])
    cuts = list(_describe_cuts(read, [recording.choice for recording in recordings]))
    notes += cuts
    runs = Pair[Sequence[TaggedRun]](read[: len(paths.base)], read[len(paths.base) :])
    sides = Sides([run.run for run in runs.base], [run.run for run in runs.head], paired=False)
    metric = find_metric(sides, gate.metric or P50)
    metrics = list(dict.fromkeys([metric, P50, P99]))

    groups, spans = group(runs, by, metric)
    notes += _describe_samples(groups)
    counts = Pair(len(runs.base), len(runs.head))
    estimator = Estimator.suiting(
        counts, [each.calls for each in groups], metrics, sides.repeatable
    )
    values = [_compare_value(each, estimator, metrics) for each in groups]
    if clash := sides.clash_of_sources(metric):
        unknown = {metric: Change(None, None, reason=clash)}
        values = [replace(value, changes=value.changes | unknown) for value in values]
    values = _with_what_is_behind(runs, groups, values)
    common = None
    if not estimator.is_by_runs:
        common = common_change(values)
        values = [
            with_doubts(value, each.calls, [other for other in values if other is not value])
            for value, each in zip(values, groups, strict=True)
        ]
    defect = next((f"in {run.name}, {run.defect}" for run in sides.runs if run.defect), None)
    shares = _shares(groups, metric if metric in sides.repeatable else TIME)
    judged = apply_gate(values, shares, by, replace(gate, metric=metric), defect)
    return ComparedBy(
        by=by,
        runs=counts,
        is_by_runs=estimator.is_by_runs,
        confidence=CONFIDENCE,
        metric=metric,
        units=units_of(sides),
        calls_a_second=Pair(
            *(_calls_a_second(groups, side, runs[side], spans[side]) for side in range(2))
        ),
        common_change=common,
        fail_above=gate.fail_above,
        outcome=None
        if gate.fail_above is None
        else overall_outcome(each.outcome for each in judged),
        values=judged,
        lacks_old_calls=bool(cuts),
        notes=tuple(notes),
        warnings=tuple(find_caveats(sides)),
    )


def _describe_cuts(runs: Sequence[TaggedRun], choices: Sequence[Choice]) -> Iterator[str]:
    snapshots = (process.snapshot for run in runs for process in run.processes)
    if any(snapshot and not snapshot.is_checkpoint for snapshot in snapshots):
        yield "The size limit was reached, so this covers only the newest calls."
    for run, choice in zip(runs, choices, strict=True):
        span = choice.period.span if choice.period else None
        if cut := describe_cut(read_history(run.source), span):
            yield f"In {run.run.name}, {cut}. Only those are compared."


def _compare_value(found: Group, estimator: Estimator, metrics: Sequence[str]) -> ValueChange:
    return ValueChange(
        value=found.value,
        zone=found.zone,
        calls=Pair(*(side.total().calls for side in found.calls)),
        errors=Pair(*(side.total().errors for side in found.calls)),
        have_errors_changed=estimator.have_errors_changed(found.calls),
        changes={metric: estimator.change(found.calls, metric) for metric in metrics},
    )


def _shares(groups: Sequence[Group], metric: str) -> list[float]:
    """Each group's share of the total, on the side where that is larger.

    A total that is missing may have been the largest, and so may any if all are 0.
    """
    totals = np.array([[side.sum(metric) for side in each.calls] for each in groups])
    with np.errstate(invalid="ignore"):
        of_whole = np.nan_to_num(totals / np.nansum(totals, axis=0), nan=1)
    shares: list[float] = of_whole.max(axis=1).tolist()
    return shares


def _calls_a_second(
    groups: Sequence[Group], side: int, runs: Sequence[TaggedRun], spans: Sequence[Span | None]
) -> float | None:
    """The time in which recording was paused does not count."""
    times_ns = [
        run.summary.pauses.recorded_ns(span) for run, span in zip(runs, spans, strict=True) if span
    ]
    seconds = sum(ns / 1e9 for ns in times_ns if ns)
    if not seconds or None in times_ns:
        return None
    return sum(each.calls[side].total().calls for each in groups) / seconds


def _describe_samples(groups: Sequence[Group]) -> Iterator[str]:
    sides = (side for each in groups for side in each.calls)
    if sizes := [len(side) for side in sides if len(side) < side.total().calls]:
        yield (
            "For the values with most calls, the percentiles and the intervals are estimates, from "
            f"{min(sizes):,} calls a side that are spread evenly. Counts, errors, totals and means "
            "are exact."
        )


# ---- What is behind a change ----


def _with_what_is_behind(
    runs: Pair[Sequence[TaggedRun]], groups: Sequence[Group], values: Sequence[ValueChange]
) -> list[ValueChange]:
    """The largest rises are traced, and then the largest falls.

    The queries of the costliest values are counted in any case, as a faster machine can hide more.
    """

    def size(at: int, metric: str) -> tuple[bool, float]:
        change = values[at].changes[metric].change or 0
        return change > 0, abs(change)

    found = [(at, metric) for at, value in enumerate(values) for metric in _worth_tracing(value)]
    traced = sorted(found, key=lambda each: size(*each), reverse=True)[:_MOST_CHANGES_TRACED]
    counted = [(at, P50) for at, value in enumerate(values) if min(value.calls) >= FEWEST_CALLS]
    calls = {
        (at, metric): Pair(*(_of_median_run(side, metric) for side in groups[at].calls))
        for at, metric in traced + counted[:_MOST_VALUES_COUNTED]
    }
    spending = _read_each(runs, calls, _read_spending)
    samples = _read_each(runs, {key: calls[key] for key in traced}, _read_samples)

    completed = []
    for at, value in enumerate(values):
        keys = [(at, metric) for metric in value.changes if (at, metric) in samples]
        behind = (_behind(value, key[1], calls[key], spending[key], samples[key]) for key in keys)
        recounted = recounted_parts(spending[at, P50]) if (at, P50) in spending else ()
        completed.append(replace(value, behind=tuple(filter(None, behind)), recounted=recounted))
    return completed


def _behind(
    value: ValueChange,
    metric: str,
    calls: Pair[Calls],
    spending: Pair[Spending],
    samples: Pair[SampledSpans],
) -> Behind | None:
    """None if the calls that were read did not move as the metric did."""
    means_ns = Pair(*(float(side.durations_ns.mean()) for side in calls))
    extra_ns = means_ns.head - means_ns.base
    if extra_ns * (value.changes[metric].change or 0) <= 0:
        return None
    behind = Behind(metric, means_ns, changed_parts(spending, extra_ns), lines=())
    if behind.is_preemption:  # A busy machine also stretches some lines more than others.
        return behind
    quicker, slower = samples if extra_ns > 0 else reversed(samples)
    return replace(behind, lines=changed_lines(quicker, slower))


def _worth_tracing(value: ValueChange) -> Iterator[str]:
    shifts = {
        metric: math.log1p(change.change or 0)
        for metric, change in value.changes.items()
        if metric in TIMES and change.significant and abs(change.change or 0) >= LEAST_CHANGE
    }
    for metric, shift in shifts.items():
        if metric == P50 or P50 not in shifts or not 0 < shift / shifts[P50] <= _TAIL_APART:
            yield metric


def _of_median_run(calls: Calls, metric: str) -> Calls:
    """The calls that decide the metric, in the run that has its median."""
    by_run = sorted(calls.by_run(), key=lambda run: run.figure(metric))
    run = by_run[len(by_run) // 2]
    return run.take(deciding(run, metric))


def _read_each(
    runs: Pair[Sequence[TaggedRun]],
    sets: Mapping[_Key, Pair[Calls]],
    read: Callable[[TaggedRun, Sequence[Calls]], Iterable[_Found]],
) -> dict[_Key, Pair[_Found]]:
    """Each side of a set has calls of only one run. A run is read for all of its sets at once."""
    found: dict[_Key, list[_Found]] = {key: [] for key in sets}
    for side, runs_of_side in enumerate(runs):
        for number, run in enumerate(runs_of_side):
            own = {key: calls[side] for key, calls in sets.items() if calls[side].runs[0] == number}
            if own:
                for key, each in zip(own, read(run, list(own.values())), strict=True):
                    found[key].append(each)
    return {key: Pair(*both) for key, both in found.items()}


def _picked(
    run: TaggedRun, sets: Sequence[Calls], most: int
) -> tuple[PickedRows, Positions, list[Indices]]:
    """So many calls from each set: their rows, all of them there, and where each set's are among
    those."""
    samples = [calls.take(systematic_sample(np.arange(len(calls)), most)) for calls in sets]
    picked = Calls.joined(samples)
    numbers = {run.processes[each].file: each for each in np.unique(picked.processes).tolist()}
    ids = {file: picked.ids[picked.processes == number] for file, number in numbers.items()}
    rows = PickedRows(run.source, run.processes, {file: np.unique(ids[file]) for file in ids})
    positions = np.empty(len(picked), np.intp)
    for file, number in numbers.items():
        positions[picked.processes == number] = rows.positions_of(file, ids[file])
    at = np.unique(positions[positions >= 0])
    of_sets = np.split(positions, np.cumsum([len(sample) for sample in samples])[:-1])
    return rows, at, [np.sort(np.searchsorted(at, each[each >= 0])) for each in of_sets]


def _read_spending(run: TaggedRun, sets: Sequence[Calls]) -> Iterator[Spending]:
    rows, at, places = _picked(run, sets, _CLOSE_LOOKS)
    families = read_families(run.source, rows, at)
    for indices in places:
        yield Spending(filter(None, map(families.family, indices.tolist())))


def _read_samples(run: TaggedRun, sets: Sequence[Calls]) -> Iterator[SampledSpans]:
    rows, at, places = _picked(run, sets, _SAMPLED_CALLS)
    stacks, _ = read_stacks(run.source)
    paths = read_paths(run.source, rows, at) if stacks else None
    sampled = samples_of_calls(stacks, run.source, rows, at, paths)
    return (some_spans(sampled, indices) for indices in places)
