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
    runs = thread.runs
    # A sample has a weight but no time, so neighbours that saw the same can be one.
    firsts = np.flatnonzero(np.diff(runs.state, prepend=-1))
    weights_ns = np.add.reduceat(runs.weight_ns, firsts).tolist()
    stacks = {
        state: _json([list_frame(_listed(each)) for each in frames_with_wait(thread.states[state])])
        for state in np.unique(runs.state).tolist()
    }
    header = {
        "type": "sampled",
        "name": title,
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(weights_ns),
        "weights": weights_ns,
    }
    yield _json(header).removesuffix(b"}") + b',"samples":['
    for first in range(0, len(firsts), _SAMPLES_IN_A_PIECE):
        states = runs.state[firsts[first : first + _SAMPLES_IN_A_PIECE]].tolist()
        yield (b",\n" if first else b"\n") + b",\n".join(stacks[state] for state in states)
    yield b"]}"


def _listed(frame: Frame) -> ListedFrame:
    fields = ("name", function_name(frame)), ("file", frame.file), ("line", frame.line)
    return tuple((key, value) for key, value in fields if value)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()
