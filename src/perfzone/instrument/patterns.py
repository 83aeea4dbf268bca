"""Decides which functions --zone and --auto mean, and notes in the recording what matched."""

import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase

from perfzone import _marks

_NEVER = ("perfzone", "importlib", "_frozen_importlib", "_frozen_importlib_external")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_NEAR_MATCHES = 3


def _package(module: str) -> str:
    return module.partition(".")[0]


def _is_in(name: str, module: str, function: str) -> bool:
    """A package often offers a function that one of its modules defines."""
    is_exact = not any(wildcard in function for wildcard in "*?[")
    return fnmatchcase(name, module) or (is_exact and fnmatchcase(name, f"{module}.*"))


def _definition_of(module: str, function: str) -> list[str]:
    """Where an inherited or imported function comes from."""
    import inspect

    found: object = sys.modules.get(module)
    for part in function.split("."):
        found = inspect.getattr_static(found, part, None)
    return [f"{found.__module__}:{found.__qualname__}"] if inspect.isfunction(found) else []


class Chooser:
    """A module is given by its names: the main one has its own, and `__main__`."""

    def __init__(self, patterns: list[str], auto: bool, main_module: str | None) -> None:
        self._patterns = [(pattern, *pattern.split(":")) for pattern in patterns]
        self._unmatched = set(patterns)
        self._auto = auto
        self._own_package = main_module and _package(main_module)
        for pattern in patterns:
            _marks.note("pattern", pattern)

    def wants_module(self, names: tuple[str, ...], file: str) -> bool:
        if not names or _package(names[0]) in _NEVER:
            return False
        return self.is_own(names, file) or any(
            _is_in(name, *parts) for _, *parts in self._patterns for name in names
        )

    def is_own(self, names: tuple[str, ...], file: str) -> bool:
        """The program's own code is the package being run, and all that is in no library."""
        if not self._auto:
            return False
        if _package(names[0]) == self._own_package or names == ("__main__",):
            return True
        if file.startswith("<"):
            return False
        installed = "/site-packages/" in file or "/dist-packages/" in file
        return "__main__" in names or not (installed or file.startswith(_STANDARD_LIBRARY))

    def by_pattern(self, names: tuple[str, ...], qualname: str) -> str | None:
        """The zone's name, if a pattern matches."""
        spellings = (qualname, qualname.replace(".<locals>", ""))
        chosen = None
        for pattern, module, function in self._patterns:
            name = next((name for name in names if _is_in(name, module, function)), None)
            if name and any(fnmatchcase(spelling, function) for spelling in spellings):
                chosen = chosen or f"{name}:{qualname}"
                if pattern in self._unmatched:
                    self._unmatched.discard(pattern)
                    _marks.note("matched", pattern)
        return chosen

    def note_near_matches(self, functions: Iterable[tuple[str, str]]) -> None:
        if not self._unmatched:
            return
        import difflib

        known = {f"{module}:{name}" for module, name in functions if "<" not in name.split(".")[-1]}
        for pattern in sorted(self._unmatched):
            module, function = pattern.split(":")
            inside = sorted(
                name
                for name in known
                if _package(name.replace(":", ".")) == _package(module)
                and name.endswith((f":{function}", f".{function}"))
            )
            alike = difflib.get_close_matches(pattern, known, _NEAR_MATCHES, cutoff=0.7)
            defined = [name for name in _definition_of(module, function) if name != pattern]
            if near := list(dict.fromkeys([*defined, *inside, *alike]))[:_NEAR_MATCHES]:
                _marks.note("near", " ".join([pattern, *near]))
