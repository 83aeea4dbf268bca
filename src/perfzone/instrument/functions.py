"""--zone and --auto: makes zones of functions without editing their source.

Each module's code is offered here just before it runs. The chosen functions in it get marked
code (markers.py), and so are zones under every name that they are later given. Nothing else
changes, so other functions run at full speed.
"""

import atexit
import functools
import gc
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from perfzone import _marks
from perfzone.instrument import markers, places
from perfzone.instrument.patterns import Chooser

_IS_FUNCTION = 0x1  # CO_OPTIMIZED, which modules and class bodies lack
_MAIN_MODULES = ("__main__", "__mp_main__")

# These hold functions, though they cannot be called themselves.
_HOLDERS = (ModuleType, CellType, classmethod, property, functools.cached_property)

_chooser: Chooser | None = None  # None unless installed

# The code that mark() has already changed, by id, since equal code objects may be distinct.
_marked_code: weakref.WeakValueDictionary[int, CodeType] = weakref.WeakValueDictionary()


def install(patterns: list[str], auto: bool, started_package: str | None) -> None:
    """Instrument the chosen functions that exist now, and those of every module loaded later."""
    global _chooser
    if not markers.can_mark():
        _marks.warn(
            b"--zone and --auto mark no function, as other tools have taken the ids 3 and 4 of "
            b"sys.monitoring; run without one of those tools"
        )
        return
    if _marks.PUBLIC_API_ONLY:
        _marks.set_restorer(places.restore_function)
    _chooser = Chooser(patterns, auto, started_package)
    _instrument_existing_functions(_chooser)
    _marks.before_exec(_before_exec)


def _instrument_existing_functions(chooser: Chooser) -> None:
    # Functions that share code must share its replacement. Each original is kept beside its
    # replacement, so that no other code comes to have its id.
    replacements: dict[int, tuple[CodeType, CodeType]] = {}
    for function in _all_functions():
        code = function.__code__
        names = _module_names(function.__globals__)
        if chooser.wants_module(names, code.co_filename):
            if id(code) not in replacements:
                replacements[id(code)] = code, _instrumented(code, chooser, names)
            _, replacement = replacements[id(code)]
            if replacement is not code:
                function.__code__ = replacement


@atexit.register
def _finish() -> None:
    """Suggest names for unmatched patterns, and say what may have been missed."""
    if _chooser:
        places.warn_of_picklers()
        _chooser.note_near_matches(_function_names())


def uninstall() -> None:
    """Give every function its original code back."""
    global _chooser
    if not _chooser:
        return
    _marks.before_exec(None)
    _finish()
    _chooser = None
    _marked_code.clear()
    places.clear()
    for function in _all_functions():
        original = _uninstrumented(function.__code__)
        if original is not function.__code__:
            function.__code__ = original


def _all_functions() -> list[FunctionType]:
    things = gc.get_objects()
    if gc.get_freeze_count():
        things += _definitions_in_modules()
    return list({thing: None for thing in things if type(thing) is FunctionType})


def _definitions_in_modules() -> list[object]:
    """The functions, classes and the like that modules lead to.

    The collector does not list what gc.freeze() has set aside, as a server does before it forks.
    This keeps out of the program's data, which may be large, and whose pages would be copied.
    """
    found: dict[int, object] = {}
    pending: list[object] = list(sys.modules.values())
    while pending:
        thing = pending.pop()
        if id(thing) in found or not (callable(thing) or issubclass(type(thing), _HOLDERS)):
            continue
        found[id(thing)] = thing
        for held in gc.get_referents(thing):
            if type(held) is not dict and type(held) is not tuple:
                pending.append(held)
            elif id(held) not in found:  # This is a namespace, a closure or a list of defaults.
                found[id(held)] = held
                pending += gc.get_referents(held)
    return list(found.values())


def _function_names() -> Iterator[tuple[str, str]]:
    """Yield the module's name and the qualified name of every function that is in a module."""
    for function in _all_functions():
        # The collector may have cleared a function that a finalizer then brought back.
        if names := _module_names(function.__globals__ or {}):
            yield names[0], function.__code__.co_qualname


def _before_exec(code: CodeType) -> None:
    if _chooser:
        mark(code, _module_names_for_file(code.co_filename))


