"""Thrift's compact protocol, as far as the footer of a Parquet file uses it.

A struct is read without its definition, so fields that are unknown here are written back as they
were. https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md
"""

from __future__ import annotations

from typing import Any, BinaryIO, NamedTuple

from perfzone.render.samples.protobuf import varint

_STOP, _TRUE, _FALSE, _BYTE, _I16, _I32, I64, _DOUBLE, BINARY, LIST = range(10)
STRUCT = 12
_LONG_LIST = 15  # in place of the size, which then follows


class Field(NamedTuple):
    """A list's value is a Field too, with the type of its items. Bytes stand for a STRUCT that has
    been encoded already."""

    type: int
    value: Any


Struct = dict[int, Field]  # by id


def read_struct(data: BinaryIO) -> Struct:
    fields, field_id = {}, 0
    while (header := data.read(1)[0]) != _STOP:
        step, field_type = divmod(header, 16)
        field_id = field_id + step if step else _read_value(data, _I16)
        is_bool = field_type in (_TRUE, _FALSE)  # Its type is its value.
        fields[field_id] = Field(field_type, None if is_bool else _read_value(data, field_type))
    return fields


def _read_varint(data: BinaryIO) -> int:
    number = shift = 0
    while (byte := data.read(1)[0]) >= 0x80:
        number |= (byte & 0x7F) << shift
        shift += 7
    return number | byte << shift


def _read_value(data: BinaryIO, value_type: int) -> Any:
    if value_type in (_I16, _I32, I64):
        zigzag = _read_varint(data)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if value_type == BINARY:
        return data.read(_read_varint(data))
    if value_type == STRUCT:
        return read_struct(data)
    if value_type == LIST:
        size, item_type = divmod(data.read(1)[0], 16)
        if size == _LONG_LIST:
            size = _read_varint(data)
        return Field(item_type, [_read_value(data, item_type) for _ in range(size)])
    return data.read({_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[value_type])


def encode_struct(fields: Struct) -> bytes:
    parts, previous_id = [], 0
    for field_id, (field_type, value) in sorted(fields.items()):
        step = field_id - previous_id
        if 0 < step < 16:
            parts.append(bytes([step << 4 | field_type]))
        else:
            parts.append(bytes([field_type]) + _encode_value(_I16, field_id))
        if value is not None:
            parts.append(_encode_value(field_type, value))
        previous_id = field_id
    return b"".join(parts) + bytes([_STOP])


def _encode_value(value_type: int, value: Any) -> bytes:
    if value_type in (_I16, _I32, I64):
        return varint(value << 1 ^ value >> 63)
    if value_type == BINARY:
        return varint(len(value)) + bytes(value)
    if value_type == LIST:
        item_type, items = value
        header = bytes([min(len(items), _LONG_LIST) << 4 | item_type])
        if len(items) >= _LONG_LIST:
            header += varint(len(items))
        return header + b"".join(_encode_value(item_type, item) for item in items)
    return value if isinstance(value, bytes) else encode_struct(value)
