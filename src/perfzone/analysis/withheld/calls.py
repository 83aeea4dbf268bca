"""Gives the waits of single calls, and bounds the time that their page faults can have taken."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.withheld.model import Wait
from perfzone.recording.machine import Machine, machine_of
from perfzone.recording.rows import Positions, Rows

Amounts = NDArray[np.float64]  # one for each call

# A fault that reclaims memory or unpacks a page runs for up to this long, and one that reads a disk
# waits for up to that.
_MOST_WORK_OF_A_FAULT_NS = 50_000
_MOST_WAIT_OF_A_FAULT_NS = 10 * MILLISECOND_NS
# Unless major faults are counted, fewer faults and switches than this may be a sleep's or a lock's.
_FEWEST_WAITING_FAULTS = 8


def waits_of(
    machines: Sequence[Machine],
    rows: Rows,
    at: Positions,
    lost_ns: Amounts,
    weights: Amounts | None = None,
    durations_ns: Sequence[int] | None = None,
) -> list[Wait]:
    """`durations_ns` is needed if any of the calls is unfinished."""
    if durations_ns is None:
        durations_ns = rows.column("duration_ns", at).tolist()
    starts_ns, threads, cpus = (
        rows.column(name, at).tolist() for name in ("start_ns", "thread", "cpu")
    )
    # Time that a call lost while it was suspended, or in a job, is not in its own counters.
    is_unswitched = (_counts(rows, at, "context-switches") == 0) & (
        rows.preempted_ns(at) >= lost_ns
    )
    waits = []
    for index, number in enumerate(rows.process_numbers(at).tolist()):
        process = rows.processes[number]
        thread = process.threads.get(threads[index])
        wait = Wait(
            machine_of(machines, process),
            starts_ns[index],
            starts_ns[index] + durations_ns[index],
            float(lost_ns[index]),
            process.pid,
            thread.tid if thread else None,
            cpus[index] if cpus[index] >= 0 else None,
            was_switched=not is_unswitched[index],
            weight=1 if weights is None else float(weights[index]),
        )
        waits.append(wait)
    return waits


def most_in_faults_ns(
    rows: Rows, at: Positions, work_ns: Amounts, blocked_ns: Amounts, typical: Positions | None
) -> Amounts:
    """How much of that work and waiting can have been in faults beyond the `typical` calls'."""

    def extra(event: str) -> Amounts:
        usual = 0 if typical is None else np.median(_counts(rows, typical, event).clip(0))
        counts: Amounts = (_counts(rows, at, event) - usual).clip(0)
        return counts

    faults = extra("page-faults")
    waiting_faults = np.minimum(faults, extra("context-switches"))
    waiting_faults[waiting_faults < _FEWEST_WAITING_FAULTS] = 0
    is_counted = _counts(rows, at, "major-faults") >= 0
    waiting_faults[is_counted] = extra("major-faults")[is_counted]
    most_ns: Amounts = np.minimum(work_ns.clip(0), faults * _MOST_WORK_OF_A_FAULT_NS)
    most_ns += np.minimum(blocked_ns.clip(0), waiting_faults * _MOST_WAIT_OF_A_FAULT_NS)
    return most_ns


def may_be_a_fault(waiting: str | None) -> bool:
    """Whether stack samples would see a page fault as that wait. None is for running."""
    return waiting in (None, "cpu", "blocked")


def _counts(rows: Rows, at: Positions, full_name: str) -> Amounts:
    """With -1 for a call that has no count."""
    for label, event in rows.events.items():
        if event.full_name == full_name and not event.of_others:
            return rows.counts(label, at).astype(float)
    return np.full(len(at), -1.0)
