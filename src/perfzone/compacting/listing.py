"""One look at all that is in a directory, however deep."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import stat
import sys
from pathlib import Path
from typing import NamedTuple

from perfzone.recording.folders import DROPBOXES


class Listed(NamedTuple):
    path: Path
    status: os.stat_result

    @property
    def size(self) -> int:
        """What it takes on the disk, or its length if that is more."""
        return max(self.status.st_size, self.status.st_blocks * 512)


class Listing:
    def __init__(self, directory: Path) -> None:
        """Raises OSError if the directory itself cannot be listed."""
        self.total_bytes = 0
        disk = os.statvfs(directory)
        # Some file systems state no size at all.
        self.free_bytes = disk.f_bavail * disk.f_frsize if disk.f_blocks else sys.maxsize
        self.files: dict[str, Listed] = {}  # those of the recording itself, by name
        self.dropboxes: list[Listed] = []
        self.places: list[Listed] = []  # the directories in which processes make their files
        self._add(Listed(directory, directory.stat()), depth_to_files=0)

    def _add(self, directory: Listed, depth_to_files: int | None, is_top: bool = True) -> None:
        self.total_bytes += directory.size
        if depth_to_files == 0:
            self.places.append(directory)
        for name in os.listdir(directory.path):
            # It may be gone by now, or be another user's.
            with contextlib.suppress(OSError):
                path = directory.path / name
                listed = Listed(path, os.lstat(path))
                if not stat.S_ISDIR(listed.status.st_mode):
                    self.total_bytes += listed.size
                    if depth_to_files == 0 and stat.S_ISREG(listed.status.st_mode):
                        self.files[name] = listed
                elif is_top and fnmatch.fnmatchcase(name, DROPBOXES):
                    self.dropboxes.append(listed)
                    self._add(listed, 1, is_top=False)
                else:
                    self._add(listed, 0 if depth_to_files == 1 else None, is_top=False)

    def ending_in(self, *suffixes: str) -> list[Listed]:
        return [listed for name, listed in self.files.items() if name.endswith(suffixes)]

    def is_outdated(self) -> bool:
        """Whether a file has come or gone since. This costs far less than another listing."""
        try:
            return any(
                os.stat(place.path).st_mtime_ns != place.status.st_mtime_ns for place in self.places
            )
        except OSError:
            return True
