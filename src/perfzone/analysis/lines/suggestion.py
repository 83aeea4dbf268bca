"""Chooses the function of which to make a first zone: one that is costly and is called often.

Samples do not count calls. A function is taken to be called often if the samples saw it entered
many times, or if the program's code calls it from a loop.
"""

from __future__ import annotations

import ast
import collections
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from perfzone.analysis.lines.frames import Stack, function_of, is_own
from perfzone.analysis.lines.profile import Sampled
from perfzone.analysis.lines.program import Program
from perfzone.recording.module_names import module_pattern
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame, State

_MANY_ENTRIES = 10
_LEAST_SHARE = 0.1  # of the time, for a function to be worth a zone
_SHORT_LIFE = 0.1  # as a share of the longest thread's; such a thread was started for one job
_UNMARKABLE = ("perfzone", "importlib", "runpy", "threading")

_LOOPS = (
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)


def suggest_zone(
    threads: SampledSpans, states: Mapping[State, Sampled], program: Program
) -> str | None:
    """A pattern for --zone, if a function suits. `states` has the samples that are not idle."""
    source = _Source(threads)
    total_ns: collections.Counter[Frame] = collections.Counter()
    in_loop_ns: collections.Counter[Frame] = collections.Counter()
    depths: dict[Frame, int] = {}
    for state, sampled in states.items():
        for function, (depth, is_in_loop) in _calls_in(state.stack, program, source).items():
            total_ns[function] += sampled.ns
            in_loop_ns[function] += sampled.ns if is_in_loop else 0
            depths[function] = min(depth, depths.get(function, depth))

    least_ns = _LEAST_SHARE * sum(sampled.ns for sampled in states.values())
    patterns = {
        function: pattern
        for function, ns in total_ns.items()
        if ns >= least_ns and (pattern := _pattern_of(function, program.scripts, source))
    }
    repeated = [
        function
        for function in patterns
        if in_loop_ns[function] > total_ns[function] / 2
        or _entries(threads, function) >= _MANY_ENTRIES
    ]
    if repeated:
        best = max(
            repeated,
            key=lambda each: (is_own(each), program.has(each), total_ns[each], -depths[each]),
        )
        return patterns[best]
    # Nothing is seen to repeat, so the program's innermost costly function tells most.
    own = [
        function for function in patterns if program.has(function) and function.function != "main"
    ]
    if not own:
        return None
    half_ns = max(total_ns[function] for function in own) / 2
    return patterns[
        max((each for each in own if total_ns[each] >= half_ns), key=depths.__getitem__)
    ]


def _pattern_of(function: Frame, scripts: set[str], source: _Source) -> str | None:
    name = function.function.replace(".<locals>", "")
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    outline = source.outline(function.file)
    if outline and name.rpartition(".")[2] not in outline.functions:
        return None  # It is the body of a class.
    module = module_pattern(function.file, scripts)
    if not module or (module.partition(".")[0] in _UNMARKABLE and not is_own(function)):
        return None
    return f"{module}:{name}"


def _calls_in(stack: Stack, program: Program, source: _Source) -> dict[Frame, tuple[int, bool]]:
    """The depth of each Python function, and whether a loop of the program's is around its call."""
    calls: dict[Frame, tuple[int, bool]] = {}
    is_in_loop = False
    for depth, frame in enumerate(stack):
        if frame.is_native:
            continue
        if frame.function == "<module>":  # A module runs once, wherever it is imported.
            is_in_loop = False
        outline = source.outline(frame.file) if program.has(frame) else None
        # A coroutine or a generator is entered at each step, though it may have a single call.
        if is_in_loop or not (outline and frame.line in outline.resumable_loop_lines):
            calls.setdefault(function_of(frame), (depth, is_in_loop))
        if outline and frame.line in outline.loop_lines:
            is_in_loop = True
    return calls


def _entries(threads: SampledSpans, function: Frame) -> int:
    """How often a thread was in the function, having been outside it at the sample before."""
    is_inside = np.array(
        [
            any(
                frame.function == function.function and frame.file == function.file
                for frame in state.stack
            )
            for state in threads.states
        ]
    )[threads.state]
    is_first = np.diff(threads.span, prepend=-1) != 0
    is_short_lived = threads.durations_ns[threads.span] < _SHORT_LIFE * threads.durations_ns.max()
    was_outside = np.where(is_first, is_short_lived, ~np.roll(is_inside, 1))
    return int(np.count_nonzero(is_inside & was_outside))


class _Outline(NamedTuple):
    """What a source file's syntax tells."""

    functions: set[str]
    loop_lines: set[int]
    resumable_loop_lines: set[int]  # those in coroutines and generators


class _Source:
    """Parses each file once. One that is gone, has changed or cannot be parsed has no outline."""

    def __init__(self, threads: SampledSpans) -> None:
        self._stacks = threads.stacks
        self.outline = functools.cache(self._read_outline)

    def _read_outline(self, file: str) -> _Outline | None:
        lines = next(filter(None, (each.source_lines(file) for each in self._stacks)), None)
        if not lines:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse("\n".join(lines))
        except (SyntaxError, ValueError, RecursionError):
            return None
        outline = _Outline(set(), set(_loop_lines(tree)), set())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                outline.functions.add(node.name)
                if _is_resumable(node):
                    outline.resumable_loop_lines.update(_loop_lines(node))
        return outline


def _is_resumable(function: ast.AST) -> bool:
    if isinstance(function, ast.AsyncFunctionDef):
        return True
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def _loop_lines(tree: ast.AST) -> Iterator[int]:
    """The lines that a loop repeats. What a `for` statement goes over is worked out only once."""
    for node in ast.walk(tree):
        if isinstance(node, _LOOPS):
            first = node.body[0] if isinstance(node, ast.For | ast.AsyncFor) else node
            yield from range(first.lineno, (node.end_lineno or first.lineno) + 1)
