"""Finds whether some calls' page faults were slow because the machine was short of memory."""

from __future__ import annotations

import mmap
from collections.abc import Sequence

from perfzone._base.units import MILLISECOND_NS
from perfzone.analysis.withheld.credit import LEAST_SHARE, hosts_of, share_of, share_out, strongest
from perfzone.analysis.withheld.model import Culprit, CulpritKind, Holder, Wait
from perfzone.recording.machine import NO_LIMIT, Period

# Where stall times do not say, a page from swap or a hit of the limit is taken to cost this.
_COST_OF_AN_EVENT_NS = MILLISECOND_NS // 5
# The page cache fills any limit, and is then dropped at little cost. So without stall times, the
# limit counts only if other memory has this share of it.
_NEARLY_FULL = 0.9


def find_memory_culprit(waits: Sequence[Wait]) -> Culprit | None:
    """The waits are the time that may have gone to page faults."""
    credits = share_out(waits, memory_capacities)
    if share_of(credits) < LEAST_SHARE:
        return None
    swapping = [each for each in credits if each.holder.kind == "swap"]
    kind: CulpritKind = "swap" if share_of(swapping) >= share_of(credits) / 2 else "memory-limit"
    period = strongest([each for each in credits if each.holder.kind == kind]).period
    limit = period.memory_limit_bytes if period.memory_limit_hits else None
    return Culprit(kind, hosts_of(credits), None if limit == NO_LIMIT else limit)


def memory_capacities(_: Wait, period: Period) -> dict[Holder | None, float]:
    """The most time that a shortage can have cost a thread, and that other I/O can have."""
    if not period.swapped_in_bytes and not period.memory_limit_hits:
        return {}
    shortage = Holder("swap" if period.swapped_in_bytes else "memory-limit")
    events = (period.swapped_in_bytes or 0) / mmap.PAGESIZE
    if period.memory_stall_ns is None:
        if (period.memory_bytes or 0) >= _NEARLY_FULL * (period.memory_limit_bytes or NO_LIMIT):
            events += period.memory_limit_hits or 0
        return {shortage: min(events * _COST_OF_AN_EVENT_NS, period.length_ns)}
    # A read from swap is an I/O stall. It is a memory stall too only if the page was used of late.
    io_stall_ns = period.io_stall_ns or 0
    stall_ns = max(period.memory_stall_ns, min(io_stall_ns, events * _COST_OF_AN_EVENT_NS))
    # A stall time is a mean over the CPUs that were not idle.
    cpus = max(sum((period.busy_ns or {}).values()) / period.length_ns, 1)
    return {shortage: stall_ns * cpus, None: max(io_stall_ns - stall_ns, 0) * cpus}
