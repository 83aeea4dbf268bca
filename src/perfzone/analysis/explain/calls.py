"""The calls being explained, and the views of them that each part of an explanation takes."""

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

from perfzone._base.text import counted
from perfzone.analysis.explain.model import Bin, SlowCall, Statistics, ThreadStatistics, Throughput
from perfzone.analysis.explain.predictors import Feature
from perfzone.analysis.explain.series import Column, correlations
from perfzone.analysis.slicing import Slicing, as_levels, as_numbers, is_number, items_of, matching
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows

_SLOWEST = 10
_FEW_VALUES, _MOST_CODES = 12, 200  # numbers that are categories, and integers that may be
_THREAD_BITS = 40

# These measure time in other units, or the waits that the breakdown has already timed.
_FOLLOW_TIME = ("clock", "cycles", "tsc", "context-switches", "cgroup-switches", "clk_unhalted")


class ZoneCalls:
    """Indices count these calls from 0; positions are those of `rows`."""

    def __init__(
        self,
        rows: Rows,
        at: Positions | None,
        tags: dict[str, pa.Array[Any]],
        per: str | None,
        buckets: int,
    ) -> None:
        self.rows, self.tags, self.with_preemption = rows, tags, True
        self._at, self._per, self._buckets = at, per, buckets
        self._items = None if per is None else as_numbers(tags[per])

    @staticmethod
    def choose(
        rows: Rows, zone: str, around: Set[str], slicing: Slicing, buckets: int
    ) -> tuple[ZoneCalls, list[str]]:
        """`rows` also has the zones `around` it. The notes say which calls were left out."""
        durations = rows.column("duration_ns")
        keep, notes = rows.is_of(zone) if around else np.ones(len(rows), bool), []

        def narrow(to: NDArray[np.bool_], why: str) -> None:
            if left_out := np.count_nonzero(keep & ~to):
                notes.append(f"Left out: {counted(int(left_out), 'call')} {why}.")
            np.logical_and(keep, to, out=keep)

        if zone in around:
            inside = keep[rows.nearest(keep)[rows.parents]] & (rows.parents != np.arange(len(rows)))
            narrow(~inside, f"inside another of {zone}")
        narrow(durations >= 0, "that did not finish")
        if (recent := rows.is_among_all_calls()) is not None:
            keep &= recent
            notes.append("The size limit was reached, so this covers only the newest calls.")

        tags = {key: rows.tag(key) if around else own for key, own in rows.own_tags.items()}
        tags = {
            key: tag for key, tag in tags.items() if pc.any(tag.is_valid().filter(keep)).as_py()
        }
        slicing.check(tags)
        for key, value in slicing.where:
            narrow(matching(key, tags[key], value), f"without {key}={value}")
        if slicing.per is not None:
            narrow(items_of(slicing.per, tags[slicing.per]) > 0, f"with no {slicing.per}")

        at = None if keep.all() else np.flatnonzero(keep)
        calls = ZoneCalls(rows, at, tags if at is None else _take(tags, at), slicing.per, buckets)
        if slicing.per is None:
            calls.durations = durations if at is None else durations[at]
        return calls, notes

    def subset(self, indices: Positions) -> ZoneCalls:
        return ZoneCalls(
            self.rows, self.positions(indices), _take(self.tags, indices), self._per, self._buckets
        )

    def less_preemption(self) -> ZoneCalls:
        """The same calls, as if each had always had a CPU."""
        calls = copy.copy(self)
        vars(calls).pop("duration_column", None)
        calls.with_preemption, calls.durations = (
            False,
            self._per_item(calls.times_of(self._at, less_preemption=True)),
        )
        return calls

    def times_of(self, at: Positions | None, *, less_preemption: bool) -> NDArray[np.int64]:
        durations = self.rows.column("duration_ns", at)
        return (durations - self.rows.preempted_ns(at)).clip(0) if less_preemption else durations

    def positions(self, indices: Positions) -> Positions:
        return indices if self._at is None else self._at[indices]

    def scales(self, indices: Positions) -> NDArray[np.float64]:
        return np.ones(len(indices)) if self._items is None else 1 / self._items[indices]

    def _per_item(self, counts: NDArray[Any]) -> NDArray[Any]:
        return counts if self._items is None else np.where(counts < 0, np.nan, counts / self._items)

    @functools.cached_property
    def durations(self) -> NDArray[Any]:
        return self._per_item(self.rows.column("duration_ns", self._at))

    @functools.cached_property
    def duration_column(self) -> Column:
        return Column(self.durations, self._buckets)

    def events(self) -> list[str]:
        return [name for name, event in self.rows.events.items() if not event.is_dummy]

    def _threads(self, at: Positions) -> NDArray[np.int64]:
        return self.rows.process_numbers(at) << _THREAD_BITS | self.rows.column("thread", at)  # type: ignore[no-any-return]

    def _all_threads(self) -> NDArray[np.int64]:
        return self._threads(self.positions(np.arange(len(self.durations))))

    def of_busiest_thread(self, some: Positions) -> NDArray[Any]:
        threads, calls = np.unique(self._threads(self.positions(some)), return_counts=True)
        if len(threads) == 1 or calls.max() < len(some) / 100:  # or a thread for each call
            return self.durations
        return self.durations[self._all_threads() == threads[calls.argmax()]]  # type: ignore[no-any-return]

    def features(self, some: Positions, *, computing: bool) -> Iterator[Feature]:
        """All that might mark the slow calls among these."""
        at = self.positions(some)
        for key, tag in _take(self.tags, some).items():
            kinds = len(pc.unique(tag))
            if is_number(tag) and kinds > _FEW_VALUES:
                yield Feature("tag", key, as_numbers(tag))
            if not is_number(tag) or kinds <= (
                _MOST_CODES if pa.types.is_integer(tag.type) else _FEW_VALUES
            ):
                yield Feature("tag", key, *as_levels(tag))
        for name in ("cpu", "node"):
            numbers = self.rows.column(name, at)
            yield Feature("cpu", name, *as_levels(pa.array(numbers, mask=numbers < 0)))
        spellings = {self.rows.events[name].full_name: name for name in reversed(self.events())}
        for name in reversed(spellings.values()):
            event = self.rows.events[name]
            follows_time = (
                any(word in event.full_name.lower() for word in _FOLLOW_TIME)
                and "stall" not in event.full_name.lower()
            )
            if not (
                event.of_others
                or follows_time
                or (event.full_name == "cpu-migrations" and not computing)
            ):
                counts = self.rows.counts(name, at)
                yield Feature(
                    "counter", name, np.where(counts < 0, np.nan, counts * self.scales(some))
                )

    def statistics(self, tables: bool, events: Sequence[str] | None = None) -> Statistics:
        columns = {"duration_ns": self.duration_column}
        for name in self.events() if events is None else events:
            columns[name] = Column(self._per_item(self.rows.counts(name, self._at)), self._buckets)
        tags = {
            f"tag.{key}": _tag_column(tag, self._buckets)
            for key, tag in self.tags.items()
            if is_number(tag)
        }
        cpus = np.bincount(self.rows.column("cpu", self._at).clip(-1, 1 << 16) + 1)[1:]
        return Statistics(
            len(self.durations),
            {str(cpu): int(cpus[cpu]) for cpu in np.flatnonzero(cpus)},
            tuple(column.ranked.series(name) for name, column in {**columns, **tags}.items()),
            tuple(correlations(columns, tags, tables)),
        )

    def by_thread(self) -> Iterator[tuple[Process, int, ZoneCalls]]:
        keys = self._all_threads()
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        for key, indices in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            process = self.rows.processes[key >> _THREAD_BITS]
            yield process, key & (1 << _THREAD_BITS) - 1, self.subset(indices)

    def statistics_by_thread(
        self, tables: bool, events: Sequence[str] | None = None
    ) -> Iterator[ThreadStatistics]:
        for process, index, calls in self.by_thread():
            yield ThreadStatistics(
                **vars(calls.statistics(tables, events)),
                name=process.thread_name(index),
                host=process.host,
                pid=process.pid,
                tid=process.threads[index].tid if index in process.threads else None,
            )

    def throughput(self) -> Throughput | None:
        if self._per is None or self._items is None:
            return None
        items, total_ns = float(self._items.sum()), float(self.durations @ self._items)
        if not (0 < items < math.inf and total_ns):
            return Throughput(self._per, items if items < math.inf else 0, None, None)
        return Throughput(self._per, items, total_ns / items, items / total_ns * 1e9)

    def histogram(self, bins: int = 16) -> tuple[Bin, ...]:
        """On a logarithmic scale."""
        ranked = self.duration_column.ranked
        positive = ranked.distinct[ranked.distinct > 0]
        if not len(positive):
            return ()
        edges = np.geomspace(positive[0], positive[-1], bins + 1 if len(positive) > 1 else 2)
        edges[0], edges[-1] = ranked.distinct[0], ranked.distinct[-1]
        starts = np.append(ranked.firsts, ranked.count)[
            np.searchsorted(ranked.distinct, edges[:-1])
        ]
        calls = np.diff(starts, append=ranked.count).tolist()
        return tuple(
            Bin(*span, number)
            for span, number in zip(itertools.pairwise(edges.tolist()), calls, strict=True)
        )

    def slowest_indices(self) -> Positions:
        ranked = self.duration_column.ranked
        least = ranked.at_rank(max(ranked.count - _SLOWEST, 0)) if ranked.count else math.inf
        indices = np.flatnonzero(self.durations >= least)
        return indices[np.argsort(-self.durations[indices], kind="stable")[:_SLOWEST]]

    def slowest(self) -> tuple[SlowCall, ...]:
        return tuple(map(self._describe, self.slowest_indices().tolist()))

    def _describe(self, index: int) -> SlowCall:
        at = self.positions(np.array([index]))
        duration_ns, start_ns, thread, cpu = (
            self.rows.column(name, at).item()
            for name in ("duration_ns", "start_ns", "thread", "cpu")
        )
        process = self.rows.processes[self.rows.process_numbers(at).item()]
        counts = {name: self.rows.counts(name, at).item() for name in self.events()}
        values = {key: tag[index].as_py() for key, tag in self.tags.items()}
        return SlowCall(
            duration_ns,
            max(start_ns - process.start_ns, 0),
            process.pid,
            process.thread_name(thread),
            cpu if cpu >= 0 else None,
            {name: count if count >= 0 else None for name, count in counts.items()},
            {
                key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
                for key, value in values.items()
                if value is not None
            },
        )


def _take(tags: dict[str, pa.Array[Any]], indices: Positions) -> dict[str, pa.Array[Any]]:
    return {key: tag.take(indices) for key, tag in tags.items()}


def _tag_column(tag: pa.Array[Any], buckets: int) -> Column:
    is_count = tag.type == pa.int64() and (pc.min(tag).as_py() or 0) >= 0
    return Column(tag.fill_null(-1).to_numpy() if is_count else as_numbers(tag), buckets)
