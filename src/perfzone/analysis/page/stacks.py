"""Turns sampled stacks into the boxes of a flame graph, and into annotated pieces of source."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from perfzone.analysis.lines.frames import is_own
from perfzone.analysis.page.model import Box, ListedLine, Listing, Omitted, Wait
from perfzone.recording.stacks import Frame, State

_MAX_DEPTH = 48
_LINES_AROUND = 4
_MAX_LISTED_PLACES = 6
_UNKNOWN = Frame("", None, "")

_Step = Frame | Wait | Omitted


class TimedState(NamedTuple):
    """In a zone, `ns` is the mean in a slow call. In a line profile it is the total."""

    state: State
    ns: float
    typical_ns: float = 0


@dataclass
class _Branch:
    ns: float = 0
    typical_ns: float = 0
    children: dict[_Step, "_Branch"] = field(default_factory=dict)


def flame_boxes(states: Sequence[TimedState], max_boxes: int) -> list[Box]:
    """The widest boxes, each before those inside it. Narrower ones still count in their callers."""
    skipped = _shared_preamble([each.state.stack for each in states if each.state.stack])
    root = _Branch()
    for state, ns, typical_ns in states:
        branch = root
        for step in _steps(state, skipped):
            branch = branch.children.setdefault(step, _Branch())
            branch.ns += ns
            branch.typical_ns += typical_ns

    boxes = list(_walk(root, 0))
    # No box is wider than its caller's, and the sort is stable, so each keeps its caller.
    widest = sorted(range(len(boxes)), key=lambda at: -boxes[at].ns)[:max_boxes]
    return [boxes[at] for at in sorted(widest)]


def _shared_preamble(stacks: Sequence[tuple[Frame, ...]]) -> int:
    """How many outer frames say nothing, as they lead to a line that is in every stack.

    That line is the innermost of the user's own, if every stack has one.
    """
    shared = []
    for frames in zip(*stacks, strict=False):
        if len(set(frames)) > 1:
            break
        shared.append(frames[0])
    own = [at for at, frame in enumerate(shared) if is_own(frame)]
    return own[-1] if own else max(len(shared) - 1, 0)


def _steps(state: State, skipped: int) -> list[_Step]:
    # One box does for a frame that repeats, as in a recursion or a library without symbols.
    steps: list[_Step] = [frame for frame, _ in itertools.groupby(state.stack[skipped:])]
    if not steps:
        steps.append(_UNKNOWN)
    if len(steps) > _MAX_DEPTH + 1:
        steps[_MAX_DEPTH // 2 : -_MAX_DEPTH // 2] = [Omitted()]
    if state.waiting:
        steps.append(Wait(state.waiting, state.on))
    return steps


def _walk(branch: _Branch, level: int) -> Iterator[Box]:
    for step, child in sorted(branch.children.items(), key=lambda item: -item[1].ns):
        if child.ns > 0:
            yield Box(level, step, child.ns, child.typical_ns)
            yield from _walk(child, level + 1)


def listings(
    states: Sequence[TimedState],
    places: Iterable[Frame],
    source_of: Callable[[str], Sequence[str] | None],
) -> list[Listing]:
    """The source around the first few places, by file. `source_of` gives a file's lines."""
    in_python = [(each.file, each.line) for each in places if each.line and not each.is_native]
    marked = collections.defaultdict(set)
    for file, line in list(dict.fromkeys(in_python))[:_MAX_LISTED_PLACES]:
        marked[file].add(line)
    return [_listing(states, file, lines, source_of(file) or ()) for file, lines in marked.items()]


def _listing(
    states: Sequence[TimedState], file: str, marked: set[int], source: Sequence[str]
) -> Listing:
    states_by_line = collections.defaultdict(list)
    for each in states:
        # This is a set, so that a line in a recursion counts once.
        for line in {frame.line for frame in each.state.stack if frame.file == file}:
            states_by_line[line].append(each)

    around = range(-_LINES_AROUND, _LINES_AROUND + 1)
    numbers = sorted({line + offset for line in marked for offset in around})
    lines = [
        ListedLine(
            number=number,
            text=source[number - 1],
            is_marked=number in marked,
            ns=sum(each.ns for each in states_by_line[number]) or None,
            typical_ns=sum(each.typical_ns for each in states_by_line[number]) or None,
        )
        for number in numbers
        if 1 <= number <= len(source)
    ]
    return Listing(file, lines)
