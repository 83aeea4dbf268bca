"""Has numba compile a marked function from the code that it had before it was marked.

numba translates bytecode, and cannot follow the marks that Python 3.11 needs. A compiled function
runs no Python code, so its zone records nothing, and the user who asked for that zone is told.
"""

import sys
from types import CodeType
from typing import Any

from perfzone import _marks
from perfzone.instrument import markers


def install() -> None:
    bytecode: Any = sys.modules["numba.core.bytecode"]
    get_code_object = bytecode.get_code_object

    def get_unmarked_code(function: object) -> CodeType | None:
        code: CodeType | None = get_code_object(function)
        marker = markers.marker_of(code) if isinstance(code, CodeType) else None
        if marker is None:
            return code
        for zone, origin in markers.marks_in(marker):
            if _marks.running() and origin in (markers.BY_DECORATOR, markers.BY_NAME):
                _warn_of(zone)
        return marker.original

    bytecode.get_code_object = get_unmarked_code


def _warn_of(zone: _marks.Zone) -> None:
    message = (
        f"numba compiles the function of {zone!r}, whose compiled calls are not recorded; "
        "put @pz.zone above numba's decorator, or make a zone of the caller"
    )
    _marks.warn(message.encode(errors="backslashreplace"))
