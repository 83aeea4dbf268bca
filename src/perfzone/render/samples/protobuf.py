"""Encodes the few kinds of Protocol Buffers field that pprof's and Perfetto's formats need.

A message is its fields, end to end, so each function returns one whole field.
"""

from collections.abc import Iterable

_VARINT = 0
_LENGTH_DELIMITED = 2


def integer(field: int, value: int) -> bytes:
    return varint(field << 3 | _VARINT) + varint(value)


def integers(field: int, values: Iterable[int]) -> bytes:
    """A repeated field in the packed encoding."""
    return message(field, b"".join(map(varint, values)))


def text(field: int, value: str) -> bytes:
    return message(field, value.encode("utf-8", "backslashreplace"))


def message(field: int, *fields: bytes) -> bytes:
    contents = b"".join(fields)
    return varint(field << 3 | _LENGTH_DELIMITED) + varint(len(contents)) + contents


def varint(value: int) -> bytes:
    """Seven bits in each byte, lowest first. A negative number is in two's complement."""
    value %= 2**64
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
