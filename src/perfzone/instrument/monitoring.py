"""From Python 3.13, makes a zone of a function's own code, through sys.monitoring.

That is cheaper than a wrapper, and adds no frame. In 3.12 it is not used, for the interface's early
bugs; nor for generators and coroutines, whose steps a wrapper follows.

The callbacks (native/python/marks/monitored.c) find the zone in the code's last constant, its *zone
constant*. That is `(zone,)`, or `(zone, original_code)` if the change is to be undone later.
"""

import contextlib
import functools
import sys
from types import CodeType
from typing import Any

from perfzone import _marks
from perfzone.instrument import wrappers

_FREE_TOOL_IDS = (4, 3)  # These are reserved for no kind of tool.
_monitoring: Any = getattr(sys, "monitoring", None)


@functools.cache
def enable() -> bool:
    """Monitor all code that is made from now on with a zone constant. Returns whether it can."""
    if sys.version_info[:2] < (3, 13):
        return False
    events = _monitoring.events
    for tool in _FREE_TOOL_IDS:
        with contextlib.suppress(ValueError):  # Another tool has the id.
            _monitoring.use_tool_id(tool, "perfzone")
            _monitoring.register_callback(tool, events.PY_START, _marks.on_start)
            _monitoring.register_callback(tool, events.PY_RETURN, _marks.on_return)
            _monitoring.register_callback(tool, events.PY_UNWIND, _marks.on_unwind)
            _monitoring.set_events(tool, events.PY_UNWIND)
            return _marks.before_code(functools.partial(_on_new_code, tool))
    return False


def _on_new_code(tool: int, code: CodeType, zone_constant: object) -> None:
    """Switch on the events of code that has a zone constant, and make sure that it comes last."""
    if "resume_in_" in code.co_name:  # This is torch.compile's copy for the rest of a call.
        return
    if code.co_consts[-1] is not zone_constant:
        _marks.set_constants(code, (*code.co_consts, zone_constant))
    events = _monitoring.events
    _monitoring.set_local_events(tool, code, events.PY_START | events.PY_RETURN)


def _zone_constant(code: CodeType) -> tuple[Any, ...]:
    """The code's zone constant, or () if it has none."""
    last = code.co_consts[-1] if code.co_consts else None
    if type(last) is tuple and last and type(last[0]) is _marks.Zone:
        return last
    return ()


def wrap(code: CodeType, zone: _marks.Zone, *, permanent: bool) -> CodeType | None:
    """A copy of the code whose calls are the zone's, or None if it needs a wrapper."""
    if code.co_flags & wrappers.KIND_FLAGS or _zone_constant(code):
        return None
    if not enable():
        return None
    zone_constant = (zone,) if permanent else (zone, code)
    return code.replace(co_consts=(*code.co_consts, zone_constant))


def unwrap(code: CodeType) -> CodeType | None:
    """The code that `wrap` was given, if this is its result and is not permanent."""
    zone_constant = _zone_constant(code)
    return zone_constant[1] if len(zone_constant) > 1 else None
