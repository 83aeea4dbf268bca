"""Freezes a service's directory at one moment, while its processes and its compactor go on.

The index is read first, and all the segments that follow from it are held open. What the processes'
own files have beyond those, their *tails*, is copied into memory as more pieces. The result is
again the files of such a directory, with one more that has the tails, and so it can be packed.
"""

from __future__ import annotations

import contextlib
import fnmatch
from collections.abc import Sequence
from pathlib import Path

from perfzone.recording import archive, pieces
from perfzone.recording.archive import Draft
from perfzone.recording.contents import BLOCK_BYTES, Contents
from perfzone.recording.folders import File, Folder, HeldFile, MemoryFile
from perfzone.recording.pieces import Piece
from perfzone.recording.recent import Recent
from perfzone.recording.roster import ROSTERS, SAMPLES_SUFFIX, SEGMENT_SUFFIX, SUFFIX
from perfzone.recording.service_names import HISTORY, INDEX_NAMES, KEPT, RECENT, segment_name

TAIL = 2**63  # stands for the number of a tail's segment
_TAILS_NAME = f"perfzone.tails{SEGMENT_SUFFIX}"
_LIVE_READ_ATTEMPTS = 10
_MOST_COPIED_BYTES = 32 << 20  # A larger file is read where it lies, if none of it has been taken.


