"""Reads the *recent* segments of a service's directory, which are one log of pieces.

Pieces are only ever added to the newest segment, and a file is removed only once its last piece is
there. So an entry that is cut short at the very end of the log is no loss, but a write in progress.
"""

from __future__ import annotations

import contextlib
import copy
import itertools
import resource
import weakref
from dataclasses import dataclass, field, replace
from typing import Any

from perfzone.recording import archive
from perfzone.recording.folders import File, Folder, HeldFile
from perfzone.recording.pieces import Piece, Progress
from perfzone.recording.roster import SUFFIX
from perfzone.recording.service_index import Checkpoint, Index, Loss, index_version, read_index
from perfzone.recording.service_names import HISTORY, KEPT, RECENT, segment_name, segment_numbers

_MOST_MISSING = 100
_SPARE_DESCRIPTORS = 256
_NO_INDEX = (
    "the recording's index and its copy were both missing or damaged, so calls that were then "
    "passing into the history may be missing, or counted twice if the compactor had been killed"
)

_held: weakref.WeakSet[File] = weakref.WeakSet()


@dataclass
class Segment:
    file: File
    end: int = 0  # of its last whole entry
    is_damaged: bool = False
    files: int = 0  # how many have their last piece in it
    size: int = 0  # of its pieces, in bytes that are not compressed
    first_ns: int = 0  # By the wall clock, these are when its pieces were taken.
    last_ns: int = 0
    gaps: dict[str, int] = field(default_factory=dict)  # the cursor of each file's last


