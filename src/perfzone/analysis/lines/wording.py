"""Puts a place, a wait and a line into words."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from perfzone._base.text import approx_duration, counted, shorten
from perfzone.analysis.lines.frames import (
    Stack,
    cut_at,
    is_wrapper,
    nearest_own,
    path_in_library,
    python_part,
    without_our_wrappers,
)
from perfzone.analysis.lines.model import Line, is_imposed
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.stacks import Frame, Holder

_NAME_WIDTH = 60
# The C library, the interpreter, and the standard library's extensions.
_SYSTEM_CODE = re.compile(r"/(libc[.-]|libpthread|ld-musl|(lib)?python[\d.]|lib-dynload/)[^/]*$")
# For each wait, its words, and the words that lead to what it was on.
_WAITS = {
    "gil": ("waiting for the GIL", ""),
    "lock": ("waiting for a lock", ""),
    "sleep": ("asleep", ""),
    "socket": ("waiting on a socket", "waiting on a socket to"),
    "pipe": ("waiting on a pipe", "waiting on the pipe"),
    "file": ("waiting on a file", "waiting on the file"),
    "child": ("waiting for a child process", "waiting for the child process"),
    "poll": ("waiting in a poll", ""),
    "cpu": ("waiting for a CPU", ""),
    "await": ("suspended", ""),
    "blocked": ("blocked", ""),
}
# For each wait whose words do not begin with "waiting", what a call does.
_DEEDS = {"sleep": "sleep", "await": "wait longer for the await", "blocked": "stop and wait"}
_CONDITION_WAIT = ("Condition.wait", "wait")  # Python 3.10 has no qualified names.


def short_path(file: str) -> str:
    """A library's file as it is imported, and any other from the working directory if under it."""
    if in_library := path_in_library(file):
        return in_library
    try:
        return file.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:  # The working directory has been removed.
        return file


def describe_location(frame: Frame) -> str:
    """For example, "app/views.py:88". For native code it is the library's name."""
    if frame.is_native:
        return shorten(os.path.basename(frame.file), _NAME_WIDTH)
    path = shorten(short_path(frame.file), _NAME_WIDTH)
    return path if frame.line is None else f"{path}:{frame.line}"


def describe_frame(frame: Frame) -> str:
    """For example, "app/views.py:88 in export", or "deflate (libz.so.1)"."""
    location, function = describe_location(frame), shorten(frame.function, _NAME_WIDTH)
    if not function:
        return location
    return f"{function} ({location})" if frame.is_native else f"{location} in {function}"


def named_frames(stack: Stack) -> Iterator[Frame]:
    """The user's nearest line, the innermost Python line and the native leaf, each just once."""
    native_leaf = [frame for frame in stack[-1:] if frame.is_native]
    ends = [nearest_own(stack), *without_our_wrappers(python_part(stack))[-1:], *native_leaf]
    return iter(dict.fromkeys(frame for frame in ends if frame))


def _library_entry(stack: Stack) -> str | None:
    """The function that the user's line called, such as "subprocess.run", if it called others."""
    own, python = nearest_own(stack), python_part(stack)
    below = python[len(cut_at(python, own)) :] if own else ()
    while below and is_wrapper(below[0]):
        below = below[1:]
    if not below or below[0].function == below[-1].function or below[0].file.startswith("<"):
        return None
    module = os.path.splitext(short_path(below[0].file))[0].removesuffix("/__init__")
    return shorten(f"{module.replace('/', '.')}.{below[0].function}", _NAME_WIDTH)


def without_system_call(stack: Stack) -> Stack:
    """The system's frames at the end of a wait say no more than the name of the wait does."""
    while stack and stack[-1].is_native and _SYSTEM_CODE.search(stack[-1].file):
        stack = stack[:-1]
    return stack


def describe_place(stack: Stack, before_native: str = "in") -> str:
    """For example, "at app/views.py:88 in export, inside json/decoder.py:353 in raw_decode"."""
    phrases: list[str] = []
    for frame in named_frames(stack):
        if len(phrases) == 1 and (entry := _library_entry(stack)):
            phrases.append(f"through {entry}")
        if frame.is_native:
            preposition = before_native if phrases else "in"
        elif phrases:
            preposition = "inside"
        else:
            preposition = "at"
        phrases.append(f"{preposition} {describe_frame(frame)}")
    return ", ".join(phrases) or "at an unknown place"


