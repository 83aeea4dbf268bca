"""Finds the lines that hold a change, although the deploy moved the code.

The quicker side's stacks are rewritten with the slower side's files and lines, and then contrasted
as typical and slow calls are. A file is known by the end of its path. A line is known by its text,
if both sources are still there, or else by its function, what it calls and how long it takes.
"""

from __future__ import annotations

import collections
import difflib
import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TypeVar

import numpy as np

from perfzone.analysis.lines.contrast import contrast
from perfzone.analysis.lines.frames import function_of
from perfzone.analysis.lines.model import Line, is_imposed
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame, State

_MOST_LINES = 3
_MOST_FACTOR_IF_RENAMED = 1.5  # between the times of a function that went and one that came

_Item = TypeVar("_Item", bound=Hashable)
_Times = Mapping[_Item, float]
_Role = tuple[Frame, Frame | str | None]  # a function, and what it calls or waits for


def changed_lines(quicker: SampledSpans, slower: SampledSpans) -> tuple[Line, ...]:
    """The lines at which the slower calls spend more time."""
    if not (quicker.states and slower.states):
        return ()
    moved = _with_lines_of(slower, _with_functions_of(slower, quicker), quicker)
    is_slower = np.repeat([False, True], [len(quicker.durations_ns), len(slower.durations_ns)])
    lines = contrast(_joined(moved, slower), is_slower).lines
    return tuple(line for line in lines if line.waiting != "cpu")[:_MOST_LINES]


def some_spans(sampled: SampledSpans, indices: Indices) -> SampledSpans:
    """`indices` are in order. Only what `changed_lines` needs is kept."""
    pieces = np.flatnonzero(np.isin(sampled.span, indices))
    numbers, state = np.unique(sampled.state[pieces], return_inverse=True)
    return SampledSpans(
        durations_ns=sampled.durations_ns[indices],
        is_watched=sampled.is_watched[indices],
        displaced_ns=sampled.displaced_ns[indices],
        span=np.searchsorted(indices, sampled.span[pieces]),
        state=state,
        weight_ns=sampled.weight_ns[pieces],
        count=sampled.count[pieces],
        states=[sampled.states[number] for number in numbers],
        stacks=sampled.stacks,
    )


def _joined(first: SampledSpans, second: SampledSpans) -> SampledSpans:
    """Only the second's source is shown."""
    numbers = {state: at for at, state in enumerate(dict.fromkeys(first.states + second.states))}
    states = (
        np.array([numbers[each] for each in side.states])[side.state] for side in (first, second)
    )
    alike = "durations_ns", "is_watched", "displaced_ns", "weight_ns", "count"
    return SampledSpans(
        span=np.append(first.span, second.span + len(first.durations_ns)),
        state=np.concatenate(list(states)),
        states=list(numbers),
        stacks=second.stacks,
        **{name: np.append(getattr(first, name), getattr(second, name)) for name in alike},
    )


def _timed_states(sampled: SampledSpans) -> Iterator[tuple[State, float]]:
    """Each state, with the time that the mean call spent in it."""
    totals_ns = np.bincount(sampled.state, sampled.weight_ns, len(sampled.states))
    times_ns = totals_ns / max(int(sampled.is_watched.sum()), 1)
    return ((state, ns) for state, ns in zip(sampled.states, times_ns.tolist(), strict=True) if ns)


def _pair_by_time(
    old: _Times[_Item], new: _Times[_Item], most_factor: float = math.inf
) -> dict[_Item, _Item]:
    """Gives each old item, the costliest first, the new one whose time is nearest to its own."""
    pairs, left = {}, dict(new)
    for item in sorted(old, key=lambda item: -old[item]):
        distances = {other: abs(math.log(ns / old[item])) for other, ns in left.items()}
        if item in distances:
            distances[item] /= 2  # Most lines have not moved.
        nearest = min(distances, key=distances.__getitem__, default=None)
        if nearest is not None and distances[nearest] <= math.log(most_factor):
            pairs[item] = nearest
            del left[nearest]
    return pairs


# ---- Files and functions ----


def _with_functions_of(new: SampledSpans, old: SampledSpans) -> SampledSpans:
    """The old samples, with the new names of their files and functions."""
    new_files = {frame.file for state in new.states for frame in state.stack}
    old_functions = {function_of(frame) for state in old.states for frame in state.stack}
    files = {file: _same_file(file, new_files) for file in {each.file for each in old_functions}}
    names = {each: each._replace(file=files[each.file]) for each in old_functions}
    renamed = _renamed_functions(_renaming(old, names), new)
    return _renaming(old, {each: renamed.get(name, name) for each, name in names.items()})


