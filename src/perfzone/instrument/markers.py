"""Makes zones of a function's own code, and takes them away again.

Marked code is a copy with a *marker* among its constants (native/python/marks/marker.h). It adds no
frame, and has the same names, flags and lines, so the function is its own self in all else.
"""

import copyreg
import sys
from types import CodeType
from typing import Any

from perfzone import _marks
from perfzone._marks import Marker, Zone
from perfzone.instrument import monitoring, places

if _marks.HAS_INLINE_MARKS:
    from perfzone.instrument import inline_marks

_HAS_MONITORING = sys.version_info >= (3, 12)

# What asked for a zone, as in `enum pz_origin`.
BY_DECORATOR, BY_NAME, BY_WILDCARD, BY_AUTO = range(4)

# A zone of a function, and what asked for it.
Mark = tuple[Zone, int]

# Flags of a code object. `inspect` has them too, but takes milliseconds to import.
GENERATOR = 0x20
COROUTINE = 0x80
ASYNC_GENERATOR = 0x200
RESUMABLE = GENERATOR | COROUTINE | ASYNC_GENERATOR


def can_mark() -> bool:
    return not _HAS_MONITORING or monitoring.enable()


def add_marker(code: CodeType, marker: Marker) -> CodeType:
    """A copy of the code that has the marker, and whatever else it needs to report its calls."""
    if marker.is_inline:
        return inline_marks.add_marker(code, marker)
    return monitoring.add_marker(code, marker)


def _suits_inline_marks(code: CodeType, origin: int) -> bool:
    """Inline marks make a call cheaper, but take far longer to add than monitoring does.

    So where there is a choice, they are only for a plain function that was picked out by itself.
    """
    if not _HAS_MONITORING:
        return True
    is_plain = not code.co_flags & RESUMABLE
    return _marks.HAS_INLINE_MARKS and is_plain and origin in (BY_DECORATOR, BY_NAME)


def marker_of(code: CodeType) -> Marker | None:
    return _marker_among_constants(code) or places.marker_of(code)


def _marker_among_constants(code: CodeType) -> Marker | None:
    for constant in reversed(code.co_consts):
        if type(constant) is Marker:
            return constant
    return None


def marks_of(code: CodeType) -> list[Mark]:
    """The code's own zones, the outermost first."""
    return marks_in(marker_of(code))


def marks_in(marker: Marker | None) -> list[Mark]:
    marks = []
    while marker:
        marks.append((marker.zone, marker.origin))
        marker = marker.inner
    return marks


def new_marker(marks: list[Mark], original: CodeType | None) -> Marker:
    (zone, origin), *inner_marks = marks
    inner = new_marker(inner_marks, original) if inner_marks else None
    return _marks.marker(zone, origin, original, inner)


def with_marks(code: CodeType, marks: list[Mark]) -> CodeType:
    """The code with exactly these zones. Ask can_mark() before giving any to code that has none."""
    if marks == marks_of(code):
        return code
    old = _marker_among_constants(code)
    if old is None and not marks:
        places.remove(code)
        return code
    # The program may have made a changed copy of marked code. The original lacks its changes.
    original = code if old is None else old.original
    is_changed_copy = old is not None and old.code_id != id(code)
    if not marks:
        return original if original and not is_changed_copy else _replace_marker(code, b"")
    marker = new_marker(marks, original)
    marker.is_inline = old.is_inline if old else _suits_inline_marks(code, marker.origin)
    marked = _replace_marker(code, marker) if old else add_marker(code, marker)
    if not is_changed_copy:
        marker.code_id = id(marked)
    return marked


def _replace_marker(code: CodeType, replacement: Marker | bytes) -> CodeType:
    constants = (replacement if type(it) is Marker else it for it in code.co_consts)
    return code.replace(co_consts=tuple(constants))


# cloudpickle and dill send a function's constants along with it. The process that receives them may
# have no perfzone. It then gets b"" for each of ours, and the function runs unmarked.
_UNPICKLE = (
    "getattr(__import__(module, fromlist=['']), function)(*arguments) "
    "if __import__('importlib.util').util.find_spec('perfzone') else b''"
)


def _reduce_to_call(module: str, function: str, *arguments: object) -> tuple[Any, ...]:
    return eval, (_UNPICKLE, {"module": module, "function": function, "arguments": arguments})


def _reduce_marker(marker: Marker) -> tuple[Any, ...]:
    # A Zone would need perfzone to be unpickled, so each is sent as its definition and tags.
    marks = [(*zone.__reduce__()[1], origin) for zone, origin in marks_in(marker)]
    return _reduce_to_call(__name__, "_rebuild_marker", marks, marker.original, marker.is_inline)


def _rebuild_marker(marks: list[Any], original: CodeType | None, is_inline: bool) -> Marker:
    can_mark()  # The code that is unpickled next must be monitored.
    zones = [(_marks.zone_at(*place, **tags), origin) for place, tags, origin in marks]
    marker = new_marker(zones, original)
    marker.is_inline = is_inline
    return marker


def _reduce_step_mark(mark: object) -> tuple[Any, ...]:
    name = next(name for name, value in vars(_marks).items() if value is mark)
    return _reduce_to_call(_marks.__name__, "__getattribute__", name)


copyreg.pickle(Marker, _reduce_marker)
if sys.version_info < (3, 12):
    copyreg.pickle(_marks.StepMark, _reduce_step_mark)
