"""Tells what is a recording, and finds the recordings in a directory of them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from perfzone._base.errors import RecordingError
from perfzone.recording.folders import DiskFile
from perfzone.recording.roster import (
    ARCHIVE_MAGIC,
    MANIFEST,
    PACK_SUFFIX,
    SAMPLES_SUFFIX,
    SEGMENT_SUFFIX,
    SUFFIX,
)

# This is enough for a directory of days, each with a directory for each host. A limit keeps a
# mistaken path, such as that of a home directory, from taking long to refuse.
_LEVELS_SEARCHED = 3
_FILE_SUFFIXES = (SUFFIX, SAMPLES_SUFFIX)


def is_recording(path: Path) -> bool:
    """Whether it is a recording's directory, one of its files or a pack, going by names alone."""
    if os.path.isfile(path):
        return path.suffix in (PACK_SUFFIX, *_FILE_SUFFIXES)
    try:
        names = os.listdir(path)
    except (OSError, ValueError):
        return False
    return any(
        name == MANIFEST or name.endswith((*_FILE_SUFFIXES, SEGMENT_SUFFIX)) for name in names
    )


def is_pack(path: Path) -> bool:
    """A pack is known by its name or by its first bytes, since either may have been lost."""
    if not path.is_file():
        return False
    with DiskFile(path) as file:
        return path.suffix == PACK_SUFFIX or file.read(0, len(ARCHIVE_MAGIC)) == ARCHIVE_MAGIC


def recordings_at(path: Path) -> list[Path]:
    """The recordings in a directory of them. Anything else is given back as it is."""
    if is_recording(path):
        return [path]
    return list(_search(path, _LEVELS_SEARCHED)) or [path]


def _search(directory: Path, levels: int) -> Iterator[Path]:
    try:
        paths = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
    except OSError:
        return
    for path in paths:
        if is_recording(path):
            yield path
        elif levels > 1 and os.path.isdir(path):
            yield from _search(path, levels - 1)


def newest_recording(directory: Path) -> Path:
    """The recording in `directory` that began last, or else its newest pack."""
    for pattern in (f"*/{MANIFEST}", f"*{PACK_SUFFIX}"):
        written = {}
        for file in directory.glob(pattern):
            with contextlib.suppress(OSError):
                written[file] = file.stat().st_mtime_ns
        if written:
            newest = max(written, key=lambda file: (written[file], file))
            return newest.parent if newest.name == MANIFEST else newest
    raise RecordingError("there is no recording here; name one, or make one with `perfzone run`")
