"""Chooses the function of which to make a first zone: one that is costly and is called often.

Samples do not count calls. A function is taken to be called often if the samples saw it entered
many times, or if the program's code calls it from a loop.
"""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from perfzone.analysis.lines.frames import Stack, is_own
from perfzone.analysis.lines.profile import Sampled
from perfzone.analysis.lines.program import Program
from perfzone.analysis.lines.syntax import Syntax
from perfzone.recording.module_names import module_pattern
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame, State

_MANY_ENTRIES = 10
_LEAST_SHARE = 0.1  # of the time, for a function to be worth a zone
_SHORT_LIFE = 0.1  # as a share of the longest thread's; such a thread was started for one job
_STACKS_WEIGHED = 500  # So many tell the shares well enough, however long the run was.
_UNMARKABLE = ("perfzone", "importlib", "runpy", "threading")

_Name = tuple[str, str]  # a function's file and qualified name


@dataclass
class _Candidate:
    """Its time is a number of the weighed stacks."""

    frame: Frame
    pattern: str
    depth: int
    time: int = 0
    time_in_loop: int = 0  # in calls from a loop
    states: list[int] = field(default_factory=list)  # of all those that are in it


def suggest_zone(
    threads: SampledSpans, states: Mapping[State, Sampled], program: Program
) -> str | None:
    """A pattern for --zone, if a function suits. `states` has the samples that are not idle."""
    stacks = _stacks_by_weight(states)
    syntax = Syntax(threads.stacks)
    candidates = _find_candidates(stacks, program, syntax)
    for stack in stacks:
        for name, is_in_loop in _calls_in(stack, candidates, program, syntax).items():
            candidates[name].time += 1
            candidates[name].time_in_loop += is_in_loop
    for number, state in enumerate(threads.states):
        for name in candidates.keys() & set(_names_in(state.stack)):
            candidates[name].states.append(number)

    costly = [each for each in candidates.values() if each.time >= _LEAST_SHARE * len(stacks)]
    if repeated := [each for each in costly if _is_repeated(each, threads)]:
        return max(
            repeated,
            key=lambda each: (is_own(each.frame), program.has(each.frame), each.time, -each.depth),
        ).pattern
    # Nothing is seen to repeat, so the program's innermost costly function tells most.
    own = [each for each in costly if program.has(each.frame) and each.frame.function != "main"]
    if not own:
        return None
    half = max(each.time for each in own) / 2
    return max((each for each in own if each.time >= half), key=lambda each: each.depth).pattern


def _stacks_by_weight(states: Mapping[State, Sampled]) -> list[Stack]:
    """A systematic sample of the stacks, in which each comes as often as its time deserves."""
    if not states:
        return []
    ends_ns = np.cumsum([sampled.ns for sampled in states.values()])
    points_ns = (np.arange(_STACKS_WEIGHED) + 0.5) / _STACKS_WEIGHED * ends_ns[-1]
    stacks = [state.stack for state in states]
    return [stacks[at] for at in np.searchsorted(ends_ns, points_ns)]


def _names_in(stack: Stack) -> Iterator[_Name]:
    return ((frame.file, frame.function) for frame in stack)


def _find_candidates(
    stacks: list[Stack], program: Program, syntax: Syntax
) -> dict[_Name, _Candidate]:
    """The functions that are in enough of the stacks, and that --zone can mark."""
    counts = collections.Counter(name for stack in stacks for name in set(_names_in(stack)))
    unseen = {name for name, count in counts.items() if count >= _LEAST_SHARE * len(stacks)}
    candidates = {}
    for stack in stacks:
        for depth, frame in enumerate(stack):
            name = frame.file, frame.function
            if name in unseen:
                unseen.remove(name)
                if pattern := _pattern_of(frame, program, syntax):
                    candidates[name] = _Candidate(frame, pattern, depth)
    return candidates


def _pattern_of(frame: Frame, program: Program, syntax: Syntax) -> str | None:
    name = frame.function.replace(".<locals>", "")
    if frame.is_native or not all(part.isidentifier() for part in name.split(".")):
        return None
    module = module_pattern(frame.file, program.scripts)
    if not module or (module.partition(".")[0] in _UNMARKABLE and not is_own(frame)):
        return None
    context = syntax.context(frame)
    # A generator's steps look like calls, and it may have only one.
    if context.is_class_body or context.is_generator:
        return None
    return f"{module}:{name}"


def _calls_in(
    stack: Stack, candidates: Mapping[_Name, _Candidate], program: Program, syntax: Syntax
) -> dict[_Name, bool]:
    """The candidates in a stack, and whether a loop of the program's is around the call of each."""
    names = list(_names_in(stack))
    depth = max((at + 1 for at, name in enumerate(names) if name in candidates), default=0)
    calls: dict[_Name, bool] = {}
    is_in_loop = False
    for frame, name in zip(stack[:depth], names, strict=False):
        if frame.function == "<module>":  # A module runs once, wherever it is imported.
            is_in_loop = False
        if name in candidates:
            calls.setdefault(name, is_in_loop)
        if is_in_loop or not program.has(frame):
            continue
        context = syntax.context(frame)
        is_in_loop = context.is_in_loop
        if is_in_loop and context.is_coroutine:
            # This coroutine, and those that await it, are entered at each step of a single call.
            calls.clear()
    return calls


def _is_repeated(candidate: _Candidate, threads: SampledSpans) -> bool:
    """An entry is a sample inside the function, after one of the same thread that was outside."""
    if candidate.time_in_loop > candidate.time / 2:
        return True
    is_inside = np.isin(threads.state, candidate.states)
    is_first = np.diff(threads.span, prepend=-1) != 0
    is_short_lived = threads.durations_ns[threads.span] < _SHORT_LIFE * threads.durations_ns.max()
    was_outside = np.where(is_first, is_short_lived, ~np.roll(is_inside, 1))
    return bool(np.count_nonzero(is_inside & was_outside) >= _MANY_ENTRIES)
