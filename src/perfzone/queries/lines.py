"""Reads the costliest lines: of the whole program, or inside the calls of one zone."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone._base.wall_times import Span
from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.lines.allocations import AllocationProfile, profile_allocations
from perfzone.analysis.lines.idle import busy_and_idle
from perfzone.analysis.lines.profile import LineProfile, group_by_line, source_of
from perfzone.analysis.lines.program import Program
from perfzone.analysis.lines.suggestion import suggest_zone
from perfzone.analysis.model import Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.notes import describe_span
from perfzone.queries.narrowing import narrow
from perfzone.queries.old_calls import describe_old_rows
from perfzone.recording.allocation_samples import allocations_of_processes
from perfzone.recording.directory import Progress, Source
from perfzone.recording.sampled_spans import all_samples
from perfzone.recording.stack_files import has_stacks
from perfzone.recording.stacks import Stacks, read_stacks, source_line_in
from perfzone.recording.summary import Summary

# A run with less than either of these is little more than Python's own start.
_FEWEST_SAMPLES = 10
_SHORTEST_RUN_NS = 50_000_000


def read_lines(
    source: Source,
    summary: Summary,
    profile: Profile,
    zone: str | None,
    choice: Choice,
    progress: Progress,
) -> LineProfile:
    """`summary` and `profile` are the whole recording's. Raises ValueError if it has no samples."""
    if choice.where and zone is None:
        raise ValueError("--where chooses among a zone's calls, so name one: --lines ZONE")
    node = None if zone is None else find_zone(zone, profile.flat, in_part=True)
    choice = with_period(choice, source)
    if node is None:
        source = narrow(source, choice)
    stacks, warnings = read_stacks(source)
    warnings = [*_describe_folded(source, choice.period.span if choice.period else None), *warnings]
    has_samples = any(each.has_samples for each in stacks)
    if not has_samples and not _counts_allocations(profile):
        raise ValueError(_why_no_samples(source, stacks, warnings))
    if node is None:
        lines = _lines_of_program(stacks, with_suggestion=not profile.has_own_zones)
        lines = replace(lines, allocations=_allocations_of_program(source, profile, stacks))
        if source.chosen and source.chosen.span:
            lines = replace(lines, notes=(describe_span(source.chosen.span),))
    else:
        # This is imported late because the lines of a whole program need far less.
        from perfzone.queries.zone_lines import lines_of_zone

        lines = lines_of_zone(
            stacks,
            source,
            summary,
            profile,
            node,
            choice,
            progress,
            with_allocations=_counts_allocations(profile),
        )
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
    folded = _describe_folded(source, source.chosen.span if source.chosen else None)
    return replace(lines, allocations=allocations, warnings=(*folded, *warnings))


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


def _describe_folded(source: Source, span: Span | None) -> Iterator[str]:
    if lack := describe_old_rows(source, span, has_calls=False):
        yield f"{lack}, as that time is in the history; `perfzone explain` reads those that it kept"


def _counts_allocations(profile: Profile) -> bool:
    return ALLOCATED_BYTES in profile.event_names.values()


def _why_no_samples(source: Source, stacks: Sequence[Stacks], warnings: Sequence[str]) -> str:
    if source.chosen and has_stacks(source):
        causes = list(_describe_folded(source, source.chosen.span))
        return ": ".join(["no stack sample is in that part of the recording", *causes])
    problem = "the recording has no stack samples"
    causes = [*(each.refusal for each in stacks if each.refusal), *warnings]
    if causes:
        return f"{problem}: {causes[0]}"
    if stacks:
        return f"{problem}, as the run was too short; run it for longer, or raise --stacks HZ"
    return f"{problem}; record with `perfzone run` and no --no-stacks, or pz.record(stacks=True)"


def _lines_of_program(stacks: Sequence[Stacks], *, with_suggestion: bool) -> LineProfile:
    states, idle = busy_and_idle(stacks)
    if not states and not idle:
        return LineProfile((), {}, {})
    program = Program(state.stack for state in (*states, *idle))
    groups = group_by_line(states, program)
    suggested_zone = None
    if with_suggestion:
        suggested_zone = suggest_zone(all_samples(stacks, only_first=True), states, program)
    return LineProfile(
        groups,
        states,
        source_of(groups, partial(source_line_in, stacks)),
        idle=group_by_line(idle, program),
        suggested_zone=suggested_zone,
        command=stacks[0].command if len(stacks) == 1 else (),
    )


def _allocations_of_program(
    source: Source, profile: Profile, stacks: Sequence[Stacks]
) -> AllocationProfile | None:
    if not _counts_allocations(profile):
        return None
    found = allocations_of_processes(source)
    return profile_allocations(found, partial(source_line_in, stacks))