def describe_wait(waiting: str | None, on: str | None, holder: Holder | None = None) -> str:
    """For example, "waiting on a socket to 127.0.0.1:5432". It is "running" with no wait."""
    if waiting is None:
        return "running"
    if on == CONNECTION_POOL:
        return "waiting for a connection from the pool, which had none free"
    words, words_before_object = _WAITS[waiting]
    if on and words_before_object:
        words = f"{words_before_object} {shorten(on, 2 * _NAME_WIDTH)}"
    if not holder:
        return words
    if holder.is_collecting:
        held = "the event loop" if waiting == "await" else "the GIL"
        return f"waiting for {held}, which a garbage collection held"
    place = f" {describe_place(holder.stack)}" if holder.stack else ""
    if waiting == "await":
        return f"waiting for the event loop, which another task held up{place}"
    return f"{words}, which thread {shorten(holder.thread, _NAME_WIDTH)} held{place}"


def describe_line(line: Line) -> str:
    """Where it is, and what it waited for."""
    place = describe_place(_telling_stack(line), before_native="mostly in")
    if line.is_spread:
        is_anywhere = is_imposed(line.waiting, line.holder)
        place += " and other lines" if is_anywhere else " and elsewhere in that function"
    if line.waiting is None:
        return place
    return f"{place}, {describe_wait(line.waiting, line.on, line.holder)}"


def describe_deed(line: Line) -> str:
    """What the slow calls do there, to follow "Slow calls". It names only the user's own lines."""
    if line.holder:
        return _wait_for_holder(line.waiting, line.holder)
    stack = _telling_stack(line)
    place = _nearest_place(stack)
    if line.is_spread and not is_imposed(line.waiting, None):
        place += " and elsewhere in that function"
    if line.waiting is None:
        return f"spend their extra time running the code {place}"
    if line.on == CONNECTION_POOL:
        return f"wait for a connection {place}, as the pool has none free"
    wait = describe_wait(line.waiting, line.on)
    deed = _DEEDS.get(line.waiting) or f"wait{wait.removeprefix('waiting')}"
    if line.waiting == "lock" and _waits_for_signal(stack):
        deed = "wait for an event, a queue or a result"
    return f"{deed}{',' if line.on else ''} {place}" if stack else deed


def _waits_for_signal(stack: Stack) -> bool:
    """Events, queues and futures all wait on a lock of `Condition.wait`, which nobody holds."""
    return any(
        os.path.basename(frame.file) == "threading.py" and frame.function in _CONDITION_WAIT
        for frame in python_part(stack)[-1:]
    )


def _wait_for_holder(waiting: str | None, holder: Holder) -> str:
    if holder.is_collecting:
        held = "the event loop" if waiting == "await" else "the GIL"
        return f"wait for {held}, which Python's garbage collector holds"
    place = f" {_nearest_place(holder.stack)}" if holder.stack else ""
    if waiting == "await":
        return f"wait for the event loop, which another task blocks{place}"
    held = "Python's GIL" if waiting == "gil" else "a lock"
    return f"wait for {held}, which thread {shorten(holder.thread, _NAME_WIDTH)} holds{place}"


def _telling_stack(line: Line) -> Stack:
    return without_system_call(line.stack) if line.waiting else line.stack


def _nearest_place(stack: Stack) -> str:
    frame = next(named_frames(stack), None)
    if frame is None:
        return "at an unknown place"
    return f"{'in' if frame.is_native else 'at'} {describe_frame(frame)}"


def estimate(ns: float) -> str:
    """A time that comes from samples, to two significant digits."""
    return re.sub(r"(\.\d*[1-9])0+|\.0+(?!\d)", r"\1", approx_duration(float(f"{ns:.2g}")))


def line_evidence(line: Line, whole: str = "the extra time") -> str:
    """The line's sentence in a verdict."""
    return _with_figures(line, whole, describe_line(line))


def line_proof(line: Line) -> str:
    """The same, for a verdict that has opened with `describe_deed`."""
    stack, holder = _telling_stack(line), line.holder
    if not stack:
        place = "in that wait"
    elif holder:
        place = f"in that wait, {describe_place(stack, before_native='mostly in')}"
        place += " and other lines" if line.is_spread else ""
    else:
        place = f"spent there{_further_in(stack)}"
    words = _with_figures(line, "the extra time", place)
    if holder and not holder.is_collecting and (further := _further_in(holder.stack)):
        words += f" The holder was at the line named{further}."
    return words


def _further_in(stack: Stack) -> str:
    """What follows the nearest place, such as ", inside json/decoder.py:353 in raw_decode"."""
    return describe_place(stack, before_native="mostly in").removeprefix(_nearest_place(stack))


def _with_figures(line: Line, whole: str, place: str) -> str:
    support = counted(line.samples, "sample")
    if line.only_in_calls:
        support += f", from only {counted(line.only_in_calls, 'call')}"
    return f"About {estimate(line.extra_ns)} of {whole} is {place} ({support})."
