"""Decides which functions --zone and --auto mean, and notes in the recording what matched.

A pattern of --zone is `module:function`, where each part may have shell-style wildcards.
"""

import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from types import CodeType

from perfzone import _marks
from perfzone.instrument import markers, own_code

_EXCLUDED_PACKAGES = ("perfzone", "importlib", "_frozen_importlib", "_frozen_importlib_external")
_MAX_NEAR_MATCHES = 3
_MIN_SIMILARITY = 0.7  # of a near match, as difflib measures it


def _package(module: str) -> str:
    return module.partition(".")[0]


def _has_wildcard(pattern: str) -> bool:
    return any(wildcard in pattern for wildcard in "*?[")


def _module_matches(name: str, module_pattern: str, function_pattern: str) -> bool:
    """Whether a pattern with these two parts applies to the module of that name.

    A package often offers a function that one of its modules defines, so a function that is named
    without wildcards is looked for in the submodules too.
    """
    if fnmatchcase(name, module_pattern):
        return True
    return not _has_wildcard(function_pattern) and fnmatchcase(name, f"{module_pattern}.*")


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


def _zone_of(module: str, code: CodeType) -> _marks.Zone:
    return _marks.zone_at(f"{module}:{code.co_qualname}", code.co_filename, code.co_firstlineno)


class Chooser:
    """Applies the patterns of --zone, and --auto, to modules and functions.

    A module is given by a tuple of its names, since the main one has its own and also `__main__`.

    `started_package` is what the user has started: a package, or `__main__` for a script. Even if
    it is a library, --auto takes it for the program, until code of the user's own turns up. It is
    then a *runner*, as pytest and uvicorn are, and its zones are dropped.
    """

    def __init__(self, patterns: list[str], auto: bool, started_package: str | None) -> None:
        self._patterns = [(pattern, *pattern.split(":")) for pattern in patterns]
        self._unmatched = set(patterns)
        self._auto = auto
        self._started_package = started_package
        self._possible_runner_zones: list[_marks.Zone] = []
        for pattern in patterns:
            _marks.note("pattern", pattern)
        if auto:
            _marks.note("auto", "1")

    def wants_module(self, names: tuple[str, ...], file: str) -> bool:
        """Whether any function of the module could be chosen."""
        if not names:
            return False
        if "__main__" not in names and _package(names[0]) in _EXCLUDED_PACKAGES:
            return False
        if self._auto and (own_code.is_own(names, file) or self._is_started(names)):
            return True
        for _, module, function in self._patterns:
            for name in names:
                if _module_matches(name, module, function):
                    return True
        return False

    def mark_for(self, names: tuple[str, ...], code: CodeType) -> markers.Mark | None:
        """Make the function's zone, if --zone or --auto chooses it."""
        if mark := self._mark_by_pattern(names, code):
            return mark
        # A generator can have millions of tiny steps in one call, which its trial would not show.
        if self._auto and not code.co_flags & (markers.GENERATOR | markers.ASYNC_GENERATOR):
            return self._mark_by_auto(names, code)
        return None

    def _mark_by_pattern(self, names: tuple[str, ...], code: CodeType) -> markers.Mark | None:
        """Each pattern's first match is noted in the recording."""
        spellings = (code.co_qualname, code.co_qualname.replace(".<locals>", ""))
        module_name = None
        origin = markers.BY_WILDCARD
        for pattern, module, function in self._patterns:
            name = next((name for name in names if _module_matches(name, module, function)), None)
            if not name or not any(fnmatchcase(spelling, function) for spelling in spellings):
                continue
            module_name = module_name or name
            if not _has_wildcard(function):
                origin = markers.BY_NAME
            if pattern in self._unmatched:
                self._unmatched.discard(pattern)
                _marks.note("matched", pattern)
        return (_zone_of(module_name, code), origin) if module_name else None

    def _mark_by_auto(self, names: tuple[str, ...], code: CodeType) -> markers.Mark | None:
        """The zone is put on trial, which means that it is dropped if its first calls are short."""
        is_own = own_code.is_own(names, code.co_filename)
        if not is_own and not self._is_started(names):
            return None
        zone = _zone_of(names[0], code)
        zone._put_on_trial()
        if is_own:
            self._drop_runner()
        else:
            self._possible_runner_zones.append(zone)
        return zone, markers.BY_AUTO

    def _is_started(self, names: tuple[str, ...]) -> bool:
        return any(_package(name) == self._started_package for name in names)

    def _drop_runner(self) -> None:
        if self._started_package and self._possible_runner_zones:
            _marks.note("runner", self._started_package)
        self._started_package = None
        while self._possible_runner_zones:
            self._possible_runner_zones.pop()._drop_as_runner()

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
