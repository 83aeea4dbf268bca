"""Finds what was usual among the samples at one place: the native code, the object, the holder.

Each function takes the states that were seen there, with the time in each.
"""

from __future__ import annotations

import collections

from perfzone.analysis.lines.frames import (
    Stack,
    common_stack,
    function_of,
    python_part,
    without_our_wrappers,
)
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.stacks import Holder, State

_LEAST_SHARE_NATIVE = 0.25  # Only some of the samples in native code have its frames.
_LEAST_SHARE_HELD = 1 / 3  # A holder that moves while it is being read is not seen.


def with_usual_native(stack: Stack, weights: dict[State, float]) -> Stack:
    """Adds the native frames that were usual under the stack's last line, if any were."""
    native: dict[Stack, float] = collections.defaultdict(float)
    for state, weight in weights.items():
        above = python_part(state.stack)
        if above[-1:] == stack[-1:] and len(above) < len(state.stack):
            native[tuple(map(function_of, state.stack[len(above) :]))] += weight
    if sum(native.values()) < _LEAST_SHARE_NATIVE * sum(weights.values()):
        return stack
    return stack + (common_stack(native) or _common_library(native))


def _common_library(native: dict[Stack, float]) -> Stack:
    """The library in which most of the stacks end, for when they agree on no function."""
    libraries: dict[Stack, float] = collections.defaultdict(float)
    for stack, weight in native.items():
        libraries[(stack[-1]._replace(function=""),)] += weight
    return common_stack(libraries)


def main_object(weights: dict[State, float]) -> str | None:
    """The peer, the path or the child that most of the waiting was on."""
    totals: dict[str, float] = collections.defaultdict(float)
    for state, weight in weights.items():
        if state.on:  # The sampler does not always have time to look it up.
            totals[state.on] += weight
    if not totals:
        return None
    main = max(totals, key=totals.__getitem__)
    known = weights if main == CONNECTION_POOL else totals  # A pool is known from the stack alone.
    return main if totals[main] > sum(known.values()) / 2 else None


def main_holder(weights: dict[State, float]) -> Holder | None:
    """Where the holder was for most of the time that it was seen. It may be many threads."""
    stacks: dict[Stack, float] = collections.defaultdict(float)
    threads: dict[str, float] = collections.defaultdict(float)
    for state, weight in weights.items():
        if state.holder:
            stacks[python_part(state.holder.stack)] += weight
    stack = without_our_wrappers(common_stack(stacks))
    if not stack or sum(stacks.values()) < _LEAST_SHARE_HELD * sum(weights.values()):
        return None
    for state, weight in weights.items():
        if state.holder and stack[-1] in state.holder.stack:
            threads[state.holder.thread] += weight
    return Holder(max(threads, key=threads.__getitem__), stack)
