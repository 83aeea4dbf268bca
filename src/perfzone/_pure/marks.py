"""Stands in for the extension `_marks`, and behaves as that does while nothing is recording."""

from __future__ import annotations

import importlib
import itertools
import operator
import sys
import time
from types import ModuleType
from typing import Any

from perfzone._pure.checks import check_amount, check_decorated, check_name, check_values

_MAX_HISTORY = 1_000_000


class Zone:
    """A named part of the program. Use it in a `with`, or as a decorator."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, exception: object, traceback: object, /) -> None:
        pass

    def __call__(self, /, *targets: Any, **keywords: object) -> Any:
        if len(targets) != 1 or keywords:
            raise TypeError("use a zone in a `with`, or to decorate one function")
        check_decorated(targets[0])
        return targets[0]

    def __repr__(self) -> str:
        return f"<zone {self._name!r}>"


class Marks(ModuleType):
    """The module, as far as the public functions use it. _marks.pyi has the signatures.

    Its functions are methods because a bound method, like a function of C and unlike one of Python,
    takes no `self` when a user keeps it in a class.
    """

    IS_PURE = True
    VERSION = "0.1.0"

    def __init__(self) -> None:
        super().__init__("perfzone._marks")
        self._enabled = {"cpu": True, "gpu": True}
        self._frames = itertools.count()
        self._frame_index: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled function then belongs to the module of the process that loads it."""
        return importlib.import_module, (self.__name__,)

    def zone(self, /, *names: Any, **tags: object) -> Any:
        if len(names) != 1:
            raise TypeError(
                "zone() takes one name, by position, and then tags as keywords: "
                'zone("parse", size=3). As a decorator it needs no brackets'
            )
        given = names[0]
        if not isinstance(given, str) and (callable(given) or hasattr(type(given), "__get__")):
            check_decorated(given)
            check_values(tags)
            return given
        check_name(given, "a zone's name")
        check_values(tags)
        return Zone(given)

    def tag(self, /, *unnamed: object, **tags: object) -> None:
        if unnamed:
            raise TypeError("tag() takes keywords only, as in tag(size=3)")
        check_values(tags)

    def count(self, /, *arguments: Any) -> None:
        if len(arguments) not in (1, 2):
            raise TypeError('count() takes a name and an amount, as in count("edges", 12)')
        check_name(arguments[0], "a count's name")
        if len(arguments) == 2:
            check_amount(*arguments)

    def set_attrs(self, /, *unnamed: object, **attrs: object) -> None:
        if unnamed:
            raise TypeError("set_attrs() takes keywords only, as in set_attrs(trial=3)")
        check_values({key: value for key, value in attrs.items() if value is not None}, "attribute")

    def set_thread_name(self, name: str, /) -> None:
        check_name(name, "a thread's name")

    def thread_names(self) -> list[str]:
        return []

    def set_enabled(self, cpu: bool | None = None, gpu: bool | None = None) -> None:
        given = {side: value for side, value in (("cpu", cpu), ("gpu", gpu)) if value is not None}
        if not all(isinstance(value, bool) for value in given.values()):
            raise TypeError("set_enabled() takes True or False for each switch")
        self._enabled.update(given)

    def get_enabled(self) -> dict[str, bool]:
        return dict(self._enabled)

    def now_ns(self) -> int:
        return time.monotonic_ns()

    def frame(self) -> int:
        self._frame_index = index = next(self._frames)
        return index

    def frame_index(self) -> int | None:
        return self._frame_index

    def set_frame_history(self, frames: int, /) -> None:
        if not 1 <= operator.index(frames) <= _MAX_HISTORY:
            raise ValueError(f"the history can hold 1 to {_MAX_HISTORY} frames, not {frames!r}")

    def clear_frame_history(self) -> None:
        pass

    def gpu_queue(self, name: object, /) -> int:
        check_name(name, "a queue's name")
        return 0

    def gpu_launch(self, name: str, file: str, line: int, tags: dict[str, object], /) -> None:
        check_name(name, "a zone's name")
        check_values(tags)


def install() -> None:
    """Make every import of the extension give the stand-in."""
    marks = Marks()
    sys.modules[marks.__name__] = marks
    vars(sys.modules["perfzone"])["_marks"] = marks
