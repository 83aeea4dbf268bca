"""Writes tables of calls as one Parquet file.

Most columns of a row group are just as they were in the one before, such as the host, or are equal
to another, as `active_ns` usually is to `duration_ns`. Encoding them all takes twice as long as
reading the calls. So Arrow encodes only the new ones, as a small file of their own, and this module
lays the encoded columns end to end and writes a footer that says where each is.
"""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from perfzone.recording.tables import map_ahead, regrouped
from perfzone.render.thrift import (
    BINARY,
    I64,
    LIST,
    STRUCT,
    Field,
    Struct,
    encode_struct,
    read_struct,
)

ROW_GROUP_ROWS = 1 << 17
_VALUES_AT_A_TIME = 1 << 14
_MAGIC = b"PAR1"

# These columns have many distinct values, so a dictionary would cost much and save nothing.
_DELTA_COLUMNS = (
    *("call_id", "parent_id", "spawned_by", "start_ns", "at_ns", "timestamp"),
    *("duration_ns", "self_ns", "active_ns", "task-clock"),
)

# The ids of fields in https://github.com/apache/parquet-format's parquet.thrift.
_FILE_ROWS, _FILE_GROUPS = 3, 4  # FileMetaData
_GROUP_COLUMNS, _GROUP_PLAIN_BYTES, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_BYTES = 1, 2, 3, 5, 6
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3  # ColumnChunk
_PATH, _PLAIN_BYTES, _BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET = 3, 6, 7, 9, 11  # ColumnMetaData


class _Chunk(NamedTuple):
    """One column of a row group."""

    pages: bytes
    metadata: Struct  # Its offsets count from the first page.

    @staticmethod
    def cut_from(file: bytes, metadata: Struct) -> _Chunk:
        start = metadata.get(_DICTIONARY_OFFSET, metadata[_DATA_OFFSET]).value
        return _Chunk(file[start : start + metadata[_BYTES].value], _moved(metadata, -start))

    def describe(self, name: str, offset: int) -> Struct:
        path = Field(LIST, Field(BINARY, [name.encode()]))
        metadata = _moved(self.metadata, offset) | {_PATH: path}
        return {_CHUNK_OFFSET: Field(I64, 0), _CHUNK_METADATA: Field(STRUCT, metadata)}


def _moved(metadata: Struct, distance: int) -> Struct:
    offsets = metadata.keys() & {_DATA_OFFSET, _DICTIONARY_OFFSET}
    return metadata | {field: Field(I64, metadata[field].value + distance) for field in offsets}


def _encode(table: pa.Table) -> tuple[Struct, list[_Chunk]]:
    """Has Arrow write a file of at most one row group. Returns its footer and its columns."""
    deltas = [name for name in table.column_names if name in _DELTA_COLUMNS]
    others: Any = [name for name in table.column_names if name not in deltas]
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(
        table.unify_dictionaries(),
        sink,
        compression="zstd",
        use_dictionary=others,
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        write_batch_size=_VALUES_AT_A_TIME,
        store_schema=False,  # So a dictionary-encoded column is read back as a plain one.
    )
    file = sink.getvalue().to_pybytes()
    footer_bytes = int.from_bytes(file[-8:-4], "little")
    footer = read_struct(io.BytesIO(file[-8 - footer_bytes :]))
    if not len(table):
        return footer, []
    (group,) = footer[_FILE_GROUPS].value.value
    columns = group[_GROUP_COLUMNS].value.value
    return footer, [_Chunk.cut_from(file, column[_CHUNK_METADATA].value) for column in columns]


def _are_same(first: pa.ChunkedArray[Any], second: pa.ChunkedArray[Any]) -> bool:
    # Floats can be equal and yet differ, as 0.0 and -0.0 do.
    return not pa.types.is_floating(first.type) and first.equals(second)


class _Encoder:
    """Encodes one row group after another."""

    def __init__(self) -> None:
        self.footer: Struct | None = None  # the first's, which has the whole schema
        self._previous: dict[str, tuple[pa.ChunkedArray[Any], _Chunk]] = {}

    def encode(self, table: pa.Table) -> dict[str, _Chunk]:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        chunks = {
            name: chunk
            for name, (column, chunk) in self._previous.items()
            if _are_same(column, columns[name])
        }
        self._previous = {}  # This frees that row group while the next is being read.
        twins = self._twins(columns) if self.footer else {}
        new = [name for name in columns if name not in chunks and name not in twins]
        if new:
            footer, encoded = _encode(table.select(new))
            self.footer = self.footer or footer
            chunks.update(zip(new, encoded, strict=True))
        chunks = {name: chunks[twins.get(name, name)] for name in columns}
        self._previous = {name: (columns[name], chunks[name]) for name in columns}
        return chunks

    @staticmethod
    def _twins(columns: dict[str, pa.ChunkedArray[Any]]) -> dict[str, str]:
        """The times that equal the duration."""
        return {
            name: "duration_ns"
            for name in ("self_ns", "active_ns", "task-clock")
            if name in columns and _are_same(columns[name], columns["duration_ns"])
        }


class _File:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._encoder = _Encoder()
        self._groups: list[bytes] = []  # what the footer says of each
        self._offset = len(_MAGIC)
        file.write(_MAGIC)

    def add_row_group(self, table: pa.Table) -> int:
        """Returns its number of rows."""
        chunks = self._encoder.encode(table)
        start, columns = self._offset, []
        for name, chunk in chunks.items():
            columns.append(chunk.describe(name, self._offset))
            self._offset += len(chunk.pages)
        self._file.write(b"".join(chunk.pages for chunk in chunks.values()))
        plain_bytes = sum(chunk.metadata[_PLAIN_BYTES].value for chunk in chunks.values())
        group = {
            _GROUP_COLUMNS: Field(LIST, Field(STRUCT, columns)),
            _GROUP_PLAIN_BYTES: Field(I64, plain_bytes),
            _GROUP_ROWS: Field(I64, len(table)),
            _GROUP_OFFSET: Field(I64, start),
            _GROUP_BYTES: Field(I64, self._offset - start),
        }
        self._groups.append(encode_struct(group))
        return len(table)

    def finish(self, schema: pa.Schema, rows: int) -> None:
        footer = self._encoder.footer or _encode(schema.empty_table())[0]
        groups = Field(LIST, Field(STRUCT, self._groups))
        encoded = encode_struct(footer | {_FILE_ROWS: Field(I64, rows), _FILE_GROUPS: groups})
        self._file.write(encoded + len(encoded).to_bytes(4, "little") + _MAGIC)


def write_parquet(schema: pa.Schema, tables: Iterable[pa.Table], file: BinaryIO) -> int:
    """Writes on another thread while the next tables are read. Returns how many rows it wrote."""
    parquet = _File(file)
    rows = sum(map_ahead(parquet.add_row_group, regrouped(tables, ROW_GROUP_ROWS), 1))
    parquet.finish(schema, rows)
    return rows
