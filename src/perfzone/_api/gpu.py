"""The public functions for GPU zones. As in `_api`, they import nothing until called."""

import sys

from perfzone import _marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from typing import Literal, SupportsIndex

    from perfzone._marks import _Value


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
    start_ns, end_ns = _whole("start_ns", start_ns, 2**64), _whole("end_ns", end_ns, 2**64)
    if not 0 <= end_ns - start_ns < 2**62:
        raise ValueError(
            f"GPU zone {name!r} "
            + ("ends before it starts" if end_ns < start_ns else "lasts for over a century")
            + f": from {start_ns} to {end_ns}; give the start and then the end, in nanoseconds"
        )
    if clock not in ("device", "cpu"):
        raise ValueError(f"clock is 'device', or 'cpu' for that of pz.now_ns(), not {clock!r}")
    index = _marks.frame_index() if frame is None else _whole("frame", frame, 2**62)
    level, lane, caller = _whole("depth", depth, 2**31), _marks.gpu_queue(queue), sys._getframe(1)
    if launch := _marks.gpu_launch(name, caller.f_code.co_filename, caller.f_lineno or 0, tags):
        launching = -1 if index is None else index
        _marks.gpu_add(launch, lane, level, start_ns, end_ns - start_ns, launching, clock == "cpu")


def _whole(what: str, given: object, limit: int) -> int:
    """A float will do for a time, as a count of ticks times a period gives one."""
    if isinstance(given, float) and what.endswith("_ns") and 0 <= given < limit:
        return round(given)
    if not hasattr(given, "__index__") and not isinstance(given, float):
        raise TypeError(f"{what} must be an int, not {type(given).__name__}")
    number: int = -1 if isinstance(given, float) else given.__index__()
    if not 0 <= number < limit:
        raise ValueError(f"{what} must be a whole number from 0 to {limit - 1}, not {given!r}")
    return number
