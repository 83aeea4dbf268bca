"""Appends to a file of notes, and keeps it within its size.

The launchers of one host share a file. The one that holds its lock takes the notes, and the others
add only a line as they come and go. A write that fails loses its lines, and nothing else.
"""

import contextlib
import errno
import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from perfzone.noting.thinning import thin
from perfzone.recording.folders import FLOCK
from perfzone.recording.machine_files import Record, encode

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT
_THIN_AT_SHARE = 3 / 4  # of the limit. Notes go on coming while the file is thinned.
_STEPS_AT_A_NOTE = 24


def _try_to_lock(descriptor: int) -> bool:
    """Raises OSError if the file system has no locks."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, FLOCK.pack(fcntl.F_WRLCK, 0, 0, 1, 0))
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            return False
        raise
    return True


class Journal:
    def __init__(self, path: Path, limit_bytes: int) -> None:
        """Raises OSError."""
        self._path = path
        self._draft = path.with_suffix(".pz~")
        self._limit_bytes = limit_bytes
        self._descriptor = os.open(path, _FLAGS, 0o666)
        self._unwritten: list[bytes] = []
        self._size = 0  # as of our last write
        self._from_others: list[bytes] = []
        self._thinning: Iterator[None] | None = None

    def try_to_lead(self) -> bool:
        """Returns whether this launcher now takes the notes. Raises OSError if none can tell."""
        self._reopen_if_replaced()
        return _try_to_lock(self._descriptor) and not self._reopen_if_replaced()

    def add(self, *records: Record) -> None:
        self._unwritten += map(encode, records)

    def flush(self) -> None:
        text = b"".join(self._unwritten)
        self._unwritten.clear()
        with contextlib.suppress(OSError):
            if self._size + len(text) <= self._limit_bytes:
                self._append(text)

    def lines_of_others(self) -> list[bytes]:
        """Those that were found to have been added since the last call."""
        lines, self._from_others = self._from_others, []
        return lines

    def thin_a_little(self) -> None:
        """Thinning all at once would take enough CPU time to have a small container throttled."""
        if not self._thinning and self._size > self._limit_bytes * _THIN_AT_SHARE:
            self._thinning = self._thin()
        try:
            if self._thinning and not list(itertools.islice(self._thinning, _STEPS_AT_A_NOTE)):
                self._thinning = None
        except OSError:
            self._thinning = None

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._reopen_if_replaced()
        self.flush()
        with contextlib.suppress(OSError):
            os.close(self._descriptor)

    def _append(self, text: bytes) -> None:
        written = os.write(self._descriptor, text)
        size = os.lseek(self._descriptor, 0, os.SEEK_CUR)
        if written and size - written > self._size:
            added = os.pread(self._descriptor, size - written - self._size, self._size)
            self._from_others += added.split(b"\n")
        self._size = size if written else self._size

    def _reopen_if_replaced(self) -> bool:
        if os.path.samestat(os.fstat(self._descriptor), os.stat(self._path)):
            return False
        self._replace_descriptor(os.open(self._path, _FLAGS, 0o666), 0)
        return True

    def _replace_descriptor(self, descriptor: int, size: int) -> None:
        before, self._descriptor, self._size = self._descriptor, descriptor, size
        os.close(before)

    def _thin(self) -> Iterator[None]:
        size = self._size
        kept = []
        for text in thin(os.pread(self._descriptor, size, 0).split(b"\n"), self._limit_bytes):
            kept.append(text)
            yield
        draft = os.open(self._draft, _FLAGS | os.O_TRUNC, 0o666)
        try:
            with contextlib.suppress(OSError):
                _try_to_lock(draft)
            seen = b"".join(kept) + os.pread(self._descriptor, self._size - size, size)
            text = seen + os.pread(self._descriptor, self._limit_bytes, self._size)
            if os.write(draft, text) < len(text):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._draft.rename(self._path)
        except OSError:
            os.close(draft)
            self._draft.unlink()
            raise
        self._replace_descriptor(draft, len(seen))
