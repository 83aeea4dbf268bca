"""Makes a zone of a function, leaving it a real function of the same kind and signature."""

import functools
import types
from collections.abc import Callable
from typing import Any

from perfzone._marks import Zone, zone_at
from perfzone.instrument import monitoring, wrappers

# A wrapper runs with the function's globals, so it reaches all else through its closure.
_FACTORY = """
def factory(_pz_target, _pz_zone, {helpers}):
{wrapper}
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
    zone = zone or _zone_named_after(target, tags)
    return _monitored_copy(target, zone) or _wrap(target, zone)


def rebuild_zone(place: tuple[str, str, int], tags: dict[str, Any]) -> Zone:
    """Unpickle a zone, which may be part of some code that is about to be."""
    monitoring.is_ready()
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


def _monitored_copy(target: Any, zone: Zone) -> Callable[..., Any] | None:
    """Not of another zone's wrapper, whose own marks have the same frame."""
    if not isinstance(target, types.FunctionType) or wrappers.is_wrapper(target.__code__):
        return None
    if not (code := monitoring.wrap(target.__code__, zone, for_good=True)):
        return None
    copy = types.FunctionType(
        code, target.__globals__, None, target.__defaults__, target.__closure__
    )
    copy.__kwdefaults__ = target.__kwdefaults__
    return functools.update_wrapper(copy, target)


def _wrap(target: Callable[..., Any], zone: Zone) -> Callable[..., Any]:
    function = _function_behind(target)
    flags = function.__code__.co_flags if isinstance(function, types.FunctionType) else 0
    same_signature = isinstance(target, types.FunctionType)
    shape = wrappers.shape(target.__code__) if same_signature else wrappers.ANY_ARGUMENTS
    made = _factory(flags & wrappers.KINDS, shape)(target, zone, **wrappers.HELPERS)
    name = getattr(function, "__name__", type(function).__name__)
    code = made.__code__.replace(
        co_name=name,
        co_qualname=getattr(function, "__qualname__", name),
        co_flags=made.__code__.co_flags | flags & wrappers.ITERABLE_COROUTINE,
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


@functools.lru_cache(maxsize=1024)
def _factory(kind: int, shape: tuple[str, str]) -> Callable[..., types.FunctionType]:
    helpers = ", ".join(wrappers.HELPERS)
    source = _FACTORY.format(helpers=helpers, wrapper=wrappers.source(kind, shape))
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<perfzone wrapper>", "exec"), namespace)
    factory: Callable[..., types.FunctionType] = namespace["factory"]
    return factory
