"""Turns a function's code into a trampoline: code that runs the original inside a zone.

Unlike a decorator, this can be applied before the function exists, and reaches it through every
name that it is later given. It cannot add to the function's globals or closure, so it carries the
original code, the zone and its helpers as constants.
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
    """A trampoline that has the code's name, signature, docstring and free variables."""
    documented = _has_docstring(code)
    kind = code.co_flags & wrappers.KIND_FLAGS
    template = _template(kind, wrappers.signature_of(code), code.co_freevars, documented)
    by_placeholder = {**wrappers.HELPERS, "_pz_zone": zone}
    if documented:
        by_placeholder["_pz_doc"] = code.co_consts[0]
    return template.replace(
        co_consts=tuple(
            code if isinstance(constant, CodeType) else by_placeholder.get(constant, constant)
            for constant in template.co_consts
        ),
        co_flags=template.co_flags | (code.co_flags & wrappers.ITERABLE_COROUTINE),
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
    kind: int, signature: wrappers.Signature, free: tuple[str, ...], documented: bool
) -> CodeType:
    """The wrapper's code, with a placeholder among its constants for each thing that it needs.

    The placeholder for the original code is that of an inner function, `_pz_target`. Each other is
    a string, the name of what it stands for.
    """
    caches_body = not kind and not free
    used_names = re.findall(r"\w+", wrappers.source(kind, signature, caches_body=caches_body))
    preamble = []
    if documented:
        preamble.append('"_pz_doc"')
    for name in ("_pz_zone", *wrappers.HELPERS):
        if name in used_names:
            preamble.append(f"{name} = {name!r}")
    if not caches_body:
        # Using the free variables gives the inner function the closure that the original needs.
        preamble.append(f"def _pz_target(): return [{', '.join(free)}]")
    wrapper = wrappers.source(kind, signature, tuple(preamble), caches_body=caches_body)

    tree = ast.parse(_OUTER.format(free=", ".join(free), wrapper=wrapper))
    # With these positions a traceback points at the `def`, and underlines nothing.
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    module = compile(tree, "", "exec", optimize=0)
    outer = _first_inner_code(module)
    return _first_inner_code(outer)


def _first_inner_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))
