"""Takes what the processes have written into the log, and removes the files of those that are gone.

A running process's file is only ever read. Its recorder does not know of the compactor.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from perfzone._base.units import SECOND_NS
from perfzone.compacting import disk
from perfzone.compacting.limits import Limits
from perfzone.compacting.listing import Listed, Listing
from perfzone.compacting.log import Log
from perfzone.recording import pieces
from perfzone.recording.archive import Draft
from perfzone.recording.contents import Block, Contents
from perfzone.recording.folders import DiskFile
from perfzone.recording.pieces import CopiedBlock, Progress
from perfzone.recording.roster import SAMPLES_SUFFIX, SUFFIX

_MOST_DEAD_IN_A_STEP = 256  # Running processes must not wait behind a backlog.
_MOST_BLOCKS_IN_A_STEP = 128  # of one file
# By this age a file may have reached the disk, so its copy must too before it is removed.
_SYNC_AFTER_NS = 5 * SECOND_NS
_GONE_AFTER_NS = 60 * SECOND_NS
_SILENT_AFTER_NS = 3600 * SECOND_NS


@dataclass
class _Watched:
    """A running process's file. One of samples stays whole in here when its sampler replaces it."""

    path: Path
    file: DiskFile
    taken: int = 0  # its header's last ordinal, or the size of one of samples, when it was taken


class _Reading(NamedTuple):
    """What is to be added to the log for one file."""

    drafts: Sequence[Draft] = ()
    is_live: bool = False  # The file is to be watched.
    has_more: bool = False
    taken: int | None = None  # for its _Watched, if that is to change


