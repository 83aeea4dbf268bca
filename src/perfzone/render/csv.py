"""Writes tables of calls as CSV, while the next are being read.

cli/support/export_formats.py lists this and the other formats of `perfzone export`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from perfzone.recording.tables import map_ahead, regrouped

_CSV_ROWS = 1 << 14
_MOST_CSV_THREADS = 4
_DATE_END, _MICROSECONDS_END, _TIME_END = 10, 26, 29  # in "2026-12-31 14:05:30.123456000"
_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"


def write_csv(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> int:
    """Returns how many rows it wrote."""
    file.write(_as_csv(schema.empty_table(), with_header=True))
    threads = min(len(os.sched_getaffinity(0)), _MOST_CSV_THREADS)
    total = 0
    pieces = regrouped(tables, _CSV_ROWS)
    for rows, text in map_ahead(lambda table: (len(table), _as_csv(table)), pieces, threads):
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
