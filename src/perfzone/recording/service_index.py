"""The *index* of a service's directory, which says what has been folded, and into which segments.

It is replaced by renaming, and so is its copy. No file is removed until neither of them needs it,
so either one describes the directory truly. docs/format.md describes the bytes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from perfzone.recording import archive
from perfzone.recording.folders import Folder, MemoryFile
from perfzone.recording.pieces import Piece
from perfzone.recording.service_names import INDEX_NAMES

VERSION = 1


class Loss(NamedTuple):
    """A warning that must outlive whatever gave rise to it."""

    text: str
    at_ns: int  # by the wall clock
    is_remark: bool = False  # Only detail is lost, and no count.


class Checkpoint(NamedTuple):
    """How far one file has been folded, if more of it is to come."""

    cursor: Any = None  # that of its last folded piece
    snapshot: bytes = b""
    kept_cursor: Sequence[Any] = ()
    # Whether the snapshot's totals are those of all that the history has of the process.
    has_totals: bool = True


class Index(NamedTuple):
    folded: int = 0  # the number of the last recent segment that is in the history
    last_number: int = 0  # the highest that a segment of the other two kinds has had
    segments: Mapping[str, Sequence[Sequence[Any]]] = {}  # by kind, rows that begin with a name
    checkpoints: Mapping[str, Checkpoint] = {}
    carried: Sequence[Piece] = ()  # samples from folded segments, whose calls are still to fold
    spent: Sequence[str] = ()  # files that are wholly folded, but that had not been removed
    losses: Sequence[Loss] = ()

    def names(self, kind: str) -> list[str]:
        return [row[0] for row in self.segments.get(kind, ())]

    def encode(self) -> bytes:
        fields = {
            "version": VERSION,
            "folded": self.folded,
            "last_number": self.last_number,
            "segments": self.segments,
            "checkpoints": {
                name: [each.cursor, each.kept_cursor, each.has_totals]
                for name, each in self.checkpoints.items()
            },
            "carried": len(self.carried),
            "spent": self.spent,
            "losses": self.losses,
        }
        snapshots = [archive.compress_words(each.snapshot) for each in self.checkpoints.values()]
        return archive.encode([(fields, snapshots), *(each.as_draft() for each in self.carried)])


def decode_index(data: bytes) -> Index | None:
    """None if it is damaged. Raises NotImplementedError for a newer format."""
    entries, is_whole = archive.read_entries(MemoryFile(data))
    if not (is_whole and entries and "version" in entries[0].fields):
        return None
    (fields, frames), *carried = entries
    if fields["version"] > VERSION:
        raise NotImplementedError(
            f"its index has version {fields['version']}, and this perfzone reads up to version "
            f"{VERSION}; upgrade perfzone"
        )
    checkpoints = {}
    for (name, (cursor, *rest)), frame in zip(fields["checkpoints"].items(), frames, strict=True):
        snapshot = frame.words()
        if snapshot is None:
            return None
        checkpoints[name] = Checkpoint(cursor, snapshot, *rest)
    if len(carried) != fields["carried"]:
        return None
    return Index(
        folded=fields["folded"],
        last_number=fields["last_number"],
        segments=fields["segments"],
        checkpoints=checkpoints,
        carried=[Piece.of_entry(0, entry) for entry in carried],
        spent=fields["spent"],
        losses=[Loss(*each) for each in fields["losses"]],
    )


def read_index(folder: Folder) -> Index | None:
    """The index or else its copy, or None if neither is whole. Raises what `decode_index` does."""
    for name in INDEX_NAMES:
        try:
            data = folder.read(folder.path / name)
        except (FileNotFoundError, ValueError):
            continue
        if index := decode_index(data):
            return index
    return None


def index_version(folder: Folder) -> object:
    """A value that differs once the index has been replaced."""
    try:
        return folder.version(folder.path / INDEX_NAMES[0])
    except FileNotFoundError:
        return None
