"""Reads one call close up: all that is inside it, its samples, and the calls that go with it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfzone._base.service_names import PUBLISHED_ID
from perfzone._base.text import list_some
from perfzone.analysis.choice import Choice
from perfzone.analysis.lines.allocations import (
    describe_allocating_line,
    describe_bytes,
    profile_allocations,
)
from perfzone.analysis.notes import describe_coverage
from perfzone.analysis.profile import build_profile
from perfzone.analysis.show.calls import (
    CallReader,
    ancestors_of,
    find_same_trace,
    named_counts,
    named_events,
)
from perfzone.analysis.show.culprits import find_culprit
from perfzone.analysis.show.folding import MOST_STEPS, Folding
from perfzone.analysis.show.model import CloseUp, Listing
from perfzone.analysis.show.notes import describe_history, describe_samples, describe_size_limit
from perfzone.analysis.show.others import Others, Shown
from perfzone.analysis.show.waterfall import Waterfall, divide_time, split_of
from perfzone.analysis.warnings import why_incomplete
from perfzone.queries.machines import read_notes
from perfzone.queries.old_calls import with_old_calls_for
from perfzone.queries.one_call import CallFinder
from perfzone.queries.zone_calls import is_large
from perfzone.recording import call_sets
from perfzone.recording.allocation_samples import AllocationSamples, samples_in_calls
from perfzone.recording.critical_path import find_path
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.families import Families, read_families
from perfzone.recording.labels import ProcessId, full_label
from perfzone.recording.paths import Paths
from perfzone.recording.picked import PickedRows
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls
from perfzone.recording.stacks import read_stacks
from perfzone.recording.subjects import part_of, union
from perfzone.recording.summary import read_summary
from perfzone.recording.walking import Integers, walk

_MOST_OF_THE_TRACE = 10
_MOST_MEANWHILE = 6
_MOST_ALLOCATING_LINES = 3
_LEAST_SHARE_OF_BYTES = 0.2
_MOST_ZONES = 5

MOST_MEMBERS = 20_000  # Of a larger family in a large recording, only the longest are read.

_DROPPED = "the size limit dropped that call while it was being read; try again"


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
    source = with_old_calls_for(source, choice)
    summary = read_summary(source, False, part_of(progress, 0, 0.2))
    profile = build_profile(summary)
    finder = CallFinder(source, summary, profile)
    found = finder.find(zone, choice, nth, part_of(progress, 0.2, 0.5))
    own_ids = np.array([found.call_id])
    rows = PickedRows(source, finder.processes, {found.file: own_ids})
    at = rows.positions_of(found.file, own_ids)
    position = int(at[0])
    if position < 0:
        raise ValueError(_DROPPED)
    reader = CallReader(rows, finder.ends_ns)
    (call,) = reader.calls(at)
    end_ns = int(rows.column("start_ns", at)[0]) + call.elapsed_ns

    most = MOST_MEMBERS if is_large(profile) and not in_full else None
    families = read_families(source, rows, at, end_ns, most)
    family = families.family(0)
    if family is None:
        raise ValueError(_DROPPED)
    path = find_path(family)
    process = family.process
    stacks, sample_warnings = read_stacks(source, {(process.host, process.pid)})
    paths = Paths.of([path])
    samples = samples_of_calls(stacks, source, rows, at, paths, with_unwatched=True)

    statuses = families.rows.column("status").tolist()
    folding = Folding(family.root, statuses, end_ns, None if in_full else MOST_STEPS)
    waterfall = Waterfall(folding, path.stretches, samples)
    steps = waterfall.steps(reader.of(families.rows).calls, with_every_gap=in_full)
    split = split_of(path.stretches)

    ancestors = ancestors_of(rows, position)
    relatives = union(families.all_ids[found.file], call_sets.pack(rows.column("call_id")))
    publishers, published_ids = _published_by(families.rows)
    shown = Shown(call, found.file, family.root.start_ns, relatives, published_ids)
    others = Others(shown, finder.ends_ns, in_full=in_full)
    others.search(
        walk(
            source,
            finder.processes,
            found.zones_beside,
            part_of(progress, 0.5, 1),
            with_given_tags=bool(others.keys),
        )
    )
    same_trace, meanwhile = _listings(reader, shown, own_ids, publishers, others, in_full)
    is_recent = rows.is_after_snapshot()
    is_old = is_recent is not None and not is_recent[position]
    if is_old and summary.history:
        meanwhile = Listing((), {})  # A sample of them would mislead.
    typical = others.typical(are_newest=is_recent is not None or summary.history is not None)
    alike = None
    if typical and named_events(rows):
        alike = PickedRows(source, finder.processes, others.alike.ids(), with_ancestors=False)
    incomplete = why_incomplete(rows.processes, rows.warnings)
    return CloseUp(
        call=call,
        process_labels={
            ProcessId(each.host, each.pid, each.rank): full_label(each, rows.processes)
            for each in rows.processes
        },
        nth=nth,
        matches=found.matches,
        inside=tuple(reader.calls(ancestors)),
        typical=typical,
        counts=tuple(named_counts(rows, position, alike)),
        split=split,
        division=divide_time(family.root, path.stretches),
        culprit=find_culprit(read_notes(source, rows.processes), rows, at, split, steps),
        steps=steps,
        same_trace=same_trace,
        meanwhile=meanwhile,
        notes=(
            *_describe_unread(families),
            *_describe_allocations(samples_in_calls(source, rows, at, paths), samples),
            *describe_samples(samples),
            *(
                describe_history(is_old, family)
                if summary.history
                else describe_size_limit(is_recent, position)
            ),
            *describe_coverage([process]),
        ),
        warnings=(*([incomplete] if incomplete else []), *sample_warnings),
    )


def _published_by(family: Rows) -> tuple[Integers, list[object]]:
    """The ids of the family's calls that published a task, and those of the tasks."""
    published = family.own_tags.get(PUBLISHED_ID)
    if published is None:
        return np.empty(0, np.int64), []
    is_set = published.is_valid().to_numpy(zero_copy_only=False)
    return family.column("call_id")[is_set], published.drop_null().to_pylist()


