"""The table of calls as CSV and Parquet."""

from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet

from perfzone.recording.directory import Progress

_ROWS_AT_A_TIME = 1 << 18


def write_csv(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.csv.CSVWriter(file, table.schema) as writer:
        for start in range(0, len(table), _ROWS_AT_A_TIME):
            writer.write_table(_without_formulas(table.slice(start, _ROWS_AT_A_TIME)))
            progress(start / len(table))


def write_parquet(table: pa.Table, file: BinaryIO, progress: Progress) -> None:
    with pyarrow.parquet.ParquetWriter(file, table.schema, compression="zstd") as writer:
        for start in range(0, len(table), _ROWS_AT_A_TIME):
            writer.write_table(table.slice(start, _ROWS_AT_A_TIME))
            progress(start / len(table))


def _without_formulas(table: pa.Table) -> pa.Table:
    """Puts an apostrophe before text that a spreadsheet would run."""
    columns = [
        pyarrow.compute.replace_substring_regex(
            column, r"^(\s*[-=+@]|[\t\r])", r"'\1", max_replacements=1
        )
        if column.type == pa.string()
        else column
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)
