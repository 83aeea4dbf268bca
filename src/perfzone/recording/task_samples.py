"""Picks the samples that belong to each leg of a call, and decides who held up its event loop."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.legs import AWAITS, IN_TASK, RUNS, UNKNOWN, Legs
from perfzone.recording.sample_runs import Pieces, Samples, find_pieces
from perfzone.recording.stacks import WAITS, Frame, Stacks

_AWAIT = WAITS.index("await")

_Waits = NDArray[np.int64]  # for each sample, the number of the one await that it is of

# On a busy loop every task resumes a little late. That is put down to others only from this share
# of the wait, or from this time.
_NOTICEABLE_SHARE = 0.2
_NOTICEABLE_NS = 20_000_000

# A wait for input is put down to one step only if that took this much of the wait, and if what
# followed took no more than this beside the step.
_LEAST_SHARE_HELD = 0.75
_FEWEST_SAMPLES_HELD = 3
_MOST_SHARE_AFTER = 0.25
_SAMPLES_TO_WAKE = 2

# The library functions that wait for a descriptor, by the end of their file's path. A task that
# waits for anything else may be waiting for the step's own result, as a parent does for a child.
_INPUT_WAITS = {
    "/asyncio/streams.py": ("StreamReader._wait_for_data",),
    "/asyncio/selector_events.py": ("BaseSelectorEventLoop.sock_",),
    "/aiohttp/streams.py": ("StreamReader._wait", "DataQueue.read"),
    "/anyio/_backends/_asyncio.py": ("SocketStream.receive",),
    "/trio/_core/_io_epoll.py": ("EpollIOManager._epoll_wait",),
    "/gevent/_socketcommon.py": ("SocketMixin.recv",),
    "/gevent/ssl.py": ("SSLSocket.read",),
}


def is_await(samples: Samples) -> NDArray[np.bool_]:
    """Whether each is of a suspended task, and so is not its thread's."""
    is_of_task: NDArray[np.bool_] = samples["waiting"] == _AWAIT
    return is_of_task


def is_in_coroutine(samples: Samples) -> NDArray[np.bool_]:
    """See pz_task_number() in native/format/task_table.h."""
    is_odd: NDArray[np.bool_] = samples["task"] % 2 == 1
    return is_odd


def can_be_joined(legs: Legs) -> NDArray[np.bool_]:
    """Whether enough is known of each leg to tell which samples are its own."""
    needs_task = (legs.kind == AWAITS) | (legs.kind == IN_TASK)
    lacks_task = needs_task & (legs.task == 0)
    is_known: NDArray[np.bool_] = (legs.kind != UNKNOWN) & (legs.tid > 0) & ~lacks_task
    return is_known


def pieces_of_legs(stacks: Stacks, legs: Legs) -> Pieces:
    """The samples of each leg's call. Their `loop_depth` is 0 unless it applies to that call."""
    awaits = stacks.samples[is_await(stacks.samples)]
    running = stacks.samples[~is_await(stacks.samples)]
    is_in_task = legs.kind == IN_TASK
    parts = [
        _find(running, legs, legs.kind == RUNS, by_task=False),
        _find(running, legs, is_in_task, by_task=True),
        # An event loop that a thread's main greenlet runs is inside that greenlet's calls.
        _find(
            running[is_in_coroutine(running)],
            legs,
            is_in_task & legs.is_main_greenlet,
            by_task=False,
        ),
        _settle_holders(
            stacks, legs, _find(awaits, legs, is_in_task | (legs.kind == AWAITS), by_task=True)
        ),
    ]
    leg, samples = map(np.concatenate, zip(*parts, strict=True))
    samples["loop_depth"][samples["task"] != legs.task[leg]] = 0
    return Pieces(legs.call[leg], samples)


