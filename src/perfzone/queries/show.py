"""Reads one call close up: all that is inside it, its samples, and the calls that go with it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfzone.analysis.choice import Choice
from perfzone.analysis.lines.allocations import (
    describe_allocating_line,
    describe_bytes,
    profile_allocations,
)
from perfzone.analysis.notes import describe_coverage
from perfzone.analysis.profile import build_profile
from perfzone.analysis.show.calls import (
    Mask,
    ancestors_of,
    find_alike,
    find_meanwhile,
    find_same_trace,
    find_typical,
    named_counts,
)
from perfzone.analysis.show.culprits import find_culprit
from perfzone.analysis.show.folding import Folding
from perfzone.analysis.show.model import CloseUp
from perfzone.analysis.show.waterfall import Waterfall, divide_time, split_of
from perfzone.analysis.warnings import why_incomplete
from perfzone.queries.machines import read_notes
from perfzone.queries.one_call import find_call
from perfzone.recording.allocation_samples import AllocationSamples, samples_in_calls
from perfzone.recording.critical_path import find_path
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.families import Family, read_families
from perfzone.recording.labels import ProcessId, full_label
from perfzone.recording.paths import Paths
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls
from perfzone.recording.stacks import read_stacks
from perfzone.recording.summary import read_summary

_MOST_STEPS = 40  # besides the gaps
_MOST_OF_THE_TRACE = 10
_MOST_MEANWHILE = 6
_MOST_ALLOCATING_LINES = 3
_LEAST_SHARE_OF_BYTES = 0.2


def read_close_up(
    source: Source,
    zone: str | None,
    choice: Choice,
    *,
    nth: int = 1,
    in_full: bool = False,
    progress: Progress = ignore_progress,
) -> CloseUp:
    """`in_full` folds and omits nothing. Raises ValueError if there is no such call."""
    profile = build_profile(read_summary(source, False, lambda done: progress(done / 4)))
    reader, position, matches = find_call(
        source, profile, zone, choice, nth, lambda done: progress((1 + 2 * done) / 4)
    )
    rows, at = reader.rows, np.array([position])
    (call,) = reader.calls(at)
    end_ns = int(rows.column("start_ns", at)[0]) + call.elapsed_ns

    families = read_families(source, rows, at, end_ns)
    family = families.family(0)
    if family is None:
        raise ValueError("the size limit dropped that call while it was being read; try again")
    path = find_path(family)
    process = family.process
    stacks, sample_warnings = read_stacks(source, {(process.host, process.pid)})
    paths = Paths.of([path])
    samples = samples_of_calls(stacks, source, rows, at, paths, with_unwatched=True)

    statuses = families.rows.column("status").tolist()
    folding = Folding(family.root, statuses, end_ns, None if in_full else _MOST_STEPS)
    waterfall = Waterfall(folding, path.stretches, samples)
    steps = waterfall.steps(reader.of(families.rows), with_every_gap=in_full)
    split = split_of(path.stretches)

    ancestors = ancestors_of(rows, position)
    is_other = ~_is_in_family(rows, family, position)
    is_other[ancestors] = False
    same_trace = np.flatnonzero(is_other & find_same_trace(rows, position, call))
    meanwhile = find_meanwhile(reader, position, call.zone, is_other)
    is_recent = rows.is_after_snapshot()
    alike = find_alike(rows, call, is_recent)
    incomplete = why_incomplete(rows.processes, rows.warnings)
    return CloseUp(
        call=call,
        process_labels={
            ProcessId(each.host, each.pid, each.rank): full_label(each, rows.processes)
            for each in rows.processes
        },
        nth=nth,
        matches=matches,
        inside=tuple(reader.calls(ancestors)),
        typical=find_typical(rows, call, alike, are_newest=is_recent is not None),
        counts=tuple(named_counts(rows, position, alike)),
        split=split,
        division=divide_time(family.root, path.stretches),
        culprit=find_culprit(read_notes(source, rows.processes), rows, at, split, steps),
        steps=steps,
        same_trace=reader.listing(same_trace, len(same_trace) if in_full else _MOST_OF_THE_TRACE),
        meanwhile=reader.listing(meanwhile, len(meanwhile) if in_full else _MOST_MEANWHILE),
        notes=(
            *_describe_allocations(samples_in_calls(source, rows, at, paths), samples),
            *_describe_samples(samples),
            *_describe_size_limit(is_recent, position),
            *describe_coverage([process]),
        ),
        warnings=(*([incomplete] if incomplete else []), *sample_warnings),
    )


def _is_in_family(rows: Rows, family: Family, position: int) -> Mask:
    """A call's id is unique only in its process."""
    at = np.flatnonzero(np.isin(rows.column("call_id"), [member.id for member in family.members]))
    is_member = np.zeros(len(rows), bool)
    is_member[at] = rows.process_numbers(at) == rows.process_numbers(np.array([position]))
    return is_member


def _describe_allocations(found: AllocationSamples, samples: SampledSpans) -> Iterator[str]:
    profile = profile_allocations(found, samples.source_line)
    for line in profile.lines[:_MOST_ALLOCATING_LINES]:
        if line.amount >= _LEAST_SHARE_OF_BYTES * profile.total_bytes and line.is_well_known:
            yield f"It allocated {describe_bytes(line)} {describe_allocating_line(line)}."


def _describe_samples(samples: SampledSpans) -> Iterator[str]:
    if not samples.stacks:
        yield "Its process has no stack samples, which would give the lines."
    elif not samples.is_watched.all():
        extent = "only part" if len(samples.span) else "none"
        yield f"The stack samples cover {extent} of this call, so lines may be missing."
    elif not len(samples.span):
        yield "No stack sample fell in this call. `run --stacks HZ` takes more."


def _describe_size_limit(is_recent: Mask | None, position: int) -> Iterator[str]:
    if is_recent is None:
        return
    yield "The size limit has kept only the newest calls and the slowest."
    if not is_recent[position]:
        yield (
            "This one is older, so some of the calls inside it and most of those that ran "
            "meanwhile may be missing."
        )
