"""Reads the source files that a recording names, if they have not changed since it was made."""

from __future__ import annotations

import io
import os
import stat
import tokenize

from perfzone.recording.folders import open_regular_file

_MAX_SOURCE_BYTES = 8 << 20


def is_unchanged(path: bytes, stamp: tuple[int, int]) -> bool:
    """Whether it is a regular file with that size and modification time."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return False
    return stat.S_ISREG(status.st_mode) and (status.st_size, status.st_mtime_ns) == stamp


def read_source(path: bytes, stamp: tuple[int, int]) -> list[str] | None:
    """The file's lines as Python numbers them, without their ends, or None."""
    size, _ = stamp
    if size > _MAX_SOURCE_BYTES or not is_unchanged(path, stamp):
        return None
    try:
        with open_regular_file(path) as file:
            data = io.BytesIO(file.read(size))
        encoding, _ = tokenize.detect_encoding(data.readline)
        data.seek(0)
        lines = [line.removesuffix("\n") for line in io.TextIOWrapper(data, encoding)]
    except (OSError, ValueError, SyntaxError, LookupError):
        return None
    return lines if is_unchanged(path, stamp) else None
