"""Times an OpenCL queue with small commands, whose events carry the device's own timestamps."""

import itertools
from typing import Any

import pyopencl as cl

from perfzone.integrations.gpu.collector import OutOfOrderTimer
from perfzone.integrations.gpu.zones import Target

_FILL_PATTERN = bytes(4)

_queue_numbers = itertools.count()

# Names are kept by the queue's address, so that it has the same one in every recording.
_names: dict[int, str] = {}


def target_of(queue: Any) -> Target:
    if not isinstance(queue, cl.CommandQueue):
        raise TypeError(f"an OpenCL zone is timed on a pyopencl.CommandQueue, not on {queue!r}")
    if not queue.properties & cl.command_queue_properties.PROFILING_ENABLE:
        raise ValueError(
            "this OpenCL queue keeps no times; create it with "
            "properties=pyopencl.command_queue_properties.PROFILING_ENABLE"
        )
    is_out_of_order = queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    timer = _OutOfOrderTimer if is_out_of_order else _Timer
    return Target(("opencl", queue.int_ptr), lambda: timer(queue))


def _has_true_markers(queue: Any) -> bool:
    """Intel's driver can stamp a marker before the work that precedes it has ended.

    It does stamp real commands truly, so Intel's SYCL runtime fills a small buffer in its place.
    """
    return "Intel" not in queue.device.platform.vendor


class _Timer:
    """A collector.Timer whose marks are the events of markers, or else of small fills."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self.name = _names.get(queue.int_ptr) or f"OpenCL {next(_queue_numbers)}"
        _names[queue.int_ptr] = self.name
        self._buffer = None
        if not _has_true_markers(queue):
            self._buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, len(_FILL_PATTERN))

    def mark(self) -> Any:
        if self._buffer is None:
            return cl.enqueue_marker(self._queue)
        size = len(_FILL_PATTERN)
        return cl.enqueue_fill_buffer(self._queue, self._buffer, _FILL_PATTERN, 0, size)

    def read(self, event: Any) -> tuple[int, int] | None:
        status = event.command_execution_status
        if status < 0:
            raise RuntimeError(f"the queue's work failed with status {status}")
        if status != cl.command_execution_status.COMPLETE:
            return None
        return event.profile.end, event.profile.queued

    def flush(self) -> None:
        self._queue.flush()


class _OutOfOrderTimer(_Timer, OutOfOrderTimer):
    """A barrier would give every zone a duration, but would reorder or deadlock the program."""

    def __init__(self, queue: Any) -> None:
        # A fill is no substitute for a marker here, as later work could hold it up.
        if not _has_true_markers(queue):
            raise ValueError("Intel's driver cannot time an out-of-order queue; use one in order")
        super().__init__(queue)
