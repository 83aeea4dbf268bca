"""Makes a zone of what a decorator is given, and returns the same kind of thing.

Wherever there is Python code to mark, the zone goes into a copy of that (markers.py), and whatever
held the function is made anew around the copy. Any other callable gets a proxy.
"""

import copyreg
import functools
import sys
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from perfzone import _marks
from perfzone._marks import Proxy, Zone
from perfzone.instrument import markers

_MAX_WRAPPED_DEPTH = 100  # There must be a limit, as __wrapped__ can form a loop.

# The functions that contextlib's two decorators return, and the name of the decorator for each.
_CONTEXT_MANAGER_HELPERS = {
    "contextmanager.<locals>.helper": "contextmanager",
    "asynccontextmanager.<locals>.helper": "asynccontextmanager",
}


def decorate(target: Any, zone: Zone | None, tags: dict[str, Any]) -> Any:
    """Put `target` in `zone`, or in a zone named after it with these tags."""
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
    decorated = _in_zone(target, zone or _zone_named_after(target, tags))
    _take_from_auto(target)
    return decorated


def rebuild_zone(definition: tuple[str, str, int], tags: dict[str, Any]) -> Zone:
    """Unpickle a zone from its name, file and line."""
    return _marks.zone_at(*definition, **tags)


def _underlying_function(target: Any) -> Any:
    """Look through any partials and bound methods."""
    while isinstance(target, functools.partial | MethodType):
        target = target.func if isinstance(target, functools.partial) else target.__func__
    return target


def _wrapped_chain(function: Any) -> Iterator[Any]:
    """Yield the function, and each that it wraps in turn."""
    for _ in range(_MAX_WRAPPED_DEPTH):
        yield function
        function = getattr(function, "__wrapped__", None)
        if function is None:
            return


def _zone_named_after(target: Any, tags: dict[str, Any]) -> Zone:
    """A zone with the name of `target`, and the place of the innermost function that it wraps."""
    function = _underlying_function(target)
    name = getattr(function, "__qualname__", None) or type(function).__qualname__
    *_, innermost = _wrapped_chain(function)
    if isinstance(innermost, FunctionType):
        code = innermost.__code__
        return _marks.zone_at(name, code.co_filename, code.co_firstlineno, **tags)
    return _marks.zone_at(name, "", 0, **tags)


def _without_auto(function: FunctionType) -> list[markers.Mark]:
    marks = markers.marks_of(function.__code__)
    return [(zone, origin) for zone, origin in marks if origin != markers.BY_AUTO]


def _take_from_auto(target: Any) -> None:
    """Remove the zones of --auto from the functions that the new zone is wrapped around."""
    for function in _wrapped_chain(getattr(target, "__wrapped__", None)):
        # The work of a coroutine comes after its wrapper's call, so it needs its own zone.
        if type(function) is FunctionType and not function.__code__.co_flags & markers.RESUMABLE:
            code = markers.with_marks(function.__code__, _without_auto(function))
            if code is not function.__code__:
                function.__code__ = code


def _in_zone(target: Any, zone: Zone) -> Any:
    if not markers.can_mark():
        return _proxy(target, zone)
    if type(target) is FunctionType:
        return _context_manager_in_zone(target, zone) or _marked_copy(target, zone)
    if type(target) is MethodType:
        return MethodType(_in_zone(target.__func__, zone), target.__self__)
    if type(target) is functools.partial:
        partial = functools.partial(_in_zone(target.func, zone), *target.args, **target.keywords)
        vars(partial).update(vars(target))
        return partial
    return _resumable_object_in_zone(target, zone) or _proxy(target, zone)


def _marked_copy(function: FunctionType, zone: Zone) -> Callable[..., Any]:
    marks = [(zone, markers.BY_DECORATOR), *_without_auto(function)]
    code = markers.with_marks(function.__code__, marks)
    copy = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copy, function)


def _context_manager_in_zone(helper: FunctionType, zone: Zone) -> Callable[..., Any] | None:
    """For a function that contextlib has made of a generator, make one of the marked generator."""
    decorator = _CONTEXT_MANAGER_HELPERS.get(helper.__code__.co_qualname)
    if not decorator or helper.__globals__.get("__name__") != "contextlib":
        return None
    generator = _in_zone(vars(helper)["__wrapped__"], zone)
    remade: Callable[..., Any] = helper.__globals__[decorator](generator)
    functools.update_wrapper(remade, helper)
    vars(remade)["__wrapped__"] = generator  # A second zone must find the first.
    return remade


def _resumable_object_in_zone(target: Any, zone: Zone) -> Proxy | None:
    """For an object whose __call__ is a coroutine or a generator, make a proxy that marks that."""
    if type(target) is Proxy:
        call = target._pz_callee if target._pz_marker is None else None
    else:
        call = None if hasattr(type(target), "__get__") else target.__call__
    if type(call) is not MethodType or type(call.__func__) is not FunctionType:
        return None
    if not call.__func__.__code__.co_flags & markers.RESUMABLE:
        return None
    return _new_proxy(target, _in_zone(call, zone), None)


def _proxy(target: Any, zone: Zone) -> Proxy:
    return _new_proxy(target, target, markers.new_marker([(zone, markers.BY_DECORATOR)], None))


def _new_proxy(target: Any, callee: Any, marker: _marks.Marker | None) -> Proxy:
    proxy = _marks.proxy(target, callee, marker)
    functools.update_wrapper(proxy, target, updated=())
    if marker is None:
        # Frameworks look at __call__ to learn whether an object must be awaited.
        vars(proxy)["__call__"] = callee
    return proxy


def _reduce_proxy(proxy: Proxy) -> str | tuple[Any, ...]:
    """Pickle a proxy by its name if it has taken that from a target that is pickled so."""
    target = proxy._pz_target
    name: str = getattr(proxy, "__qualname__", "")
    found: object = sys.modules.get(getattr(proxy, "__module__", ""))
    for part in name.split("."):
        found = getattr(found, part, None)
    if found is proxy and (type(target) is FunctionType or type(target.__reduce_ex__(2)) is str):
        return name
    return _new_proxy, (target, proxy._pz_callee, proxy._pz_marker)


copyreg.pickle(Proxy, _reduce_proxy)
