"""Makes a zone of a function, leaving it a real function of the same kind and signature."""

import functools
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from perfzone._marks import Zone, zone_at

# Flags of a code object. `inspect` has them too, but takes milliseconds to import.
_VARARGS, _VARKEYWORDS = 0x4, 0x8
_GENERATOR, _COROUTINE, _ITERABLE_COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x100, 0x200

# A wrapper runs with the function's globals, so it reaches all else through its closure.
# An interrupt can come just after either mark, so both are inside the `try`.
_FUNCTION = """
    def wrapper({parameters}):
        try:
            _pz_begin()
            return _pz_end(_pz_target({arguments}))
        except:
            _pz_end()
            raise
"""
_BODIES = {
    _GENERATOR: """
    def wrapper({parameters}):
        return (yield from _pz_steps(_pz_target({arguments})))
""",
    _COROUTINE: """
    async def wrapper({parameters}):
        return await _pz_steps(_pz_target({arguments}))
""",
    _ASYNC_GENERATOR: """
    async def wrapper({parameters}):
        _pz_body = _pz_target({arguments})
        _pz_call = _pz_steps(_pz_body)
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
_FACTORY = """
def factory(_pz_target, _pz_begin, _pz_end, _pz_steps, _pz_first_step, _pz_finished, _pz_anything):
{body}
    return wrapper
"""


def decorate(target: Any, zone: Zone | None, tags: dict[str, Any]) -> Any:
    """Wrap `target` in `zone`, or in a zone named after it with these tags."""
    if isinstance(target, classmethod | staticmethod):
        return type(target)(decorate(target.__func__, zone, tags))
    if isinstance(target, property) and target.fget:
        return target.getter(decorate(target.fget, zone, tags))
    if isinstance(target, functools.cached_property):
        return type(target)(decorate(target.func, zone, tags))
    if isinstance(target, type):
        raise TypeError(f"a zone cannot decorate the class {target.__name__}; decorate its methods")
    if not callable(target):
        raise TypeError(
            f"a zone decorates a function, not a {type(target).__name__}; "
            "put it directly above the `def`"
        )
    return _wrap(target, zone or _zone_named_after(target, tags))


def rebuild_zone(place: tuple[str, str, int], tags: dict[str, Any]) -> Zone:
    """Unpickle a zone."""
    return zone_at(*place, **tags)


def _function_behind(target: Any) -> Any:
    while isinstance(target, functools.partial | types.MethodType):
        target = target.func if isinstance(target, functools.partial) else target.__func__
    return target


def _zone_named_after(target: Any, tags: dict[str, Any]) -> Zone:
    function = _function_behind(target)
    name = getattr(function, "__qualname__", None) or type(function).__qualname__
    for _ in range(100):  # __wrapped__ can form a loop
        function = getattr(function, "__wrapped__", function)
    if isinstance(function, types.FunctionType):
        code = function.__code__
        return zone_at(name, code.co_filename, code.co_firstlineno, **tags)
    return zone_at(name, "", 0, **tags)


def _wrap(target: Callable[..., Any], zone: Zone) -> Callable[..., Any]:
    function = _function_behind(target)
    flags = function.__code__.co_flags if isinstance(function, types.FunctionType) else 0
    same_signature = isinstance(target, types.FunctionType)
    shape = _shape(target.__code__) if same_signature else ("*args, **kwargs",) * 2
    factory = _factory(flags & (_GENERATOR | _COROUTINE | _ASYNC_GENERATOR), *shape)
    made = factory(
        target, zone._begin, zone._end, zone._steps, _first_step, StopAsyncIteration, BaseException
    )
    name = getattr(function, "__name__", type(function).__name__)
    code = made.__code__.replace(
        co_name=name,
        co_qualname=getattr(function, "__qualname__", name),
        co_flags=made.__code__.co_flags | flags & _ITERABLE_COROUTINE,
    )
    namespace = target.__globals__ if same_signature else made.__globals__
    wrapper = types.FunctionType(code, namespace, closure=made.__closure__)
    if same_signature:
        wrapper.__defaults__ = target.__defaults__
        wrapper.__kwdefaults__ = target.__kwdefaults__
    for method in ("cache_info", "cache_clear"):
        if hasattr(target, method):
            setattr(wrapper, method, getattr(target, method))
    return functools.update_wrapper(wrapper, target)


def _shape(code: types.CodeType) -> tuple[str, str]:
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


@functools.lru_cache(maxsize=1024)
def _factory(kind: int, parameters: str, arguments: str) -> Callable[..., types.FunctionType]:
    body = _BODIES.get(kind, _FUNCTION).format(parameters=parameters, arguments=arguments)
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(_FACTORY.format(body=body), "<perfzone wrapper>", "exec"), namespace)
    factory: Callable[..., types.FunctionType] = namespace["factory"]
    return factory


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
