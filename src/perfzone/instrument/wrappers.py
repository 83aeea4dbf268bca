"""Writes the source of a function that runs another inside a zone, and has its signature and kind.

The kinds are the plain function, the generator, the coroutine and the async generator. Both the
decorator (decorate.py) and trampolines (trampolines.py) are compiled from this source.
"""

import sys
import types
from collections.abc import AsyncGenerator, Awaitable
from typing import Any

from perfzone import _marks

# Flags of a code object. `inspect` has them too, but takes milliseconds to import.
_VARARGS = 0x4
_VARKEYWORDS = 0x8
GENERATOR = 0x20
_COROUTINE = 0x80
ITERABLE_COROUTINE = 0x100
ASYNC_GENERATOR = 0x200
KIND_FLAGS = GENERATOR | _COROUTINE | ASYNC_GENERATOR  # A plain function has none of these.

# The source of a parameter list, and of the arguments that pass each parameter on.
Signature = tuple[str, str]
ANY_ARGUMENTS: Signature = ("*args, **kwargs", "*args, **kwargs")

# An interrupt can come just after the begin or the end, so both are inside the `try`.
_FUNCTION = """
    def wrapper({parameters}):{preamble}
        try:
            _pz_begin(_pz_zone)
            return _pz_end(_pz_zone, _pz_target({arguments}))
        except:
            _pz_end(_pz_zone)
            raise
"""
# For a trampoline around code with no closure, from which a function need not be made at every
# call. The code of the inner `def` is a placeholder, which is replaced with the original.
_FUNCTION_WITH_CACHED_BODY = """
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
# Python has no `yield from` for an async generator, so that wrapper passes each step on by hand. It
# yields the item out of a list, so as to hold no reference to it while it is suspended.
_RESUMABLE_BY_KIND = {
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


def signature_of(code: types.CodeType) -> Signature:
    """The parameter list of a function, and the arguments that pass each of them on."""
    # co_varnames has the positional parameters, then the keyword-only, then *args and **kwargs.
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keyword_only = [next(names) for _ in range(code.co_kwonlyargcount)]
    var_positional = [f"*{next(names)}"] if code.co_flags & _VARARGS else []
    var_keyword = [f"**{next(names)}"] if code.co_flags & _VARKEYWORDS else []

    parameters = [*positional, *var_positional]
    if code.co_posonlyargcount:
        parameters.insert(code.co_posonlyargcount, "/")
    if keyword_only and not var_positional:
        parameters.append("*")
    parameters += [*keyword_only, *var_keyword]

    by_keyword = [f"{name}={name}" for name in keyword_only]
    arguments = [*positional, *var_positional, *by_keyword, *var_keyword]
    return ", ".join(parameters), ", ".join(arguments)


def source(
    kind: int, signature: Signature, preamble: tuple[str, ...] = (), *, caches_body: bool = False
) -> str:
    """The definition of `wrapper`, indented once, whose body starts with the lines of `preamble`.

    It needs `_pz_zone` and the HELPERS to be in scope, and `_pz_target` too unless `caches_body`.
    """
    parameters, arguments = signature
    lines = "".join(f"\n        {line}" for line in preamble)
    template = (
        _FUNCTION_WITH_CACHED_BODY if caches_body else _RESUMABLE_BY_KIND.get(kind, _FUNCTION)
    )
    return template.format(parameters=parameters, arguments=arguments, preamble=lines)


def is_wrapper(code: types.CodeType) -> bool:
    """Whether the code was compiled from source()."""
    return "_pz_zone" in code.co_freevars + code.co_varnames


def _first_step(body: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Start an async generator unseen by the event loop, which is to close only its wrapper."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, _leave_to_wrapper if hooks.finalizer else None)
    try:
        return body.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _leave_to_wrapper(body: AsyncGenerator[Any, Any]) -> None:
    """A finalizer that keeps the garbage collector from closing the generator itself."""


# What the source refers to. A wrapper has the globals of the function that it wraps, where even the
# name of a built-in may mean something else.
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
