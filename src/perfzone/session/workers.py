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
from perfzone.session.options import Options


class _Invitation:
    """Unpickling one of these makes the process join the recording."""

    def __init__(self, options: Options) -> None:
        self.options = options

    def __reduce__(self) -> tuple[Any, ...]:
        return _accept, (self.options,)


def _accept(options: Options) -> _Invitation:
    running = _marks.running()
    has_joined = running is not None and os.fsdecode(running[0]) == options.output
    if not has_joined:
        lifecycle.stop()
        if os.path.isdir(options.output):
            with contextlib.suppress(OSError):
                lifecycle.start(options)
    return _Invitation(options)


@contextlib.contextmanager
def following(options: Options) -> Iterator[None]:
    """The workers that are started inside this block join the recording."""
    configuration = vars(multiprocessing.current_process())["_config"]
    configuration["perfzone"] = _Invitation(options)
    try:
        yield
    finally:
        configuration.pop("perfzone", None)
