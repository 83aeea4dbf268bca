"""Chooses the calls to explain, and describes them: statistics, a histogram and the slowest."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base import resource_names
from perfzone._base.event_units import unit_of
from perfzone._base.service_names import REQUEST, STATUS
from perfzone._base.text import counted
from perfzone.analysis.choice import with_period
from perfzone.analysis.choosing import criteria, without_old_calls
from perfzone.analysis.explain.model import (
    Bin,
    SlowCall,
    Statistics,
    TagValue,
    ThreadStatistics,
    Throughput,
)
from perfzone.analysis.explain.series import Column, correlations
from perfzone.analysis.notes import describe_dropped, describe_size_limit, describe_span
from perfzone.analysis.slicing import Slicing, as_numbers, is_number, items_of
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL
from perfzone.analysis.websockets import find_websockets
from perfzone.recording.labels import full_label
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows

_SLOWEST_SHOWN = 10
_HIGHEST_CPU = 1 << 16  # This bounds the memory that a damaged CPU number can take.

# A thread's key has its process's number above these bits, and its own number in them.
_THREAD_BITS = 40
_THREAD_MASK = (1 << _THREAD_BITS) - 1


class ZoneCalls:
    """Some of the calls in `rows`.

    An *index* counts these calls from 0, whereas a *position* is a place in `rows`. With a tag to
    go `per`, durations and counts are for each of the items that the tag counts.
    """

    def __init__(
        self,
        rows: Rows,
        at: Positions | None,
        tags: dict[str, pa.Array[Any]],
        per: str | None,
        buckets: int,
    ) -> None:
        """`at` is None for all the rows, which spares a copy of every column."""
        self.rows = rows
        self.tags = tags  # by index
        self.includes_preemption = True
        self._at = at
        self.per = per
        self._buckets = buckets
        self._items = None if per is None else items_of(per, tags, rows, at)

    @staticmethod
    def choose(
        rows: Rows, zone: str, enclosing: Set[str], slicing: Slicing, buckets: int
    ) -> tuple[ZoneCalls, list[str]]:
        """Returns the zone's calls that can be explained, and notes on those that were left out.

        `rows` also has the calls of the `enclosing` zones, whose tags the zone's calls inherit.
        """
        durations = rows.column("duration_ns")
        keep = rows.is_of(zone) if enclosing else np.ones(len(rows), bool)
        notes = []

        def keep_only(wanted: NDArray[np.bool_], description_of_rest: str) -> None:
            if left_out := np.count_nonzero(keep & ~wanted):
                notes.append(f"Left out: {counted(int(left_out), 'call')} {description_of_rest}.")
            np.logical_and(keep, wanted, out=keep)

        if zone in enclosing:
            keep_only(~_is_inside_any(rows, keep), f"inside another of {zone}")
        keep_only(durations >= 0, "that did not finish")
        choice = with_period(slicing.choice, rows.source)
        span = choice.period.span if choice.period else None
        if span:
            notes.append(describe_span(span))
        to_meet = list(criteria(rows, choice, zone))
        is_recent = rows.is_after_snapshot()
        if is_recent is not None:
            is_chosen = np.logical_and.reduce([keep, *(each.is_met for each in to_meet)])
            old = without_old_calls(rows, choice, is_chosen) & ~is_recent
            # Old calls are listed, but never judged: those that were kept are all slow.
            is_listed = 0 < np.count_nonzero(old) < MIN_CALLS_FOR_TAIL
            keep &= is_recent | (old & is_listed)
            if dropped := describe_dropped(rows.processes, span):
                notes += describe_size_limit(dropped, bool(is_listed))

        tags = {key: rows.tag(key) if enclosing else own for key, own in rows.own_tags.items()}
        tags = {
            key: tag for key, tag in tags.items() if pc.any(tag.is_valid().filter(keep)).as_py()
        }
        slicing = slicing.resolve(tags, rows.event_names)
        for criterion in to_meet:
            keep_only(*criterion)
        if zone == REQUEST and STATUS in tags:
            is_websocket = find_websockets(tags[STATUS])
            if np.any(keep & ~is_websocket):
                keep_only(~is_websocket, "of a websocket, which --where status=101 chooses")
        if slicing.per is not None:
            keep_only(items_of(slicing.per, tags, rows) > 0, f"with no {slicing.per}")

        at = None if keep.all() else np.flatnonzero(keep)
        calls = ZoneCalls(rows, at, tags if at is None else _take(tags, at), slicing.per, buckets)
        if slicing.per is None:
            # Filling the cached property saves gathering the column again.
            calls.durations = durations if at is None else durations[at]
        return calls, notes

    # ---- Other sets of calls ----

    def subset(self, indices: Indices) -> ZoneCalls:
        return ZoneCalls(
            self.rows, self.positions(indices), self.tags_of(indices), self.per, self._buckets
        )

    def without_preemption(self, indices: Indices, preempted_ns: NDArray[np.float64]) -> ZoneCalls:
        """The same calls, as if each had always had a CPU.

        A call's own counters miss the preemption that kept it from resuming, so the calls at
        `indices` are given theirs.
        """
        calls = copy.copy(self)
        calls.includes_preemption = False
        vars(calls).pop("duration_column", None)  # This was cached from the old durations.
        all_preempted_ns = self.rows.preempted_ns(self._at)
        all_preempted_ns[indices] = np.maximum(all_preempted_ns[indices], preempted_ns)
        durations_ns = self.rows.column("duration_ns", self._at) - all_preempted_ns
        calls.durations = self._per_item(durations_ns.clip(0))
        return calls

    def by_thread(self) -> Iterator[tuple[Process, int, ZoneCalls]]:
        """Each thread's process, its number in that process, and its calls."""
        keys = self._all_thread_keys()
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        for key, indices in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            yield self.rows.processes[key >> _THREAD_BITS], key & _THREAD_MASK, self.subset(indices)

    # ---- A value for each call ----

    @functools.cached_property
    def durations(self) -> NDArray[Any]:
        """In nanoseconds, for each call or for each of its items."""
        return self._per_item(self.rows.column("duration_ns", self._at))

    @functools.cached_property
    def duration_column(self) -> Column:
        return Column(self.durations, self._buckets)

    def unpreempted_durations(self, indices: Indices) -> NDArray[np.float64]:
        durations: NDArray[np.float64] = self.durations[indices].astype(float)
        if self.includes_preemption:
            durations -= self.rows.preempted_ns(self.positions(indices)) * self.scales(indices)
        return durations.clip(0)

    def durations_on_busiest_thread(self, sampled: Indices) -> NDArray[Any]:
        """All the durations, in order, of the thread that made most of the sampled calls.

        If no thread made even 1% of them, as with a thread for each call, all threads are taken.
        """
        keys, calls = np.unique(self.thread_keys(sampled), return_counts=True)
        if len(keys) == 1 or calls.max() < len(sampled) / 100:
            return self.durations
        durations: NDArray[Any] = self.durations[self._all_thread_keys() == keys[calls.argmax()]]
        return durations

    def positions(self, indices: Indices) -> Positions:
        return indices if self._at is None else self._at[indices]

    def tags_of(self, indices: Indices) -> dict[str, pa.Array[Any]]:
        return _take(self.tags, indices)

    def scales(self, indices: Indices) -> NDArray[np.float64]:
        """The factor that turns a figure of each of these calls into one for each of its items."""
        return np.ones(len(indices)) if self._items is None else 1 / self._items[indices]

    def events(self) -> list[str]:
        return [name for name, event in self.rows.events.items() if not event.is_dummy]

    def _per_item(self, counts: NDArray[Any]) -> NDArray[Any]:
        if self._items is None:
            return counts
        return np.where(counts < 0, np.nan, counts / self._items)

    def thread_keys(self, indices: Indices) -> NDArray[np.int64]:
        """For each call, a number that tells its thread from all others in the recording."""
        at = self.positions(indices)
        process_bits = self.rows.process_numbers(at) << _THREAD_BITS
        keys: NDArray[np.int64] = process_bits | self.rows.column("thread", at)
        return keys

    def _all_thread_keys(self) -> NDArray[np.int64]:
        return self.thread_keys(np.arange(len(self.durations)))

    # ---- Descriptions ----

    def statistics(self, with_tables: bool, events: Sequence[str] | None = None) -> Statistics:
        """Covers the durations, the numeric tags, and the given events or else all of them."""
        if events is None:
            events = self.events()
        columns = {"duration_ns": self.duration_column}
        others = {}  # These are paired with the duration alone.
        for name in events:
            full_name = self.rows.event_names[name]
            counts = self._per_item(self.rows.counts(name, self._at))
            column = Column(counts, self._buckets, unit_of(full_name))
            if full_name in resource_names.SET_OF:
                others[name] = column
            else:
                columns[name] = column
        for key, tag in self.tags.items():
            if is_number(tag):
                others[f"tag.{key}"] = _tag_column(tag, self._buckets)
        return Statistics(
            calls=len(self.durations),
            cpus=self._calls_by_cpu(),
            series=tuple(column.summary(name) for name, column in (columns | others).items()),
            correlations=tuple(correlations(columns, others, with_tables)),
        )

    def _calls_by_cpu(self) -> dict[str, int]:
        # An unknown CPU is -1. The shift by one puts those calls in a first bin, which is dropped.
        calls = np.bincount(self.rows.column("cpu", self._at).clip(-1, _HIGHEST_CPU) + 1)[1:]
        return {str(cpu): int(calls[cpu]) for cpu in np.flatnonzero(calls)}

    def statistics_by_thread(
        self, with_tables: bool, events: Sequence[str] | None = None
    ) -> Iterator[ThreadStatistics]:
        for process, thread, calls in self.by_thread():
            yield ThreadStatistics(
                **vars(calls.statistics(with_tables, events)),
                name=process.thread_name(thread),
                host=process.host,
                pid=process.pid,
                tid=process.threads[thread].tid if thread in process.threads else None,
            )

    def throughput(self) -> Throughput | None:
        """Returns None unless there is a tag to go per."""
        if self.per is None or self._items is None:
            return None
        items = float(self._items.sum())
        total_ns = float(self.durations @ self._items)
        if not (0 < items < math.inf and total_ns):
            return Throughput(self.per, items if items < math.inf else 0, None, None)
        return Throughput(self.per, items, total_ns / items, items / total_ns * 1e9)

    def histogram(self, bins: int = 16) -> tuple[Bin, ...]:
        """The bins are equal on a logarithmic scale. The first also takes any durations of 0."""
        ranked = self.duration_column.ranked
        positive = ranked.distinct[ranked.distinct > 0]
        if not len(positive):
            return ()
        if len(positive) == 1:
            bins = 1
        edges = np.geomspace(positive[0], positive[-1], bins + 1)
        edges[0] = ranked.distinct[0]
        edges[-1] = ranked.distinct[-1]
        first_codes = np.searchsorted(ranked.distinct, edges[:-1])
        first_ranks = np.append(ranked.first_ranks, ranked.count)[first_codes]
        counts = np.diff(first_ranks, append=ranked.count).tolist()
        spans = itertools.pairwise(edges.tolist())
        return tuple(Bin(*span, count) for span, count in zip(spans, counts, strict=True))

    def slowest_indices(self) -> Indices:
        """The few slowest calls, slowest first."""
        ranked = self.duration_column.ranked
        least = ranked.at_rank(max(ranked.count - _SLOWEST_SHOWN, 0)) if ranked.count else math.inf
        indices = np.flatnonzero(self.durations >= least)
        return indices[np.argsort(-self.durations[indices], kind="stable")[:_SLOWEST_SHOWN]]

    def slowest(self) -> tuple[SlowCall, ...]:
        return tuple(map(self._describe, self.slowest_indices().tolist()))

    def _describe(self, index: int) -> SlowCall:
        at = self.positions(np.array([index]))
        process = self.rows.processes[self.rows.process_numbers(at).item()]

        def field(name: str) -> int:
            return int(self.rows.column(name, at).item())

        counts = {name: self.rows.counts(name, at).item() for name in self.events()}
        tags = {key: tag[index].as_py() for key, tag in self.tags.items()}
        return SlowCall(
            duration_ns=field("duration_ns"),
            at_ns=int(self.rows.since_start_ns(at).item()),
            timestamp_ns=int(self.rows.timestamps_ns(at).item()),
            process=full_label(process, self.rows.processes),
            host=process.host,
            pid=process.pid,
            rank=process.rank,
            thread=process.thread_name(field("thread")),
            cpu=_none_if_negative(field("cpu")),
            counters={name: _none_if_negative(count) for name, count in counts.items()},
            tags={key: _fit_for_json(value) for key, value in tags.items() if value is not None},
        )


def _is_inside_any(rows: Rows, outer: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """For each row, whether it is inside one of the `outer` calls of its own task."""
    is_inside: NDArray[np.bool_] = outer[rows.nearest(outer, across_spawns=False)[rows.parents]]
    # A call with no parent among the rows is given as its own parent, which does not count.
    is_inside &= rows.parents != np.arange(len(rows))
    return is_inside


def _take(tags: dict[str, pa.Array[Any]], indices: Indices) -> dict[str, pa.Array[Any]]:
    return {key: tag.take(indices) for key, tag in tags.items()}


def _tag_column(tag: pa.Array[Any], buckets: int) -> Column:
    """A tag that is never negative stays an integer, as those are quicker to rank."""
    is_count = tag.type == pa.int64() and (pc.min(tag).as_py() or 0) >= 0
    return Column(tag.fill_null(-1).to_numpy() if is_count else as_numbers(tag), buckets)


def _none_if_negative(number: int) -> int | None:
    return number if number >= 0 else None


def _fit_for_json(value: TagValue) -> TagValue:
    """JSON has no number for NaN or an infinity, so those become text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
