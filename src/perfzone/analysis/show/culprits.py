"""Finds who or what kept one call waiting, by the notes of the machine."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from perfzone.analysis.show.model import Step, TimeSplit
from perfzone.analysis.withheld.calls import may_be_a_fault, most_in_faults_ns, waits_of
from perfzone.analysis.withheld.cpu import find_cpu_culprit
from perfzone.analysis.withheld.memory import find_memory_culprit
from perfzone.analysis.withheld.model import Culprit, Wait
from perfzone.analysis.withheld.wording import with_evidence
from perfzone.recording.machine import Machine
from perfzone.recording.rows import Positions, Rows

# These shares of the call's time are worth a culprit. That in faults is only an upper bound.
_LEAST_SHARE_PREEMPTED = 0.1
_LEAST_SHARE_IN_FAULTS = 0.5


def find_culprit(
    machines: Sequence[Machine], rows: Rows, at: Positions, split: TimeSplit, steps: Sequence[Step]
) -> Culprit | None:
    """`at` has the call's position alone."""
    elapsed_ns = sum(split)

    def waits(lost_ns: float) -> list[Wait]:
        return waits_of(machines, rows, at, np.array([lost_ns]), durations_ns=[elapsed_ns])

    lines = (line for step in steps for line in step.lines)
    elsewhere_ns = sum(each.estimated_ns for each in lines if not may_be_a_fault(each.cost.waiting))
    work_ns, blocked_ns = np.array([[split.running_ns], [split.waiting_ns - elsewhere_ns]], float)
    faults_ns = most_in_faults_ns(rows, at, work_ns, blocked_ns, None).item()
    if faults_ns >= _LEAST_SHARE_IN_FAULTS * elapsed_ns:
        culprit = find_memory_culprit(waits(faults_ns))
        if culprit:
            return with_evidence(culprit, "It took page faults at a time", "its", machines)
    if split.preempted_ns < _LEAST_SHARE_PREEMPTED * elapsed_ns:
        return None
    culprit = find_cpu_culprit(waits(split.preempted_ns))
    return with_evidence(culprit, "It waited for a CPU at a time", "its", machines)
