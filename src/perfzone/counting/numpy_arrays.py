"""Has NumPy's arrays counted among the allocations, if and when the program loads NumPy."""

import sys

from perfzone import _marks
from perfzone._base import import_hook

# NumPy 2 has its extension under the first of these names, and NumPy 1 under the second.
_EXTENSIONS = ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath")
_FIRST_WITH_HANDLERS = (1, 22)

_is_arranged = False


def count_if_wanted() -> None:
    """Call this once events have been planned. It does nothing unless some count allocations."""
    global _is_arranged
    if _marks.has_counted_allocations() and not _is_arranged:
        _is_arranged = True
        import_hook.call_when_loaded("numpy", _count_arrays)


def _count_arrays(numpy: object) -> None:
    version = tuple(map(int, vars(numpy)["__version__"].split(".")[:2]))
    if version < _FIRST_WITH_HANDLERS:
        raise ImportError("its arrays are counted as such only from NumPy 1.22 on")
    extension = sys.modules.get(_EXTENSIONS[0]) or sys.modules[_EXTENSIONS[1]]
    _marks.count_numpy_arrays(extension._ARRAY_API)
