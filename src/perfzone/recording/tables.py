"""Small tools for Arrow tables that come one after another."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_MOST_PIECES = 128  # Each costs some KiB, however few rows it has.
_NULL_HASH = 0x5851F42D4C957F2D
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_Result = TypeVar("_Result")


def regrouped(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """The same rows, in tables of that many each but for the last."""
    pieces, room = [], rows
    for table in tables:
        while len(table) >= room:
            pieces.append(table.slice(0, room))
            table = table.slice(room)
            yield pa.concat_tables(pieces)
            pieces, room = [], rows
        if len(table):
            pieces.append(table)
            room -= len(table)
        if len(pieces) > _MOST_PIECES:
            pieces = [pa.concat_tables(pieces).combine_chunks()]
    if pieces:
        yield pa.concat_tables(pieces)


def numbered(tables: Iterable[pa.Table], name: str) -> Iterator[pa.Table]:
    """Adds a column that counts the rows from 0, through all the tables."""
    first = 0
    for table in tables:
        yield table.append_column(name, pa.array(np.arange(first, first + len(table))))
        first += len(table)


def map_ahead(
    work: Callable[[pa.Table], _Result], tables: Iterable[pa.Table], threads: int
) -> Iterator[_Result]:
    """As `map`, but the work is done on other threads while this one makes the next tables."""
    pending: collections.deque[Future[_Result]] = collections.deque()
    with ThreadPoolExecutor(threads, "perfzone tables") as pool:
        for table in tables:
            if len(pending) == threads:
                yield pending.popleft().result()
            pending.append(pool.submit(work, table))
        while pending:
            yield pending.popleft().result()


def integers(column: pa.ChunkedArray[Any]) -> NDArray[np.int64]:
    """The values, with -1 for null."""
    if column.null_count:
        column = column.fill_null(pa.scalar(-1, column.type))
    return column.to_numpy()


def row_hashes(table: pa.Table, names: Sequence[str]) -> NDArray[np.int64]:
    """64 bits for each row's values in those columns. They differ from one process to the next."""
    state = np.zeros(len(table), np.uint64)
    for name in names:
        state ^= np.concatenate([np.empty(0, np.uint64), *map(_value_bits, table[name].chunks)])
        for _ in range(2):
            state *= _MULTIPLIER
            state ^= state >> np.uint64(32)
    return state.view(np.int64)


def _value_bits(values: pa.Array[Any]) -> NDArray[np.uint64]:
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        values = values.dictionary_encode()
    if isinstance(values, pa.DictionaryArray):
        # The prefix keeps empty text from having the hash 0.
        hashes = [hash(f"={text}") for text in values.dictionary.to_pylist()]
        values = pa.array(hashes, pa.int64()).take(values.indices)
    elif values.type in (pa.float64(), pa.uint64()):
        values = values.view(pa.int64())
    bits = values.cast(pa.int64()).fill_null(_NULL_HASH)
    return bits.to_numpy().view(np.uint64)
