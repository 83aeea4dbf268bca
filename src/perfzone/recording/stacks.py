"""The stack samples of a recording's processes."""

from __future__ import annotations

from typing import NamedTuple

# What a sample was waiting for, by `enum pz_waiting`. None is running.
WAITS = (
    None,
    "gil",
    "lock",
    "sleep",
    "socket",
    "pipe",
    "file",
    "child",
    "poll",
    "cpu",
    "await",
    "blocked",
)


class Frame(NamedTuple):
    """A native frame's file is its library, and its function is empty if it has no symbol."""

    file: str
    line: int | None
    function: str
    is_native: bool = False


class Holder(NamedTuple):
    """The thread that held the GIL, the lock or the event loop, and where it was."""

    thread: str
    stack: tuple[Frame, ...]


class State(NamedTuple):
    """What a sample saw. It holds no ids, so those of different processes can be compared."""

    stack: tuple[Frame, ...]  # outermost first
    waiting: str | None = None
    on: str | None = None
    holder: Holder | None = None
