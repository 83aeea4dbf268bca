"""Tells the user's own frames from a library's, and finds the place on which stacks agree."""

from __future__ import annotations

import collections
import functools
import itertools
import os
import re
from collections.abc import Iterable, Mapping

from perfzone.recording.stacks import Frame

Stack = tuple[Frame, ...]

# A recording may be read on another machine, so a library is known by the shape of its path.
_LIBRARY_ROOT = re.compile(
    r".*/(?:site-packages|dist-packages|[^/]*\.egg|lib(?:64)?/python3\.\w+)/"
    r"|.*/(?=perfzone/(?:_api|integrations)/)"  # Our wrappers are no user's, wherever they are.
)
_TYPED_CODE = ("<string>", "<stdin>", "<python-input-", "<ipython-input-")
_INLINE = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>", "<lambda>")

# Code that only stands between the user's line and the function that it called.
_WRAPPERS = re.compile(r"/contextlib\.py$|/opentelemetry/instrumentation/")
_DECORATOR = re.compile(r"<locals>\.\w*(wrap|inner)\w*$")

# Each of these hands a request on: the end of its file's path, and its function's name.
_REQUEST_HANDLERS = (
    ("/django/core/handlers/exception.py", "inner"),
    ("/flask/app.py", "wsgi_app"),
    ("/starlette/middleware/exceptions.py", "__call__"),
    ("/perfzone/integrations/web/serving.py", "serve"),
)


def is_own(frame: Frame) -> bool:
    """Whether the frame is in the user's own Python code."""
    if frame.is_native:
        return False
    if frame.file.startswith("<"):
        return frame.file.startswith(_TYPED_CODE)
    return not (_LIBRARY_ROOT.match(frame.file) or is_launcher(frame.file))


@functools.cache
def is_launcher(file: str) -> bool:
    """An installer writes these beside Python, to call a package's entry point."""
    directory, name = os.path.split(file)
    return not name.endswith(".py") and os.path.exists(os.path.join(directory, "python3"))


def inside_request(stack: Stack) -> Stack:
    """The stack without the server and the middleware that have only passed a request on."""
    for depth in range(len(stack), 0, -1):
        if _hands_on_request(stack[depth - 1]):
            return stack[depth:]
    return stack


@functools.lru_cache(maxsize=1 << 14)
def _hands_on_request(frame: Frame) -> bool:
    name = frame.function.rpartition(".")[2]
    return any(name == each and frame.file.endswith(file) for file, each in _REQUEST_HANDLERS)


def is_our_wrapper(frame: Frame) -> bool:
    return "/perfzone/integrations/" in frame.file


def without_our_wrappers(stack: Stack) -> Stack:
    """A wrapper at the end of a stack only stands between its caller and what that called."""
    while len(stack) > 1 and is_our_wrapper(stack[-1]):
        stack = stack[:-1]
    return stack


def without_inline_frames(stack: Stack) -> Stack:
    """A comprehension or a lambda that runs on its caller's line is part of that line."""
    inner = (frame for caller, frame in itertools.pairwise(stack) if not _is_inline(frame, caller))
    return (*stack[:1], *inner)


def _is_inline(frame: Frame, caller: Frame) -> bool:
    return (
        frame.line == caller.line and frame.file == caller.file and frame.function.endswith(_INLINE)
    )


def path_in_library(file: str) -> str | None:
    """A library's file as it would be imported, such as `json/decoder.py`."""
    root = _LIBRARY_ROOT.match(file)
    return file[root.end() :] if root else None


def nearest_own(stack: Stack) -> Frame | None:
    """The innermost of the user's own frames, apart from those that passed a request on.

    Generated code, such as a dataclass's, has the file name of `python -c`. So that comes last.
    """
    own = [frame for frame in inside_request(stack) if is_own(frame)]
    in_files = [frame for frame in own if frame.file != "<string>"]
    return next(reversed(in_files or own), None)


def is_wrapper(frame: Frame) -> bool:
    return bool(_WRAPPERS.search(frame.file) or _DECORATOR.search(frame.function))


def python_part(stack: Stack) -> Stack:
    """The stack down to its last Python frame. That of a C program is returned whole."""
    for depth in range(len(stack), 0, -1):
        if not stack[depth - 1].is_native:
            return stack[:depth]
    return stack


def function_of(frame: Frame) -> Frame:
    """A frame with no line stands for the whole function."""
    return frame._replace(line=None)


def places_in(stack: Stack) -> dict[Frame, float]:
    """Each function and each line that a stack is in, with its depth.

    A line lies half a level below its function. With recursion, the innermost frame counts.
    """
    depths: dict[Frame, float] = {}
    for depth, frame in enumerate(stack):
        depths[function_of(frame)] = depth
        if frame.line is not None:
            depths[frame] = depth + 0.5
    return depths


def cut_at(stack: Stack, place: Frame) -> Stack:
    """The stack down to its innermost frame in that function or at that line."""
    return stack[: int(places_in(stack)[place]) + 1]


def heaviest(weighted: Iterable[tuple[Stack, float]]) -> Stack:
    """The stack whose weights add up to most, among those that end at the heaviest line."""
    by_stack: dict[Stack, float] = collections.defaultdict(float)
    by_end: dict[Stack, float] = collections.defaultdict(float)
    for stack, weight in weighted:
        by_stack[stack] += weight
        by_end[stack[-1:]] += weight
    end = max(by_end, key=by_end.__getitem__)
    return max((stack for stack in by_stack if stack[-1:] == end), key=by_stack.__getitem__)


def _telling_places(stack: Stack) -> dict[Frame, float]:
    """A library's wrapper may be around any function, so it counts only if it is the last frame."""
    return {
        place: depth
        for place, depth in places_in(stack).items()
        if depth >= len(stack) - 1 or not is_wrapper(place) or is_own(place)
    }


def common_stack(weights: Mapping[Stack, float]) -> Stack:
    """A stack that ends at the deepest place which has more than half of the weight, or ()."""
    totals: dict[Frame, float] = collections.defaultdict(float)
    weighted_depths = [(weight, _telling_places(stack)) for stack, weight in weights.items()]
    for weight, depths in weighted_depths:
        for place in depths:
            totals[place] += weight
    half = sum(weights.values()) / 2
    common = [place for place, total in totals.items() if total > half]
    if not common:
        return ()
    # Stacks differ in length, so two places can be compared only in those that have both.
    deepest = common[0]
    for place in common[1:]:
        levels_below = sum(
            weight * (depths[place] - depths[deepest])
            for weight, depths in weighted_depths
            if place in depths and deepest in depths
        )
        if levels_below > 0:
            deepest = place
    return heaviest(
        (cut_at(stack, deepest), weight)
        for stack, weight in weights.items()
        if deepest in _telling_places(stack)
    )