def mark(code: CodeType, names: tuple[str, ...]) -> None:
    """Instrument, in place, the code that is about to run in the module of those names."""
    chooser = _chooser  # Another thread may uninstall meanwhile.
    if not chooser or _marked_code.get(id(code)) is code:
        return
    if chooser.wants_module(names, code.co_filename):
        _marked_code[id(code)] = code
        if _marks.PUBLIC_API_ONLY:
            _mark_by_place(code, chooser, names)
        else:
            _marks.set_constants(code, _instrumented(code, chooser, names).co_consts)


def _mark_by_place(code: CodeType, chooser: Chooser, module_names: tuple[str, ...]) -> None:
    """Make a zone of each chosen function that is defined in the code, at any depth."""
    for inner in code.co_consts:
        if not isinstance(inner, CodeType):
            continue
        _mark_by_place(inner, chooser, module_names)
        if _is_named_function(inner) and (chosen := chooser.mark_for(module_names, inner)):
            places.add(inner, markers.new_marker([chosen], inner))


def _module_names_for_file(file: str) -> tuple[str, ...]:
    """The names of the module that is about to run this file. It is already in sys.modules."""
    if file.startswith("<frozen "):
        return (file.removeprefix("<frozen ").removesuffix(">"),)
    if file.startswith("<"):
        # If no Python code called _before_exec, this is the program of `python -c`. Otherwise it is
        # a string that some running code has passed to exec().
        return ("__main__",) if sys._getframe(1).f_back is None else ()
    for module in reversed(list(sys.modules.values())):
        if not issubclass(type(module), ModuleType):
            continue
        # This bypasses the module's own __getattribute__, which would make a lazy module load.
        namespace = object.__getattribute__(module, "__dict__")
        if namespace.get("__file__") == file:
            return _module_names(namespace)
    return (_stem(file),)


def _module_names(namespace: dict[str, Any]) -> tuple[str, ...]:
    """The names that a pattern may use for the module with these globals, the best first."""
    name = namespace.get("__name__")
    if name not in _MAIN_MODULES:
        return (name,) if isinstance(name, str) else ()
    own_name = getattr(namespace.get("__spec__"), "name", None)
    file = namespace.get("__file__")
    if not own_name and file:
        own_name = _stem(file)
    return (own_name, "__main__") if own_name else ("__main__",)


def _stem(file: str) -> str:
    return os.path.basename(file).removesuffix(".py")


def _map_inner_code(code: CodeType, change: Callable[[CodeType], CodeType]) -> CodeType:
    """Apply `change` to the code defined directly inside `code`, which is copied only if needed."""
    constants = tuple(change(it) if isinstance(it, CodeType) else it for it in code.co_consts)
    same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
    return code if same else code.replace(co_consts=constants)


def _is_named_function(code: CodeType) -> bool:
    """Lambdas, comprehensions and what the compiler makes for annotations have no name to go by."""
    if not code.co_flags & _IS_FUNCTION or code.co_name == "__annotate__":
        return False
    names = (code.co_name, *code.co_freevars, *code.co_varnames[: code.co_argcount])
    return all(map(str.isidentifier, names))


def _instrumented(code: CodeType, chooser: Chooser, module_names: tuple[str, ...]) -> CodeType:
    """The code with a zone for each chosen function in it, at any depth, itself included."""
    marks = markers.marks_of(code)
    if marks != _from_decorators(marks):
        return code
    marked = _map_inner_code(code, lambda inner: _instrumented(inner, chooser, module_names))
    mark = chooser.mark_for(module_names, code) if _is_named_function(code) else None
    # --auto leaves a function alone if it is a zone already.
    if mark is None or (marks and mark[1] == markers.BY_AUTO):
        return marked
    return markers.with_marks(marked, [*marks, mark])


def _from_decorators(marks: list[markers.Mark]) -> list[markers.Mark]:
    return [(zone, origin) for zone, origin in marks if origin == markers.BY_DECORATOR]


def _uninstrumented(code: CodeType) -> CodeType:
    """Undo _instrumented()."""
    unmarked = markers.with_marks(code, _from_decorators(markers.marks_of(code)))
    return _map_inner_code(unmarked, _uninstrumented)
