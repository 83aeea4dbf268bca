"""Writes a recording's control file. native/format/control.h says how processes follow it."""

import contextlib
import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from perfzone.recording.folders import DROPBOXES, FLOCK
from perfzone.recording.pauses import Switch, parse_switches
from perfzone.recording.roster import CONTROL

# How often the processes read the file, on a local disk and on a shared one.
INTERVAL_NS, SHARED_INTERVAL_NS = 100_000_000, 1_000_000_000

_WRITING_BYTE = 0
_TAIL_BYTES = 256
_READABLE_BY_ALL = 0o444


def switch(directory: Path, *, pauses: bool, interval_ns: int) -> None:
    """Pause or resume the recording, and return when that has taken effect. Raises OSError."""
    lead_ns = interval_ns * 3 // 2
    with _opened(directory) as descriptor:
        # The lock keeps the lines in order of time. A file system may have no locks.
        with contextlib.suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _WRITING_BYTE)
        size = os.fstat(descriptor).st_size
        tail = os.pread(descriptor, _TAIL_BYTES, max(size - _TAIL_BYTES, 0))
        latest = next(reversed(parse_switches(tail)), None)
        is_new = latest is None or latest.pauses != pauses
        if latest is None or is_new:
            latest = Switch(time.time_ns() + lead_ns, pauses)
            is_cut = tail and not tail.endswith(b"\n")
            _append(descriptor, b"\n" + latest.as_line() if is_cut else latest.as_line())
    # If the writing was held up, the processes may not have read the line by its time.
    wait_ns = max(latest.wall_ns - time.time_ns(), interval_ns if is_new else 0)
    time.sleep(min(wait_ns, lead_ns) / 1e9)


@contextlib.contextmanager
def holding(directory: Path, byte: int) -> Iterator[None]:
    """An attached process records only during this block, or until this process is killed."""
    with _opened(directory) as descriptor:
        fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, FLOCK.pack(fcntl.F_WRLCK, 0, byte, 1, 0))
        yield


def _append(descriptor: int, line: bytes) -> None:
    if os.write(descriptor, line) < len(line):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextlib.contextmanager
def _opened(directory: Path) -> Iterator[int]:
    flags = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    try:
        descriptor = os.open(directory / CONTROL, flags | os.O_CREAT | os.O_EXCL, 0o666)
        is_new = True
    except FileExistsError:
        descriptor = os.open(directory / CONTROL, flags)
        is_new = False
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if is_new:
            _share(descriptor, directory)
        _link_into_dropboxes(directory)
        yield descriptor
    finally:
        os.close(descriptor)


def _share(descriptor: int, directory: Path) -> None:
    """Every worker must read it, whatever the umask is. If root made it, the owner must write."""
    owner = directory.stat()
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, os.fstat(descriptor).st_mode | _READABLE_BY_ALL)
        if os.geteuid() == 0:
            os.fchown(descriptor, owner.st_uid, owner.st_gid)


def _link_into_dropboxes(directory: Path) -> None:
    """A worker that has dropped its privileges may be able to reach nothing else."""
    for dropbox in directory.glob(DROPBOXES):
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            inside = os.open(dropbox, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            closing.callback(os.close, inside)
            with contextlib.suppress(FileNotFoundError):
                linked = os.stat(CONTROL, dir_fd=inside, follow_symlinks=False)
                if os.path.samestat(linked, (directory / CONTROL).lstat()):
                    continue
                os.unlink(CONTROL, dir_fd=inside)
            os.link(directory / CONTROL, CONTROL, dst_dir_fd=inside, follow_symlinks=False)
