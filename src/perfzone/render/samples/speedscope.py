"""Writes one thread's stack samples as a "sampled" profile of speedscope's file format."""

import json
from collections.abc import Callable, Iterator

import numpy as np

from perfzone.queries.thread_samples import ThreadSamples
from perfzone.recording.stacks import Frame
from perfzone.render.samples.names import frames_with_wait, function_name

_SAMPLES_IN_A_PIECE = 4096

# A frame as the file lists it: its name and, unless it is a zone or a wait, its file and line.
ListedFrame = tuple[tuple[str, str | int], ...]


def sampled_profile(
    thread: ThreadSamples, title: str, list_frame: Callable[[ListedFrame], int]
) -> Iterator[bytes]:
    """The profile's JSON, in pieces. `list_frame` gives a frame's index in the file's list."""
    totals = list(thread.totals())
    stacks = {
        state: _json([list_frame(_listed(each)) for each in frames_with_wait(thread.states[state])])
        for state, _, _ in totals
    }
    header = {
        "type": "sampled",
        "name": title,
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weight_ns for _, _, weight_ns in totals),
    }
    yield _json(header).removesuffix(b"}") + b',"weights":['
    for number, (_, weights_ns) in enumerate(_samples(thread)):
        yield (b"," if number else b"") + _json(weights_ns)[1:-1]
    yield b'],"samples":['
    for number, (states, _) in enumerate(_samples(thread)):
        yield (b",\n" if number else b"\n") + b",\n".join(stacks[state] for state in states)
    yield b"]}"


def _samples(thread: ThreadSamples) -> Iterator[tuple[list[int], list[int]]]:
    """Some states and their weights at a time."""
    for runs in thread.runs():
        # A sample has a weight but no time, so neighbours that saw the same can be one.
        firsts = np.flatnonzero(np.diff(runs["state"], prepend=-1))
        states, weights_ns = runs["state"][firsts], np.add.reduceat(runs["weight_ns"], firsts)
        for first in range(0, len(firsts), _SAMPLES_IN_A_PIECE):
            piece = slice(first, first + _SAMPLES_IN_A_PIECE)
            yield states[piece].tolist(), weights_ns[piece].tolist()


def _listed(frame: Frame) -> ListedFrame:
    fields = ("name", function_name(frame)), ("file", frame.file), ("line", frame.line)
    return tuple((key, value) for key, value in fields if value)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
