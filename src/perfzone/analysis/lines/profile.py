"""Adds up stack samples by line, for `report --lines` and for a program that has no zones."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from perfzone.analysis.lines.allocations import AllocationProfile
from perfzone.analysis.lines.frames import Stack, heaviest, python_part, without_inline_frames
from perfzone.analysis.lines.program import Program
from perfzone.analysis.lines.usual import main_holder, main_object, with_usual_native
from perfzone.recording.stacks import Frame, Holder, State

_UNKNOWN = Frame("", None, "")


class Sampled(NamedTuple):
    """Some samples, and the time that they stand for."""

    ns: int
    samples: int

    def plus(self, other: Sampled | None) -> Sampled:
        return Sampled(self.ns + other.ns, self.samples + other.samples) if other else self


@dataclass(frozen=True)
class LineCost:
    """The time at one line with one kind of wait, under one of the program's lines."""

    stack: Stack  # the usual way to the line, and any native code that was usual there
    waiting: str | None
    on: str | None
    holder: Holder | None
    total_ns: int
    samples: int

    @property
    def frame(self) -> Frame:
        return _innermost(self.stack)


@dataclass(frozen=True)
class LineGroup:
    """One of the program's lines with the libraries under it, or a library's line that has none."""

    frame: Frame
    costs: tuple[LineCost, ...]  # the largest first

    @property
    def total_ns(self) -> int:
        return sum(cost.total_ns for cost in self.costs)

    @property
    def samples(self) -> int:
        return sum(cost.samples for cost in self.costs)


@dataclass(frozen=True)
class LineProfile:
    """The costliest lines of a program, or of a zone's calls. Every time is an estimate."""

    groups: tuple[LineGroup, ...]  # the largest first
    states: Mapping[State, Sampled]  # what the groups were made from
    source: Mapping[Frame, str]  # the text of the lines, where it is known
    zone: str | None = None
    calls: int | None = None  # those of the zone that the sampler watched
    idle: tuple[LineGroup, ...] = ()  # where threads had nothing to do; in no other figure
    suggested_zone: str | None = None  # a pattern for --zone
    command: tuple[str, ...] = ()  # of the program, if that was just one process
    allocations: AllocationProfile | None = None  # if they were counted
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def total_ns(self) -> int:
        return sum(group.total_ns for group in self.groups)

    @property
    def samples(self) -> int:
        return sum(group.samples for group in self.groups)

    @property
    def preempted_ns(self) -> int:
        return sum(each.ns for state, each in self.states.items() if state.waiting == "cpu")

    @property
    def idle_ns(self) -> int:
        return sum(group.total_ns for group in self.idle)


def group_by_line(states: Mapping[State, Sampled], program: Program) -> tuple[LineGroup, ...]:
    """A wait for a CPU counts as running, since a busy machine imposes it on every line alike."""
    alike: dict[tuple[Frame, Frame, str | None], dict[State, Sampled]] = {}
    for state, sampled in _without_inline_functions(states).items():
        innermost = _innermost(state.stack)
        waiting = None if state.waiting == "cpu" and state.stack else state.waiting
        key = program.nearest(state.stack) or innermost, innermost, waiting
        alike.setdefault(key, {})[state] = sampled

    costs = collections.defaultdict(list)
    for (frame, _, waiting), members in alike.items():
        costs[frame].append(_cost_of(members, waiting))
    groups = [
        LineGroup(frame, tuple(sorted(parts, key=lambda cost: -cost.total_ns)))
        for frame, parts in costs.items()
    ]
    return tuple(sorted(groups, key=lambda group: -group.total_ns))


def source_of(
    groups: Iterable[LineGroup], source_line: Callable[[Frame], str | None]
) -> dict[Frame, str]:
    frames: set[Frame] = set()
    for group in groups:
        frames.update([group.frame, *(cost.frame for cost in group.costs)])
    return {frame: text for frame in frames if (text := source_line(frame))}


def _without_inline_functions(states: Mapping[State, Sampled]) -> dict[State, Sampled]:
    merged: dict[State, Sampled] = {}
    for state, sampled in states.items():
        shorter = state._replace(stack=without_inline_frames(state.stack))
        merged[shorter] = sampled.plus(merged.get(shorter))
    return merged


def _innermost(stack: Stack) -> Frame:
    return python_part(stack)[-1] if stack else _UNKNOWN


def _cost_of(members: Mapping[State, Sampled], waiting: str | None) -> LineCost:
    weights = {state: float(sampled.ns) for state, sampled in members.items()}
    stack = heaviest((python_part(state.stack), weight) for state, weight in weights.items())
    # A thread that has no CPU is not seen in native code.
    on_cpu = {state: weight for state, weight in weights.items() if state.waiting != "cpu"}
    return LineCost(
        stack=with_usual_native(stack, on_cpu) if on_cpu else stack,
        waiting=waiting,
        on=main_object(weights),
        holder=main_holder(weights),
        total_ns=sum(sampled.ns for sampled in members.values()),
        samples=sum(sampled.samples for sampled in members.values()),
    )
