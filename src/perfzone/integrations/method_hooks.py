"""Replaces methods of other libraries' classes for as long as a recording runs."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def loaded_class(module: str, name: str) -> type | None:
    """The class, if the program has loaded that module and this version of it has one."""
    found = getattr(sys.modules.get(module), name, None)
    return found if isinstance(found, type) else None


class MethodHooks:
    """Some hooks, and what is needed to take them away again."""

    def __init__(self) -> None:
        # For each class and name: the hook, and what the class itself had there, if anything.
        self._replaced: dict[tuple[type, str], tuple[object, object]] = {}

    def add(self, owner: type, name: str, make_hook: "Callable[..., Any]", *args: object) -> None:
        """Replace a method with `make_hook(method, *args)`, unless that has been done."""
        if (owner, name) in self._replaced:
            return
        own = vars(owner).get(name)
        if isinstance(own, classmethod):
            hook: object = classmethod(make_hook(own.__func__, *args))
        else:
            hook = make_hook(own or getattr(owner, name), *args)
        setattr(owner, name, hook)
        self._replaced[owner, name] = hook, own

    def remove(self) -> None:
        while self._replaced:
            (owner, name), (hook, own) = self._replaced.popitem()
            # If another library has wrapped the hook since, it needs the hook to stay.
            if vars(owner).get(name) is not hook:
                continue
            if own is None:
                delattr(owner, name)
            else:
                setattr(owner, name, own)