class Recent:
    """The index, and the pieces that are not yet folded. Its methods raise OSError."""

    def __init__(self, folder: Folder) -> None:
        """Also raises NotImplementedError, for a newer format."""
        self._folder = folder
        self.index_version = index_version(folder)
        index = read_index(folder)
        self.index = index or Index()
        self.is_index_lost = False
        self.segments: dict[int, Segment] = {}
        self.pieces: dict[str, list[Piece]] = {}  # by the name of their file
        self.losses: list[tuple[int, Loss]] = []  # each with the number of its segment
        self._add_carried()
        self.catch_up()
        if not index:
            self._make_up_for_index()

    @staticmethod
    def read(folder: Folder) -> Recent:
        """Segments that are missing only because they have just been folded make it try again."""
        while True:
            recent = Recent(folder)
            if recent.is_whole() or not recent.is_outdated():
                return recent

    def copy(self) -> Recent:
        """One that can go on through the log by itself."""
        other = copy.copy(self)
        other.segments = {
            number: replace(each, gaps=dict(each.gaps)) for number, each in self.segments.items()
        }
        other.pieces = {name: list(pieces) for name, pieces in self.pieces.items()}
        other.losses = list(self.losses)
        return other

    def is_whole(self) -> bool:
        return not (self.is_index_lost or self.missing())

    def is_outdated(self) -> bool:
        return index_version(self._folder) != self.index_version

    @property
    def newest(self) -> int:
        """The number of the newest segment, which may be folded if the later ones are lost."""
        return max(self.segments, default=self.index.folded)

    def missing(self) -> list[int]:
        """The numbers of the segments that should be there, and are not."""
        folded = self.index.folded
        # A segment is folded only once a later one has been begun.
        last = max(self.newest, folded + 1) if folded else self.newest
        absent = (number for number in range(folded + 1, last + 1) if number not in self.segments)
        return list(itertools.islice(absent, _MOST_MISSING))

    def describe_damage(self, number: int) -> str | None:
        """A warning, if that segment is not whole."""
        name = segment_name(RECENT, number)
        if number not in self.segments:
            return f"{name} is missing, so the recording lacks the calls that were in it"
        if self.segments[number].is_damaged:
            return f"{name} is damaged or cut short, so the recording lacks some calls"
        return None

    def cursor(self, name: str) -> Any:
        """How far a file has been taken, or None if not at all."""
        folded = self.index.checkpoints.get(name, Checkpoint()).cursor
        taken = self.pieces[name][-1].cursor if name in self.pieces else None
        return max((each for each in (folded, taken) if each is not None), default=None)

    def is_finished(self, name: str) -> bool:
        """Whether all of a file has been taken, so that it is to be ignored if it still exists."""
        return self.pieces[name][-1].is_last if name in self.pieces else name in self.index.spent

    def unfinished(self) -> set[str]:
        names = {*self.pieces, *self.index.checkpoints}
        return {name for name in names if not self.is_finished(name)}

    def has_gaps(self) -> bool:
        """Whether any is still to be bridged."""
        return any(
            cursor > (self.index.checkpoints.get(name, Checkpoint()).cursor or 0)
            for segment in self.segments.values()
            for name, cursor in segment.gaps.items()
        )

    def catch_up(self) -> None:
        """Reads what has been added to the log."""
        known = self.newest
        listed = segment_numbers(self._folder.files(), RECENT)
        # A listing can miss a segment that was made meanwhile, and yet have the next.
        for number in sorted({*listed, *(number - 1 for number in listed)}):
            if number > known:
                with contextlib.suppress(FileNotFoundError, ValueError):
                    self.add_segment(number, self.open(segment_name(RECENT, number)))
        self.read_newest()

    def open(self, name: str) -> File:
        """Many hosts' directories can have more segments than the usual limit on open files."""
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if allowed < min(len(_held) + _SPARE_DESCRIPTORS, most):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * allowed, most), most))
        file = HeldFile(self._folder.open(self._folder.path / name))
        _held.add(file)
        return file

    def add_segment(self, number: int, file: File) -> None:
        """The one before it can grow no more."""
        self.read_newest()
        if before := self.segments.get(self.newest):
            before.is_damaged |= not before.end or before.end != before.file.size()
        self.segments[number] = Segment(file)

    def read_newest(self) -> None:
        number = self.newest
        segment = self.segments.get(number)
        if not segment:
            return
        size = segment.file.size()
        for start, entry, end in archive.scan(segment.file, segment.end, size):
            if end > size:
                break
            segment.is_damaged |= start != segment.end
            segment.end = end
            at_ns = entry.fields.get("at", segment.last_ns)
            segment.first_ns = segment.first_ns or at_ns
            segment.last_ns = max(segment.last_ns, at_ns)
            if "loss" in entry.fields:
                self.losses.append((number, Loss(entry.fields["loss"], at_ns)))
            elif "file" in entry.fields:
                piece = Piece.of_entry(number, entry)
                self.pieces.setdefault(piece.file, []).append(piece)
                segment.files += piece.is_last
                segment.size += piece.size
                if piece.is_gap:
                    segment.gaps[piece.file] = piece.cursor

    def follow_index(self) -> None:
        """Forgets what has been folded since the index was read."""
        version = index_version(self._folder)
        index = read_index(self._folder)
        self.index_version = version
        if not index or index.folded < self.index.folded:
            return
        self.index = index
        self.is_index_lost = False
        pieces = [piece for of_file in self.pieces.values() for piece in of_file]
        self.pieces = {}
        self._add_carried()
        for piece in pieces:
            if piece.segment > index.folded:
                self.pieces.setdefault(piece.file, []).append(piece)
        self.segments = {key: each for key, each in self.segments.items() if key > index.folded}
        self.losses = [pair for pair in self.losses if pair[0] > index.folded]

    def _add_carried(self) -> None:
        for piece in self.index.carried:
            self.pieces.setdefault(piece.file, []).append(piece)

    def _make_up_for_index(self) -> None:
        """There is none before the first fold. After that, the segments are taken as they lie."""
        files = self._folder.files()
        numbers = {kind: segment_numbers(files, kind) for kind in (HISTORY, KEPT)}
        if not any(numbers.values()):
            return
        names = {*(file.name for file in files), *self.pieces}
        self.is_index_lost = True
        self.index = Index(
            folded=min(self.segments, default=1) - 1,
            last_number=max(number for of_kind in numbers.values() for number in of_kind),
            segments={
                kind: [[segment_name(kind, number)] for number in of_kind]
                for kind, of_kind in numbers.items()
            },
            checkpoints={
                name: checkpoint
                for name in names
                if name.endswith(SUFFIX) and (checkpoint := self._safe_checkpoint(name))
            },
            losses=[Loss(_NO_INDEX, 0)],
        )

    def _safe_checkpoint(self, name: str) -> Checkpoint | None:
        """One after which none of the file's blocks can be in the history, or None if none is."""
        pieces = self.pieces.get(name, [])
        if gaps := [piece for piece in pieces if piece.is_gap]:
            cursor = gaps[-1].cursor
        elif pieces:
            cursor = pieces[0].fields.get("after", 0)
        else:
            try:
                header = self._folder.contents(self._folder.path / name).header
            except (OSError, ValueError, NotImplementedError):
                return None
            progress = Progress.of_header(header)
            # Nothing can have been folded of one that began after the log's first piece.
            times_ns = [each.first_ns for each in self.segments.values() if each.first_ns]
            is_new = bool(times_ns) and progress.start_wall_ns > times_ns[0]
            cursor = 0 if is_new else progress.copies
        return Checkpoint(cursor, has_totals=False) if cursor else None
