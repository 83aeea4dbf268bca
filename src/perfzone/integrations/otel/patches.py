"""Replaces attributes of other libraries for the length of a recording."""

import _thread
import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_ABSENT = object()

# The owner, the name, what the owner had under it, and what has replaced that.
_patches: list[tuple[object, str, object, object]] = []


def replace(owner: object, name: str, replacement: object) -> None:
    _patches.append((owner, name, vars(owner).get(name, _ABSENT), replacement))
    setattr(owner, name, replacement)


def before_first_call(owner: object, name: str, prepare: "Callable[[], None]") -> None:
    """Call `prepare` as that function is first called. It may replace the function."""
    original = getattr(owner, name)
    target = None
    lock = _thread.RLock()

    @functools.wraps(original)
    def first_call(*args: object, **keywords: object) -> object:
        nonlocal target
        with lock:
            if target is None:
                target = original
                # If another library has wrapped this since, its wrapper has already been called.
                is_outermost = _undo(owner, name, original, first_call)
                prepare()
                if is_outermost:
                    target = getattr(owner, name)
        return target(*args, **keywords)

    replace(owner, name, first_call)


def undo_all() -> None:
    while _patches:
        _undo(*_patches.pop())


def _undo(owner: object, name: str, original: object, replacement: object) -> bool:
    """If another library has wrapped the replacement since, it needs that to stay."""
    if vars(owner).get(name) is not replacement:
        return False
    if original is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, original)
    return True
