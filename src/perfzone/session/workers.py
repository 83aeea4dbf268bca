"""Brings multiprocessing's workers into a recording that began after their fork server did.

Such a worker has the environment that the server started with. But it also gets a pickled copy of
its parent's configuration, and unpickling can run code.
"""

import contextlib
import multiprocessing
import os
from collections.abc import Iterator
from typing import Any

from perfzone import _marks
from perfzone.session import lifecycle
from perfzone.session.options import OUTPUT, Settings


class _Invitation:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return _accept, (self.settings,)


def _accept(settings: Settings) -> _Invitation:
    running = _marks.running()
    if not (running and os.fsdecode(running[0]) == settings[OUTPUT]):
        lifecycle.stop()
        if os.path.isdir(settings[OUTPUT]):
            with contextlib.suppress(OSError):
                lifecycle.start(settings)
    return _Invitation(settings)


@contextlib.contextmanager
def following(settings: Settings) -> Iterator[None]:
    configuration = vars(multiprocessing.current_process())["_config"]
    configuration["perfzone"] = _Invitation(settings)
    try:
        yield
    finally:
        configuration.pop("perfzone", None)
