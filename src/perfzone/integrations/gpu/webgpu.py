"""Times the passes in a wgpu command encoder with timestamp queries.

A mark is an empty pass in the program's own encoder, whose timestamp the device copies to a slot.
The slots are read back by one more command buffer in the program's next submission: one of our own
could wait for the device, as it does on lavapipe. wgpu's map_async() has a thread wait in a way
that holds up submit(), so the buffer is mapped through the C interface.
"""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Sequence
from typing import Any

import wgpu
from wgpu.backends.wgpu_native._ffi import ffi, lib

from perfzone.integrations.gpu.zones import Target

_SLOTS = 4096  # the most that a query set holds
_SLOT_BYTES = 8
_BUFFER_BYTES = _SLOT_BYTES * _SLOTS

# With fewer slots free than this, they are read back even if no submission has been seen.
_MIN_FREE_SLOTS = _SLOTS - _SLOTS // 16

_timer_numbers = itertools.count()

# The outcome of each mapping that has finished and not been dealt with, by the timer's number.
_mapping_statuses: dict[int, int] = {}


@ffi.callback("void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)")  # type: ignore[untyped-decorator]
def _on_mapped(status: int, _message: Any, timer: Any, _unused: Any) -> None:
    _mapping_statuses[int(ffi.cast("uintptr_t", timer))] = status


def target_of(encoder: Any) -> Target:
    if not isinstance(encoder, wgpu.GPUCommandEncoder):
        raise TypeError(
            f"a WebGPU zone is timed on a command encoder, around whole passes, not on {encoder!r}"
        )
    device = encoder._device
    if "timestamp-query" not in device.features:
        raise ValueError(
            "this WebGPU device keeps no times; request it with "
            "required_features=['timestamp-query']"
        )
    return Target(("wgpu", id(device)), lambda: _Timer(device), (encoder,))


class _Mark:
    """Holds a slot, and gives it back once the collector has read the mark or abandoned it."""

    def __init__(self, free: collections.deque[int], slot: int) -> None:
        self._free = free
        self.slot = slot

    def __del__(self) -> None:
        self._free.append(self.slot)


class _Timer:
    """A collector.Timer for one device. Until it is closed, it replaces the queue's submit()."""

    def __init__(self, device: Any) -> None:
        self.name = device.label or "WebGPU"
        self._device = device
        self._number = next(_timer_numbers)
        # A timestamp passes through each of these four in turn, and then into `_ticks`.
        self._queries = device.create_query_set(type="timestamp", count=_SLOTS)
        self._scratch = device.create_buffer(size=_SLOT_BYTES, usage="QUERY_RESOLVE|COPY_SRC")
        self._slots = device.create_buffer(size=_BUFFER_BYTES, usage="COPY_DST|COPY_SRC")
        self._readable = device.create_buffer(size=_BUFFER_BYTES, usage="COPY_DST|MAP_READ")
        self._ns_per_tick = float(lib.wgpuQueueGetTimestampPeriod(device.queue._internal))
        self._free = collections.deque(range(_SLOTS))
        self._ticks = memoryview(bytes(_BUFFER_BYTES)).cast("Q")
        self._old_ticks = [0] * _SLOTS  # what each slot held when its mark was made
        self._is_mapping = False
        self._needs_read_back = False  # Work has been submitted since the last read-back.
        self._lock = threading.Lock()  # held while a read-back is being submitted
        self._original_submit = device.queue.submit
        device.queue.submit = self._submit_and_read_back

    def close(self) -> None:
        """Put submit() back, unless something else has replaced it since."""
        queue = self._device.queue
        if queue.submit == self._submit_and_read_back:
            del queue.submit
            if queue.submit != self._original_submit:
                queue.submit = self._original_submit

    def mark(self, encoder: Any = None) -> _Mark | None:
        if not self._free:
            return None
        slot = self._free.popleft()
        mark = _Mark(self._free, slot)
        self._old_ticks[slot] = self._ticks[slot]
        writes = {"query_set": self._queries, "end_of_pass_write_index": slot}
        encoder.begin_compute_pass(timestamp_writes=writes).end()
        encoder.resolve_query_set(self._queries, slot, 1, self._scratch, 0)
        encoder.copy_buffer_to_buffer(
            self._scratch, 0, self._slots, _SLOT_BYTES * slot, _SLOT_BYTES
        )
        return mark

    def read(self, mark: _Mark) -> int | None:
        # The timestamp has arrived once the slot's value has changed.
        if self._ticks[mark.slot] == self._old_ticks[mark.slot]:
            self._poll()
        ticks = self._ticks[mark.slot]
        if ticks == self._old_ticks[mark.slot]:
            return None
        return ticks if self._ns_per_tick == 1 else round(ticks * self._ns_per_tick)

    def flush(self) -> None:
        self._needs_read_back = True

    def _poll(self) -> None:
        """Take any finished read-back, and start another if one is due and the device is idle."""
        is_idle = self._finish_mapping()
        # A program may have kept the submit() from before this timer, and so submit work unseen.
        is_due = self._needs_read_back or len(self._free) < _MIN_FREE_SLOTS
        if is_idle and is_due and not self._is_mapping:
            self._submit_and_read_back([])

    def _is_destroyed(self) -> bool:
        """Whether the device is gone. Using it then would abort the process, rather than raise."""
        return self._device._poller is None

    def _finish_mapping(self) -> bool:
        """Copy the slots to `_ticks` if they are mapped. Returns whether the device is idle."""
        if self._is_destroyed():
            return False
        # The header promises 32 bits, but the library sets only the low eight.
        is_idle = bool(lib.wgpuDevicePoll(self._device._internal, False, ffi.NULL) & 0xFF)
        status = _mapping_statuses.pop(self._number, None)
        if status == lib.WGPUMapAsyncStatus_Success:
            mapped = lib.wgpuBufferGetConstMappedRange(self._readable._internal, 0, _BUFFER_BYTES)
            self._ticks = memoryview(bytes(ffi.buffer(mapped, _BUFFER_BYTES))).cast("Q")
            lib.wgpuBufferUnmap(self._readable._internal)
        if status is not None:
            self._is_mapping = False
        return is_idle

    def _submit_and_read_back(self, command_buffers: Sequence[Any]) -> None:
        """Replaces submit(). If it can, it adds a command buffer that reads the slots back."""
        has_marks = len(self._free) < _SLOTS
        can_read_back = has_marks and not self._is_destroyed()
        if not can_read_back or not self._lock.acquire(blocking=False):
            self._needs_read_back = True
            return self._original_submit(command_buffers)  # type: ignore[no-any-return]
        try:
            self._finish_mapping()
            self._needs_read_back = self._is_mapping
            if self._is_mapping:
                return self._original_submit(command_buffers)  # type: ignore[no-any-return]
            encoder = self._device.create_command_encoder()
            encoder.copy_buffer_to_buffer(self._slots, 0, self._readable, 0, _BUFFER_BYTES)
            self._original_submit([*command_buffers, encoder.finish()])
            self._start_mapping()
        finally:
            self._lock.release()

    def _start_mapping(self) -> None:
        """Ask for the readable buffer to be mapped. _on_mapped() is called when it has been."""
        when_done = ffi.new("WGPUBufferMapCallbackInfo *")
        when_done.mode = lib.WGPUCallbackMode_AllowProcessEvents
        when_done.callback = _on_mapped
        when_done.userdata1 = ffi.cast("void *", self._number)
        self._is_mapping = True
        lib.wgpuBufferMapAsync(
            self._readable._internal, lib.WGPUMapMode_Read, 0, _BUFFER_BYTES, when_done[0]
        )
