"""Writes the table of calls as CSV or Parquet.

cli/support/export_formats.py lists these and the other formats of `perfzone export`.
"""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from perfzone.recording.directory import Progress

_BATCH_ROWS = 1 << 18
_DATE_END, _MICROSECONDS_END, _TIME_END = 10, 26, 29  # in "2026-12-31 14:05:30.123456000"
_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"


def write_csv(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.csv.CSVWriter(file, _for_csv(table.slice(0, 0)).schema) as writer:
        for start in range(0, len(table), _BATCH_ROWS):
            writer.write_table(_for_csv(table.slice(start, _BATCH_ROWS)))
            progress(start / len(table))


def write_parquet(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.parquet.ParquetWriter(file, table.schema, compression="zstd") as writer:
        for start in range(0, len(table), _BATCH_ROWS):
            writer.write_table(table.slice(start, _BATCH_ROWS))
            progress(start / len(table))


def _for_csv(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before text that a spreadsheet would run as a formula (CSV injection), and
    writes times in ISO 8601."""
    columns = []
    for column in table.columns:
        if column.type == pa.string():
            column = pyarrow.compute.replace_substring_regex(
                column, _FORMULA_START, r"'\1", max_replacements=1
            )
        elif pa.types.is_timestamp(column.type):
            # Arrow is twenty times slower with a time that has a zone, even if that is UTC.
            text = column.cast(pa.timestamp("ns")).cast(pa.string())
            text = pyarrow.compute.binary_replace_slice(text, _DATE_END, _DATE_END + 1, "T")
            column = pyarrow.compute.binary_replace_slice(text, _MICROSECONDS_END, _TIME_END, "Z")
        columns.append(column)
    return pa.Table.from_arrays(columns, names=table.column_names)
