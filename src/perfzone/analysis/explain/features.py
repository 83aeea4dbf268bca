"""Lists what is known of each call that might predict its duration: tags, its CPU and counters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import Kind
from perfzone.analysis.slicing import as_levels, as_numbers, is_number
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.events import Event

# A numeric tag with few distinct values is categorical. An integer with more may be a quantity or
# a code, such as a status, so up to a higher limit it is tried both ways.
_MOST_NUMERIC_CATEGORIES = 12
_MOST_INTEGER_CATEGORIES = 200

# Events with one of these in their names measure time in other units, or count the waits that the
# breakdown has already timed. They would go with the slow calls whatever the cause.
_FOLLOW_TIME = ("clock", "cycles", "tsc", "context-switches", "cgroup-switches", "clk_unhalted")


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

    @property
    def is_categorical(self) -> bool:
        return bool(self.levels)


def list_features(calls: ZoneCalls, sampled: Indices, *, is_cpu_bound: bool) -> list[Feature]:
    """`is_cpu_bound` says that the slow calls' extra time is mostly work, rather than waiting."""
    return [
        *_tags(calls, sampled),
        *_cpu_and_numa_node(calls, sampled),
        *_counters(calls, sampled, is_cpu_bound),
    ]


def _tags(calls: ZoneCalls, sampled: Indices) -> Iterator[Feature]:
    for key, tag in calls.tags_of(sampled).items():
        if not is_number(tag):
            yield Feature("tag", key, *as_levels(tag))
            continue
        distinct = len(pc.unique(tag))
        if distinct > _MOST_NUMERIC_CATEGORIES:
            yield Feature("tag", key, as_numbers(tag))
        is_integer = pa.types.is_integer(tag.type)
        if distinct <= (_MOST_INTEGER_CATEGORIES if is_integer else _MOST_NUMERIC_CATEGORIES):
            yield Feature("tag", key, *as_levels(tag))


def _cpu_and_numa_node(calls: ZoneCalls, sampled: Indices) -> Iterator[Feature]:
    for name in ("cpu", "node"):
        numbers = calls.rows.column(name, calls.positions(sampled))
        yield Feature("cpu", name, *as_levels(pa.array(numbers, mask=numbers < 0)))


def _counters(calls: ZoneCalls, sampled: Indices, is_cpu_bound: bool) -> Iterator[Feature]:
    events = calls.rows.events
    # One event may have several labels. Going backwards keeps only the first of them.
    labels = {events[label].full_name: label for label in reversed(calls.events())}
    for label in reversed(labels.values()):
        if _may_predict(events[label], is_cpu_bound):
            counts = calls.rows.counts(label, calls.positions(sampled))
            values = np.where(counts < 0, np.nan, counts * calls.scales(sampled))
            yield Feature("counter", label, values)


def _may_predict(event: Event, is_cpu_bound: bool) -> bool:
    """Whether the event could say why a call was slow, rather than only that it was."""
    if event.of_others:
        return False
    if event.full_name == "cpu-migrations":
        return is_cpu_bound  # A thread that waits often wakes on another CPU.
    name = event.full_name.lower()
    if "stall" in name:
        return True  # Stalled cycles say more than that time passed.
    return not any(word in name for word in _FOLLOW_TIME)
