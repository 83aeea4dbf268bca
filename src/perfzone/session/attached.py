"""The program's side of `perfzone attach`. All of this runs on its main thread.

The recording lasts while the command holds a lock on the control file. If the command is killed,
the recorder finds the lock gone, pauses, and has `end_if_released` called. Forks do the same.
"""

import os
import sys

from perfzone import _marks
from perfzone.session import lifecycle
from perfzone.session.options import Options

_CONTROL = "perfzone.control"  # recording/roster.py has it too, but it imports dataclasses.

_options: Options | None = None  # of the recording, while there is one


def begin(texts: dict[str, str], variables: dict[str, str]) -> str | None:
    """Start recording. If the process already is, this returns that recording's directory."""
    global _options
    end_if_released()
    if running := _marks.running():
        return os.fsdecode(running[0])
    _options = lifecycle.start(Options(texts), variables)
    return None


def end(run_id: str) -> None:
    """Stop, and undo what was set up, if the process is still attached for that run."""
    global _options
    if _options is None or _options.run_id != run_id:
        return
    _options = None
    # If the recorder has stopped by itself, the program may have begun a recording of its own.
    running = _marks.running()
    if running is None or os.fsdecode(running[1]) == run_id:
        lifecycle.stop()


def end_if_released() -> None:
    options = _options
    try:
        if options is not None and not _is_held(options):
            end(options.run_id)
    except Exception as error:  # It would be raised in whatever the program is doing.
        print(f"perfzone: cannot detach: {error!r}", file=sys.stderr)


def _is_held(options: Options) -> bool:
    try:
        descriptor = os.open(os.path.join(options.output, _CONTROL), os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        os.lseek(descriptor, int(options.attached), os.SEEK_SET)
        os.lockf(descriptor, os.F_TEST, 1)
    except (BlockingIOError, PermissionError):
        return True
    finally:
        os.close(descriptor)
    return False


_marks.call_on_release(end_if_released)
