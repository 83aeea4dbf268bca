"""Lists what is known of each call that might predict its duration.

That is its tags, its process, its CPU and its counters. A tag or a process may stand for any amount
of work. A CPU or an event can cost only so much, and those features say how much.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base.resource_names import ALLOCATIONS, PEAK_RSS_GROWTH
from perfzone._base.service_names import ID, STATUS, TRACE_ID, UPSTREAM_STATUS
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.clues import Clues
from perfzone.analysis.explain.model import Kind
from perfzone.analysis.explain.usage import (
    MOST_COST_OF_FAULT_NS,
    RESOURCES,
    Usage,
    beyond_median,
)
from perfzone.analysis.slicing import as_levels, as_numbers, is_number
from perfzone.analysis.stats.regression import Floats, median_by_category
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.events import Event
from perfzone.recording.labels import process_label

# A numeric tag with few distinct values is categorical. An integer with more may be a quantity or
# a code, such as a status, so up to a higher limit it is tried both ways.
_MOST_NUMERIC_CATEGORIES = 12
_MOST_INTEGER_CATEGORIES = 200

# Each call has its own value of the first of these. The second are numbers, but not quantities.
_IDENTIFIERS = (ID, TRACE_ID)
_CODES = (STATUS, UPSTREAM_STATUS)

# Events with one of these in their names measure time in other units, or count the waits that the
# breakdown has already timed. They would go with the slow calls whatever the cause.
_FOLLOW_TIME = ("clock", "cycles", "tsc", "context-switches", "cgroup-switches", "clk_unhalted")

# Any work makes more allocations, and the peak grows only in the first call that needs so much. So
# these two only describe the cause that is found in the bytes.
_FOLLOW_ALLOCATED_BYTES = (ALLOCATIONS, PEAK_RSS_GROWTH)

# This is the most CPU time that one event can cost. Each is several times the usual cost. The costs
# of memory and I/O depend on several counts, and are in usage.py. Any other event, such as a major
# fault or a system call, may wait for as long as it likes.
_MOST_COST_NS = {
    "page-faults": MOST_COST_OF_FAULT_NS,
    "minor-faults": MOST_COST_OF_FAULT_NS,
    "cpu-migrations": 200_000,
    "instructions": 20,
    "branches": 100,
    "branch-misses": 100,
}
_MOST_COST_OF_HARDWARE_EVENT_NS = 1000  # as of a load from another socket's memory
_MOST_CPU_FACTOR = 4  # The slowest core of a machine takes at most so many times as long.

_RUNS_OF_A_PROCESS = 20  # Its calls are cut into so many runs, as no busy moment lasts throughout.


@dataclass(frozen=True)
class Feature:
    """A value for each sampled call.

    A numeric feature has no `levels`, and its values are floats with NaN for none. The values of a
    categorical feature are indices into `levels`, which names the categories.
    """

    kind: Kind
    name: str
    values: NDArray[Any]
    levels: Sequence[str] = ()
    # The calls for which it was measured, or None for all. A tag that is not set says something of
    # the call, so it counts as measured.
    known: NDArray[np.bool_] | None = None
    is_sampled: bool = False  # Those calls were picked at random, and so stand for all.
    most_ns: Floats | None = None  # the most extra time that it can have cost each call
    runs: Indices | None = None  # for `fisher_exact_by_runs`
    event: str | None = None  # a counter's full name
    usage: Usage | None = None  # It is given only for a resource: an allocation, a read or a write.

    @property
    def identity(self) -> tuple[Kind, str]:
        return self.kind, self.name

    @property
    def is_categorical(self) -> bool:
        return bool(self.levels)


def list_features(calls: ZoneCalls, sampled: Indices, clues: Clues) -> list[Feature]:
    usage = Usage(calls, sampled, clues)
    extra_cpu_ns = np.nan_to_num(beyond_median(usage.counts("task-clock")), nan=np.inf)
    return [
        *_tags(calls, sampled),
        *_process(calls, sampled),
        *_cpu_and_numa_node(calls, sampled, extra_cpu_ns),
        *_counters(calls, usage, extra_cpu_ns),
    ]


def _tags(calls: ZoneCalls, sampled: Indices) -> Iterator[Feature]:
    for key, tag in calls.tags_of(sampled).items():
        if key in _IDENTIFIERS:
            continue
        if not is_number(tag) or key in _CODES:
            yield Feature("tag", key, *as_levels(tag))
            continue
        distinct = len(pc.unique(tag))
        if distinct > _MOST_NUMERIC_CATEGORIES:
            yield Feature("tag", key, as_numbers(tag))
        is_integer = pa.types.is_integer(tag.type)
        if distinct <= (_MOST_INTEGER_CATEGORIES if is_integer else _MOST_NUMERIC_CATEGORIES):
            yield Feature("tag", key, *as_levels(tag))


def _process(calls: ZoneCalls, sampled: Indices) -> Iterator[Feature]:
    """The sampled calls come one process after another."""
    processes = calls.rows.processes
    numbers, starts, codes, counts = np.unique(
        calls.rows.process_numbers(calls.positions(sampled)),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    if len(numbers) < 2:
        return
    with_host = len({process.host for process in processes}) > 1
    labels = [process_label(processes[number], with_host) for number in numbers]
    places = np.arange(len(codes)) - starts[codes]
    runs = codes * _RUNS_OF_A_PROCESS + places * _RUNS_OF_A_PROCESS // counts[codes]
    yield Feature("process", "the process", codes, labels, runs=runs.astype(np.intp))


def _cpu_and_numa_node(
    calls: ZoneCalls, sampled: Indices, extra_cpu_ns: Floats
) -> Iterator[Feature]:
    """A CPU costs only what the same thread's calls usually take longer there.

    Otherwise it would be blamed for the work of a thread that happens to stay on it.
    """
    durations_ns = calls.durations[sampled].astype(float)
    _, threads = np.unique(calls.thread_keys(sampled), return_inverse=True)
    of_thread_ns = median_by_category(threads, durations_ns, np.nan)
    for name in ("cpu", "node"):
        numbers = calls.rows.column(name, calls.positions(sampled))
        codes, levels = as_levels(pa.array(numbers, mask=numbers < 0))
        if len(levels) < 2:
            continue
        _, pairs = np.unique(threads * len(levels) + codes, return_inverse=True)
        there_ns = median_by_category(pairs, durations_ns, np.nan)
        longer_ns = np.minimum(there_ns, _MOST_CPU_FACTOR * of_thread_ns) - of_thread_ns
        most_ns = np.minimum(np.nan_to_num(longer_ns), extra_cpu_ns)
        yield Feature("cpu", name, codes, levels, known=numbers >= 0, most_ns=most_ns)


def _counters(calls: ZoneCalls, usage: Usage, extra_cpu_ns: Floats) -> Iterator[Feature]:
    for full_name, label in reversed(usage.labels.items()):
        event = calls.rows.events[label]
        if not _may_predict(event, usage.clues.is_cpu_bound):
            continue
        values = usage.counts(full_name)
        is_resource = full_name in RESOURCES
        if is_resource:
            most_ns = usage.most_cost_ns(full_name)
        else:
            most_ns = _most_cost_ns(event, beyond_median(values), extra_cpu_ns)
        yield Feature(
            "counter",
            label,
            values,
            known=~np.isnan(values),
            is_sampled=event.sampled or event.in_one_set or bool(event.lost_slot),
            most_ns=most_ns,
            event=full_name,
            usage=usage if is_resource else None,
        )


def _most_cost_ns(event: Event, extra_counts: Floats, extra_cpu_ns: Floats) -> Floats:
    """Only more events than usual can cost more time."""
    each_ns = _MOST_COST_NS.get(event.full_name.partition(":")[0])
    if each_ns is None and event.group:
        each_ns = _MOST_COST_OF_HARDWARE_EVENT_NS
    if each_ns is None:
        return np.where(extra_counts > 0, np.inf, 0)
    most_ns: Floats = np.minimum(np.nan_to_num(extra_counts) * each_ns, extra_cpu_ns)
    return most_ns


def _may_predict(event: Event, is_cpu_bound: bool) -> bool:
    """Whether the event could say why a call was slow, rather than only that it was."""
    if event.full_name in _FOLLOW_ALLOCATED_BYTES:
        return False
    if event.full_name == "cpu-migrations":
        return is_cpu_bound  # A thread that waits often wakes on another CPU.
    name = event.full_name.lower()
    if "stall" in name:
        return True  # Stalled cycles say more than that time passed.
    return not any(word in name for word in _FOLLOW_TIME)
