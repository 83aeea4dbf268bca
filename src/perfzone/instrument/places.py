"""Marks functions by their place in the source, where only Python's public API may be used.

That API cannot change a module's code before it runs. So --zone and --auto leave the code as it is,
and keep its marker in a table. A copy of the code has the same place, and so is still the zone.
"""

import sys
from types import CodeType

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
    _watched.append(code)
    monitoring.watch(code)


def remove(code: CodeType) -> None:
    _marks.PLACED.pop(_place_of(code), None)


def clear() -> None:
    while _watched:
        code = _watched.pop()
        monitoring.unwatch(code)
        remove(code)


def warn_of_picklers() -> None:
    """Say what is lost if the program has loaded one, even as a part of another library."""
    loaded = {name.rpartition(".")[2] for name in list(sys.modules)} if _watched else set()
    for pickler in sorted(loaded.intersection(_PICKLERS)):
        message = (
            f"perfzone uses only the public API of Python {sys.version_info.major}."
            f"{sys.version_info.minor}, so --zone and --auto do not follow a function whose code "
            f"{pickler} sends to another process; decorate it, or define it in a module"
        )
        _marks.warn(message.encode())
