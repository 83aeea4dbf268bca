"""Turns a function's code into code that runs the original inside a zone.

Unlike a decorator, this can be applied before the function exists, and reaches it through every
name that it is later given.
"""

import ast
import functools
import re
import sys
from types import CodeType

from perfzone._marks import Zone
from perfzone.instrument import wrappers

_HAS_DOCSTRING = 0x4000000  # a flag of code objects from 3.14

# The outer function gives `wrapper` the original's free variables, to pass on.
_OUTER = """
def outer({free}):
{wrapper}
"""


def wrap(code: CodeType, zone: Zone) -> CodeType:
    documented = _has_docstring(code)
    template = _template(
        code.co_flags & wrappers.KINDS, wrappers.shape(code), code.co_freevars, documented
    )
    values = {
        **wrappers.HELPERS,
        "_pz_zone": zone,
        "_pz_doc": documented and code.co_consts[0],
    }
    return template.replace(
        co_consts=tuple(
            code if isinstance(constant, CodeType) else values.get(constant, constant)
            for constant in template.co_consts
        ),
        co_flags=template.co_flags | code.co_flags & wrappers.ITERABLE_COROUTINE,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_filename=code.co_filename,
        co_firstlineno=code.co_firstlineno,
    )


def unwrap(code: CodeType) -> CodeType | None:
    """The code that `wrap` was given, if this is its result."""
    if not any(type(constant) is Zone for constant in code.co_consts):
        return None
    return next((constant for constant in code.co_consts if isinstance(constant, CodeType)), None)


def _has_docstring(code: CodeType) -> bool:
    if sys.version_info >= (3, 14):
        return bool(code.co_flags & _HAS_DOCSTRING)
    return bool(code.co_consts) and isinstance(code.co_consts[0], str)


@functools.lru_cache(maxsize=1024)
def _template(
    kind: int, shape: tuple[str, str], free: tuple[str, ...], documented: bool
) -> CodeType:
    """The wrapper's code, with a placeholder among its constants for each thing it needs."""
    of_code = not kind and not free
    used = re.findall(r"\w+", wrappers.source(kind, shape, of_code=of_code))
    names = [name for name in ("_pz_zone", *wrappers.HELPERS) if name in used]
    preamble = (
        *['"_pz_doc"'] * documented,
        *(f"{name} = {name!r}" for name in names),
        *[f"def _pz_target(): return [{', '.join(free)}]"] * (not of_code),
    )
    wrapper = wrappers.source(kind, shape, preamble, of_code=of_code)
    source = _OUTER.format(free=", ".join(free), wrapper=wrapper)
    tree = ast.parse(source)
    for node in ast.walk(tree):  # so that a traceback points at the `def`, and underlines nothing
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    code: CodeType = compile(tree, "", "exec", optimize=0)
    for _ in ("outer", "wrapper"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code
