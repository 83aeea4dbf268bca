"""Writes tables of calls as CSV or Parquet, while the next are being read.

cli/support/export_formats.py lists these and the other formats of `perfzone export`.
"""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from perfzone.recording.tables import regrouped

ROW_GROUP_ROWS = 1 << 17
_CSV_ROWS = 1 << 14
_MOST_CSV_THREADS = 4
_DATE_END, _MICROSECONDS_END, _TIME_END = 10, 26, 29  # in "2026-12-31 14:05:30.123456000"
_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"

# These columns have many distinct values, so a dictionary would cost much and save nothing.
_DELTA_COLUMNS = (
    *("call_id", "parent_id", "spawned_by", "start_ns", "at_ns", "timestamp"),
    *("duration_ns", "self_ns", "active_ns", "task-clock"),
)

_Result = TypeVar("_Result")


def _map_ahead(
    work: Callable[[pa.Table], _Result], tables: Iterable[pa.Table], threads: int
) -> Iterator[_Result]:
    """As `map`, but the work is done on other threads while this one makes the next tables."""
    pending: collections.deque[Future[_Result]] = collections.deque()
    with ThreadPoolExecutor(threads, "perfzone writer") as pool:
        for table in tables:
            if len(pending) == threads:
                yield pending.popleft().result()
            pending.append(pool.submit(work, table))
        while pending:
            yield pending.popleft().result()


def write_csv(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> int:
    """Returns how many rows it wrote."""
    file.write(_as_csv(schema.empty_table(), with_header=True))
    threads = min(len(os.sched_getaffinity(0)), _MOST_CSV_THREADS)
    total = 0
    pieces = regrouped(tables, _CSV_ROWS)
    for rows, text in _map_ahead(lambda table: (len(table), _as_csv(table)), pieces, threads):
        file.write(text)
        total += rows
    return total


def _as_csv(table: pa.Table, with_header: bool = False) -> memoryview:
    columns = [_for_csv(column.combine_chunks()) for column in table.columns]
    text = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=with_header)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), text, options)
    return memoryview(text.getvalue())


def _for_csv(column: pa.Array[Any]) -> pa.Array[Any]:
    """Puts an apostrophe before text that a spreadsheet would run as a formula (CSV injection), and
    writes times in ISO 8601."""
    if isinstance(column, pa.DictionaryArray):
        return _for_csv(column.dictionary).take(column.indices)
    if column.type == pa.string():
        return pyarrow.compute.replace_substring_regex(
            column, _FORMULA_START, r"'\1", max_replacements=1
        )
    if pa.types.is_timestamp(column.type):
        # Arrow is twenty times slower with a time that has a zone, even if that is UTC.
        text = column.cast(pa.timestamp("ns")).cast(pa.string())
        text = pyarrow.compute.binary_replace_slice(text, _DATE_END, _DATE_END + 1, "T")
        return pyarrow.compute.binary_replace_slice(text, _MICROSECONDS_END, _TIME_END, "Z")
    return column


def write_parquet(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> int:
    """Returns how many rows it wrote. A dictionary-encoded column is read back as a plain one."""
    deltas = [name for name in schema.names if name in _DELTA_COLUMNS]
    with pyarrow.parquet.ParquetWriter(
        file,
        schema,
        compression="zstd",
        use_dictionary=[name for name in schema.names if name not in deltas],  # type: ignore[arg-type]
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        store_schema=False,
    ) as writer:

        def write_group(table: pa.Table) -> int:
            writer.write_table(table.unify_dictionaries())
            return len(table)

        return sum(_map_ahead(write_group, regrouped(tables, ROW_GROUP_ROWS), 1))
