"""--zone and --auto: makes zones of functions without editing their source.

Each module's code is offered here just before it runs, and the chosen functions in it get code that
is monitored, or else a trampoline. Nothing else changes, so other functions run at full speed.
"""

import atexit
import gc
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from perfzone import _marks
from perfzone.instrument import monitoring, trampolines, wrappers
from perfzone.instrument.patterns import Chooser

_IS_FUNCTION = 0x1  # CO_OPTIMIZED, which modules and class bodies lack
_MAIN = ("__main__", "__mp_main__")

_chooser: Chooser | None = None
_done: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


def install(patterns: list[str], auto: bool, main_module: str | None) -> None:
    global _chooser
    _chooser = chooser = Chooser(patterns, auto, main_module)
    marked: dict[int, tuple[CodeType, CodeType]] = {}
    for function in _functions():
        code, names = function.__code__, _module_names(function.__globals__)
        if chooser.wants_module(names, code.co_filename):
            if id(code) not in marked:
                marked[id(code)] = code, _marked(code, chooser, names)
            function.__code__ = marked[id(code)][1]
    _marks.before_exec(_before_exec)
    _marks.hold_bodies(True)


@atexit.register
def _finish() -> None:
    _marks.hold_bodies(False)
    if _chooser:
        _chooser.note_near_matches(
            (names[0], function.__code__.co_qualname)
            for function in _functions()
            if (names := _module_names(function.__globals__))
        )


def uninstall() -> None:
    global _chooser
    if not _chooser:
        return
    _marks.before_exec(None)
    _finish()
    _chooser = None
    _done.clear()
    for function in _functions():
        if (original := _unmarked(function.__code__)) is not function.__code__:
            function.__code__ = original


def _functions() -> Iterator[FunctionType]:
    yield from [thing for thing in gc.get_objects() if type(thing) is FunctionType]


def _before_exec(code: CodeType) -> None:
    if _chooser:
        mark(code, _names_for(code.co_filename))


def mark(code: CodeType, names: tuple[str, ...]) -> None:
    """For code that is about to run in the module of those names."""
    chooser = _chooser
    if (
        chooser
        and _done.get(id(code)) is not code
        and chooser.wants_module(names, code.co_filename)
    ):
        _done[id(code)] = code
        _marks.set_constants(code, _marked(code, chooser, names).co_consts)


def _names_for(file: str) -> tuple[str, ...]:
    """Of the module that is about to run this file. It is already in sys.modules."""
    if file.startswith("<frozen "):
        return (file.removeprefix("<frozen ").removesuffix(">"),)
    if file.startswith("<"):
        # `python -c`, as against a string that some running code has passed to exec().
        return ("__main__",) if sys._getframe(1).f_back is None else ()
    for module in reversed(list(sys.modules.values())):
        # Past any __getattribute__, which would make a lazy module load.
        is_module = issubclass(type(module), type(sys))
        namespace = object.__getattribute__(module, "__dict__") if is_module else {}
        if namespace.get("__file__") == file:
            return _module_names(namespace)
    return (_stem(file),)


def _module_names(namespace: dict[str, Any]) -> tuple[str, ...]:
    """The names that a pattern may use for a module, the best first."""
    name, file = namespace.get("__name__"), namespace.get("__file__")
    if name not in _MAIN:
        return (name,) if isinstance(name, str) else ()
    given = getattr(namespace.get("__spec__"), "name", None) or (file and _stem(file))
    return (given, "__main__") if given else ("__main__",)


def _stem(file: str) -> str:
    return os.path.basename(file).removesuffix(".py")


def _with_inner(code: CodeType, change: Callable[[CodeType], CodeType]) -> CodeType:
    constants = tuple(change(it) if isinstance(it, CodeType) else it for it in code.co_consts)
    same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
    return code if same else code.replace(co_consts=constants)


def _marked(code: CodeType, chooser: Chooser, module_names: tuple[str, ...]) -> CodeType:
    if _unwrapped(code) or wrappers.is_wrapper(code):
        return code
    code = _with_inner(code, lambda inner: _marked(inner, chooser, module_names))
    # Lambdas, comprehensions and what the compiler makes for annotations have no name to go by.
    names = (code.co_name, *code.co_freevars, *code.co_varnames[: code.co_argcount])
    if not code.co_flags & _IS_FUNCTION or not all(map(str.isidentifier, names)):
        return code
    if code.co_name == "__annotate__":
        return code

    name = chooser.by_pattern(module_names, code.co_qualname)
    # A generator can have millions of tiny steps in one call, which its trial would not show.
    yields = code.co_flags & (wrappers.GENERATOR | wrappers.ASYNC_GENERATOR)
    if not name and (yields or not chooser.is_own(module_names, code.co_filename)):
        return code
    zone = _marks.zone_at(
        name or f"{module_names[0]}:{code.co_qualname}", code.co_filename, code.co_firstlineno
    )
    if not name:
        zone._put_on_trial(code)
    return monitoring.wrap(code, zone, for_good=False) or trampolines.wrap(code, zone)


def _unwrapped(code: CodeType) -> CodeType | None:
    return monitoring.unwrap(code) or trampolines.unwrap(code)


def _unmarked(code: CodeType) -> CodeType:
    return _with_inner(_unwrapped(code) or code, _unmarked)
