"""The most time that a call's allocations, reads and writes can have cost it.

The costs here are several times those that benchmarks/resource_costs.py measures, so that they
hold on slower machines. A count that cannot reach a call's extra time is no cause of it.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from perfzone._base import resource_names as names
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.clues import Clues
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.subsamples import Indices

MOST_COST_OF_FAULT_NS = 10_000
PAGE_FAULTS = "page-faults"

PAGE = 4096
HUGE_PAGE = 2 << 20
_SMALL_OBJECT = 512  # CPython's own allocator serves blocks up to this size.
_SMALLEST_CONTAINER = 64
_LARGEST_REUSED_BLOCK = 32 << 20  # glibc maps any larger block afresh.
_LEAST_SHARE_QUICK = 0.25

# These are times on a CPU, for each byte or object.
_FILL_NS = 0.2
_QUICKEST_FILL_NS = 0.005
_COLLECT_NS = 500  # in all the collections that an object survives
_READ_NS = 0.5
_WRITE_NS = 1
_DISK_CPU_NS = 1
_SYSTEM_CALL_NS = 3000

# These are waits, for each byte and each request.
_DISK_WAIT_NS = 10
_DISK_REQUEST_NS = 1_000_000


class Usage:
    """The counts of some calls, by their events' full names. NaN stands for a missing count."""

    def __init__(self, calls: ZoneCalls, sampled: Indices, clues: Clues) -> None:
        self.clues = clues
        self.is_per_item = calls.per is not None
        # One event may have several labels. Going backwards keeps only the first of them.
        events = calls.rows.events
        self.labels = {
            events[label].full_name: label
            for label in reversed(calls.events())
            if not events[label].of_others
        }
        self._rows = calls.rows
        self._at = calls.positions(sampled)
        self._scales = calls.scales(sampled)

    def counts(self, event: str) -> Floats:
        """For each call, or for each of its items."""
        return self._whole_counts(event) * self._scales

    def _whole_counts(self, event: str) -> Floats:
        if event not in self.labels:
            return np.full(len(self._at), np.nan)
        return self._rows.counts_or_nan(self.labels[event], self._at)

    def extra(self, event: str) -> Floats:
        """How many more the whole call has than is usual for its number of items."""
        return (beyond_median(self.counts(event)) / self._scales).clip(0)

    def most_cost_ns(self, event: str) -> Floats:
        """For each call or item. The event must be one of RESOURCES."""
        return np.nan_to_num(_COSTS[event](self)) * self._scales

    def surviving_objects(self) -> Floats:
        """The most extra objects that can have been alive at once, going by the fresh pages."""
        room = self.extra(PAGE_FAULTS) * PAGE / _SMALLEST_CONTAINER
        objects: Floats = np.nan_to_num(np.minimum(self.extra(names.ALLOCATIONS), room))
        return objects

    def on_cpu(self, cost_ns: Floats) -> Floats:
        limited_ns: Floats = np.fmin(np.nan_to_num(cost_ns), self.extra("task-clock"))
        return limited_ns

    def _blocked(self, cost_ns: Floats) -> Floats:
        """A wait at an `await` or for a CPU is none for a disk."""
        running_ns = self._rows.column("active_ns", self._at) - self._rows.preempted_ns(self._at)
        blocked_ns = running_ns * self._scales - self.counts("task-clock")
        limited_ns: Floats = np.fmin(cost_ns, (beyond_median(blocked_ns) / self._scales).clip(0))
        return limited_ns

    # ---- Memory ----

    def _allocating_ns(self) -> Floats:
        """Memory costs time when it is faulted in, filled and collected, not when asked for."""
        size = self.extra(names.ALLOCATED_BYTES)
        faults = self.extra(PAGE_FAULTS)
        cpu_ns = self.extra("task-clock")
        large = self._bytes_in_larger_blocks()

        faulting_ns = np.nan_to_num(np.minimum(faults, size / PAGE)) * MOST_COST_OF_FAULT_NS
        collecting_ns = np.minimum(
            self.surviving_objects() * _COLLECT_NS, np.nan_to_num(cpu_ns) * self.clues.gc_effect
        )
        # A fresh mapping takes a fault for its header, and one for each huge page that is touched.
        most_touched = _LARGEST_REUSED_BLOCK + np.nan_to_num(faults) * HUGE_PAGE
        is_untouched = (faults != 0) & (large > most_touched)
        is_untouched |= large * _QUICKEST_FILL_NS > cpu_ns
        cost_ns = np.where(is_untouched, 0, large * _FILL_NS + faulting_ns + collecting_ns)

        # A huge page is usually quick, but costs as much as its small pages if a hypervisor must
        # fault those in. To allow that always would blame memory for any work on an array, so it is
        # allowed only if some of the calls with large blocks were as quick as memory alone is.
        fresh = np.where(is_untouched, 0, np.minimum(large, np.nan_to_num(faults) * HUGE_PAGE))
        is_quick = (2 * cost_ns >= cpu_ns)[large >= HUGE_PAGE]
        if len(is_quick) and is_quick.mean() >= _LEAST_SHARE_QUICK:
            cost_ns = np.maximum(cost_ns, fresh / PAGE * MOST_COST_OF_FAULT_NS)
        return self.on_cpu(cost_ns)

    def _bytes_in_larger_blocks(self) -> Floats:
        """The extra bytes, apart from those of small blocks and of more blocks of the usual size.

        Any loop that computes makes those, and reuses the same memory for them.
        """
        usual_size = median(self.counts(names.ALLOCATED_BYTES))
        usual_blocks = median(self.counts(names.ALLOCATIONS))
        usual_block = usual_size / usual_blocks if usual_blocks else 0
        ordinary = self.extra(names.ALLOCATIONS) * max(2 * usual_block, _SMALL_OBJECT)
        return np.nan_to_num(self.extra(names.ALLOCATED_BYTES) - ordinary).clip(0)

    # ---- The disk ----

    def _reading_disk_ns(self) -> Floats:
        size = self.extra(names.DISK_READ_BYTES)
        switches = np.nan_to_num(self.extra("context-switches"), nan=1)
        waiting_ns = size * _DISK_WAIT_NS + np.minimum(switches, size / PAGE) * _DISK_REQUEST_NS
        # A read that reaches the disk waits for it. If the call waited only once, that was it.
        has_one_wait = self._whole_counts("context-switches") == 1
        waiting_ns = np.where(has_one_wait & (size > 0), np.inf, waiting_ns)
        if self.clues.waits_on_file:
            written = np.nan_to_num(self.extra(names.DISK_WRITTEN_BYTES))
            waiting_ns = np.where(size > written, np.inf, waiting_ns)
        return self._blocked(np.nan_to_num(waiting_ns)) + self.on_cpu(size * _DISK_CPU_NS)

    def _writing_disk_ns(self) -> Floats:
        """The kernel counts a page when it is dirtied, which seldom waits. Samples must see it."""
        size = self.extra(names.DISK_WRITTEN_BYTES)
        if not self.clues.waits_on_file:
            return np.zeros(len(size))
        return self._blocked(np.where(size > 0, np.inf, 0)) + self.on_cpu(size * _DISK_CPU_NS)


def _each_costs(event: str, ns: float) -> Callable[[Usage], Floats]:
    return lambda usage: usage.on_cpu(usage.extra(event) * ns)


# Of two that explain the same time, the earlier is the deeper answer: a read allocates its buffer.
_COSTS: dict[str, Callable[[Usage], Floats]] = {
    names.DISK_READ_BYTES: Usage._reading_disk_ns,
    names.DISK_WRITTEN_BYTES: Usage._writing_disk_ns,
    names.READ_BYTES: _each_costs(names.READ_BYTES, _READ_NS),
    names.WRITTEN_BYTES: _each_costs(names.WRITTEN_BYTES, _WRITE_NS),
    names.READ_SYSCALLS: _each_costs(names.READ_SYSCALLS, _SYSTEM_CALL_NS),
    names.WRITE_SYSCALLS: _each_costs(names.WRITE_SYSCALLS, _SYSTEM_CALL_NS),
    names.ALLOCATED_BYTES: Usage._allocating_ns,
}
RESOURCES = tuple(_COSTS)
OF_DISK = (names.DISK_READ_BYTES, names.DISK_WRITTEN_BYTES)


def median(values: Floats) -> float:
    """Of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan


def beyond_median(values: Floats) -> Floats:
    return values - median(values)
