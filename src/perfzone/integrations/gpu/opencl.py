"""Times an OpenCL queue with markers, whose events carry the device's own timestamps."""

import itertools
from typing import Any

import pyopencl as cl

from perfzone.integrations.gpu.zones import Target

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
    return Target(("opencl", queue.int_ptr), lambda: _Timer(queue))


class _Timer:
    """A collector.Timer whose marks are the events of markers."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self.name = _names.get(queue.int_ptr) or f"OpenCL {next(_queue_numbers)}"
        _names[queue.int_ptr] = self.name

    def mark(self) -> Any:
        return cl.enqueue_marker(self._queue)

    def read(self, event: Any) -> tuple[int, int] | None:
        status = event.command_execution_status
        if status < 0:
            raise RuntimeError(f"the queue's work failed with status {status}")
        if status != cl.command_execution_status.COMPLETE:
            return None
        return event.profile.end, event.profile.queued

    def flush(self) -> None:
        self._queue.flush()
