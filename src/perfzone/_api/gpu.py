"""The public functions for GPU zones. They import the GPU integration only when called."""

import sys

from perfzone import _marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Literal, SupportsIndex

    from perfzone._marks import _Value

# Each of these is one more than the greatest value that a recording can hold.
_TIME_LIMIT_NS = 2**64
_DURATION_LIMIT_NS = 2**62
_FRAME_LIMIT = 2**62
_DEPTH_LIMIT = 2**31

_NO_FRAME = -1


def gpu_zone(
    name: str, on: object = "cuda", /, *, queue: "str | None" = None, **tags: "_Value"
) -> "AbstractContextManager[None]":
    """Time the device work that a `with` block launches. Nothing waits for the device.

    `on` is a pyopencl queue, a wgpu command encoder, a PyTorch stream, device or tensor, a CuPy
    stream, "cuda" for the current stream, or a timer of your own. `queue` names it in reports.
    """
    from perfzone.integrations.gpu.zones import zone_on

    caller = sys._getframe(1)
    return zone_on(on, queue, (name, caller.f_code.co_filename, caller.f_lineno or 0, tags))


def add_gpu_zone(
    name: str,
    start_ns: "SupportsIndex",
    end_ns: "SupportsIndex",
    /,
    *,
    frame: "SupportsIndex | None" = None,
    depth: "SupportsIndex" = 0,
    queue: str = "Queue",
    clock: "Literal['device', 'cpu']" = "device",
    **tags: "_Value",
) -> None:
    """Record device work that you have timed yourself, perhaps some frames ago.

    `frame` is the one that launched it; by default, the current one. A zone is inside the one of
    less `depth` that it starts in. `clock="cpu"` says that the times are those of `now_ns()`.
    """
    start_ns = _checked_time("start_ns", start_ns)
    end_ns = _checked_time("end_ns", end_ns)
    duration_ns = end_ns - start_ns
    if not 0 <= duration_ns < _DURATION_LIMIT_NS:
        problem = "ends before it starts" if duration_ns < 0 else "lasts for over a century"
        raise ValueError(
            f"GPU zone {name!r} {problem}: from {start_ns} to {end_ns}; "
            "give the start and then the end, in nanoseconds"
        )
    if clock not in ("device", "cpu"):
        raise ValueError(f"clock is 'device', or 'cpu' for that of pz.now_ns(), not {clock!r}")
    frame = _marks.frame_index() if frame is None else _checked_int("frame", frame, _FRAME_LIMIT)
    if frame is None:
        frame = _NO_FRAME
    depth = _checked_int("depth", depth, _DEPTH_LIMIT)
    lane = _marks.gpu_queue(queue)
    caller = sys._getframe(1)
    if launch := _marks.gpu_launch(name, caller.f_code.co_filename, caller.f_lineno or 0, tags):
        _marks.gpu_add(launch, lane, depth, start_ns, duration_ns, frame, clock == "cpu")


def _checked_time(what: str, given: object) -> int:
    """A float will do for a time, as a count of ticks times a period gives one."""
    if isinstance(given, float) and 0 <= given < _TIME_LIMIT_NS:
        return round(given)
    return _checked_int(what, given, _TIME_LIMIT_NS)


def _checked_int(what: str, given: object, limit: int) -> int:
    """Return `given` as an int from 0 to `limit - 1`, or raise an error that names `what`."""
    if not isinstance(given, float):
        if not hasattr(given, "__index__"):
            raise TypeError(f"{what} must be an int, not {type(given).__name__}")
        number: int = given.__index__()
        if 0 <= number < limit:
            return number
    raise ValueError(f"{what} must be a whole number from 0 to {limit - 1}, not {given!r}")
