"""Watches a process that is being counted, even where /proc or pidfd_open is missing."""

import contextlib
import ctypes
import math
import os
import re
import resource
import select
import time
from pathlib import Path

# Conda's Pythons lack os.pidfd_open. The system call has this number on every architecture.
_PIDFD_OPEN = 434
_POLL_SECONDS = 0.02
_LONGEST_WAIT_SECONDS = 3600


def is_running(pid: int) -> bool:
    """Whether there is such a process or thread, which may be another user's."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return True


def _is_zombie(pid: int) -> bool:
    """Whether it has ended, and only waits for its parent to notice."""
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return False
    # A main thread that has ended is a zombie too, while the other threads run on.
    return "\nState:\tZ" in status and "\nThreads:\t1\n" in status


def resident_bytes() -> tuple[int, int]:
    """This process's resident size, and its peak.

    Without /proc both are getrusage's peak, which may be that of a process that launched this one.
    """
    with contextlib.suppress(OSError):
        status = Path("/proc/self/status").read_bytes()
        if match := re.search(rb"\nVmHWM:\s*(\d+) kB\nVmRSS:\s*(\d+)", status):
            return int(match[2]) * 1024, int(match[1]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return peak, peak


def wait_for_end(pid: int, seconds: float | None) -> None:
    """Return once the process ends or time is up. The pid -1, for all processes, never ends."""
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    ending = select.poll()
    # The call fails for a thread's id, before Linux 5.3, and in gVisor.
    descriptor = ctypes.CDLL(None).syscall(_PIDFD_OPEN, pid, 0)
    must_look = descriptor < 0 and pid != -1
    step = _POLL_SECONDS if must_look else _LONGEST_WAIT_SECONDS
    try:
        if descriptor >= 0:
            ending.register(descriptor)
        while (left := deadline - time.monotonic()) > 0:
            if must_look and (not is_running(pid) or _is_zombie(pid)):
                return
            if ending.poll(min(left, step) * 1000):
                return
    finally:
        if descriptor >= 0:
            os.close(descriptor)