def _renaming(sampled: SampledSpans, functions: Mapping[Frame, Frame]) -> SampledSpans:
    def rename(frame: Frame) -> Frame:
        return functions[function_of(frame)]._replace(line=frame.line)

    states = [state._replace(stack=tuple(map(rename, state.stack))) for state in sampled.states]
    return replace(sampled, states=states)


def _same_file(file: str, others: set[str]) -> str:
    """The file whose path ends most like this one's, or this one if none has its name."""
    parts = PurePosixPath(file).parts[::-1]

    def shared(other: str) -> int:
        pairs = zip(parts, PurePosixPath(other).parts[::-1], strict=False)
        return next((at for at, (one, two) in enumerate(pairs) if one != two), len(parts))

    namesakes = sorted(other for other in others if other.endswith(parts[:1]) and shared(other))
    return file if file in others else max(namesakes, key=shared, default=file)


def _renamed_functions(old: SampledSpans, new: SampledSpans) -> dict[Frame, Frame]:
    """A function that went is taken for one that came, with the same caller and nearly its time."""
    old_ns, new_ns = _times_by_caller(old), _times_by_caller(new)
    kept = {each for callees in old_ns.values() for each in callees}
    kept &= {each for callees in new_ns.values() for each in callees}
    renamed: dict[Frame, Frame] = {}
    for caller, callees in old_ns.items():  # A caller comes before those that it calls.
        others = new_ns[renamed.get(caller, caller) if caller else None]
        went = {each: ns for each, ns in callees.items() if each not in kept}
        came = {each: ns for each, ns in others.items() if each not in kept}
        renamed |= _pair_by_time(went, came, _MOST_FACTOR_IF_RENAMED)
    return renamed


def _times_by_caller(sampled: SampledSpans) -> dict[Frame | None, dict[Frame, float]]:
    times_ns: dict[Frame | None, dict[Frame, float]] = collections.defaultdict(dict)
    for state, ns in _timed_states(sampled):
        functions = [function_of(frame) for frame in state.stack]
        for caller, callee in dict.fromkeys(zip([None, *functions], functions, strict=False)):
            times_ns[caller][callee] = times_ns[caller].get(callee, 0) + ns
    return times_ns


# ---- Lines ----


def _with_lines_of(new: SampledSpans, old: SampledSpans, as_recorded: SampledSpans) -> SampledSpans:
    """`old` has the new functions already, and `as_recorded` the files in which its text is."""
    old_ns, new_ns = _times_by_role(old), _times_by_role(new)
    by_role = {role: _pair_by_time(lines, new_ns[role]) for role, lines in old_ns.items()}
    by_text: dict[tuple[str, str], dict[int | None, int]] = {}

    def move(frame: Frame, role: _Role, old_file: str) -> Frame:
        if (old_file, frame.file) not in by_text:
            texts = _source(as_recorded, old_file), _source(new, frame.file)
            by_text[old_file, frame.file] = _match_texts(*texts)
        line = by_text[old_file, frame.file].get(frame.line)
        return frame._replace(line=line or by_role.get(role, {}).get(frame.line))

    states = []
    for state, recorded in zip(old.states, as_recorded.states, strict=True):
        files = (frame.file for frame in recorded.stack)
        states.append(state._replace(stack=tuple(map(move, state.stack, _roles(state), files))))
    return replace(old, states=states)


def _roles(state: State) -> list[_Role]:
    """A native frame is left aside, since only some of the samples in native code have theirs."""
    is_own_wait = state.waiting != "cpu" and not is_imposed(state.waiting, state.holder)
    wait = state.waiting if is_own_wait else None
    callees = [wait if each.is_native else function_of(each) for each in state.stack[1:]]
    return list(zip(map(function_of, state.stack), [*callees, wait], strict=False))


def _times_by_role(sampled: SampledSpans) -> dict[_Role, dict[int | None, float]]:
    times_ns: dict[_Role, dict[int | None, float]] = collections.defaultdict(dict)
    for state, ns in _timed_states(sampled):
        for frame, role in dict.fromkeys(zip(state.stack, _roles(state), strict=True)):
            times_ns[role][frame.line] = times_ns[role].get(frame.line, 0) + ns
    return times_ns


def _source(sampled: SampledSpans, file: str) -> list[str]:
    texts = (stacks.source_lines(file) for stacks in sampled.stacks)
    return [line.strip() for line in next(filter(None, texts), [])]


def _match_texts(old: list[str], new: list[str]) -> dict[int | None, int]:
    """For each old line that is unchanged, its new number."""
    if old == new:
        return {line: line for line in range(1, len(old) + 1)}
    blocks = difflib.SequenceMatcher(None, old, new).get_matching_blocks()
    return {a + at: b + at for a, b, size in blocks for at in range(1, size + 1)}
