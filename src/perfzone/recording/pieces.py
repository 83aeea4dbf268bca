"""A *piece* is what is taken at one time from a process's file, as one entry of an archive.

Its *cursor* says how far the file has then been taken. For calls that is the last ordinal. Every
piece has the file's header and definitions, so a piece that is lost costs only its own blocks.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from perfzone.recording import archive, sample_pieces
from perfzone.recording.archive import Draft, Entry, Frame
from perfzone.recording.contents import Block, Contents, copies_covered
from perfzone.recording.folders import File

HEADER_BYTES = 128
_NUMBERS = struct.Struct("<QQQI??")  # a Block's, and whether it was intact

# These are offsets in native/format/format.h.
_PROGRESS = struct.Struct("<12xI16xq24xQ")
_BUFFERED = 1


class Progress(NamedTuple):
    """What a file's header says of its writing."""

    is_buffered: bool
    start_wall_ns: int
    copies: int  # the last ordinal

    @staticmethod
    def of_header(header: bytes) -> Progress:
        flags, start_wall_ns, copies = _PROGRESS.unpack_from(header.ljust(HEADER_BYTES, b"\0"))
        return Progress(bool(flags & _BUFFERED), start_wall_ns, copies)


class Piece(NamedTuple):
    segment: int  # the number of the recent segment that has it, or 0 if the index does
    fields: dict[str, Any]
    frames: Sequence[Frame]  # There are none if it only says that the file is gone.

    @staticmethod
    def of_entry(segment: int, entry: Entry) -> Piece:
        return Piece(segment, entry.fields, entry.frames)

    def as_draft(self) -> Draft:
        return self.fields, [frame.compressed() for frame in self.frames]

    @property
    def file(self) -> str:
        return str(self.fields["file"])

    @property
    def cursor(self) -> Any:
        return self.fields["cursor"]

    @property
    def size(self) -> int:
        """In bytes that are not compressed."""
        return int(self.fields.get("size", 0))

    @property
    def is_last(self) -> bool:
        return bool(self.fields.get("last"))

    @property
    def is_live(self) -> bool:
        """It is a reader's copy of all that a running process had written since the last piece."""
        return bool(self.fields.get("live"))

    @property
    def is_gap(self) -> bool:
        """In place of blocks that the process has reused, it has the process's own snapshot."""
        return bool(self.fields.get("gap"))

    def outline(self) -> Contents | None:
        """All but the snapshot and the blocks. None if that is damaged, or the piece has none."""
        data = self.frames[0].data() if self.frames else None
        if data is None:
            return None
        return Contents(
            header=data[:HEADER_BYTES],
            is_closed=bool(self.fields.get("closed")),
            is_live=self.is_live,
            is_damaged=bool(self.fields.get("damaged")),
            definitions=data[HEADER_BYTES:],
            snapshot=b"",
            blocks=(),
        )

    def snapshot(self) -> bytes | None:
        """That of a gap, or None if it is damaged."""
        return self.frames[1].words()

    def blocks(self) -> list[Block] | None:
        """None if their list is damaged."""
        if not self.frames:
            return []
        table = self.frames[1].data()
        if table is None:
            return None
        rows = zip(_NUMBERS.iter_unpack(table), self.frames[2:], strict=True)
        return [
            Block._make((*numbers, functools.partial(_read_block, frame, was_intact)))
            for (*numbers, was_intact), frame in rows
        ]

    def samples(self) -> sample_pieces.StoredPiece:
        from_ns, to_ns = self.fields["span"]
        return sample_pieces.StoredPiece.of_frame(from_ns, to_ns, self.size, self.frames[1])


def _read_block(frame: Frame, was_intact: bool) -> tuple[bytes, bool]:
    records = frame.words()
    return (b"", False) if records is None else (records, was_intact)


class CopiedBlock(NamedTuple):
    block: Block
    size: int
    frame: bytes
    is_intact: bool


def copy_blocks(blocks: Sequence[Block]) -> Iterator[CopiedBlock]:
    for block in blocks:
        records, is_intact = block.read()
        yield CopiedBlock(block, len(records), archive.compress_words(records), is_intact)


def untaken(name: str, contents: Contents, cursor: int) -> tuple[list[Draft], int, list[Block]]:
    """What a file has after a cursor: a gap if there is one, the cursor after that, and blocks.

    The blocks that were filled come first, in order of ordinal.
    """
    gaps = []
    if (covered := copies_covered(contents.snapshot)) > cursor:
        cursor = covered
        fields = {"file": name, "cursor": cursor, "gap": True}
        gaps.append((fields, [_outline_of(contents), archive.compress_words(contents.snapshot)]))
    filled = [block for block in contents.blocks if block.ordinal > cursor]
    unfilled = [block for block in contents.blocks if not block.ordinal]
    return gaps, cursor, [*sorted(filled, key=lambda block: block.ordinal), *unfilled]


def draft_of_calls(
    name: str, contents: Contents, after: int, copied: Sequence[CopiedBlock], *, is_all: bool
) -> Draft:
    """`after` is the cursor before it. `is_all` says that the file has nothing more for now."""
    fields = {
        "file": name,
        "after": after,
        "cursor": max([after, *(each.block.ordinal for each in copied)]),
        "size": sum(each.size for each in copied),
        "live": is_all and contents.is_live,
        "last": is_all and not contents.is_live,
        "closed": is_all and contents.is_closed,
        "damaged": is_all and contents.is_damaged,
    }
    table = b"".join(_NUMBERS.pack(*each.block.numbers, each.is_intact) for each in copied)
    frames = [_outline_of(contents), archive.compress(table), *(each.frame for each in copied)]
    return _without_false(fields), frames


def take_samples(file: File, path: Path, cursor: Sequence[Any] | None) -> sample_pieces.Taken:
    """A sampler lets go of a file that it has replaced, but that is not the end of the samples."""
    taken = sample_pieces.take_piece(file, path, sample_pieces.Cursor(*cursor or ()))
    return taken._replace(is_last=taken.is_last and not file.is_replaced())


def draft_of_samples(name: str, taken: sample_pieces.Taken, *, is_live: bool = False) -> Draft:
    fields = {
        "file": name,
        "cursor": list(taken.cursor),
        "span": [taken.from_ns, taken.to_ns],
        "size": len(taken.piece),
        "live": is_live,
        "last": taken.is_last,
    }
    frames = [archive.compress(taken.header), sample_pieces.compress_piece(taken.piece)]
    return _without_false(fields), frames


def _outline_of(contents: Contents) -> bytes:
    return archive.compress(contents.header + contents.definitions)


def _without_false(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not False}


def join_samples(pieces: Sequence[Piece]) -> sample_pieces.JoinedSamples:
    """Raises ValueError if no piece has a whole header."""
    stored = [piece for piece in pieces if piece.frames]
    for piece in reversed(stored):
        if header := piece.frames[0].data():
            parts = [each.samples() for each in stored]
            return sample_pieces.JoinedSamples(header, pieces[-1].is_live, parts)
    raise ValueError("its header is in a damaged or missing segment")
