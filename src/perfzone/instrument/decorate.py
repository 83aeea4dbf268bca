"""Makes a zone of a function, leaving it a real function of the same kind and signature."""

import functools
import types
from collections.abc import Callable
from typing import Any

from perfzone._marks import Zone, zone_at
from perfzone.instrument import monitoring, wrappers

_MAX_WRAPPED_DEPTH = 100  # There must be a limit, as __wrapped__ can form a loop.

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


def rebuild_zone(definition: tuple[str, str, int], tags: dict[str, Any]) -> Zone:
    """Unpickle a zone from its name, file and line."""
    # The zone may be a constant of code that is unpickled next, and must be monitored then.
    monitoring.enable()
    return zone_at(*definition, **tags)


def _underlying_function(target: Any) -> Any:
    """Look through any partials and bound methods."""
    while isinstance(target, functools.partial | types.MethodType):
        target = target.func if isinstance(target, functools.partial) else target.__func__
    return target


def _zone_named_after(target: Any, tags: dict[str, Any]) -> Zone:
    """A zone with the name of `target`, and the place of the innermost function that it wraps."""
    function = _underlying_function(target)
    name = getattr(function, "__qualname__", None) or type(function).__qualname__
    for _ in range(_MAX_WRAPPED_DEPTH):
        function = getattr(function, "__wrapped__", function)
    if isinstance(function, types.FunctionType):
        code = function.__code__
        return zone_at(name, code.co_filename, code.co_firstlineno, **tags)
    return zone_at(name, "", 0, **tags)


def _monitored_copy(target: Any, zone: Zone) -> Callable[..., Any] | None:
    """A copy of the function that sys.monitoring makes a zone, or None if it needs a wrapper."""
    # Another zone's wrapper is not monitored, as the two zones would begin and end in one frame.
    if not isinstance(target, types.FunctionType) or wrappers.is_wrapper(target.__code__):
        return None
    code = monitoring.wrap(target.__code__, zone, permanent=True)
    if code is None:
        return None
    copy = types.FunctionType(
        code, target.__globals__, None, target.__defaults__, target.__closure__
    )
    copy.__kwdefaults__ = target.__kwdefaults__
    return functools.update_wrapper(copy, target)


def _wrap(target: Callable[..., Any], zone: Zone) -> Callable[..., Any]:
    """Generate a function that calls `target` inside the zone.

    If the target is a plain function, the wrapper has its signature, defaults and globals.
    """
    function = _underlying_function(target)
    flags = function.__code__.co_flags if isinstance(function, types.FunctionType) else 0
    is_plain = isinstance(target, types.FunctionType)
    signature = wrappers.signature_of(target.__code__) if is_plain else wrappers.ANY_ARGUMENTS
    factory = _factory(flags & wrappers.KIND_FLAGS, signature)
    generic = factory(target, zone, **wrappers.HELPERS)

    name = getattr(function, "__name__", type(function).__name__)
    code = generic.__code__.replace(
        co_name=name,
        co_qualname=getattr(function, "__qualname__", name),
        co_flags=generic.__code__.co_flags | (flags & wrappers.ITERABLE_COROUTINE),
    )
    namespace = target.__globals__ if is_plain else generic.__globals__
    wrapper = types.FunctionType(code, namespace, closure=generic.__closure__)
    if is_plain:
        wrapper.__defaults__ = target.__defaults__
        wrapper.__kwdefaults__ = target.__kwdefaults__
    # update_wrapper() does not copy these methods of a functools.lru_cache.
    for method in ("cache_info", "cache_clear"):
        if hasattr(target, method):
            setattr(wrapper, method, getattr(target, method))
    return functools.update_wrapper(wrapper, target)


@functools.lru_cache(maxsize=1024)
def _factory(kind: int, signature: wrappers.Signature) -> Callable[..., types.FunctionType]:
    """Compile the function that makes wrappers of this kind and signature."""
    helpers = ", ".join(wrappers.HELPERS)
    source = _FACTORY.format(helpers=helpers, wrapper=wrappers.source(kind, signature))
    namespace: dict[str, Any] = {"__name__": __name__}
    exec(compile(source, "<perfzone wrapper>", "exec"), namespace)
    factory: Callable[..., types.FunctionType] = namespace["factory"]
    return factory
