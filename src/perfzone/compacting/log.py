"""Adds to the log of recent segments, and empties the rosters whenever it begins a new one."""

from __future__ import annotations

import contextlib
import fnmatch
import os
from pathlib import Path

from perfzone.compacting import disk
from perfzone.compacting.limits import MOST_RECENT_FILES, MOST_RECENT_SIZE, Limits
from perfzone.recording import archive, inventory
from perfzone.recording.archive import Draft
from perfzone.recording.folders import Folder
from perfzone.recording.recent import Recent, Segment
from perfzone.recording.roster import INCOMPLETE, ROSTERS, Roster
from perfzone.recording.service_names import RECENT, segment_name

# A segment has at most this part of the recent tier's files, size and age.
_PARTS = 16


class Log:
    """Only the holder of the lock may have one. Its methods raise OSError."""

    def __init__(self, directory: Path, limits: Limits) -> None:
        """Also raises NotImplementedError, for a newer format."""
        self._directory = directory
        self._limits = limits
        self._folder = Folder(directory)
        self._first_unsynced = 0
        self.read_again()

    def read_again(self) -> None:
        self.recent = Recent.read(self._folder)

    def _path(self, number: int) -> Path:
        return self._directory / segment_name(RECENT, number)

    def _newest(self) -> Segment | None:
        return self.recent.segments.get(self.recent.newest)

    def add(self, draft: Draft, at_ns: int) -> None:
        """If this fails, the next entry goes over whatever it has written."""
        self.seal_if_due(at_ns)
        self._append(draft, at_ns)

    def seal_if_due(self, now_ns: int) -> None:
        newest, keep_ns = self._newest(), self._limits.keep_ns
        if not newest or not newest.end:
            return
        if (
            newest.end >= self._limits.segment_bytes
            or newest.files >= MOST_RECENT_FILES // _PARTS
            or newest.size >= MOST_RECENT_SIZE // _PARTS
            or (keep_ns and now_ns - newest.first_ns > keep_ns // _PARTS)
        ):
            self.seal(now_ns)

    def seal(self, now_ns: int) -> None:
        """Only sealed segments are folded, so no roster names a process that is only history."""
        self.empty_rosters(now_ns)
        self._append_bytes(b"")
        self._begin_segment()

    def _begin_segment(self) -> None:
        number = max([self.recent.newest, *self.recent.missing()]) + 1
        with disk.opened(self._path(number), os.O_WRONLY | os.O_CREAT):
            self.recent.add_segment(number, self.recent.open(self._path(number).name))

    def _append(self, draft: Draft, at_ns: int) -> None:
        if not self._newest():
            self._begin_segment()
        fields, frames = draft
        end = self.recent.segments[self.recent.newest].end
        self._append_bytes(archive.encode([(fields | {"at": at_ns}, frames)], end))

    def _append_bytes(self, data: bytes) -> None:
        segment = self.recent.segments[self.recent.newest]
        with disk.opened(self._path(self.recent.newest), os.O_WRONLY | os.O_APPEND) as descriptor:
            if segment.file.size() != segment.end:
                os.ftruncate(descriptor, segment.end)
            disk.write_all(descriptor, data)
        self.recent.read_newest()

    def sync(self) -> None:
        for number in self.recent.segments:
            if number >= self._first_unsynced:
                with contextlib.suppress(FileNotFoundError):  # It has been folded.
                    disk.sync(self._path(number))
        disk.sync(self._directory)
        self._first_unsynced = self.recent.newest

    def empty_rosters(self, now_ns: int) -> None:
        """They keep only the files that are still there. What else they say goes into the log."""
        for path in self._folder.files():
            if fnmatch.fnmatchcase(path.name, ROSTERS):
                self._empty_roster(path, now_ns)
            elif path.name == INCOMPLETE:
                self._add_losses(Roster(has_unnamed_failure=True), now_ns)
                path.unlink()

    def _empty_roster(self, path: Path, now_ns: int) -> None:
        try:
            text = self._folder.read(path)
        except (FileNotFoundError, ValueError):
            return
        text = text[: text.rfind(b"\n") + 1]
        roster = Roster()
        are_intact = [roster.add_line(line) for line in text.decode(errors="replace").splitlines()]
        if not all(are_intact):
            roster.unreadable.append(Path(path.name))
        # One of two listings finds a file that is moving out of a drop box.
        present = {file.name for _ in range(2) for file in self._folder.files()}
        untaken = [name for name in roster.files if not self.recent.is_finished(name)]
        roster.files = {name: roster.files[name] for name in untaken if name not in present}
        self._add_losses(roster, now_ns)
        lines = "".join(f"file={name}\n" for name in untaken if name in present).encode()
        if lines != text:
            _replace_start(path, len(text), lines)

    def _add_losses(self, roster: Roster, now_ns: int) -> None:
        for text in inventory.describe_missing(roster, {}):
            self._append(({"loss": text}, []), now_ns)


def _replace_start(roster: Path, size: int, lines: bytes) -> None:
    """This is done in place, since a process that has dropped its privileges holds it open."""
    try:
        with disk.opened(roster, os.O_RDWR | os.O_APPEND) as descriptor:
            since = os.pread(descriptor, 1 << 20, size)
            os.ftruncate(descriptor, 0)
            os.write(descriptor, lines + since)
    except PermissionError:
        roster.unlink()
