"""From Python 3.13, makes a zone of a function's own code, through sys.monitoring.

That is cheaper than a wrapper, and adds no frame. In 3.12 it is not used, for the interface's early
bugs; nor for generators and coroutines, whose steps a wrapper follows.
"""

import contextlib
import functools
import sys
from types import CodeType
from typing import Any

from perfzone import _marks
from perfzone.instrument import wrappers

_FREE_TOOLS = (4, 3)  # the ids that are reserved for no kind of tool
_monitoring: Any = getattr(sys, "monitoring", None)


@functools.cache
def is_ready() -> bool:
    """From the first call on, all code that has a mark is monitored as it is made."""
    if sys.version_info[:2] < (3, 13):
        return False
    events = _monitoring.events
    for tool in _FREE_TOOLS:
        with contextlib.suppress(ValueError):
            _monitoring.use_tool_id(tool, "perfzone")
            _monitoring.register_callback(tool, events.PY_START, _marks.on_start)
            _monitoring.register_callback(tool, events.PY_RETURN, _marks.on_return)
            _monitoring.register_callback(tool, events.PY_UNWIND, _marks.on_unwind)
            _monitoring.set_events(tool, events.PY_UNWIND)
            return _marks.before_code(functools.partial(_watch, tool))
    return False


def _watch(tool: int, code: CodeType, mark: object) -> None:
    if "resume_in_" in code.co_name:  # torch.compile's copy for the rest of a call
        return
    if code.co_consts[-1] is not mark:
        _marks.set_constants(code, (*code.co_consts, mark))
    events = _monitoring.events
    _monitoring.set_local_events(tool, code, events.PY_START | events.PY_RETURN)


def _mark_of(code: CodeType) -> tuple[Any, ...]:
    last = code.co_consts[-1] if code.co_consts else None
    return last if type(last) is tuple and last and type(last[0]) is _marks.Zone else ()


def wrap(code: CodeType, zone: _marks.Zone, *, for_good: bool) -> CodeType | None:
    """A copy of the code whose calls are the zone's, or None if it needs a wrapper."""
    if code.co_flags & wrappers.KINDS or _mark_of(code) or not is_ready():
        return None
    return code.replace(co_consts=(*code.co_consts, (zone,) if for_good else (zone, code)))


def unwrap(code: CodeType) -> CodeType | None:
    """The code that `wrap` was given, if this is its result and not for good."""
    return next(iter(_mark_of(code)[1:]), None)
