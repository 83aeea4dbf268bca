"""Reads a *pack*, which is a whole recording in one compressed file. `packing.py` writes it."""

from __future__ import annotations

import bisect
import errno
import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from perfzone._base.text import list_some
from perfzone.recording import archive
from perfzone.recording.archive import Entry, Frame
from perfzone.recording.contents import BLOCK_BYTES, Block, Contents
from perfzone.recording.folders import DiskFile, File, Folder
from perfzone.recording.roster import SAMPLES_SUFFIX

VERSION = 1
_MAX_NAMED = 3


class _Piece(NamedTuple):
    """A part of a file that is not one of calls."""

    offset: int
    size: int
    frame: Frame


@dataclass
class _Member:
    """What is left in the pack of one of the recording's files."""

    starts: list[Entry] = field(default_factory=list)  # A large file of calls has two, alike.
    blocks: list[Block] = field(default_factory=list)
    pieces: list[_Piece] = field(default_factory=list)
    is_live: bool = False
    refusal: str | None = None  # why it could not be packed

    def add(self, entry: Entry) -> None:
        fields = entry.fields
        if fields["kind"] == "calls":
            self.starts.append(entry)
        elif fields["kind"] == "blocks":
            for (*numbers, is_intact), frame in zip(fields["blocks"], entry.frames, strict=True):
                read = functools.partial(_read_block, frame, is_intact)
                self.blocks.append(Block._make((*numbers, read)))
        elif fields["kind"] == "bytes":
            self.is_live = fields["live"]
            self.pieces.append(_Piece(fields["offset"], fields["size"], entry.frames[0]))
        elif fields["kind"] == "unreadable":
            self.refusal = fields["why"]

    @functools.cached_property
    def contents(self) -> Contents:
        if not self.starts:
            raise ValueError(self.refusal or "its start is in a damaged part of the pack")
        fields = self.starts[0].fields
        definitions = _first_whole([start.frames[0] for start in self.starts])
        snapshot = _first_whole([start.frames[1] for start in self.starts])
        is_whole = None not in (definitions, snapshot) and len(self.blocks) == fields["blocks"]
        return Contents(
            header=bytes.fromhex(fields["header"]),
            is_closed=fields["closed"],
            is_live=fields["live"],
            is_damaged=fields["damaged"] or not is_whole,
            definitions=definitions or b"",
            snapshot=snapshot or b"",
            blocks=tuple(self.blocks),
        )


def _read_block(frame: Frame, was_intact: bool) -> tuple[bytes, bool]:
    records = frame.words()
    return (b"", False) if records is None else (records, was_intact)


def _first_whole(frames: Sequence[Frame]) -> bytes | None:
    return next((data for data in map(Frame.data, frames) if data is not None), None)


class _PackedFile(File):
    """What is lost reads as zeros, which fail the checksums of whatever is in the file."""

    def __init__(self, member: _Member) -> None:
        self._member = member
        self._offsets = [piece.offset for piece in member.pieces]
        self._data_of = functools.lru_cache(maxsize=2)(_data_of)

    def size(self) -> int:
        pieces = self._member.pieces
        return pieces[-1].offset + pieces[-1].size if pieces else 0

    def read(self, offset: int, size: int) -> bytes:
        end = min(offset + size, self.size())
        result = bytearray(max(end - offset, 0))
        first = max(bisect.bisect(self._offsets, offset) - 1, 0)
        for piece in self._member.pieces[first : bisect.bisect_left(self._offsets, end)]:
            start = max(offset, piece.offset)
            part = self._data_of(piece)[start - piece.offset : end - piece.offset]
            result[start - offset : start - offset + len(part)] = part
        return bytes(result)

    def has_writer(self) -> bool:
        """As it was when it was packed."""
        return self._member.is_live


def _data_of(piece: _Piece) -> bytes:
    return piece.frame.data() or b""


def _is_spoiled(file: Path, member: _Member) -> bool:
    """Calls and samples are large, so their own readers are left to find damage in them."""
    if file.suffix == SAMPLES_SUFFIX:
        return False
    return any(piece.frame.data() is None for piece in member.pieces)


def open_pack(path: Path) -> Folder:
    """`path` is that of a pack, or of a later attempt in one. Raises what `Pack.of_file` does."""
    if path.is_file():
        return Pack.of_file(path)
    inner = Pack.of_file(path.parent).subfolder(path.name)
    if not inner:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return inner


class Pack(Folder):
    """A pack, or one of the recordings inside the one that it holds."""

    def __init__(
        self,
        path: Path,
        members: dict[Path, _Member],
        problems: Sequence[str],
        packed_ns: int | None,
    ) -> None:
        super().__init__(path)
        self._members = members
        self._problems = problems
        self._packed_ns = packed_ns

    @staticmethod
    def of_file(path: Path) -> Pack:
        """Raises OSError, ValueError, or NotImplementedError for a newer format."""
        file = DiskFile(path)
        entries, is_whole = archive.read_entries(file)
        lists = [entry.fields for entry in entries if entry.fields.get("kind") in ("pack", "end")]
        for version in {fields["version"] for fields in lists}:
            if version > VERSION:
                raise NotImplementedError(
                    f"it is a pack of version {version}, and this perfzone reads up to version "
                    f"{VERSION}; upgrade perfzone"
                )
        members: dict[Path, _Member] = {}
        for entry in entries:
            if name := entry.fields.get("file"):
                members.setdefault(path / name, _Member()).add(entry)
        if not members:
            raise ValueError("it is not a pack, or nothing in it is whole; copy it again")

        problems = []
        if not lists or lists[-1]["kind"] != "end":
            problems.append("is cut short")
        elif not is_whole or any(_is_spoiled(*pair) for pair in members.items()):
            problems.append("is damaged")
        listed = lists[-1]["files"] if lists else []
        if lost := [name for name in listed if path / name not in members]:
            problems.append(f"has nothing of {list_some(lost, _MAX_NAMED)}")
        return Pack(path, members, problems, lists[-1].get("wall_ns") if lists else None)

    def _member(self, file: Path) -> _Member:
        if file not in self._members:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), file)
        return self._members[file]

    @functools.cached_property
    def _files(self) -> list[Path]:
        return sorted(file for file in self._members if file.parent == self.path)

    def files(self) -> list[Path]:
        return self._files

    def open(self, file: Path) -> File:
        member = self._member(file)
        if member.refusal:
            raise ValueError(member.refusal)
        return _PackedFile(member)

    def calls(self, file: Path) -> Contents:
        return self._member(file).contents

    def size(self, file: Path) -> int:
        member = self._member(file)
        return len(member.blocks) * BLOCK_BYTES + _PackedFile(member).size()

    def version(self, file: Path) -> object:
        return None

    def subfolder(self, name: str) -> Folder | None:
        path = self.path / name
        members = {file: each for file, each in self._members.items() if path in file.parents}
        return Pack(path, members, self._problems, self._packed_ns) if members else None

    def packed_ns(self) -> int | None:
        return self._packed_ns

    def warnings(self) -> Sequence[str]:
        if not self._problems:
            return ()
        problems = " and ".join(self._problems)
        return (f"{self.path} {problems}; only what is whole is read, so copy the pack again",)
