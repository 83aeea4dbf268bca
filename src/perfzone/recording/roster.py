"""Reads what a recording says of itself: its manifest, and the rosters of its processes."""

from __future__ import annotations

import fnmatch
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from perfzone.recording.folders import Folder
from perfzone.recording.names import decode

# These names are those of native/format.
MANIFEST = "perfzone.run"  # a small text file that marks a directory as a recording
SUFFIX = ".pzr"
SAMPLES_SUFFIX = ".pzs"
MACHINE_SUFFIX = ".pzm"
SEGMENT_SUFFIX = ".pzc"  # of all that the compactor writes
PACK_SUFFIX = ".pzz"
ARCHIVE_MAGIC = b"PZen"  # how a pack begins
DRAFTS = "*.pz~"  # of any kind of file, before it is whole
ROSTERS = "perfzone.*.list"
INCOMPLETE = "perfzone.incomplete"
CONTROL = "perfzone.control"

_FILE = re.compile(r"file=([\w-]+\.pzr)(?: (.+))?")
_FAILED = re.compile(r"failed=(\d{1,10}) (\d{1,4}) (.*)")
_OF_A_LATER_RELEASE = re.compile(r"(?!file=|failed=)[a-z-]+=.*")


class Failure(NamedTuple):
    """A process that could not record."""

    pid: int
    errno: int
    host: str


@dataclass
class Roster:
    """All of a recording's rosters as one. The first release wrote none."""

    # By the name of each file, the local directory in which it was written, or "".
    files: dict[str, str] = field(default_factory=dict)
    failures: set[Failure] = field(default_factory=set)
    has_unnamed_failure: bool = False
    unreadable: list[Path] = field(default_factory=list)

    def add_line(self, line: str) -> bool:
        """Returns False if the line is damaged."""
        if file := _FILE.fullmatch(line):
            self.files[file[1]] = file[2] or ""
        elif failed := _FAILED.fullmatch(line):
            self.failures.add(Failure(int(failed[1]), int(failed[2]), failed[3]))
        else:
            return bool(_OF_A_LATER_RELEASE.fullmatch(line))
        return True

    def save(self, directory: Path) -> None:
        lines = [f"file={name} {local}".rstrip() for name, local in self.files.items()]
        lines += [f"failed={pid} {errno} {host}" for pid, errno, host in sorted(self.failures)]
        text = "".join(f"{line}\n" for line in lines)
        with (directory / ROSTERS.replace("*", "copied")).open("a", encoding="utf-8") as roster:
            roster.write(text)
        if self.has_unnamed_failure or self.unreadable:
            (directory / INCOMPLETE).touch()


def read_roster(folder: Folder) -> Roster:
    """Raises OSError if the folder cannot be listed."""
    files = folder.files()
    roster = Roster(has_unnamed_failure=folder.path / INCOMPLETE in files)
    for path in [file for file in files if fnmatch.fnmatchcase(file.name, ROSTERS)]:
        try:
            text = folder.read(path).decode("utf-8", "replace")
        except (OSError, ValueError):
            roster.unreadable.append(path)
            continue
        # What follows the last newline may be a line that is still being written.
        *lines, _unfinished = text.split("\n")
        are_intact = [roster.add_line(line) for line in lines]
        if not all(are_intact):
            roster.unreadable.append(path)
    return roster


def read_manifest(folder: Folder) -> dict[str, str] | None:
    """Its last value for each key, or None if there is no manifest. Raises OSError."""
    try:
        text = decode(folder.read(folder.path / MANIFEST))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    *lines, _unfinished = text.split("\n")
    return dict(line.split("=", 1) for line in lines if "=" in line)
