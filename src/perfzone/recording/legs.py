"""Reads a recording again, for where each of some calls was from its start to its end.

A *leg* is a stretch of a call in which it ran on one thread, awaited, or had yielded. This is the
Python side of native/replay/legs.h.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress, read_again
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sample_runs import expand_ranges

# enum pz_leg_kind. A call that is IN_TASK ran whenever its task did, at times that are not known.
RUNS, AWAITS, YIELDED, IN_TASK, UNKNOWN, ENDED = range(6)

# struct pz_leg
_LEG = np.dtype(
    [
        *((field, "<i8") for field in ("call", "from_ns", "thread")),
        *((field, "<u4") for field in ("task", "is_main_greenlet")),
        ("kind", "<i8"),
    ]
)
_CLOCK_FIELDS = 6  # of struct pz_thread_clocks

_Integers = NDArray[np.int64]


class Legs(NamedTuple):
    """The legs of some calls, in order of call and then of time. Every call has at least one."""

    call: Positions  # an index into the calls that were asked for
    kind: _Integers
    from_ns: _Integers
    to_ns: _Integers
    tid: _Integers  # 0 for a GPU queue, or a thread that is not known
    task: _Integers  # the number that stack samples give to it, or 0
    is_main_greenlet: NDArray[np.bool_]


class TimedLeg(NamedTuple):
    """The start of a leg, or a call's end, with struct pz_thread_clocks for that moment."""

    call_id: int
    kind: int
    from_ns: int
    thread: int = 0  # as the file numbers it
    tid: int = 0
    task: int = 0
    is_main_greenlet: bool = False
    has_clocks: bool = False
    off_cpu_ns: int = 0
    preempted_ns: int = 0
    preemptions: int = 0
    ready_ns: int = 0
    waking_ns: int = 0


def read_timed_legs(
    source: Source, process: Process, outer_ids: _Integers, inner_ids: _Integers, *, may_wait: bool
) -> list[TimedLeg]:
    """The legs and the ends of those calls, in order of time.

    An inner call awaits whenever the outermost call of its task does, so its awaits are left out.
    `may_wait` says that some were suspended or are tasks. Only then is `ready_ns` of any use, and
    it takes a replay of the whole file.
    """
    found, clocks = read_raw_legs(
        source, process, np.append(outer_ids, inner_ids), with_clocks=True, with_turns=may_wait
    )
    by_call = np.argsort(found["call"], kind="stable")
    calls, kinds = found["call"][by_call], found["kind"][by_call]
    is_resumed = (calls == np.roll(calls, 1)) & (np.roll(kinds, 1) == AWAITS) & (kinds == RUNS)
    is_repeated = np.isin(calls, inner_ids) & (is_resumed | (kinds == AWAITS))
    kept = np.sort(by_call[~is_repeated])
    kept = kept[np.argsort(found["from_ns"][kept], kind="stable")]
    found = found[kept]
    columns = [found["call"], found["kind"], found["from_ns"], found["thread"]]
    columns += [
        tids_of(process, found["thread"]),
        found["task"],
        found["is_main_greenlet"] != 0,
        *clocks[kept].T,
    ]
    return list(map(TimedLeg, *(column.tolist() for column in columns)))


def read_raw_legs(
    source: Source,
    process: Process,
    ids: _Integers,
    *,
    with_clocks: bool = False,
    with_turns: bool = False,
) -> tuple[NDArray[np.void], _Integers]:
    reading, packed = source.reading(process.file, ignore_progress), ids.astype("<u8").tobytes()
    _, (legs, clocks) = read_again(
        process.file, lambda: _replay.legs(reading, packed, with_clocks, with_turns)
    )
    return np.frombuffer(legs, _LEG), np.frombuffer(clocks, "<i8").reshape(-1, _CLOCK_FIELDS)


def read_legs(source: Source, rows: Rows, at: Positions, process: Process) -> Legs:
    """The calls must all be finished, and of that process."""
    ids = rows.column("call_id", at)
    call, found = _match(ids, read_raw_legs(source, process, ids)[0])

    ends_ns = (rows.column("start_ns", at) + rows.column("duration_ns", at))[call]
    is_last = np.append(call[1:] != call[:-1], True)[: len(call)]
    to_ns = np.where(is_last, ends_ns, np.roll(found["from_ns"], -1))
    is_unseen = rows.column("active_ns", at)[call] < 0
    kind = np.where(is_unseen & (found["kind"] <= AWAITS), IN_TASK, found["kind"])
    tid = tids_of(process, found["thread"])
    task = found["task"].astype(np.int64)
    return Legs(call, kind, found["from_ns"], to_ns, tid, task, found["is_main_greenlet"] != 0)


def unbroken_legs(rows: Rows, at: Positions, process: Process) -> Legs:
    """What `read_legs` gives for calls that were never suspended and are in no task."""
    starts_ns = rows.column("start_ns", at)
    return Legs(
        call=np.arange(len(at)),
        kind=np.full(len(at), RUNS),
        from_ns=starts_ns,
        to_ns=starts_ns + rows.column("duration_ns", at),
        tid=tids_of(process, rows.column("thread", at)),
        task=np.zeros(len(at), np.int64),
        is_main_greenlet=np.zeros(len(at), bool),
    )


def _match(ids: _Integers, found: NDArray[np.void]) -> tuple[Positions, NDArray[np.void]]:
    """Lists the legs of each id. One that a running program has since overwritten is UNKNOWN."""
    lacking_ids = np.setdiff1d(ids, found["call"])
    lacking = np.zeros(len(lacking_ids), _LEG)
    lacking["call"] = lacking_ids
    lacking["kind"] = UNKNOWN
    found = np.concatenate([found, lacking])
    found = found[np.argsort(found["call"], kind="stable")]
    first = np.searchsorted(found["call"], ids)
    call, places = expand_ranges(first, np.searchsorted(found["call"], ids, "right"))
    return call, found[places]


def tids_of(process: Process, threads: _Integers) -> _Integers:
    distinct, indices = np.unique(threads, return_inverse=True)
    known = [process.threads.get(thread) for thread in distinct.tolist()]
    # The remainder keeps the value from a damaged file within what the kernel could have given.
    return np.array([each.tid % 2**31 if each else 0 for each in known], np.int64)[indices]
