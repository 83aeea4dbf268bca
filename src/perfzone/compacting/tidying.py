"""Removes the small things that killed processes and earlier launchers leave in the directory."""

from __future__ import annotations

import contextlib
import fcntl
import fnmatch
import os
from collections.abc import Iterator

from perfzone._base.units import SECOND_NS
from perfzone.compacting import disk
from perfzone.compacting.limits import Limits
from perfzone.compacting.listing import Listed, Listing
from perfzone.recording.folders import DiskFile
from perfzone.recording.roster import DRAFTS, MACHINE_SUFFIX, ROSTERS, SAMPLES_SUFFIX

_ABANDONED_AFTER_NS = 10 * SECOND_NS
# So many of the newest are left, as a process that has lost its privileges may still need one.
_DROPBOXES_LEFT = _ROSTERS_LEFT = 4


def tidy(listing: Listing, limits: Limits, now_ns: int) -> None:
    for listed in [*_abandoned(listing, now_ns), *_old_notes(listing, limits, now_ns)]:
        with contextlib.suppress(OSError, ValueError), DiskFile(listed.path) as file:
            if not file.has_writer():
                listed.path.unlink()
    for dropbox in _newest_first(listing.dropboxes)[_DROPBOXES_LEFT:]:
        with contextlib.suppress(OSError):
            _remove_if_unused(dropbox)


def _newest_first(files: list[Listed]) -> list[Listed]:
    return sorted(files, key=lambda listed: listed.status.st_mtime_ns, reverse=True)


def _abandoned(listing: Listing, now_ns: int) -> Iterator[Listed]:
    """Drafts, the empty files of samples that a full disk leaves, and the rosters of old boots."""
    rosters = []
    for name, listed in listing.files.items():
        is_empty = not listed.status.st_size
        if now_ns - listed.status.st_mtime_ns < _ABANDONED_AFTER_NS:
            continue
        if fnmatch.fnmatchcase(name, DRAFTS) or (is_empty and name.endswith(SAMPLES_SUFFIX)):
            yield listed
        elif is_empty and fnmatch.fnmatchcase(name, ROSTERS):
            rosters.append(listed)
    yield from _newest_first(rosters)[_ROSTERS_LEFT:]


def _old_notes(listing: Listing, limits: Limits, now_ns: int) -> Iterator[Listed]:
    """Each boot and each container has a file of its own."""
    total = 0
    for place, listed in enumerate(_newest_first(listing.ending_in(MACHINE_SUFFIX))):
        total += listed.size
        is_expired = limits.keep_ns and now_ns - listed.status.st_mtime_ns > limits.keep_ns
        if is_expired or (place and total > limits.notes_bytes):
            yield listed


def _remove_if_unused(dropbox: Listed) -> None:
    """Root's processes hold a shared lock on it. Raises OSError if they do, or it is not empty."""
    with disk.opened(dropbox.path, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for key in os.listdir(descriptor):
            os.rmdir(key, dir_fd=descriptor)
        dropbox.path.rmdir()
