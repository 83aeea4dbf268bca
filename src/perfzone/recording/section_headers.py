"""Finds the sections of a file of stack samples, and makes new ones. This needs no NumPy."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from perfzone import _replay
from perfzone.recording.folders import File
from perfzone.recording.stack_files import CHECKSUM_BYTES, HEADER_BYTES, is_intact, with_checksum

# These are those of native/format/samples.h.
_SECTION_MAGIC = b"PZsc"
_SECTION = struct.Struct("<4sI3q8IQ8x")
_ITEM_BYTES = 24, 8, 24, 8, 24, 48  # of each array in a Body


class Body(NamedTuple):
    """A section's arrays."""

    strings: bytes | memoryview = b""
    text: bytes | memoryview = b""
    stacks: bytes | memoryview = b""
    threads: bytes | memoryview = b""
    spans: bytes | memoryview = b""
    samples: bytes | memoryview = b""


@dataclass
class Section:
    offset: int  # of its body
    generation: int
    from_ns: int
    to_ns: int
    complete_ns: int
    first_string: int
    first_stack: int
    counts: tuple[int, ...]  # of each array in its body
    body_checksum: int
    follows_damage: bool
    is_whole: bool = True  # None of its samples has been left out.
    spans: Sequence[tuple[int, int, int]] = ()

    @property
    def header_offset(self) -> int:
        return self.offset - _SECTION.size

    @property
    def sizes(self) -> list[int]:
        return [count * size for count, size in zip(self.counts, _ITEM_BYTES, strict=True)]

    def read(self, file: File) -> Body | None:
        """Returns None if the body is damaged."""
        ends = list(itertools.accumulate(self.sizes))
        body = memoryview(file.read(self.offset, ends[-1]))
        if len(body) != ends[-1] or _replay.checksum(body) != self.body_checksum:
            return None
        return Body(*(body[start:end] for start, end in itertools.pairwise([0, *ends])))


class Sections:
    """Goes through the sections whose headers are intact, from the one at `offset` on."""

    def __init__(self, file: File, offset: int = HEADER_BYTES) -> None:
        self._file = file
        self._offset = offset
        self.is_cut = False  # whether anything is left after the last, once that has been reached

    def __iter__(self) -> Iterator[Section]:
        file, offset = self._file, self._offset
        size = file.size()
        follows_damage = False
        while offset < size:
            data = file.read(offset, _SECTION.size)
            if len(data) < _SECTION.size:
                break
            if not (data.startswith(_SECTION_MAGIC) and is_intact(data)):
                follows_damage = True
                offset = file.find(_SECTION_MAGIC, offset + 1, size)
                continue
            _, generation, from_ns, to_ns, complete_ns, *numbers, checksum = _SECTION.unpack(data)
            first_string, first_stack, *counts = numbers
            section = Section(
                *(offset + _SECTION.size, generation, from_ns, to_ns, complete_ns),
                *(first_string, first_stack, tuple(counts), checksum, follows_damage),
            )
            end = section.offset + sum(section.sizes)
            if end > size:
                break
            yield section
            offset, follows_damage = end, False
        self.is_cut = follows_damage or offset < size


def list_sections(file: File) -> tuple[list[Section], bool]:
    """All of them, and whether anything is left after the last."""
    sections = Sections(file)
    return list(sections), sections.is_cut


def make_section(generation: int, times: tuple[int, int, int], body: Body) -> bytes:
    """A section that is a generation by itself, and so numbers its strings and stacks from 1."""
    body = body._replace(text=bytes(body.text) + bytes(-len(body.text) % 8))
    counts = [len(array) // size for array, size in zip(body, _ITEM_BYTES, strict=True)]
    data = b"".join(body)
    fields = _SECTION_MAGIC, generation, *times, 1, 1, *counts, _replay.checksum(data)
    return with_checksum(_SECTION.pack(*fields)[:-CHECKSUM_BYTES]) + data
