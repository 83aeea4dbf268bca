"""Changes to other libraries, which last until the recording stops."""

import _thread
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Method = Callable[..., Any]

_undoings: "list[Callable[[], object]]" = []
_hooked: set[tuple[type, str]] = set()


def loaded_class(module: str, name: str) -> type | None:
    """The class, if the program has loaded that module and this version of it has one."""
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) else None


def replace(owner: object, name: str, replacement: object) -> "Callable[[], bool]":
    """Returns a function that undoes this early, and says whether it could."""
    is_inherited = name not in vars(owner)
    original = vars(owner).get(name)
    setattr(owner, name, replacement)

    def undo() -> bool:
        # If another library has wrapped ours since, it needs ours to stay.
        is_outermost = vars(owner).get(name) is replacement
        if is_outermost and is_inherited:
            delattr(owner, name)
        elif is_outermost:
            setattr(owner, name, original)
        return is_outermost

    _undoings.append(undo)
    return undo


def wrap(
    owner: object, name: str, make_wrapper: "Callable[[Method], Method]"
) -> "Callable[[], bool]":
    """Replace a function of the class or module with what `make_wrapper` makes of it."""
    from functools import update_wrapper

    original = vars(owner)[name]
    return replace(owner, name, update_wrapper(make_wrapper(original), original))


def hook(owner: type, name: str, make_hook: "Callable[..., Any]", *args: object) -> None:
    """Replace a method with `make_hook(method, *args)`, unless this recording has done so."""
    if (owner, name) in _hooked:
        return
    _hooked.add((owner, name))
    method = vars(owner).get(name) or getattr(owner, name)
    if isinstance(method, classmethod):
        replace(owner, name, classmethod(make_hook(method.__func__, *args)))
    else:
        replace(owner, name, make_hook(method, *args))


def before_first_call(owners: "list[object]", name: str, prepare: "Callable[[], None]") -> None:
    """Call `prepare` as the function that the owners share is first called. It may replace that."""
    original = getattr(owners[0], name)
    target = None
    lock = _thread.RLock()

    def first_call(*args: object, **keywords: object) -> object:
        nonlocal target
        with lock:
            if target is None:
                target = original
                were_outermost = [undo() for undo in undoings]
                prepare()
                # Otherwise another library's wrapper has called this, and must not run again.
                if all(were_outermost):
                    target = getattr(owners[0], name)
        return target(*args, **keywords)

    undoings = [wrap(owner, name, lambda _: first_call) for owner in owners]


def connect(signal: "Any", receiver: "Method") -> None:
    """The signal is Django's, Flask's or Celery's."""
    signal.connect(receiver)
    _undoings.append(lambda: signal.disconnect(receiver))


def uninstall() -> None:
    _hooked.clear()
    while _undoings:
        _undoings.pop()()
