"""Picks the samples that belong to each leg of a call, and decides who held up its event loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.legs import AWAITS, IN_TASK, RUNS, UNKNOWN, Legs
from perfzone.recording.sample_runs import Pieces, Samples, find_pieces
from perfzone.recording.stack_sections import is_in_coroutine
from perfzone.recording.stacks import WAITS, Frame, Stacks

_AWAIT = WAITS.index("await")

_Waits = NDArray[np.int64]  # for each sample, the number of the one await that it is of

# On a busy loop every task resumes a little late. That is put down to others only from this share
# of the wait, or from this time.
_NOTICEABLE_SHARE = 0.2
_NOTICEABLE_NS = 20_000_000

# Where the task was not seen to be ready, one step must have taken this much of its wait.
_LEAST_SHARE_HELD = 0.75
_FEWEST_SAMPLES_HELD = 3

# The library functions that wait for input or for a signal, by the end of their file's path and the
# start of their name. A task that waits anywhere else may be waiting for its own child.
_EXTERNAL_WAITS = {
    "/asyncio/streams.py": ("StreamReader.",),
    "/asyncio/selector_events.py": ("BaseSelectorEventLoop.sock_",),
    "/asyncio/locks.py": ("Event.", "Lock.", "Semaphore.", "Condition."),
    "/asyncio/queues.py": ("Queue.get", "Queue.put"),
    "/aiohttp/streams.py": ("StreamReader.", "DataQueue."),
    "/asyncpg/connection.py": ("Connection.",),
    "/trio/_core/_io_epoll.py": ("EpollIOManager.",),
    "/trio/_sync.py": ("Event.", "_LockImpl.", "Semaphore.", "Condition."),
    "/trio/_channel.py": ("MemoryReceiveChannel.", "MemorySendChannel."),
    "/gevent/_socketcommon.py": ("SocketMixin.",),
    "/gevent/ssl.py": ("SSLSocket.",),
}


def is_await(samples: Samples) -> NDArray[np.bool_]:
    """Whether each is of a suspended task, and so is not its thread's."""
    is_of_task: NDArray[np.bool_] = samples["waiting"] == _AWAIT
    return is_of_task


def can_be_joined(legs: Legs) -> NDArray[np.bool_]:
    """Whether enough is known of each leg to tell which samples are its own."""
    needs_task = (legs.kind == AWAITS) | (legs.kind == IN_TASK)
    lacks_task = needs_task & (legs.task == 0)
    is_known: NDArray[np.bool_] = (legs.kind != UNKNOWN) & (legs.tid > 0) & ~lacks_task
    return is_known


def pieces_of_legs(stacks: Stacks, legs: Legs) -> Iterator[Pieces]:
    """The samples of each leg's call, for one window of time after another.

    Their `loop_depth` is 0 unless it applies to that call.
    """
    for from_ns, to_ns, samples in stacks.windows(legs.from_ns, legs.to_ns):
        is_inside = (legs.from_ns < to_ns) & (legs.to_ns > from_ns)
        inside = Legs._make(column[is_inside] for column in legs)
        cut = inside._replace(
            from_ns=inside.from_ns.clip(from_ns), to_ns=inside.to_ns.clip(max=to_ns)
        )
        yield _pieces_among(samples, stacks, cut)


def _pieces_among(all_samples: Samples, stacks: Stacks, legs: Legs) -> Pieces:
    awaits = all_samples[is_await(all_samples)]
    running = all_samples[~is_await(all_samples)]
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
    if not (samples["holder_stack"] | samples["holder_tid"]).any():
        return pieces
    # The legs of a call whose steps are unseen say nothing of when it resumed.
    leg = pieces.span
    owner = np.where(legs.kind[leg] == AWAITS, leg, -1 - legs.call[leg])
    wait = np.cumsum(_differs(owner) | _differs(samples["stack"])) - 1

    was_ready, went_on = _was_ready(samples, wait), _went_on_after_step(stacks, samples, wait)
    samples["holder_tid"][went_on] = samples["tid"][went_on]
    _drop_holders(samples, ~(was_ready | went_on))
    _hold_first_samples(samples, wait)
    _pass_on_loops_waits(stacks, samples)
    return pieces


