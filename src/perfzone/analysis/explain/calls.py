"""Holds the calls to explain, and describes them: statistics, a histogram and the slowest."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base import resource_names
from perfzone._base.event_units import unit_of
from perfzone.analysis.explain.model import (
    Bin,
    Sampling,
    SlowCall,
    Statistics,
    TagValue,
    ThreadStatistics,
    Throughput,
)
from perfzone.analysis.explain.series import Column, correlations
from perfzone.analysis.explain.succession import Succession
from perfzone.analysis.slicing import as_numbers, is_number, items_of
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.ranked import Ranked
from perfzone.analysis.stats.subsamples import Indices
from perfzone.recording.census import Totals, start_of_cell
from perfzone.recording.labels import full_label
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows

SLOWEST_SHOWN = 10
_HIGHEST_CPU = 1 << 16  # This bounds the memory that a damaged CPU number can take.

# A thread's key has its process's number above these bits, and its own number in them.
_THREAD_BITS = 40
_THREAD_MASK = (1 << _THREAD_BITS) - 1


class Order(NamedTuple):
    """For each call of a sample, how many calls of the whole set came before it."""

    on_thread: Indices
    in_all: Indices


class ZoneCalls:
    """Some of the calls in `rows`, which may be a sample of many more.

    An *index* counts these calls from 0, whereas a *position* is a place in `rows`. With a tag to
    go `per`, durations and counts are for each of the items that the tag counts.
    """

    def __init__(
        self,
        rows: Rows,
        at: Positions,
        tags: dict[str, pa.Array[Any]],
        per: str | None,
        buckets: int,
        weights: NDArray[np.int64] | None = None,
        totals: Totals | None = None,
        order: Order | None = None,
    ) -> None:
        """The last three are for a sample. Its `weights` say how many calls each stands for."""
        self.rows = rows
        self.tags = tags  # by index
        self.per = per
        self.weights = weights
        self.totals = totals
        self.includes_preemption = True
        self._order = order
        self._at = at
        self._buckets = buckets
        self._items = None if per is None else items_of(per, tags, rows, at)

    @property
    def count(self) -> int:
        """How many calls these stand for."""
        return len(self._at) if self.weights is None else int(self.weights.sum())

    @property
    def sampling(self) -> Sampling | None:
        return None if self.weights is None else Sampling(len(self._at), self.totals is not None)

    def has_old_sample(self) -> bool:
        """Whether some are from a history, whose chances go by more than a call's duration."""
        is_recent = self.rows.is_after_snapshot()
        return self.weights is not None and is_recent is not None and not is_recent[self._at].all()

    # ---- Other sets of calls ----

    def subset(self, indices: Indices) -> ZoneCalls:
        at, weights = self.positions(indices), weighted.among(self.weights, indices)
        return ZoneCalls(self.rows, at, self.tags_of(indices), self.per, self._buckets, weights)

    def sample(self, size: int) -> Indices:
        """About so many calls, or all of them, which stand for equally many."""
        return weighted.sample(len(self._at), self.weights, size)

    def evenly(self, indices: Indices, most: int | None = None, least: int = 1) -> Indices:
        """Thins a part of a sample until its calls stand for equally many. It keeps the order."""
        if self.weights is None:
            return indices
        return indices[weighted.even_sample(self.weights[indices], most or self.count, least)]

    def without_preemption(self, indices: Indices, preempted_ns: NDArray[np.float64]) -> ZoneCalls:
        """The same calls, as if each had always had a CPU.

        A call's own counters miss the preemption that kept it from resuming, so the calls at
        `indices` are given theirs.
        """
        calls = copy.copy(self)
        calls.includes_preemption = False
        calls.totals = None
        for name in ("duration_column", "ranked"):  # These were cached from the old durations.
            vars(calls).pop(name, None)
        all_preempted_ns = self.rows.preempted_ns(self._at)
        all_preempted_ns[indices] = np.maximum(all_preempted_ns[indices], preempted_ns)
        durations_ns = self.rows.column("duration_ns", self._at) - all_preempted_ns
        calls.durations = self._per_item(durations_ns.clip(0))
        return calls

    def by_thread(self) -> Iterator[ZoneCalls]:
        keys = self._all_thread_keys()
        order = np.argsort(keys, kind="stable")
        _, starts = np.unique(keys[order], return_index=True)
        return map(self.subset, np.split(order, starts[1:]) if len(keys) else ())

    def thread(self) -> tuple[Process, int]:
        """That of the first call: its process, and its number in that process."""
        key = int(self.thread_keys(np.arange(1))[0])
        return self.rows.processes[key >> _THREAD_BITS], key & _THREAD_MASK

    # ---- A value for each call ----

    @functools.cached_property
    def durations(self) -> NDArray[Any]:
        """In nanoseconds, for each call or for each of its items."""
        return self._per_item(self.rows.column("duration_ns", self._at))

    @functools.cached_property
    def duration_column(self) -> Column:
        return Column(self.durations, self.weights, self._buckets)

    @functools.cached_property
    def ranked(self) -> Ranked:
        """The durations of all the calls that these stand for, as well as they are known.

        With totals, each call has the mean of its cell of their histogram, unless the sample has
        every call of that cell, as it does of the slowest.
        """
        if self.totals is None:
            return self.duration_column.ranked
        cells = self.totals.cells
        means = cells["total"] / cells["calls"]
        cell_of_call = np.searchsorted(start_of_cell(means), self.durations, "right").clip(1) - 1
        is_whole = np.bincount(cell_of_call, minlength=len(cells)) == cells["calls"]
        known = self.durations[is_whole[cell_of_call]]
        repeats = np.append(cells["calls"][~is_whole], np.ones(len(known), np.int64))
        return Ranked(np.append(means[~is_whole], known), self._buckets, repeats)

    def unpreempted_durations(self, indices: Indices) -> NDArray[np.float64]:
        durations: NDArray[np.float64] = self.durations[indices].astype(float)
        if self.includes_preemption:
            durations -= self.rows.preempted_ns(self.positions(indices)) * self.scales(indices)
        return durations.clip(0)

    def on_busiest_thread(self, sampled: Indices) -> Succession:
        """All the calls of the thread that made most of the sampled ones.

        If no thread made even 1% of them, as with a thread for each call, all threads are taken.
        """
        keys, calls = np.unique(self.thread_keys(sampled), return_counts=True)
        order = self._order
        if len(keys) == 1 or calls.max() < len(sampled) / 100:
            return Succession.of(self.durations, self.weights, order.in_all if order else None)
        is_on_it = self._all_thread_keys() == keys[calls.argmax()]
        places = order.on_thread[is_on_it] if order else None
        weights = weighted.among(self.weights, is_on_it)
        return Succession.of(self.durations[is_on_it], weights, places)

    def positions(self, indices: Indices) -> Positions:
        return self._at[indices]

    def tags_of(self, indices: Indices) -> dict[str, pa.Array[Any]]:
        return {key: tag.take(indices) for key, tag in self.tags.items()}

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
            column = Column(counts, self.weights, self._buckets, unit_of(full_name))
            if full_name in resource_names.SET_OF:
                others[name] = column
            else:
                columns[name] = column
        for key, tag in self.tags.items():
            if is_number(tag):
                others[f"tag.{key}"] = _tag_column(tag, self.weights, self._buckets)
        exact = self.totals.events if self.totals else {}
        series = [each.summary(name, exact.get(name)) for name, each in (columns | others).items()]
        if self.totals:
            mean, bucket_means = self.ranked.mean(), self.ranked.bucket_means()
            series[0] = replace(series[0], mean=mean, bucket_means=bucket_means, is_estimate=False)
        return Statistics(
            calls=self.count,
            cpus=self._calls_by_cpu(),
            series=tuple(series),
            correlations=tuple(correlations(columns, others, with_tables)),
            sampling=self.sampling,
        )

    def _calls_by_cpu(self) -> dict[str, int]:
        if self.totals:
            calls = self.totals.cpus
        else:
            # An unknown CPU is -1. The shift puts those calls in a first bin, which is dropped.
            cpus = self.rows.column("cpu", self._at).clip(-1, _HIGHEST_CPU)
            calls = np.bincount(cpus + 1, self.weights)[1:]
        return {str(cpu): int(calls[cpu]) for cpu in np.flatnonzero(calls)}

    def thread_statistics(
        self, with_tables: bool, events: Sequence[str] | None = None
    ) -> ThreadStatistics:
        """For calls that are all of one thread."""
        process, thread = self.thread()
        return ThreadStatistics(
            **vars(self.statistics(with_tables, events)),
            name=process.thread_name(thread),
            host=process.host,
            pid=process.pid,
            tid=process.threads[thread].tid if thread in process.threads else None,
        )

    def throughput(self) -> Throughput | None:
        """Returns None unless there is a tag to go per."""
        if self.per is None or self._items is None:
            return None
        if self.totals:
            items, total_ns = self.totals.items, self.totals.total_ns
        else:
            all_items = self._items if self.weights is None else self._items * self.weights
            items, total_ns = float(all_items.sum()), float(self.durations @ all_items)
        if not (0 < items < math.inf and total_ns):
            return Throughput(self.per, items if items < math.inf else 0, None, None)
        return Throughput(self.per, items, total_ns / items, items / total_ns * 1e9)

    def histogram(self, bins: int = 16) -> tuple[Bin, ...]:
        """The bins are equal on a logarithmic scale. The first also takes any durations of 0.

        With totals their edges are moved to those of cells, so that their counts are exact.
        """
        ranked = self.ranked
        positive = ranked.distinct[ranked.distinct > 0]
        if not len(positive):
            return ()
        if len(positive) == 1:
            bins = 1
        edges = np.geomspace(positive[0], positive[-1], bins + 1)
        edges[0] = ranked.distinct[0]
        edges[-1] = ranked.distinct[-1]
        if self.totals:
            inner = np.unique(start_of_cell(edges[1:-1]))
            edges = np.array([self.totals.least, *inner[inner > edges[0]], self.totals.most])
        first_codes = np.searchsorted(ranked.distinct, edges[:-1])
        first_ranks = np.append(ranked.first_ranks, ranked.count)[first_codes]
        counts = np.diff(first_ranks, append=ranked.count).tolist()
        spans = itertools.pairwise(edges.tolist())
        return tuple(Bin(*span, count) for span, count in zip(spans, counts, strict=True))

    def slowest_indices(self) -> Indices:
        """The few slowest calls, slowest first."""
        return np.argsort(-self.durations, kind="stable")[:SLOWEST_SHOWN]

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


def _tag_column(tag: pa.Array[Any], weights: weighted.Weights, buckets: int) -> Column:
    """A tag that is never negative stays an integer, as those are quicker to rank."""
    is_count = tag.type == pa.int64() and (pc.min(tag).as_py() or 0) >= 0
    return Column(tag.fill_null(-1).to_numpy() if is_count else as_numbers(tag), weights, buckets)


def _none_if_negative(number: int) -> int | None:
    return number if number >= 0 else None


def _fit_for_json(value: TagValue) -> TagValue:
    """JSON has no number for NaN or an infinity, so those become text."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
