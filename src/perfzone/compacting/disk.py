"""Writes and locks, as the compactor needs them. Every function raises OSError."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from perfzone.recording.folders import FLOCK
from perfzone.recording.roster import MANIFEST

# Each of these bytes of the manifest is a lock.
TAKING, FOLDING, PRESENT = range(3)


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_new(path: Path, data: bytes) -> None:
    """Makes a file that will outlive a power cut, once its directory has been synced."""
    path.unlink(missing_ok=True)
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        write_all(descriptor, data)
        os.fsync(descriptor)


def draft_of(path: Path) -> Path:
    return path.with_suffix(".pz~")


def replace(path: Path, data: bytes) -> None:
    write_new(draft_of(path), data)
    sync(path.parent)
    os.rename(draft_of(path), path)
    sync(path.parent)


class Locks:
    """The kernel gives them up when the process ends, in whatever way."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / MANIFEST
        self._descriptor = os.open(self._path, os.O_RDWR)

    def _request(self, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(self._descriptor, command, FLOCK.pack(kind, 0, byte, 1, 0))
        return int(FLOCK.unpack(answer)[0])

    def try_to_take(self, byte: int) -> bool:
        try:
            self._request(fcntl.F_OFD_SETLK, fcntl.F_WRLCK, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def take(self, byte: int, *, is_shared: bool = False) -> None:
        self._request(fcntl.F_OFD_SETLKW, fcntl.F_RDLCK if is_shared else fcntl.F_WRLCK, byte)

    def release(self, byte: int) -> None:
        self._request(fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def is_held_by_another(self, byte: int) -> bool:
        return self._request(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

    def are_current(self) -> bool:
        """False if the recording has been removed, and perhaps begun again."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def close(self) -> None:
        os.close(self._descriptor)
