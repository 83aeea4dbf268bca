"""Reads the costliest lines: of the whole program, or inside the calls of one zone."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone._base.text import counted
from perfzone.analysis.choice import Choice
from perfzone.analysis.lines.allocations import AllocationProfile, profile_allocations
from perfzone.analysis.lines.idle import find_idle, total_by_state
from perfzone.analysis.lines.profile import LineProfile, group_by_line, source_of
from perfzone.analysis.lines.program import Program
from perfzone.analysis.lines.suggestion import suggest_zone
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.notes import describe_span
from perfzone.queries.narrowing import narrow
from perfzone.recording.allocation_samples import allocations_of_processes, samples_in_calls
from perfzone.recording.directory import Progress, Source
from perfzone.recording.sampled_spans import all_samples, samples_of_calls
from perfzone.recording.stack_files import has_stacks
from perfzone.recording.stacks import Stacks, read_stacks, source_line_in

# A run with less than either of these is little more than Python's own start.
_FEWEST_SAMPLES = 10
_SHORTEST_RUN_NS = 50_000_000

_MOST_CALLS_FOLLOWED = 10_000  # into the tasks that they spawned, which takes some seconds


def read_lines(
    source: Source, profile: Profile, zone: str | None, choice: Choice, progress: Progress
) -> LineProfile:
    """`profile` is that of the whole recording. Raises ValueError if there are no samples."""
    if choice.where and zone is None:
        raise ValueError("--where chooses among a zone's calls, so name one: --lines ZONE")
    node = None if zone is None else find_zone(zone, profile.flat)
    if node is None:
        source = narrow(source, choice)
    stacks, warnings = read_stacks(source)
    has_samples = any(len(each.samples) for each in stacks)
    if not has_samples and not _counts_allocations(profile):
        raise ValueError(_why_no_samples(source, stacks, warnings))
    if node is None:
        lines = _lines_of_program(stacks, with_suggestion=not profile.has_own_zones)
        lines = replace(lines, allocations=_allocations_of_program(source, profile, stacks))
        if source.chosen and source.chosen.span:
            lines = replace(lines, notes=(describe_span(source.chosen.span),))
    else:
        lines = _lines_of_zone(stacks, source, profile, node, choice, progress)
    if not has_samples and not (lines.allocations and lines.allocations.lines):
        raise ValueError(_why_no_samples(source, stacks, warnings))
    return replace(lines, warnings=tuple(warnings))


def read_lines_if_enough(source: Source, profile: Profile) -> LineProfile | None:
    """The whole program's lines, or None if the run was too short to say anything."""
    stacks, warnings = read_stacks(source)
    lines = _lines_of_program(stacks, with_suggestion=True)
    if lines.samples < _FEWEST_SAMPLES or lines.total_ns < _SHORTEST_RUN_NS:
        return None
    allocations = _allocations_of_program(source, profile, stacks)
    return replace(lines, allocations=allocations, warnings=tuple(warnings))


def advise_on_zone(source: Source, profile: Profile) -> str | None:
    """For a program with no zones, words that say how to get one. They have no full stop."""
    lines = None if profile.has_own_zones else read_lines_if_enough(source, profile)
    if not lines:
        return None
    advice = "`perfzone report` shows the costliest lines"
    if lines.suggested_zone:
        advice += (
            f", and `perfzone run --zone {shlex.quote(lines.suggested_zone)} ...` makes a zone"
        )
    return advice


def _counts_allocations(profile: Profile) -> bool:
    return ALLOCATED_BYTES in profile.event_names.values()


def _why_no_samples(source: Source, stacks: Sequence[Stacks], warnings: Sequence[str]) -> str:
    if source.chosen and has_stacks(source):
        return "no stack sample is in that part of the recording"
    problem = "the recording has no stack samples"
    causes = [*(each.refusal for each in stacks if each.refusal), *warnings]
    if causes:
        return f"{problem}: {causes[0]}"
    if stacks:
        return f"{problem}, as the run was too short; run it for longer, or raise --stacks HZ"
    return f"{problem}; record with `perfzone run` and no --no-stacks, or pz.record(stacks=True)"


def _lines_of_program(stacks: Sequence[Stacks], *, with_suggestion: bool) -> LineProfile:
    threads = all_samples(stacks)
    if not len(threads.span):
        return LineProfile((), {}, {})
    is_idle = find_idle(threads)
    states = total_by_state(threads, ~is_idle)
    program = Program(state.stack for state in threads.states)
    groups = group_by_line(states, program)
    return LineProfile(
        groups,
        states,
        source_of(groups, threads.source_line),
        idle=group_by_line(total_by_state(threads, is_idle), program),
        suggested_zone=suggest_zone(threads, states, program) if with_suggestion else None,
    )


def _allocations_of_program(
    source: Source, profile: Profile, stacks: Sequence[Stacks]
) -> AllocationProfile | None:
    if not _counts_allocations(profile):
        return None
    found = allocations_of_processes(source)
    return profile_allocations(found, partial(source_line_in, stacks))


def _lines_of_zone(
    stacks: Sequence[Stacks],
    source: Source,
    profile: Profile,
    zone: Node,
    choice: Choice,
    progress: Progress,
) -> LineProfile:
    # These load PyArrow, which the lines of a whole program do not need.
    from perfzone.analysis.choice import with_period
    from perfzone.analysis.criteria import criteria
    from perfzone.analysis.explain.reading import Question
    from perfzone.analysis.slicing import Slicing
    from perfzone.analysis.stats.subsamples import systematic_sample
    from perfzone.recording.families import spawn_tasks
    from perfzone.recording.paths import read_paths
    from perfzone.recording.rows import Rows

    if zone.gpu:
        raise ValueError(f"{zone.name!r} is a GPU zone, and stack samples are of the CPU's threads")
    enclosing = zones_around(zone.name, profile)
    rows = Rows(source, {zone.name, *enclosing}, progress, gpu=False)
    choice = with_period(choice, source)
    to_meet = criteria(source, choice, zone.name, {zone.name, *enclosing})
    reading = Question(zone.name, enclosing, Slicing(choice), to_meet, 1).of_all_rows(rows)
    calls, notes = reading.calls, list(reading.notes)
    at = calls.positions(np.arange(len(calls.durations)))
    paths = None
    if spawn_tasks(source, rows, at):
        if len(at) > _MOST_CALLS_FOLLOWED:
            notes.append(
                f"These are {_MOST_CALLS_FOLLOWED:,} of the {len(at):,} calls, evenly spread."
            )
            at = systematic_sample(at, _MOST_CALLS_FOLLOWED)
        paths = read_paths(source, rows, at)
    sampled = samples_of_calls(stacks, source, rows, at, paths)
    if unwatched := int(np.count_nonzero(~sampled.is_watched)):
        notes.append(f"Left out: {counted(unwatched, 'call')} that the samples do not cover.")
    states = total_by_state(sampled)
    groups = group_by_line(states, Program(state.stack for state in states))
    allocations = None
    if _counts_allocations(profile):
        found = samples_in_calls(source, rows, at, paths)
        allocations = profile_allocations(found, sampled.source_line)
    return LineProfile(
        groups,
        states,
        source_of(groups, sampled.source_line),
        zone=zone.name,
        calls=int(np.count_nonzero(sampled.is_watched)),
        allocations=allocations,
        notes=tuple(notes),
    )
