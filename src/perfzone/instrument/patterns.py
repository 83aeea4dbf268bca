"""Decides which functions --zone and --auto mean, and notes in the recording what matched.

A pattern of --zone is `module:function`, where each part may have shell-style wildcards.
"""

import os
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase

from perfzone import _marks

_EXCLUDED_PACKAGES = ("perfzone", "importlib", "_frozen_importlib", "_frozen_importlib_external")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_MAX_NEAR_MATCHES = 3
_MIN_SIMILARITY = 0.7  # of a near match, as difflib measures it


def _package(module: str) -> str:
    return module.partition(".")[0]


def _module_matches(name: str, module_pattern: str, function_pattern: str) -> bool:
    """Whether a pattern with these two parts applies to the module of that name.

    A package often offers a function that one of its modules defines, so a function that is named
    without wildcards is looked for in the submodules too.
    """
    if fnmatchcase(name, module_pattern):
        return True
    has_wildcard = any(wildcard in function_pattern for wildcard in "*?[")
    return not has_wildcard and fnmatchcase(name, f"{module_pattern}.*")


def _definition_of(module: str, function: str) -> str | None:
    """Where an inherited or imported function comes from, as `module:function`."""
    import inspect

    found: object = sys.modules.get(module)
    for part in function.split("."):
        found = inspect.getattr_static(found, part, None)
    return f"{found.__module__}:{found.__qualname__}" if inspect.isfunction(found) else None


def _near_matches(pattern: str, known: set[str], similar: list[str]) -> list[str]:
    """The functions that the user may have meant by a pattern, the likeliest first.

    `similar` has those of the `known` functions that are spelt most like the pattern.
    """
    module, function = pattern.split(":")
    in_same_package = sorted(
        name
        for name in known
        if _package(name.replace(":", ".")) == _package(module)
        and name.endswith((f":{function}", f".{function}"))
    )
    candidates = [*in_same_package, *similar]
    definition = _definition_of(module, function)
    if definition and definition != pattern:
        candidates.insert(0, definition)
    distinct = list(dict.fromkeys(candidates))
    return distinct[:_MAX_NEAR_MATCHES]


class Chooser:
    """Applies the patterns of --zone, and --auto, to modules and functions.

    A module is given by a tuple of its names, since the main one has its own and also `__main__`.
    """

    def __init__(self, patterns: list[str], auto: bool, main_module: str | None) -> None:
        self._patterns = [(pattern, *pattern.split(":")) for pattern in patterns]
        self._unmatched = set(patterns)
        self._auto = auto
        self._main_package = _package(main_module) if main_module else None
        for pattern in patterns:
            _marks.note("pattern", pattern)

    def wants_module(self, names: tuple[str, ...], file: str) -> bool:
        """Whether any function of the module could be chosen."""
        if not names or _package(names[0]) in _EXCLUDED_PACKAGES:
            return False
        if self.auto_wants_module(names, file):
            return True
        for _, module, function in self._patterns:
            for name in names:
                if _module_matches(name, module, function):
                    return True
        return False

    def auto_wants_module(self, names: tuple[str, ...], file: str) -> bool:
        """--auto takes the program's own code: the package being run, and all in no library."""
        if not self._auto:
            return False
        if _package(names[0]) == self._main_package or names == ("__main__",):
            return True
        if file.startswith("<"):
            return False
        installed = "/site-packages/" in file or "/dist-packages/" in file
        in_library = installed or file.startswith(_STANDARD_LIBRARY)
        return "__main__" in names or not in_library

    def name_by_pattern(self, names: tuple[str, ...], qualname: str) -> str | None:
        """The name for the function's zone, if a pattern matches. Each first match is noted."""
        spellings = (qualname, qualname.replace(".<locals>", ""))
        zone_name = None
        for pattern, module, function in self._patterns:
            name = next((name for name in names if _module_matches(name, module, function)), None)
            if not name or not any(fnmatchcase(spelling, function) for spelling in spellings):
                continue
            if zone_name is None:
                zone_name = f"{name}:{qualname}"
            if pattern in self._unmatched:
                self._unmatched.discard(pattern)
                _marks.note("matched", pattern)
        return zone_name

    def note_near_matches(self, functions: Iterable[tuple[str, str]]) -> None:
        """Note suggestions for each unmatched pattern, from pairs of module and qualified name."""
        if not self._unmatched:
            return
        import difflib

        # A name such as <lambda> is of no use in a pattern.
        known = {f"{module}:{name}" for module, name in functions if "<" not in name.split(".")[-1]}
        for pattern in sorted(self._unmatched):
            similar = difflib.get_close_matches(pattern, known, _MAX_NEAR_MATCHES, _MIN_SIMILARITY)
            if near := _near_matches(pattern, known, similar):
                _marks.note("near", " ".join([pattern, *near]))
