"""The source of a function that has another's signature and kind, and runs it inside a zone."""

import sys
import types
from collections.abc import AsyncGenerator, Awaitable
from typing import Any

from perfzone import _marks

# Flags of a code object. `inspect` has them too, but takes milliseconds to import.
_VARARGS, _VARKEYWORDS = 0x4, 0x8
GENERATOR, _COROUTINE, ITERABLE_COROUTINE, ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200
KINDS = GENERATOR | _COROUTINE | ASYNC_GENERATOR

ANY_ARGUMENTS = ("*args, **kwargs", "*args, **kwargs")

# An interrupt can come just after either mark, so both are inside the `try`.
_FUNCTION = """
    def wrapper({parameters}):{preamble}
        try:
            _pz_begin(_pz_zone)
            return _pz_end(_pz_zone, _pz_target({arguments}))
        except:
            _pz_end(_pz_zone)
            raise
"""
# For code with no closure, from which a function need not be made at every call.
_OF_CODE = """
    def wrapper({parameters}):{preamble}
        try:
            _pz_target = _pz_begin_body(_pz_zone)
            if _pz_target is None:
                def _pz_target(): pass
                _pz_keep_body(_pz_zone, _pz_target)
            return _pz_end(_pz_zone, _pz_target({arguments}))
        except:
            _pz_end(_pz_zone)
            raise
"""
_OTHER_KINDS = {
    GENERATOR: """
    def wrapper({parameters}):{preamble}
        return (yield from _pz_steps(_pz_zone, _pz_target({arguments})))
""",
    _COROUTINE: """
    async def wrapper({parameters}):{preamble}
        return await _pz_steps(_pz_zone, _pz_target({arguments}))
""",
    ASYNC_GENERATOR: """
    async def wrapper({parameters}):{preamble}
        _pz_body = _pz_target({arguments})
        _pz_call = _pz_steps(_pz_zone, _pz_body)
        _pz_next = _pz_first_step(_pz_body)
        while True:
            try:
                _pz_item = [await _pz_call.through(_pz_next)]
            except _pz_finished:
                return
            try:
                _pz_next = _pz_body.asend((yield _pz_item.pop()))
            except _pz_anything as _pz_error:
                _pz_next = _pz_body.athrow(_pz_error)
""",
}


def shape(code: types.CodeType) -> tuple[str, str]:
    """The parameter list of a function, and the arguments that pass each of them on."""
    names = iter(code.co_varnames)
    arguments = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & _VARARGS else []
    more_keywords = [f"**{next(names)}"] if code.co_flags & _VARKEYWORDS else []

    parameters = [*arguments, *(rest or ["*"] * bool(keywords)), *keywords, *more_keywords]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    arguments += [*rest, *(f"{name}={name}" for name in keywords), *more_keywords]
    return ", ".join(parameters), ", ".join(arguments)


def source(
    kind: int, shape: tuple[str, str], preamble: tuple[str, ...] = (), *, of_code: bool = False
) -> str:
    """`wrapper`, indented once. It needs `_pz_zone`, HELPERS, and unless `of_code` `_pz_target`."""
    lines = "".join(f"\n        {line}" for line in preamble)
    template = _OF_CODE if of_code else _OTHER_KINDS.get(kind, _FUNCTION)
    return template.format(parameters=shape[0], arguments=shape[1], preamble=lines)


def is_wrapper(code: types.CodeType) -> bool:
    return "_pz_zone" in code.co_freevars + code.co_varnames


def _first_step(body: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start an async generator unseen by the event loop, which will close its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, _leave_to_wrapper if hooks.finalizer else None)
    try:
        return body.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_to_wrapper(body: AsyncGenerator[Any, Any]) -> None:
    """A finalizer that keeps the garbage collector from closing the generator itself."""


HELPERS: dict[str, object] = {
    "_pz_begin": _marks.begin,
    "_pz_begin_body": _marks.begin_body,
    "_pz_keep_body": _marks.keep_body,
    "_pz_end": _marks.end,
    "_pz_steps": _marks.steps,
    "_pz_first_step": _first_step,
    "_pz_finished": StopAsyncIteration,
    "_pz_anything": BaseException,
}
