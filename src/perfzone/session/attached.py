"""The program's side of `perfzone attach`. All of this runs on its main thread.

The recording lasts while the command holds a lock on the control file. If the command is killed,
the recorder finds the lock gone, pauses, and has `end_if_released` called. Forks do the same.
"""

import os
import sys

from perfzone import _marks
from perfzone.session import lifecycle
from perfzone.session.options import Options

_CONTROL, _HELD_BYTE = "perfzone.control", 1  # as in native/format/control.c

_directory: str | None = None  # of the recording, while there is one


def begin(texts: dict[str, str], ticket: dict[str, str]) -> str | None:
    """Start recording. If the process already is, this returns that recording's directory."""
    global _directory
    end_if_released()
    if running := _marks.running():
        return os.fsdecode(running[0])
    _directory = lifecycle.start(Options(texts), ticket).output
    return None


def end(directory: str) -> None:
    """Stop, and undo what was set up, if the process is still attached for that recording."""
    global _directory
    if directory != _directory:
        return
    _directory = None
    # If the recorder has stopped by itself, the program may have begun a recording of its own.
    running = _marks.running()
    if running is None or os.fsdecode(running[0]) == directory:
        lifecycle.stop()


def end_if_released() -> None:
    try:
        if _directory is not None and not _is_held(_directory):
            end(_directory)
    except Exception as error:  # It would be raised in whatever the program is doing.
        print(f"perfzone: cannot detach: {error!r}", file=sys.stderr)


def _is_held(directory: str) -> bool:
    try:
        descriptor = os.open(os.path.join(directory, _CONTROL), os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        os.lseek(descriptor, _HELD_BYTE, os.SEEK_SET)
        os.lockf(descriptor, os.F_TEST, 1)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(descriptor)
    return False


_marks.call_on_release(end_if_released)
