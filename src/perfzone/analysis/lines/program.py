"""Tells the program's code from that of its libraries, even if the program is itself installed.

Under `python -m pip`, or its launcher `bin/pip`, no line is the user's own. The package that was
started then stands in for the user's code.
"""

from __future__ import annotations

from collections.abc import Iterable

from perfzone.analysis.lines.frames import (
    Stack,
    inside_request,
    is_launcher,
    is_own,
    nearest_own,
    path_in_library,
)
from perfzone.recording.stacks import Frame

_RUNPY = ("<frozen runpy>", "runpy.py")
_STARTING_FRAMES = 8  # Any frame that tells how a process was started is among so many.


class Program:
    """What the outermost frames of some stacks tell of how their processes were started."""

    def __init__(self, stacks: Iterable[Stack]) -> None:
        self.scripts: set[str] = set()  # the files that were run by their paths
        self._launchers: set[str] = set()
        self._packages: set[str] = set()
        for stack in stacks:
            self._note_start([frame for frame in stack[:_STARTING_FRAMES] if not frame.is_native])

    def has(self, frame: Frame) -> bool:
        """Whether the frame is the user's own, or in a package that was started."""
        if frame.is_native or frame.file in self._launchers:
            return False
        return is_own(frame) or _package_of(frame) in self._packages

    def nearest(self, stack: Stack) -> Frame | None:
        """The user's own innermost frame, or else that of a package that was started."""
        own = nearest_own(stack)
        if own and own.file not in self._launchers:
            return own
        outwards = reversed(inside_request(stack))
        return next((each for each in outwards if _package_of(each) in self._packages), None)

    def _note_start(self, frames: list[Frame]) -> None:
        if not frames:
            return
        first = frames[0]
        started = None
        if first.file == "<string>" and any(each.function == "spawn_main" for each in frames):
            self._launchers.add(first.file)  # This is how multiprocessing starts a worker.
        elif first.function == "<module>":
            self.scripts.add(first.file)
            if is_launcher(first.file):
                started = next((each for each in frames if each.file != first.file), None)
        elif first.file.endswith(_RUNPY):
            started = next((each for each in frames if not each.file.endswith(_RUNPY)), None)
            if started and started.function != "<module>":
                return  # The module has yet to be found.
        if started and (package := _package_of(started)):
            self._packages.add(package)


def _package_of(frame: Frame) -> str | None:
    path = None if frame.is_native else path_in_library(frame.file)
    return path.partition("/")[0] if path else None