class Moment(Folder):
    def __init__(self, folder: Folder, recent: Recent) -> None:
        """Use `take`, as this may find segments missing that have only just been replaced."""
        super().__init__(folder.path)
        self.folder = folder
        self.recent = recent
        self._held: dict[Path, File] = {}
        self._large: dict[Path, Contents] = {}
        self._unreadable: list[Path] = []
        for name in self._old_names():
            with contextlib.suppress(FileNotFoundError, ValueError):
                self._held[self.path / name] = self.recent.open(name)
        # A process is in a roster only once it has a file, so the files are listed afterwards.
        self._copy_rosters()
        files = folder.files()
        self.is_stored = self.path / _TAILS_NAME in files
        tails = self.recent.open(_TAILS_NAME) if self.is_stored else self._tails(files)
        self._without_tails = self.recent.copy()
        self._add_tails(tails)
        self._hold_log()
        others = [file for file in files if self._is_read_in_place(file)]
        self._files = sorted({*others, *self._held, *self._large, *self._unreadable})

    @staticmethod
    def take(folder: Folder) -> Moment:
        """Raises OSError, or NotImplementedError for a newer format."""
        while True:
            moment = Moment(folder, Recent(folder))
            is_whole = moment.recent.is_whole() and not moment.missing()
            if is_whole or not moment.recent.is_outdated():
                return moment

    def take_again(self) -> Moment:
        """Until the next fold, this reads only what has been added to the log."""
        if self._without_tails.is_whole() and not self._without_tails.is_outdated():
            moment = Moment(self.folder, self._without_tails.copy())
            if not moment.recent.is_outdated():
                return moment
        return Moment.take(self.folder)

    def _old_names(self) -> list[str]:
        return [*self.recent.index.names(HISTORY), *self.recent.index.names(KEPT)]

    def missing(self) -> list[str]:
        """The segments that the index names, and that are not there."""
        return [name for name in self._old_names() if self.path / name not in self._held]

    def segments(self, kind: str) -> list[File]:
        return list(filter(None, self.segments_by_name(kind).values()))

    def segments_by_name(self, kind: str) -> dict[str, File | None]:
        return {name: self._held.get(self.path / name) for name in self.recent.index.names(kind)}

    def _copy_rosters(self) -> None:
        for file in self.folder.files():
            if fnmatch.fnmatchcase(file.name, ROSTERS):
                with contextlib.suppress(OSError, ValueError):
                    self._held[file] = MemoryFile(self.folder.read(file))

    def _hold_log(self) -> None:
        self._held[self.path / INDEX_NAMES[0]] = MemoryFile(self.recent.index.encode())
        for number, segment in self.recent.segments.items():
            self._held[self.path / segment_name(RECENT, number)] = segment.file

    def _is_read_in_place(self, file: Path) -> bool:
        if file.suffix in (SUFFIX, SAMPLES_SUFFIX):
            return self.is_stored
        return file.suffix != SEGMENT_SUFFIX

    def _tails(self, files: Sequence[Path]) -> File:
        """Its first entry says how many of each file's pieces in the log came before its tail."""
        recent = self.recent
        recent.catch_up()
        paths = _by_name(files)
        counts = {name: len(of_file) for name, of_file in recent.pieces.items()}
        drafts: list[Draft] = []
        pending = {*paths, *recent.unfinished()}
        # A file that is gone has been taken to its end meanwhile, or moved out of a drop box.
        for is_first_try in (True, False):
            gone = set()
            for name in pending:
                counts[name] = len(recent.pieces.get(name, ()))
                try:
                    if not recent.is_finished(name):
                        drafts += self._tail(paths.get(name, self.path / name))
                except FileNotFoundError:
                    gone.add(name)
            if gone and is_first_try:
                paths = _by_name(self.folder.files())
            if gone:
                recent.catch_up()
                counts |= {name: len(recent.pieces.get(name, ())) for name in gone}
            pending = gone
        return MemoryFile(archive.encode([({"counts": counts}, []), *drafts]))

    def _tail(self, file: Path) -> list[Draft]:
        cursor = self.recent.cursor(file.name)
        try:
            if file.suffix == SUFFIX:
                return self._tail_of_calls(file, cursor)
            return self._tail_of_samples(file, cursor)
        except FileNotFoundError:
            raise
        except (OSError, ValueError, NotImplementedError):
            if cursor is None:  # Reading it fails in the same way, and reports that.
                self._unreadable.append(file)
            return []

    def _tail_of_calls(self, file: Path, cursor: int | None) -> list[Draft]:
        for _ in range(_LIVE_READ_ATTEMPTS):
            contents = self.folder.contents(file)
            if cursor is None and len(contents.blocks) * BLOCK_BYTES > _MOST_COPIED_BYTES:
                self._large[file] = contents
                return []
            gaps, after, blocks = pieces.untaken(file.name, contents, cursor or 0)
            copied = list(pieces.copy_blocks(blocks))
            is_whole = not contents.is_damaged and all(each.is_intact for each in copied)
            if is_whole or not contents.is_live:
                break
        return [*gaps, pieces.draft_of_calls(file.name, contents, after, copied, is_all=True)]

    def _tail_of_samples(self, file: Path, cursor: Sequence[int] | None) -> list[Draft]:
        opened = self.folder.open(file)
        if cursor is None and opened.size() > _MOST_COPIED_BYTES:
            self._held[file] = HeldFile(opened)
            return []
        with opened:
            taken = pieces.take_samples(opened, file, cursor)
        return [pieces.draft_of_samples(file.name, taken, is_live=not taken.is_last)]

    def _add_tails(self, tails: File) -> None:
        self._held[self.path / _TAILS_NAME] = tails
        entries, _ = archive.read_entries(tails)
        by_file = self.recent.pieces
        if entries and "counts" in entries[0].fields:
            counts = entries.pop(0).fields["counts"]
            for name in list(by_file):
                del by_file[name][counts.get(name, 0) :]
                if not by_file[name]:
                    del by_file[name]
        for entry in entries:
            by_file.setdefault(entry.fields["file"], []).append(Piece.of_entry(TAIL, entry))

    def files(self) -> list[Path]:
        return self._files

    def open(self, file: Path) -> File:
        return self._held.get(file) or self.folder.open(file)

    def calls(self, file: Path) -> bytes | Contents:
        return self._large.get(file) or self.folder.calls(file)

    def size(self, file: Path) -> int:
        if file in self._large:
            return len(self._large[file].blocks) * BLOCK_BYTES
        return self._held[file].size() if file in self._held else self.folder.size(file)

    def version(self, file: Path) -> object:
        return self.size(file) if file in self._large else self.folder.version(file)

    def subfolder(self, name: str) -> Folder | None:
        return self.folder.subfolder(name)

    def warnings(self) -> Sequence[str]:
        return self.folder.warnings()


def _by_name(files: Sequence[Path]) -> dict[str, Path]:
    return {file.name: file for file in files if file.suffix in (SUFFIX, SAMPLES_SUFFIX)}
