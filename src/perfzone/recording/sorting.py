"""Sorts any number of rows in bounded memory.

Rows are added a table at a time, and can be taken out as soon as no lower one is still to come. So
rows that come nearly in order pass straight through. If too many have to wait, the highest go to a
temporary file, in sorted chunks that come back when their first row is due. If those are too many
in turn, they are merged and go out again, which makes this an external merge sort.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone.recording.spool import Spool
from perfzone.recording.tables import integers

MEMORY_BYTES = 24 << 20
_CHUNKS_IN_MEMORY = 48  # how many spilled chunks fill that
_MOST_RUNS = 64
_LEAST_NEW_ROWS = 8192  # Fewer are not worth a merge.
_MOST_SLICES = 8  # Rows that fall into no more stretches than this are not copied.
_MOST_HELD_RATIO = 2  # But they are if they would keep so many times as many in memory.

Key = tuple[int, ...]
_Columns = list[NDArray[np.int64]]


class _Run(NamedTuple):
    """Rows that are in order."""

    table: pa.Table
    keys: _Columns
    # A slice holds on to all of the table that it was cut from.
    held_bytes: int
    held_rows: int

    def key_at(self, row: int) -> Key:
        return tuple(int(column[row]) for column in self.keys)

    def count_before(self, limit: Key, is_inclusive: bool) -> int:
        low, high = 0, len(self.table)
        for column, value in zip(self.keys, limit, strict=False):
            tied = column[low:high]
            high = low + int(tied.searchsorted(value, "right"))
            low += int(tied.searchsorted(value, "left"))
        return high if is_inclusive else low

    def rest(self, first: int) -> _Run:
        keys = [column[first:] for column in self.keys]
        return _Run(self.table.slice(first), keys, self.held_bytes, self.held_rows)


class Sorter:
    """Sorts by some columns of integers, in which null counts as -1. Ties have no set order."""

    def __init__(self, *names: str) -> None:
        self._names = names
        self._runs: list[_Run] = []
        self._new_rows = 0
        self._spool = Spool()
        self._spilled: list[tuple[Key, int, Callable[[], pa.Table]]] = []  # a heap
        self._chunk_numbers = itertools.count()

    def add(self, table: pa.Table) -> None:
        if len(table):
            self._hold(self._sorted([table]))
            self._make_room()

    def take_before(self, limit: Key) -> Iterator[pa.Table]:
        """Gives rows that are below `limit`, though it may leave them for a later call.

        The limit may have only the first of the columns. No row below it may be added afterwards.
        """
        if self._new_rows >= _LEAST_NEW_ROWS:
            yield from self._take(limit, False)

    def take_all(self) -> Iterator[pa.Table]:
        return self._take((np.iinfo(np.int64).max,), True)

    def _take(self, limit: Key, is_inclusive: bool) -> Iterator[pa.Table]:
        def is_chunk_due() -> bool:
            return bool(self._spilled) and (is_inclusive or self._spilled[0][0] < limit)

        while is_chunk_due():
            _, _, load = heapq.heappop(self._spilled)
            self._hold(load())
            if is_chunk_due() and (self._new_rows >= _LEAST_NEW_ROWS or self._is_full()):
                # This frees at least the chunk's first row, so the loop must end.
                yield from self._release(self._spilled[0][0], True)
                self._make_room()
        yield from self._release(limit, is_inclusive)

    def _release(self, limit: Key, is_inclusive: bool) -> Iterator[pa.Table]:
        counted = [(run, run.count_before(limit, is_inclusive)) for run in self._runs]
        counted.sort(key=lambda each: each[0].key_at(0))
        due = [run.table.slice(0, count) for run, count in counted if count]
        held_rows = sum(run.held_rows for run, count in counted if count)
        self._runs = [run.rest(count) for run, count in counted if count < len(run.table)]
        self._new_rows = 0
        del counted
        if held_rows > _MOST_HELD_RATIO * sum(map(len, due)):
            table = pa.concat_tables(due)
            due = [table.take(_order(self._keys(table)))]
        elif len(due) > 1:
            due = [self._sorted(due)]
        yield from due

    def _hold(self, table: pa.Table) -> None:
        self._runs.append(self._run_of(table))
        self._new_rows += len(table)

    def _is_full(self) -> bool:
        held_bytes = sum(run.held_bytes for run in self._runs)
        return held_bytes > MEMORY_BYTES or len(self._runs) > _MOST_RUNS

    def _make_room(self) -> None:
        if not self._is_full():
            return
        table = pa.concat_tables(run.table for run in self._runs)
        self._runs = []
        order = _order(self._keys(table))
        rows_that_fit = max(len(table) * MEMORY_BYTES // table.nbytes, 1)
        kept = len(table) if len(table) <= rows_that_fit // 2 else rows_that_fit // 4 + 1
        self._runs = [self._run_of(table.take(order[:kept]))]
        table = table.take(order[kept:])
        tail = self._run_of(table)
        chunk_rows = rows_that_fit // _CHUNKS_IN_MEMORY + 1
        for first in range(0, len(table), chunk_rows):
            load = self._spool.put_table(table.slice(first, chunk_rows))
            heapq.heappush(self._spilled, (tail.key_at(first), next(self._chunk_numbers), load))

    def _run_of(self, table: pa.Table) -> _Run:
        return _Run(table, self._keys(table), table.nbytes, len(table))

    def _keys(self, table: pa.Table) -> _Columns:
        return [integers(table[name]) for name in self._names]

    def _sorted(self, tables: Sequence[pa.Table]) -> pa.Table:
        table = pa.concat_tables(tables)
        first_key = integers(table[self._names[0]])
        if np.all(first_key[1:] > first_key[:-1]):
            return table
        order = _order(self._keys(table))
        breaks = np.flatnonzero(np.diff(order) != 1) + 1
        if len(breaks) >= _MOST_SLICES:
            return table.take(order)
        stretches = itertools.pairwise([0, *breaks, len(order)])
        return pa.concat_tables(table.slice(order[start], end - start) for start, end in stretches)


def _order(keys: _Columns) -> NDArray[np.intp]:
    """As `np.lexsort` with the first key foremost, but quick if that has runs and few ties."""
    order = np.argsort(keys[0], kind="stable")
    first_key = keys[0][order]
    equals_next = first_key[1:] == first_key[:-1]
    if len(keys) > 1 and equals_next.any():
        tied = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
        rows = order[tied]
        order[tied] = rows[np.lexsort([key[rows] for key in reversed(keys)])]
    return order


def sorted_tables(tables: Iterable[pa.Table], *names: str) -> Iterator[pa.Table]:
    """Reads all the tables at once, and gives their rows in order when they are asked for."""
    sorter = Sorter(*names)
    for table in tables:
        sorter.add(table)
    return sorter.take_all()
