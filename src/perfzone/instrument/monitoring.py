"""From Python 3.12, has sys.monitoring report the calls and steps of code that has a marker.

The callbacks are in native/python/marks/monitored.c. The events are switched on as each such code
object is made, so a copy, such as types.coroutine or torch.compile makes, is still the zone.
"""

import functools
import sys
import types
from collections.abc import AsyncGenerator, Generator, Iterable
from opcode import opmap
from types import CodeType
from typing import Any

from perfzone import _marks

_FREE_TOOL_IDS = (4, 3)  # These are reserved for no kind of tool.
_monitoring: Any = getattr(sys, "monitoring", None)

# In 3.13 and 3.14, this bit of a RESUME's argument says that the yield before it is in no `try`.
_OUTSIDE_TRY = 0x4

# The events that are switched on for all code. The others are so for marked code alone.
_GLOBAL_EVENTS: tuple[str, ...]
if sys.version_info < (3, 15):
    _GLOBAL_EVENTS = ("PY_THROW", "PY_UNWIND")  # These cannot be local.
elif _marks.PUBLIC_API_ONLY:
    _GLOBAL_EVENTS = ("PY_THROW",)  # See pz_on_throw in step_events.c.
else:
    _GLOBAL_EVENTS = ()


@functools.cache
def _tool() -> int | None:
    """Take an id of sys.monitoring's, if one is free."""
    for tool in _FREE_TOOL_IDS:
        if _monitoring.get_tool(tool) is None:
            _monitoring.use_tool_id(tool, "perfzone")
            return tool
    return None


@functools.cache
def enable() -> bool:
    """Monitor all code that is made from now on with a marker. Returns whether it can."""
    tool = _tool()
    if tool is None:
        return False
    if _marks.PUBLIC_API_ONLY:
        _marks.set_async_yield_type(_async_yield_type(tool))
    for name, callback in _marks.CALLBACKS.items():
        _monitoring.register_callback(tool, getattr(_monitoring.events, name), callback)
    _monitoring.set_events(tool, _event_set(_GLOBAL_EVENTS))
    return _marks.before_code(_on_new_code)


def _event_set(names: Iterable[str]) -> int:
    return sum(getattr(_monitoring.events, name) for name in names)


@functools.cache
def _local_events() -> int:
    return _event_set(_marks.CALLBACKS.keys() - _GLOBAL_EVENTS)


def watch(code: CodeType) -> None:
    _monitoring.set_local_events(_tool(), code, _local_events())


def unwatch(code: CodeType) -> None:
    _monitoring.set_local_events(_tool(), code, 0)


def _async_yield_type(tool: int) -> type | None:
    """Find the type in which PY_YIELD gives what an async generator yields, but not what it awaits.

    No document promises that there is one, so this tries it out.
    """

    @types.coroutine
    def pause() -> Generator[None, None, None]:
        yield

    async def sample() -> AsyncGenerator[None, None]:
        await pause()
        yield

    async def drive() -> None:
        async for _ in sample():
            pass

    seen: list[type] = []
    event = _monitoring.events.PY_YIELD
    _monitoring.register_callback(tool, event, lambda code, offset, value: seen.append(type(value)))
    _monitoring.set_local_events(tool, sample.__code__, event)
    list(drive().__await__())
    _monitoring.set_local_events(tool, sample.__code__, 0)
    return seen[1] if len(seen) == 2 and seen[0] is not seen[1] else None


def add_marker(code: CodeType, marker: _marks.Marker) -> CodeType:
    """A copy of the code that has the marker as its last constant."""
    if sys.version_info < (3, 15):
        code = code.replace(co_code=_always_closed(code.co_code))
    return code.replace(co_consts=(*code.co_consts, marker))


def _always_closed(instructions: bytes) -> bytes:
    """Have every yield claim to be inside a `try`.

    Otherwise close() takes a short cut that does not run the frame, and so reports no event. From
    3.15 it never does that to code whose PY_UNWIND is monitored.
    """
    changed = bytearray(instructions)
    for at in range(0, len(changed), 2):
        if changed[at] != opmap["YIELD_VALUE"]:
            continue
        if sys.version_info >= (3, 13):
            changed[at + 3] &= ~_OUTSIDE_TRY
        elif changed[at + 1] == 1:  # The argument is the depth of handlers, and one is CPython's.
            changed[at + 1] = 2
    return bytes(changed)


def is_continuation(code: CodeType) -> bool:
    """Whether this is torch.compile's copy for the rest of a call, and so no call of its own."""
    return code.co_name.startswith("torch_dynamo_resume_in_")


def _on_new_code(code: CodeType, marker: _marks.Marker) -> None:
    """Switch on the events of code that has a marker, and make sure that the marker comes last."""
    if is_continuation(code):
        return
    if not _marks.PUBLIC_API_ONLY and code.co_consts[-1] is not marker:
        _marks.set_constants(code, (*code.co_consts, marker))
    watch(code)