def _find(samples: Samples, legs: Legs, wanted: NDArray[np.bool_], *, by_task: bool) -> Pieces:
    """The samples of each wanted leg's thread, or only those of its task on that thread."""
    at = np.flatnonzero(wanted)
    if not len(at):
        return Pieces(at, samples[:0])
    sample_keys, keys = samples["tid"].astype(np.int64), legs.tid[at]
    if by_task:
        sample_keys = sample_keys << 32 | samples["task"]
        keys = keys << 32 | legs.task[at]
    pieces = find_pieces(samples, sample_keys, keys, legs.from_ns[at], legs.to_ns[at])
    return Pieces(at[pieces.span], pieces.samples)


def _settle_holders(stacks: Stacks, legs: Legs, pieces: Pieces) -> Pieces:
    """Keeps the holder of an await only where the evidence and the time lost are both enough."""
    samples = pieces.samples
    if not samples["holder_stack"].any():
        return pieces
    # The legs of a call whose steps are unseen say nothing of when it resumed.
    leg = pieces.span
    owner = np.where(legs.kind[leg] == AWAITS, leg, -1 - legs.call[leg])
    wait = np.cumsum(_differs(owner) | _differs(samples["stack"])) - 1

    is_kept = _was_ready(samples, wait) | _had_input_meanwhile(stacks, samples, wait)
    samples["holder_tid"] = np.where(is_kept, samples["tid"], 0)
    samples["holder_stack"][~is_kept] = 0
    return pieces


def _was_ready(samples: Samples, wait: _Waits) -> NDArray[np.bool_]:
    """Where the sampler saw the task ready, in each wait that this made noticeably longer."""
    is_ready: NDArray[np.bool_] = samples["holder_tid"] != 0
    held_ns = np.bincount(wait, samples["weight_ns"] * is_ready)
    whole_ns = np.bincount(wait, samples["weight_ns"])
    is_noticeable: NDArray[np.bool_] = held_ns >= np.minimum(
        _NOTICEABLE_SHARE * whole_ns, _NOTICEABLE_NS
    )
    return is_ready & is_noticeable[wait]


def _had_input_meanwhile(stacks: Stacks, samples: Samples, wait: _Waits) -> NDArray[np.bool_]:
    """Where a task waited for input, and went on right after one step that took most of the wait.

    The input then came during the step, and could not have been read before its end however early
    it came. The sampler sees that the step goes on, but cannot see the input.
    """
    is_in_step = (samples["holder_stack"] != 0) & (samples["holder_tid"] == 0)
    stretch = np.cumsum(_differs(wait) | _differs(is_in_step))
    last_step = np.zeros(wait[-1] + 1, np.int64)
    np.maximum.at(last_step, wait[is_in_step], stretch[is_in_step])
    is_in_last_step = stretch == last_step[wait]

    held = np.bincount(wait, samples["count"] * is_in_last_step)
    after = np.bincount(wait, samples["count"] * (stretch > last_step[wait]))
    whole = np.bincount(wait, samples["count"])
    # A step's first sample has no holder, since it cannot show that the step is long.
    took_most = (held >= _FEWEST_SAMPLES_HELD) & (held + 1 >= _LEAST_SHARE_HELD * whole)
    went_on = after <= np.maximum(_MOST_SHARE_AFTER * held, _SAMPLES_TO_WAKE)

    is_kept: NDArray[np.bool_] = is_in_last_step & (took_most & went_on)[wait]
    ids = np.unique(samples["stack"][is_kept]).tolist()
    input_ids = [id_ for id_ in ids if is_input_wait(stacks.stack(id_))]
    return is_kept & np.isin(samples["stack"], input_ids)


def _differs(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    """Whether each value is the first, or is not the one before it."""
    return np.append(True, values[1:] != values[:-1])


def is_input_wait(stack: Sequence[Frame]) -> bool:
    """Whether a task that is suspended there is known to be waiting for a descriptor."""
    return any(
        frame.file.endswith(path) and frame.function.startswith(functions)
        for frame in stack
        for path, functions in _INPUT_WAITS.items()
    )