def _hold_first_samples(samples: Samples, wait: _Waits) -> None:
    """Gives a wait's first sample the holder of its second, which shows that the step was long."""
    is_held = (samples["holder_tid"] != 0) & (samples["on"] == 0)
    is_lone_first = _differs(wait) & (samples["count"] == 1) & (samples["holder_tid"] == 0)
    firsts = np.flatnonzero(is_lone_first[:-1] & is_held[1:] & ~_differs(wait)[1:])
    for name in ("holder_tid", "holder_stack"):
        samples[name][firsts] = samples[name][firsts + 1]


def _was_ready(samples: Samples, wait: _Waits) -> NDArray[np.bool_]:
    """Where the sampler saw the task ready, in each wait that this made noticeably longer."""
    is_ready: NDArray[np.bool_] = samples["holder_tid"] != 0
    held_ns = np.bincount(wait, samples["weight_ns"] * is_ready)
    whole_ns = np.bincount(wait, samples["weight_ns"])
    is_noticeable: NDArray[np.bool_] = held_ns >= np.minimum(
        _NOTICEABLE_SHARE * whole_ns, _NOTICEABLE_NS
    )
    return is_ready & is_noticeable[wait]


def _went_on_after_step(stacks: Stacks, samples: Samples, wait: _Waits) -> NDArray[np.bool_]:
    """Where one step took most of a wait for input or a signal, and the task went on soon after.

    It could not have gone on before the step's end, however early that came. The sampler sees that
    the step lasts, but cannot see when the task became ready.
    """
    is_in_step = (samples["holder_stack"] != 0) & (samples["holder_tid"] == 0)
    stretch = np.cumsum(_differs(wait) | _differs(is_in_step))
    lengths = np.bincount(stretch, samples["count"] * is_in_step)[stretch]
    # Each wait's longest step sorts last among its samples.
    order = np.lexsort((lengths, wait))
    longest = stretch[order[np.roll(_differs(wait), -1)]]
    is_in_longest = is_in_step & (stretch == longest[wait])

    held = np.bincount(wait, samples["count"] * is_in_longest)
    whole = np.bincount(wait, samples["count"])
    # A step's first sample has no holder, since it cannot show that the step is long.
    took_most = (held >= _FEWEST_SAMPLES_HELD) & (held + 1 >= _LEAST_SHARE_HELD * whole)

    is_kept: NDArray[np.bool_] = is_in_longest & took_most[wait]
    ids = np.unique(samples["stack"][is_kept]).tolist()
    external_ids = [id_ for id_ in ids if is_external_wait(stacks.stack(id_))]
    return is_kept & np.isin(samples["stack"], external_ids)


def _pass_on_loops_waits(stacks: Stacks, samples: Samples) -> None:
    """A task whose loop waits for a CPU or the GIL, and keeps it waiting, waits for the same."""
    for on in np.unique(samples["on"]).tolist():
        if stacks.string(on) in ("cpu", "gil"):
            is_starved = samples["on"] == on
            samples["waiting"][is_starved] = WAITS.index(stacks.string(on))
            samples["on"][is_starved] = 0
            _drop_holders(samples, is_starved & (samples["holder_tid"] == samples["tid"]))


def drop_own_holders(pieces: Pieces, spawned: Sequence[NDArray[np.int64]]) -> None:
    """A call is not held up by its own work. `spawned` is as in Paths, for each span."""
    samples = pieces.samples
    is_own = np.zeros(len(samples), bool)
    for at in np.flatnonzero(samples["holder_tid"]).tolist():
        tids, from_ns, to_ns = spawned[pieces.span[at]].T
        sample = samples[at]
        middle_ns = int(sample["from_ns"]) + int(sample["span_ns"]) // 2
        is_running = (from_ns <= middle_ns) & (middle_ns < to_ns)
        is_own[at] = (is_running & (tids == sample["holder_tid"])).any()
    _drop_holders(samples, is_own)


def _drop_holders(samples: Samples, which: NDArray[np.bool_]) -> None:
    for name in ("holder_tid", "holder_stack", "on"):
        samples[name][which] = 0


def _differs(values: NDArray[np.generic]) -> NDArray[np.bool_]:
    """Whether each value is the first, or is not the one before it."""
    return np.append(True, values[1:] != values[:-1])


def is_external_wait(stack: Sequence[Frame]) -> bool:
    """Whether a task that is suspended there is known to be waiting for input or a signal."""
    return any(
        frame.file.endswith(path) and frame.function.startswith(functions)
        for frame in stack
        for path, functions in _EXTERNAL_WAITS.items()
    )
