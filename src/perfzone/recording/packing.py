"""Writes a recording as a pack. `packs.py` reads it, and docs/format.md describes its entries."""

from __future__ import annotations

import fnmatch
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

from perfzone import _marks
from perfzone._base.errors import RecordingError
from perfzone.recording import archive, stack_files
from perfzone.recording.archive import Draft
from perfzone.recording.contents import BLOCK_BYTES, Block, Contents
from perfzone.recording.directory import LIVE_READ_ATTEMPTS, Progress, Source
from perfzone.recording.folders import Folder
from perfzone.recording.packs import VERSION
from perfzone.recording.roster import (
    CONTROL,
    INCOMPLETE,
    MACHINE_SUFFIX,
    MANIFEST,
    ROSTERS,
    SAMPLES_SUFFIX,
    SEGMENT_SUFFIX,
    SUFFIX,
)

# The small files come first, so that a pack which is cut short still says what it should have.
_PATTERNS = (
    MANIFEST,
    ROSTERS,
    INCOMPLETE,
    CONTROL,
    f"*{SEGMENT_SUFFIX}",
    f"*{SUFFIX}",
    f"*{SAMPLES_SUFFIX}",
    f"*{MACHINE_SUFFIX}",
)
_BLOCKS_IN_AN_ENTRY = 32


class _Member(NamedTuple):
    name: str  # in the pack
    folder: Folder
    file: Path


class _Blocks(NamedTuple):
    entry: Draft
    is_damaged: bool


def write_pack(source: Source, output: BinaryIO, progress: Progress) -> list[str]:
    """Returns a warning for each file that could not be read.

    Raises RecordingError for a file of a newer format, and OSError if the pack cannot be written.
    """
    _marks.flush()
    members = list(_members(source))
    names = [member.name for member in members]
    total_bytes = max(sum(source.size_of(member.file) for member in members), 1)
    with ThreadPoolExecutor(thread_name_prefix="perfzone packer") as pool:
        writer = _Writer(
            output, pool, lambda done_bytes: progress(min(done_bytes / total_bytes, 1))
        )
        listing = {"version": VERSION, "files": names, "wall_ns": source.now_ns()}
        writer.add({"kind": "pack", **listing})
        for member in members:
            writer.add_member(member)
        writer.add({"kind": "end", **listing})
    return writer.warnings


def _members(source: Source) -> Iterator[_Member]:
    if source.is_one_file():
        for file in (*source.files(), *source.sample_files(), *source.machine_files()):
            yield _Member(file.name, source.folder_of(file), file)
    for folder in source.recordings():
        yield from _members_of(folder, "")


def _members_of(folder: Folder, prefix: str) -> Iterator[_Member]:
    folder = folder.as_stored()
    files = folder.files()
    for pattern in _PATTERNS:
        for file in files:
            if fnmatch.fnmatchcase(file.name, pattern):
                yield _Member(prefix + file.name, folder, file)
    for inner in (*folder.numbered("pass"), *folder.numbered("attempt")):
        yield from _members_of(inner, f"{prefix}{inner.path.name}/")


class _Writer:
    def __init__(self, output: BinaryIO, pool: Executor, progress: Callable[[int], object]) -> None:
        """`progress` is told how many bytes have been read."""
        self.warnings: list[str] = []
        self._output = output
        self._pool = pool
        self._progress = progress
        self._written_bytes = 0
        self._read_bytes = 0

    def add(self, fields: object, frames: Sequence[bytes] = ()) -> None:
        self._written_bytes = archive.write_entry(self._output, self._written_bytes, fields, frames)

    def add_member(self, member: _Member) -> None:
        is_of_calls = member.file.suffix == SUFFIX
        entries = self._calls(member) if is_of_calls else self._bytes(member)
        for fields, frames in self._unless_unreadable(member, entries):
            self.add({"file": member.name, **fields}, frames)
            self._progress(self._read_bytes)

    def _unless_unreadable(self, member: _Member, entries: Iterator[Draft]) -> Iterator[Draft]:
        """A failure to read ends the file's entries with one that tells the pack's readers why."""
        try:
            yield from entries
        except NotImplementedError as error:
            raise RecordingError(f"cannot read {member.file}: {error}") from None
        except (OSError, ValueError) as error:
            why = str(getattr(error, "strerror", error))
            self.warnings.append(f"cannot read {member.file}: {why}; the pack lacks it")
            yield {"kind": "unreadable", "why": why}, []

    def _bytes(self, member: _Member) -> Iterator[Draft]:
        with member.folder.open(member.file) as file:
            is_live = file.has_writer()
            if member.file.suffix == SAMPLES_SUFFIX:
                pieces = stack_files.copy_samples(member.folder, member.file)
            else:
                pieces = file.pieces(0, file.size())
            offset = 0
            # The empty piece gives an entry even to an empty file.
            for piece in itertools.chain(pieces, [b""]):
                fields = {"kind": "bytes", "offset": offset, "size": len(piece), "live": is_live}
                offset += len(piece)
                self._read_bytes += len(piece)
                yield fields, [archive.compress(piece)]

    def _calls(self, member: _Member) -> Iterator[Draft]:
        # A live file at its size limit may reuse its oldest blocks before they have been read.
        for _ in range(LIVE_READ_ATTEMPTS):
            contents = member.folder.contents(member.file)
            first = self._blocks(contents.blocks[:_BLOCKS_IN_AN_ENTRY])
            if not (contents.is_live and (contents.is_damaged or first.is_damaged)):
                break
        start = _start_of(contents)
        yield start
        yield first.entry
        for at in range(_BLOCKS_IN_AN_ENTRY, len(contents.blocks), _BLOCKS_IN_AN_ENTRY):
            yield self._blocks(contents.blocks[at : at + _BLOCKS_IN_AN_ENTRY]).entry
        # No block can be read without the start, so it is repeated if there is much to lose.
        if len(contents.blocks) > _BLOCKS_IN_AN_ENTRY:
            yield start

    def _blocks(self, blocks: Sequence[Block]) -> _Blocks:
        compressed = list(self._pool.map(_compress, blocks))
        self._read_bytes += len(blocks) * BLOCK_BYTES
        listed = [
            (*block.numbers, is_intact)
            for block, (_, is_intact) in zip(blocks, compressed, strict=True)
        ]
        entry: Draft = {"kind": "blocks", "blocks": listed}, [frame for frame, _ in compressed]
        return _Blocks(entry, is_damaged=not all(is_intact for _, is_intact in compressed))


def _compress(block: Block) -> tuple[bytes, bool]:
    records, is_intact = block.read()
    return archive.compress_words(records), is_intact


def _start_of(contents: Contents) -> Draft:
    fields = {
        "kind": "calls",
        "header": contents.header.hex(),
        "closed": contents.is_closed,
        "live": contents.is_live,
        "damaged": contents.is_damaged,
        "blocks": len(contents.blocks),
    }
    return fields, [archive.compress(contents.definitions), archive.compress(contents.snapshot)]
