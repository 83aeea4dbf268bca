"""From Python 3.12, has sys.monitoring report the calls and steps of code that has a marker.

The callbacks are in native/python/marks/monitored.c. The events are switched on as each such code
object is made, so a copy, such as types.coroutine or torch.compile makes, is still the zone.
"""

import functools
import sys
from collections.abc import Iterable
from opcode import opmap
from types import CodeType
from typing import Any

from perfzone import _marks

_FREE_TOOL_IDS = (4, 3)  # These are reserved for no kind of tool.
_monitoring: Any = getattr(sys, "monitoring", None)

# In 3.13 and 3.14, this bit of a RESUME's argument says that the yield before it is in no `try`.
_OUTSIDE_TRY = 0x4

# From 3.15 the events of exceptions can be switched on for marked code alone, as the others can.
_EVENTS_OF_ALL_CODE = ("PY_UNWIND", "PY_THROW") if sys.version_info < (3, 15) else ()


@functools.cache
def enable() -> bool:
    """Monitor all code that is made from now on with a marker. Returns whether it can."""
    tool = next((tool for tool in _FREE_TOOL_IDS if _monitoring.get_tool(tool) is None), None)
    if tool is None:
        return False
    _monitoring.use_tool_id(tool, "perfzone")
    for name, callback in _marks.CALLBACKS.items():
        _monitoring.register_callback(tool, getattr(_monitoring.events, name), callback)
    _monitoring.set_events(tool, _event_set(_EVENTS_OF_ALL_CODE))
    local_events = _event_set(_marks.CALLBACKS.keys() - _EVENTS_OF_ALL_CODE)
    return _marks.before_code(functools.partial(_on_new_code, tool, local_events))


def _event_set(names: Iterable[str]) -> int:
    return sum(getattr(_monitoring.events, name) for name in names)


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


def _on_new_code(tool: int, events: int, code: CodeType, marker: _marks.Marker) -> None:
    """Switch on the events of code that has a marker, and make sure that the marker comes last."""
    if is_continuation(code):
        return
    if code.co_consts[-1] is not marker:
        _marks.set_constants(code, (*code.co_consts, marker))
    _monitoring.set_local_events(tool, code, events)