class Taker:
    def __init__(self, log: Log, limits: Limits) -> None:
        self._log = log
        self._limits = limits
        self._watched: dict[str, _Watched] = {}
        self._missed_since: dict[str, int] = {}
        self.unreadable: set[str] = set()  # They are not tried again until this is cleared.

    @property
    def live(self) -> Sequence[str]:
        """The names of the files that are still being written."""
        return list(self._watched)

    def close(self) -> None:
        for name in self.live:
            self._let_go(name)

    def _let_go(self, name: str) -> None:
        if watched := self._watched.pop(name, None):
            watched.file.close()

    def has_blocks_to_take(self) -> bool:
        """This costs one small read for each running process."""
        return any(
            self._has_grown(watched)
            for name, watched in self._watched.items()
            if name.endswith(SUFFIX)
        )

    def has_other_work(self) -> bool:
        return any(
            self._has_grown(watched) or not watched.file.has_writer()
            for watched in self._watched.values()
        )

    def _has_grown(self, watched: _Watched) -> bool:
        if watched.path.name.endswith(SAMPLES_SUFFIX):
            return watched.file.size() - watched.taken >= self._limits.process_bytes // 16
        return _progress(watched.file).copies - watched.taken >= self._limits.blocks_to_take

    def take(self, listing: Listing, now_ns: int, *, is_full: bool) -> bool:
        """Returns whether there is more to take at once. Raises OSError.

        If the log `is_full`, this takes only what lets it remove a file.
        """
        files = sorted(listing.ending_in(SUFFIX, SAMPLES_SUFFIX), key=_modified_ns)
        for name in set(self._watched) - set(listing.files):
            self._let_go(name)
        finished: list[Listed] = []
        ended = 0
        has_more = False
        try:
            for listed in files:
                name = listed.path.name
                if self._log.recent.is_finished(name):
                    finished.append(listed)
                elif ended >= _MOST_DEAD_IN_A_STEP and name not in self._watched:
                    has_more = True
                else:
                    has_more |= self._take_file(listed, now_ns, is_full)
                    if self._log.recent.is_finished(name):
                        finished.append(listed)
                        ended += 1
        finally:
            self._remove(finished, now_ns)
        return has_more

    def _take_file(self, listed: Listed, now_ns: int, is_full: bool) -> bool:
        name = listed.path.name
        if name in self.unreadable:
            return False
        try:
            reading = self._read(listed, now_ns, is_full)
        except FileNotFoundError:
            reading = _Reading()
        except (OSError, ValueError, NotImplementedError):
            self.unreadable.add(name)  # It is left for the readers to report.
            reading = _Reading()
        if not reading.is_live:
            self._let_go(name)
        for draft in reading.drafts:
            self._log.add(draft, now_ns if reading.is_live else self._time_of(listed, now_ns))
        if reading.is_live and reading.taken is not None:
            self._watched[name].taken = reading.taken
        return reading.has_more

    def _time_of(self, dead: Listed, now_ns: int) -> int:
        """This serves --keep, to which all times that are too old are alike."""
        oldest_ns = now_ns - self._limits.keep_ns - 1 if self._limits.keep_ns else now_ns
        return min(max(_modified_ns(dead), oldest_ns), now_ns)

    def _read(self, listed: Listed, now_ns: int, is_full: bool) -> _Reading:
        name = listed.path.name
        if name not in self._watched:
            self._watched[name] = _Watched(listed.path, DiskFile(listed.path))
        watched = self._watched[name]
        is_live = watched.file.has_writer()
        if is_full and (is_live or listed.size > self._limits.process_bytes):
            return _Reading(is_live=is_live)
        if name.endswith(SAMPLES_SUFFIX):
            if is_live and not self._has_grown(watched):
                return _Reading(is_live=True)
            return self._read_samples(watched)
        # The header of a buffered file is not kept up to date.
        progress = _progress(watched.file)
        if is_live and not (progress.is_buffered or self._has_grown(watched)):
            return _Reading(is_live=True)
        contents = Contents.of_file(listed.path)
        if progress.is_buffered and not contents.is_closed and _may_be_running(listed, now_ns):
            contents = contents._replace(is_live=True)
        reading = self._read_calls(name, contents)
        return reading if reading.has_more else reading._replace(taken=progress.copies)

    def _read_samples(self, watched: _Watched) -> _Reading:
        name, size = watched.path.name, watched.file.size()
        taken = pieces.take_samples(watched.file, watched.path, self._log.recent.cursor(name))
        drafts = [pieces.draft_of_samples(name, taken)] if taken.piece or taken.is_last else []
        if taken.is_last:
            return _Reading(drafts)
        if watched.file.has_writer():
            return _Reading(drafts, is_live=True, taken=size)
        # The sampler has ended since, or has replaced the file. It is opened anew.
        return _Reading(drafts if size == watched.file.size() else [], has_more=True)

    def _read_calls(self, name: str, contents: Contents) -> _Reading:
        drafts, cursor, blocks = pieces.untaken(name, contents, self._log.recent.cursor(name) or 0)
        if contents.is_live:
            blocks = list(_settled(blocks, cursor))
        # The unfilled blocks have no ordinal to go on from, so they all go in the last piece.
        has_more = sum(bool(block.ordinal) for block in blocks) > _MOST_BLOCKS_IN_A_STEP
        copies = pieces.copy_blocks(blocks[:_MOST_BLOCKS_IN_A_STEP] if has_more else blocks)
        if contents.is_live:  # A block that is not intact has been reused, and will be in a gap.
            copies = itertools.takewhile(lambda copied: copied.is_intact, copies)
        groups = _in_groups(copies, self._limits.segment_bytes // 2)
        for group in groups:
            is_all = group is groups[-1] and not (contents.is_live or has_more)
            if group or is_all:
                drafts.append(pieces.draft_of_calls(name, contents, cursor, group, is_all=is_all))
                cursor = drafts[-1][0]["cursor"]
        return _Reading(drafts, contents.is_live, has_more and any(groups))

    def _remove(self, finished: Sequence[Listed], now_ns: int) -> None:
        if any(now_ns - _modified_ns(listed) > _SYNC_AFTER_NS for listed in finished):
            self._log.sync()
        for listed in finished:
            # Whoever packs the file checks that it still exists once the draft does. So after
            # these three, it cannot come back. One that cannot be removed stays ignored.
            for path in (listed.path, disk.draft_of(listed.path), listed.path):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    path.unlink()

    def finish_vanished(self, listing: Listing, now_ns: int) -> None:
        """Gives a last piece to each file that somebody else has removed.

        One listing can miss a file that is being moved, so this waits to be sure.
        """
        missed = self._log.recent.unfinished() - set(listing.files)
        self._missed_since = {name: self._missed_since.get(name, now_ns) for name in missed}
        for name, since_ns in self._missed_since.items():
            if now_ns - since_ns > _GONE_AFTER_NS:
                fields = {"file": name, "cursor": self._log.recent.cursor(name), "last": True}
                self._log.add((fields, []), now_ns)


def _modified_ns(listed: Listed) -> int:
    return listed.status.st_mtime_ns


def _progress(file: DiskFile) -> Progress:
    return Progress.of_header(file.read(0, pieces.HEADER_BYTES))


def _may_be_running(buffered: Listed, now_ns: int) -> bool:
    """A buffered file loses its lock if the program closes the descriptor."""
    host = re.sub(r"[^A-Za-z0-9-]", "_", os.uname().nodename)
    if own := re.fullmatch(rf"{host}-(\d+)-\w+", buffered.path.stem):
        return os.path.exists(f"/proc/{own[1]}")
    return now_ns - _modified_ns(buffered) < _SILENT_AFTER_NS


def _settled(blocks: Sequence[Block], cursor: int) -> Iterator[Block]:
    """Those of a live file that follow the cursor with no hole, and whose threads have moved on.

    If a process dies between copying a block and emptying it, readers get the block and not its
    copy. So a copy is not taken until then, or the block would be taken again at the end.
    """
    serials = {block.home: block.serial for block in blocks if not block.ordinal}
    for ordinal, block in enumerate(blocks, cursor + 1):
        if block.ordinal != ordinal or serials.get(block.home, 0) <= block.serial:
            return
        yield block


def _in_groups(copies: Iterable[CopiedBlock], most_bytes: int) -> list[list[CopiedBlock]]:
    """There is always one, though it may be empty."""
    groups: list[list[CopiedBlock]] = [[]]
    size = 0
    for copied in copies:
        if size >= most_bytes and copied.block.ordinal:
            groups.append([])
            size = 0
        groups[-1].append(copied)
        size += len(copied.frame)
    return groups
