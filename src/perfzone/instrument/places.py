"""Marks functions by their place in the source, where only Python's public API may be used.

That API cannot change a module's code before it runs. So --zone and --auto leave the code as it is,
and keep its marker in a table. A copy of the code has the same place, and so is still the zone.
"""

import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import Any

from perfzone import _marks
from perfzone._marks import Marker
from perfzone.instrument import monitoring

# These send a function's code to another process, which then has no marker for it.
_PICKLERS = ("cloudpickle", "dill")

# The extension borrows the markers that it finds, so none is ever freed.
_all_markers: list[Marker] = []

_watched: list[CodeType] = []


def _place_of(code: CodeType) -> tuple[str, str, int]:
    """The same as pz_code_place() gives."""
    return code.co_filename, code.co_qualname, code.co_firstlineno


def marker_of(code: CodeType) -> Marker | None:
    return _marks.PLACED.get(_place_of(code)) if _marks.PUBLIC_API_ONLY else None


def add(code: CodeType, marker: Marker) -> None:
    """Mark code that has not begun to run. If its module has run before, the first marker stays."""
    if _marks.PLACED.setdefault(_place_of(code), marker) is marker:
        _all_markers.append(marker)
        marker.code_id = id(code)
    _watched.append(code)
    monitoring.watch(code)


def remove(code: CodeType) -> None:
    _marks.PLACED.pop(_place_of(code), None)


def clear() -> None:
    while _watched:
        code = _watched.pop()
        monitoring.unwatch(code)
        remove(code)


def restore_function(frame: FrameType, marker: Marker) -> None:
    """Give the frame's function, which --auto has dropped, a copy of its code that has no events.

    Those of the running code must stay on, for the calls that are still open to end.
    """
    marker.code_id = 0  # One attempt is enough.
    code = frame.f_code
    functions = [each for each in _functions_near(frame) if each.__code__ is code]
    unwatched = (marker.original or code).replace()
    monitoring.unwatch(unwatched)
    for function in functions:
        function.__code__ = unwatched
    # An inner function may be made again, from the same code.
    if not functions or "<locals>" in code.co_qualname:
        _warn(
            f"--auto cannot unmark every {code.co_qualname}, which it has dropped. A call may cost "
            "as much as a zone, in its caller's time; choose functions with --zone"
        )


def _functions_near(frame: FrameType) -> Iterator[FunctionType]:
    """Yield the functions that the frame's qualified name leads to, and its caller's variables."""
    *classes, name = frame.f_code.co_qualname.split(".")
    found: list[Any] = [frame.f_globals.get(classes[0] if classes else name)]
    for _ in classes:  # Every member is taken, as a private one goes by another name.
        owners = [each for each in found if issubclass(type(each), type)]
        found = [member for owner in owners for member in list(vars(owner).values())]
    if frame.f_back:
        found += frame.f_back.f_locals.values()
    seen = set()
    while found:
        thing = found.pop()
        if type(thing) is FunctionType and thing not in seen:
            seen.add(thing)
            yield thing
            found.append(vars(thing).get("__wrapped__"))
        elif type(thing) in (classmethod, staticmethod):
            found.append(thing.__func__)
        elif type(thing) is property:
            found += (thing.fget, thing.fset, thing.fdel)


def warn_of_picklers() -> None:
    """Say what is lost if the program has loaded one, even as a part of another library."""
    loaded = {name.rpartition(".")[2] for name in list(sys.modules)} if _watched else set()
    for pickler in sorted(loaded.intersection(_PICKLERS)):
        _warn(
            f"--zone and --auto do not follow a function whose code {pickler} sends to another "
            "process; decorate it, or define it in a module"
        )


def _warn(shortfall: str) -> None:
    """This words it as pz_warn_of_shortfall() does."""
    major, minor, *_ = sys.version_info
    message = f"perfzone uses only the public API of Python {major}.{minor}, so {shortfall}"
    _marks.warn(message.encode(errors="backslashreplace"))
