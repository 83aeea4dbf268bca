"""Stands in for the public functions of `_api` that would load more of the package."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from perfzone._base.errors import RecordingError
from perfzone._base.installation import say_once, why_no_recorder
from perfzone._pure.checks import check_name, check_values
from perfzone._pure.counting import Bench, Counters, bench

_GPU_LIBRARIES = ("pyopencl", "wgpu", "torch", "cupy")
_GPU_NAMES = ("opencl", "webgpu", *_GPU_LIBRARIES)
# A program that chooses "cuda" on Linux chooses "mps" on a Mac, so that is accepted too.
_DEVICE_TYPES = ("cuda", "cpu", "mps")


def take_over() -> None:
    """Put the stand-ins in the package. Editors see no assignment, so they show the real ones."""
    package = sys.modules["perfzone"]
    for name in ("record", "load", "save_frames"):
        vars(package)[name] = _refusing(getattr(package, name))
    vars(package).update(gpu_zone=gpu_zone, Counters=Counters, Bench=Bench, bench=bench)
    if os.environ.get("PERFZONE_OUTPUT") and (reason := why_no_recorder()):
        say_once(reason)


def _refusing(function: Callable[..., object]) -> Callable[..., NoReturn]:
    """A function with the same parameters, which raises RecordingError with the reason."""

    @functools.wraps(function)
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        import inspect

        inspect.signature(function).bind(*arguments, **keywords)
        raise RecordingError(why_no_recorder())

    return refuse


def gpu_zone(
    name: str, on: object = "cuda", /, *, queue: str | None = None, **tags: object
) -> contextlib.AbstractContextManager[None]:
    """Checks the arguments, but not whether this machine has the device or its library."""
    if queue is not None:
        check_name(queue, "a queue's name")
    _check_device(on)
    check_name(name, "a zone's name")
    check_values(tags)
    return contextlib.nullcontext()


def _check_device(on: object) -> None:
    if isinstance(on, str):
        if on not in _GPU_NAMES and on.partition(":")[0] not in _DEVICE_TYPES:
            raise ValueError(f"{on!r} names no device; give 'cuda', 'torch', 'cupy', or a queue")
    elif callable(getattr(on, "mark", None)) and callable(getattr(on, "read", None)):
        check_name(getattr(on, "name", None), "a queue's name")
    elif not any(kind.__module__.partition(".")[0] in _GPU_LIBRARIES for kind in type(on).__mro__):
        raise TypeError(
            f"a GPU zone cannot be timed on a {type(on).__name__}; give a pyopencl queue, a wgpu "
            "command encoder, a PyTorch or CuPy stream, or an object with name, mark() and read()"
        )
