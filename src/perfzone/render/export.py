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
_FORMULA_START = r"^(\s*[-=+@]|[\t\r])"


def write_csv(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.csv.CSVWriter(file, table.schema) as writer:
        for start in range(0, len(table), _BATCH_ROWS):
            writer.write_table(_escape_formulas(table.slice(start, _BATCH_ROWS)))
            progress(start / len(table))


def write_parquet(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.parquet.ParquetWriter(file, table.schema, compression="zstd") as writer:
        for start in range(0, len(table), _BATCH_ROWS):
            writer.write_table(table.slice(start, _BATCH_ROWS))
            progress(start / len(table))


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before text that a spreadsheet would run as a formula (CSV injection)."""
    columns = []
    for column in table.columns:
        if column.type == pa.string():
            column = pyarrow.compute.replace_substring_regex(
                column, _FORMULA_START, r"'\1", max_replacements=1
            )
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=table.schema)
