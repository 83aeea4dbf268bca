"""An *archive* is a series of entries, each with some JSON and some compressed *frames*.

Every entry can be found and checked alone, so damage costs only what it touches. docs/format.md
describes the bytes.
"""

from __future__ import annotations

import io
import json
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from perfzone import _replay
from perfzone.recording.folders import File
from perfzone.recording.roster import ARCHIVE_MAGIC

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER = struct.Struct("<4sII")  # the magic, the size of the JSON, and its checksum
_MAX_JSON_BYTES = 1 << 28
_OPTIONS: Mapping[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


def compress(data: bytes) -> bytes:
    """Makes a frame."""
    return zstd.compress(data, options=_OPTIONS)


def compress_words(words: bytes) -> bytes:
    """Makes a frame of 64-bit records, which is smaller than `compress` would."""
    return compress(_replay.shuffle(words))


class Frame(NamedTuple):
    """Where a frame is. Its methods give None if it is damaged."""

    file: File
    offset: int
    size: int

    def compressed(self) -> bytes:
        """The frame itself, unchecked, as it can be added to another archive."""
        return self.file.read(self.offset, self.size)

    def data(self) -> bytes | None:
        try:
            return zstd.decompress(self.compressed())
        except zstd.ZstdError:
            return None

    def words(self) -> bytes | None:
        """What `compress_words` was given."""
        shuffled = self.data()
        return None if shuffled is None else _replay.unshuffle(shuffled)


class Entry(NamedTuple):
    fields: dict[str, Any]
    frames: list[Frame]  # In an archive that was cut short, the last may be partly missing.


# The fields and the frames of an entry that is to be written.
Draft = tuple[dict[str, Any], list[bytes]]


def write_entry(output: BinaryIO, offset: int, fields: object, frames: Sequence[bytes] = ()) -> int:
    """`offset` is how many bytes the archive has so far. Returns how many it then has."""
    text = json.dumps([fields, [len(frame) for frame in frames]], separators=(",", ":")).encode()
    pieces = [_HEADER.pack(ARCHIVE_MAGIC, len(text), _checksum(text, offset)), text, *frames]
    output.writelines(pieces)
    return offset + sum(map(len, pieces))


def _checksum(text: bytes, offset: int) -> int:
    """With the offset in it, an entry of an archive that is stored inside this one never passes."""
    return zlib.crc32(text, offset % 2**32)


def encode(drafts: Iterable[Draft], offset: int = 0) -> bytes:
    """Entries for an archive that has so many bytes so far."""
    output = io.BytesIO()
    for fields, frames in drafts:
        offset = write_entry(output, offset, fields, frames)
    return output.getvalue()


def read_entries(file: File) -> tuple[list[Entry], bool]:
    """The entries that are intact, and whether nothing else is in the file. No frame is read."""
    size = file.size()
    entries = []
    is_whole = True
    expected = 0
    for start, entry, end in scan(file, 0, size):
        entries.append(entry)
        is_whole = is_whole and start == expected
        expected = end
    return entries, is_whole and expected == size


def scan(file: File, offset: int, size: int) -> Iterator[tuple[int, Entry, int]]:
    """The intact entries that begin from `offset` up to `size`, each with its start and its end."""
    while offset < size:
        if found := _entry_at(file, offset):
            entry, end = found
            yield offset, entry, end
            offset = end
        else:
            offset = file.find(ARCHIVE_MAGIC, offset + 1, size)


def _entry_at(file: File, offset: int) -> tuple[Entry, int] | None:
    """The entry and its end, or None if no intact one begins there."""
    magic, size, checksum = _HEADER.unpack(file.read(offset, _HEADER.size).ljust(_HEADER.size))
    if magic != ARCHIVE_MAGIC or size > _MAX_JSON_BYTES:
        return None
    text = file.read(offset + _HEADER.size, size)
    if not text or checksum != _checksum(text, offset):
        return None
    fields, sizes = json.loads(text)
    frames = []
    offset += _HEADER.size + size
    for frame_size in sizes:
        frames.append(Frame(file, offset, frame_size))
        offset += frame_size
    return Entry(fields, frames), offset
