"""Names a sample's frames, for formats that have no other place for a line or for a wait."""

import os

from perfzone._base.text import printable
from perfzone.recording.stacks import Frame, State

_NO_STACK = Frame("", None, "[no stack]")


def function_name(frame: Frame) -> str:
    """A native frame that has no symbol goes by its library, as it does in perf."""
    return frame.function or f"[{os.path.basename(frame.file) or 'unknown'}]"


def full_name(frame: Frame) -> str:
    """The function with its place, as in "export (app/views.py:88)", on one line."""
    name = function_name(frame)
    if frame.function and frame.file:
        place = f"{frame.file}:{frame.line}" if frame.line else frame.file
        name = f"{name} ({place})"
    return printable(name)


def frames_of(state: State) -> tuple[Frame, ...]:
    """The stack, outermost first. It has at least one frame, or a viewer would hide its time."""
    return state.stack or (_NO_STACK,)


def frames_with_wait(state: State) -> tuple[Frame, ...]:
    """The stack, with what it waited for as one more frame at the leaf."""
    if not state.waiting:
        return frames_of(state)
    wait = f"{state.waiting} {state.on}" if state.on else state.waiting
    return *frames_of(state), Frame("", None, f"[waiting: {wait}]")
