"""Guards the command against standard streams that are closed, full or broken."""

import io
import os
import select
import sys
from typing import Any, TextIO


class _BestEffortFile(io.FileIO):
    """Drops what cannot be written, as there is nowhere left to say so."""

    def write(self, data: Any, /) -> int:
        try:
            # The program shares the stream, and may have made it non-blocking.
            while (written := super().write(data)) is None:
                select.select([], [self], [])
        except OSError:
            return len(data)
        return written


def guard_streams() -> None:
    """Make all three streams exist, and let no failure of stderr change the exit status."""
    if sys.stdin is None:
        sys.stdin = _stand_in(0, "r")
    if sys.stdout is None:
        sys.stdout = _stand_in(1, "w")
    elif isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        # With PYTHONUNBUFFERED, Python drops the rest of a write that Ctrl-Z has cut short.
        sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(io.FileIO(1, "w", closefd=False)),
            encoding=sys.stdout.encoding,
            errors=sys.stdout.errors,
            line_buffering=True,
        )
    if sys.stderr is None:
        sys.stderr = _stand_in(2, "w")
    sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_BestEffortFile(2, "w", closefd=False)),
        encoding=sys.stderr.encoding,
        errors="backslashreplace",
        line_buffering=True,
    )


def _stand_in(number: int, mode: str) -> TextIO:
    """Takes a closed stream's descriptor, so that no file of ours gets it.

    Writing to it still fails, and a child still finds it closed.
    """
    _redirect_to_null(number, os.O_RDONLY)
    return io.TextIOWrapper(io.FileIO(number, mode, closefd=False), encoding="utf-8")


def abandon_stdout() -> None:
    """Drop what could not be written. Python would try again at exit, and change the status."""
    _redirect_to_null(1, os.O_WRONLY)


def _redirect_to_null(number: int, flags: int) -> None:
    null = os.open(os.devnull, flags)
    if null != number:
        os.dup2(null, number, inheritable=False)
        os.close(null)
