"""A process's calls apart from the file that it wrote them to, for keeping them somewhere else.

`_replay` reads a `Contents` just as it reads a file. native/python/replay/contents.c takes the
fields of these tuples by their order.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from perfzone import _replay

BLOCK_BYTES = 1 << 16

_SNAPSHOT_COPIES = struct.Struct("<8xQ")  # This offset is that of native/format/format.h.


def copies_covered(snapshot: bytes) -> int:
    """The last ordinal that a snapshot stands for."""
    return _SNAPSHOT_COPIES.unpack_from(snapshot)[0] if snapshot else 0


class Block(NamedTuple):
    """A block of events. docs/format.md describes its numbers."""

    serial: int
    ordinal: int  # 0 if its thread never filled it, or has not yet
    begin_ns: int  # the time of its first chunk, or 0 if that is not known
    home: int
    is_shared: bool  # It may hold frames.
    read: Callable[[], tuple[bytes, bool]]  # the records that are whole, and whether that is all

    @property
    def numbers(self) -> tuple[int, int, int, int, bool]:
        """The fields before `read`."""
        return self[:5]


class Contents(NamedTuple):
    header: bytes  # the file's
    is_closed: bool
    is_live: bool
    is_damaged: bool
    definitions: bytes  # records
    snapshot: bytes  # records, or nothing
    blocks: tuple[Block, ...]  # those that the snapshot does not cover, in order of serial

    @staticmethod
    def of_file(path: Path) -> Contents:
        """The file stays open for as long as one of the blocks is kept.

        A live file is taken as it stands, but at its size limit a block can be reused before it is
        read, and then reads as not whole. Raises what `_replay` does.
        """
        file = _replay.OpenFile(bytes(path))
        header, is_closed, is_live, is_damaged, definitions, snapshot, listed = file.parts()
        blocks = tuple(
            Block(*numbers, read=functools.partial(file.read, index))
            for index, numbers in enumerate(listed)
        )
        return Contents(header, is_closed, is_live, is_damaged, definitions, snapshot, blocks)

    def with_blocks(self, blocks: Iterable[Block]) -> Contents:
        """The same with other blocks, which may be given in any order."""
        return self._replace(blocks=tuple(sorted(blocks, key=lambda block: block.serial)))
