"""Reads the costliest lines inside the calls of one zone, however many those are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import REQUEST, STATUS
from perfzone._base.text import counted
from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.criteria import Chooser
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.lines.allocations import profile_allocations
from perfzone.analysis.lines.idle import total_by_state
from perfzone.analysis.lines.profile import LineProfile, Sampled, group_by_line, source_of
from perfzone.analysis.lines.program import Program
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.websockets import SWITCHING_PROTOCOLS, find_websockets
from perfzone.queries.insides import Background
from perfzone.queries.zone_calls import ZoneReader
from perfzone.recording import call_sets
from perfzone.recording.allocation_samples import samples_in_calls
from perfzone.recording.directory import Progress, Source
from perfzone.recording.labelled import TAKE_ALL, find_taken
from perfzone.recording.parts import Part
from perfzone.recording.paths import read_paths
from perfzone.recording.row_batches import finished_calls
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sampled_spans import SampledSpans, samples_by_window, samples_of_calls
from perfzone.recording.stacks import Stacks, State, source_line_in, stacks_of
from perfzone.recording.subjects import Ids, Scope, Subject
from perfzone.recording.summary import Summary
from perfzone.recording.walking import is_of

_MOST_CALLS_FOLLOWED = 10_000  # into the tasks that they spawned, which takes some seconds

_Batch = tuple[Rows, Positions]  # some calls of one process


def lines_of_zone(
    stacks: Sequence[Stacks],
    source: Source,
    summary: Summary,
    profile: Profile,
    zone: Node,
    choice: Choice,
    progress: Progress,
    *,
    with_allocations: bool,
) -> LineProfile:
    """`summary` and `profile` are those of the whole recording."""
    if zone.gpu:
        raise ValueError(f"{zone.name!r} is a GPU zone, and stack samples are of the CPU's threads")
    choice = with_period(choice, source)
    reading = ZoneReader(source, summary, profile, [zone], Slicing(choice), 1).read(zone, progress)
    calls, notes = reading.calls, list(reading.notes)
    rows = calls.rows
    does_spawn = zone.name in Background(source, profile).zones_that_spawn
    is_sample = calls.weights is not None
    at = _evenly_spread(calls, _MOST_CALLS_FOLLOWED if is_sample or does_spawn else calls.count)
    share = f"{len(at):,} of the {calls.count:,} calls, evenly spread"
    paths = read_paths(source, rows, at) if does_spawn else None

    totals = _Totals(stacks)
    if does_spawn:
        totals.add([samples_of_calls(stacks, source, rows, at, paths)])
        if len(at) < calls.count:
            notes.append(f"These are {share}.")
    elif is_sample:
        among = {zone.name, *zones_around(zone.name, profile)}
        chooser = Chooser(source, summary, zone=zone.name, among=among)
        totals.add_batches(_all_calls(chooser, zone.name, choice, _websockets(chooser, calls)))
        if with_allocations:
            notes.append(f"The allocations are those of {share}.")
    else:
        numbers = rows.process_numbers(at)
        totals.add_batches((rows, at[numbers == number]) for number in np.unique(numbers))
    unwatched = (len(at) if does_spawn else calls.count) - totals.calls
    if unwatched > 0:
        notes.append(f"Left out: {counted(unwatched, 'call')} that the samples do not cover.")
    states = totals.states
    groups = group_by_line(states, Program(state.stack for state in states))
    source_line = partial(source_line_in, stacks)
    allocations = None
    if with_allocations:
        allocations = profile_allocations(samples_in_calls(source, rows, at, paths), source_line)
    return LineProfile(
        groups,
        states,
        source_of(groups, source_line),
        zone=zone.name,
        calls=totals.calls,
        allocations=allocations,
        notes=tuple(notes),
    )


class _Totals:
    """Adds up the samples of calls by their state."""

    def __init__(self, stacks: Sequence[Stacks]) -> None:
        self.states: dict[State, Sampled] = {}
        self.calls = 0  # that were watched
        self._stacks = stacks

    def add(self, windows: Iterable[SampledSpans]) -> None:
        """They are all of the same calls."""
        for number, sampled in enumerate(windows):
            if not number:
                self.calls += int(np.count_nonzero(sampled.is_watched))
            for state, more in total_by_state(sampled).items():
                self.states[state] = more.plus(self.states.get(state))

    def add_batches(self, batches: Iterable[_Batch]) -> None:
        latest = None
        for rows, at in batches:
            stacks = stacks_of(self._stacks, rows.processes[rows.process_numbers(at[:1])[0]])
            if latest and latest is not stacks:
                latest.forget()
            latest = stacks
            if stacks:
                self.add(samples_by_window(stacks, rows.source, rows, at))


def _evenly_spread(calls: ZoneCalls, most: int) -> Positions:
    """A systematic sample of all the calls that these stand for."""
    weights = np.ones(len(calls.durations)) if calls.weights is None else calls.weights
    # With no more points than this, no call is hit twice.
    size = min(most, int(calls.count / weights.max(initial=1)))
    points = (np.arange(size) + 0.5) * calls.count / max(size, 1)
    return calls.positions(np.searchsorted(np.cumsum(weights), points, "right"))


def _websockets(chooser: Chooser, calls: ZoneCalls) -> Ids:
    """The requests that were left out for being websockets."""
    status = calls.tags.get(STATUS)
    if status is None or find_websockets(status).any():
        return {}
    try:
        return chooser.choose(Choice.of({STATUS: SWITCHING_PROTOCOLS})).recent
    except AbsentValueError:
        return {}


def _all_calls(chooser: Chooser, zone: str, choice: Choice, websockets: Ids) -> Iterator[_Batch]:
    """The zone's chosen calls, but for any that is inside another."""
    source = chooser.source
    outermost = TAKE_ALL._replace(
        subject=Subject(passes_on=lambda each: each.name == zone and not each.gpu),
        takes_only_outermost=True,
    )
    scope = Scope(chooser.choose(choice).recent if choice else None)
    ids = find_taken(source, chooser.processes, outermost, scope).recent

    def is_taken(part: Part) -> NDArray[np.bool_]:
        file, call_ids = part.process.file, part.rows["call_id"]
        is_chosen = is_of(part, zone) & call_sets.contains(ids[file], call_ids)
        if zone == REQUEST:
            is_chosen &= ~call_sets.contains(websockets.get(file, b""), call_ids)
        return is_chosen

    for process in Scope(ids).among(chooser.processes):
        yield from finished_calls(source, process, {zone}, is_taken)