def _listings(
    reader: CallReader,
    shown: Shown,
    own_ids: Integers,
    publishers: Integers,
    others: Others,
    in_full: bool,
) -> tuple[Listing, Listing]:
    """Reads the calls that the search found: those of the same trace, and those meanwhile."""
    ids = others.linked.ids()
    meanwhile_ids = others.meanwhile.kept()["call_id"]
    if not ids and not len(meanwhile_ids):  # This spares a replay.
        return Listing((), {}), Listing((), {})
    linked_here = ids.get(shown.file, own_ids)
    ids[shown.file] = np.concatenate([linked_here, own_ids, publishers, meanwhile_ids])
    rows = PickedRows(reader.rows.source, reader.rows.processes, ids)
    (position,) = rows.positions_of(shown.file, own_ids).tolist()
    if position < 0:
        raise ValueError(_DROPPED)
    is_other = ~rows.is_among({shown.file: shown.relatives})
    same_trace = np.flatnonzero(is_other & find_same_trace(rows, position, shown.call))
    meanwhile = rows.positions_of(shown.file, meanwhile_ids)
    reader = reader.of(rows)
    return (
        reader.listing(
            same_trace, None if in_full else _MOST_OF_THE_TRACE, others.linked.not_kept()
        ),
        reader.listing(
            meanwhile[meanwhile >= 0],
            None if in_full else _MOST_MEANWHILE,
            others.meanwhile.not_kept(),
        ),
    )


def _describe_unread(families: Families) -> Iterator[str]:
    if not families.unread:
        return
    zones = [f"{calls:,} of {name}" for name, calls in families.unread.most_common()]
    yield (
        f"Only the {len(families.rows):,} longest of its calls were read; --all reads them all. "
        f"The others count as the own time of those around them: {list_some(zones, _MOST_ZONES)}."
    )


def _describe_allocations(found: AllocationSamples, samples: SampledSpans) -> Iterator[str]:
    profile = profile_allocations(found, samples.source_line)
    for line in profile.lines[:_MOST_ALLOCATING_LINES]:
        if line.amount >= _LEAST_SHARE_OF_BYTES * profile.total_bytes and line.is_well_known:
            yield f"It allocated {describe_bytes(line)} {describe_allocating_line(line)}."
