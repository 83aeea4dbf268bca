"""Has another Python run the script in injected.py, through `sys.remote_exec`."""

import contextlib
import fcntl
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from perfzone.attaching import injected
from perfzone.attaching.targets import Target


class Answer(NamedTuple):
    outcome: str
    detail: str


class Request:
    """One call of a function of that script. The process makes it at its next safe point."""

    def __init__(self, target: Target, function: str, *arguments: object) -> None:
        """Raises OSError or RuntimeError."""
        self.target = target
        with contextlib.ExitStack() as closing, contextlib.ExitStack() as undoing:
            # A service may have a /tmp of its own. A link there would lead into our files.
            flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
            directory = os.open(f"/proc/{target.pid}/root/tmp", flags)
            closing.callback(os.close, directory)
            self._descriptor, self._path = tempfile.mkstemp(
                ".py", "perfzone-", f"/proc/self/fd/{directory}"
            )
            closing.callback(os.close, self._descriptor)
            undoing.callback(self._remove)

            own_path = f"/tmp/{os.path.basename(self._path)}"
            call = f"answer({own_path!a}, {function}, *{arguments!a})\n"
            with open(self._descriptor, "wb", closefd=False) as script:
                self._size = script.write(Path(injected.__file__).read_bytes() + call.encode())
            if os.geteuid() == 0:
                os.fchown(self._descriptor, target.uid, -1)
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
            getattr(sys, "remote_exec")(target.pid, own_path)  # noqa: B009
            undoing.pop_all()
            self._closing = closing.pop_all()

    def answer(self) -> Answer | None:
        """None until it has come."""
        parts = os.pread(self._descriptor, 1 << 16, self._size).decode(errors="replace").split("\0")
        return Answer(parts[0], parts[1]) if len(parts) > 2 else None

    def has_begun(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def close(self) -> None:
        """A script that is still to be run must stay, or the program would print an error."""
        if not self.has_begun() and not self.target.is_running():
            self._remove()
        self._closing.close()

    def _remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)
