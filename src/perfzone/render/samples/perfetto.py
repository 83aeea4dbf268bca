"""Writes stack samples as Perfetto's packets, to follow those of native/export/perfetto.c.

Each thread is one sequence of StreamingProfilePackets, which Perfetto draws under the thread. The
field numbers are those of protos/perfetto/trace/perfetto_trace.proto.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from perfzone.queries.thread_samples import ThreadSamples
from perfzone.recording.sample_chunks import LAST_NS, Records
from perfzone.recording.stacks import Frame
from perfzone.render.samples.names import frames_with_wait, full_name
from perfzone.render.samples.protobuf import integer, message, text

# Trace
_PACKET = 1
# TracePacket, and the values of its flags
_CLOCK_SNAPSHOT, _SEQUENCE, _INTERNED, _FLAGS = 6, 10, 12, 13
_THREAD, _STREAMING_PROFILE, _TRACK = 44, 54, 60
_STATE_CLEARED, _NEEDS_STATE = 1, 2
# ClockSnapshot, a Clock of one, and the ids of two clocks
_CLOCK = 1
_CLOCK_ID, _CLOCK_TIMESTAMP = 1, 2
_MONOTONIC, _BOOTTIME = 3, 6
# TrackDescriptor
_UUID, _PROCESS = 1, 3
# ProcessDescriptor and ThreadDescriptor
_PID, _TID, _THREAD_NAME, _PROCESS_NAME, _REFERENCE_US = 1, 2, 5, 6, 6
# InternedData. Every entry of its tables begins with an id.
_FUNCTION_NAMES, _FRAMES, _CALLSTACKS, _MAPPINGS = 5, 6, 7, 19
_IID = 1
# InternedString, Frame and Callstack
_STRING = 2
_FUNCTION_NAME_IID, _MAPPING_IID = 2, 3
_FRAME_IIDS = 2
# StreamingProfilePacket
_CALLSTACK_IID, _DELTA_US = 1, 2

_ONLY_MAPPING = 1
_RUNS_IN_A_PACKET = 1024
_MOST_DELTAS_KEPT = 1 << 14


def clock_packet() -> bytes:
    """Perfetto takes samples to be on the monotonic clock. This says that the slices' is that."""
    clocks = (
        message(_CLOCK, integer(_CLOCK_ID, clock), integer(_CLOCK_TIMESTAMP, 0))
        for clock in (_MONOTONIC, _BOOTTIME)
    )
    return message(_PACKET, message(_CLOCK_SNAPSHOT, *clocks))


def process_packet(number: int, pid: int, title: str) -> bytes:
    """Names a process that has no slices. `number` must be unique in the trace."""
    process = message(_PROCESS, integer(_PID, pid), text(_PROCESS_NAME, title))
    return _packet(number, _STATE_CLEARED, message(_TRACK, integer(_UUID, number), process))


def thread_packets(number: int, pid: int, tid: int, thread: ThreadSamples) -> Iterator[bytes]:
    """The thread's name, stacks and samples. `number` must be unique in the trace."""
    identity = integer(_PID, pid), integer(_TID, tid), text(_THREAD_NAME, thread.name)
    yield _packet(number, _STATE_CLEARED, message(_THREAD, *identity, integer(_REFERENCE_US, 0)))
    yield _packet(number, _NEEDS_STATE, message(_INTERNED, *_interned_stacks(thread)))

    callstack_field = functools.cache(lambda state: integer(_CALLSTACK_IID, state + 1))
    delta_field = functools.lru_cache(_MOST_DELTAS_KEPT)(
        lambda delta_us: integer(_DELTA_US, delta_us)
    )
    previous_us = 0
    for times_ns, states in _single_samples(thread.runs()):
        if not len(times_ns):
            continue
        times_us = times_ns // 1000
        deltas_us = np.diff(times_us, prepend=previous_us)
        fields = *map(callstack_field, states.tolist()), *map(delta_field, deltas_us.tolist())
        yield _packet(number, _NEEDS_STATE, message(_STREAMING_PROFILE, *fields))
        previous_us = int(times_us[-1])


def _packets_of_runs(batches: Iterable[Records]) -> Iterator[Records]:
    for runs in batches:
        for first in range(0, len(runs), _RUNS_IN_A_PACKET):
            yield runs[first : first + _RUNS_IN_A_PACKET]


def _single_samples(
    batches: Iterable[Records],
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """The time and the state of every sample, in order of time, a batch at once."""
    times_ns = states = np.empty(0, np.int64)
    for batch, following in itertools.pairwise(itertools.chain(_packets_of_runs(batches), [None])):
        assert batch is not None
        counts = batch["count"]
        run = np.repeat(np.arange(len(batch)), counts)
        place_in_run = np.arange(len(run)) - (np.cumsum(counts) - counts)[run]
        steps_ns = batch["span_ns"] / np.maximum(counts - 1, 1)
        offsets_ns = np.rint(place_in_run * steps_ns[run]).astype(np.int64)
        times_ns = np.concatenate([times_ns, batch["from_ns"][run] + offsets_ns])
        states = np.concatenate([states, batch["state"][run]])

        # The runs of suspended tasks overlap, so samples after the next batch's start wait for it.
        next_start_ns = LAST_NS if following is None else following["from_ns"][0]
        order = np.argsort(times_ns, kind="stable")
        ready, waiting = np.split(order, [np.count_nonzero(times_ns <= next_start_ns)])
        # Perfetto has no negative times, and Python is sampled from before the recording starts.
        ready = ready[times_ns[ready] >= 0]
        yield times_ns[ready], states[ready]
        times_ns, states = times_ns[waiting], states[waiting]


def _packet(number: int, flags: int, contents: bytes) -> bytes:
    # Sequence 1 is reserved for Perfetto's own tracing service.
    return message(_PACKET, integer(_SEQUENCE, number + 1), integer(_FLAGS, flags), contents)


def _interned_stacks(thread: ThreadSamples) -> Iterator[bytes]:
    """Defines a callstack for each of the thread's states, whose id is the state's index plus 1."""
    frames: dict[Frame, int] = {}
    for state, _, _ in thread.totals():
        stack = frames_with_wait(thread.states[state])
        ids = (integer(_FRAME_IIDS, frames.setdefault(each, len(frames) + 1)) for each in stack)
        yield message(_CALLSTACKS, integer(_IID, state + 1), *ids)

    # Every frame must be in a mapping, though only native code has one.
    yield message(_MAPPINGS, integer(_IID, _ONLY_MAPPING))
    for frame, iid in frames.items():
        yield message(_FUNCTION_NAMES, integer(_IID, iid), text(_STRING, full_name(frame)))
        links = integer(_FUNCTION_NAME_IID, iid), integer(_MAPPING_IID, _ONLY_MAPPING)
        yield message(_FRAMES, integer(_IID, iid), *links)
