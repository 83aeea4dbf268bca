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
_BYTES = 8 * _SLOTS

_numbers = itertools.count()
_mapping_statuses: dict[int, int] = {}  # by the timer's number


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
    """It gives its slot back once it has been read, or given up."""

    def __init__(self, free: collections.deque[int], slot: int) -> None:
        self._free, self.slot = free, slot

    def __del__(self) -> None:
        self._free.append(self.slot)


class _Timer:
    def __init__(self, device: Any) -> None:
        self.name = device.label or "WebGPU"
        self._device, self._number = device, next(_numbers)
        self._queries = device.create_query_set(type="timestamp", count=_SLOTS)
        self._scratch = device.create_buffer(size=8, usage="QUERY_RESOLVE|COPY_SRC")
        self._slots = device.create_buffer(size=_BYTES, usage="COPY_DST|COPY_SRC")
        self._readable = device.create_buffer(size=_BYTES, usage="COPY_DST|MAP_READ")
        self._ns_a_tick = float(lib.wgpuQueueGetTimestampPeriod(device.queue._internal))
        self._free = collections.deque(range(_SLOTS))
        self._ticks = memoryview(bytes(_BYTES)).cast("Q")
        self._stale = [0] * _SLOTS  # what each slot held when its mark was made
        self._is_mapping = self._has_news = False
        self._lock = threading.Lock()
        self._submit = device.queue.submit
        device.queue.submit = self._submit_and_read_back

    def close(self) -> None:
        queue = self._device.queue
        if queue.submit == self._submit_and_read_back:
            del queue.submit
            if queue.submit != self._submit:
                queue.submit = self._submit

    def mark(self, encoder: Any = None) -> _Mark | None:
        if not self._free:
            return None
        slot = self._free.popleft()
        mark, self._stale[slot] = _Mark(self._free, slot), self._ticks[slot]
        writes = {"query_set": self._queries, "end_of_pass_write_index": slot}
        encoder.begin_compute_pass(timestamp_writes=writes).end()
        encoder.resolve_query_set(self._queries, slot, 1, self._scratch, 0)
        encoder.copy_buffer_to_buffer(self._scratch, 0, self._slots, 8 * slot, 8)
        return mark

    def read(self, mark: _Mark) -> int | None:
        if self._ticks[mark.slot] == self._stale[mark.slot]:
            self._poll()
        ticks = self._ticks[mark.slot]
        if ticks == self._stale[mark.slot]:
            return None
        return ticks if self._ns_a_tick == 1 else round(ticks * self._ns_a_tick)

    def flush(self) -> None:
        self._has_news = True

    def _poll(self) -> None:
        is_idle = self._take_mapped()
        # A program may have kept the submit() from before this timer, and so tell of no news.
        is_due = self._has_news or len(self._free) < _SLOTS - _SLOTS // 16
        if is_idle and is_due and not self._is_mapping:
            self._submit_and_read_back([])

    def _is_destroyed(self) -> bool:
        """The library would then abort the process, rather than raise."""
        return self._device._poller is None

    def _take_mapped(self) -> bool:
        """Returns whether the device is idle."""
        if self._is_destroyed():
            return False
        # The header promises 32 bits, but the library sets only the low eight.
        is_idle = bool(lib.wgpuDevicePoll(self._device._internal, False, ffi.NULL) & 0xFF)
        status = _mapping_statuses.pop(self._number, None)
        if status == lib.WGPUMapAsyncStatus_Success:
            mapped = lib.wgpuBufferGetConstMappedRange(self._readable._internal, 0, _BYTES)
            self._ticks = memoryview(bytes(ffi.buffer(mapped, _BYTES))).cast("Q")
            lib.wgpuBufferUnmap(self._readable._internal)
        if status is not None:
            self._is_mapping = False
        return is_idle

    def _submit_and_read_back(self, command_buffers: Sequence[Any]) -> None:
        if (
            len(self._free) == _SLOTS
            or self._is_destroyed()
            or not self._lock.acquire(blocking=False)
        ):
            self._has_news = True
            return self._submit(command_buffers)  # type: ignore[no-any-return]
        try:
            self._take_mapped()
            self._has_news = self._is_mapping
            if self._is_mapping:
                return self._submit(command_buffers)  # type: ignore[no-any-return]
            encoder = self._device.create_command_encoder()
            encoder.copy_buffer_to_buffer(self._slots, 0, self._readable, 0, _BYTES)
            self._submit([*command_buffers, encoder.finish()])
            self._map()
        finally:
            self._lock.release()

    def _map(self) -> None:
        when_done = ffi.new("WGPUBufferMapCallbackInfo *")
        when_done.mode, when_done.callback = lib.WGPUCallbackMode_AllowProcessEvents, _on_mapped
        when_done.userdata1 = ffi.cast("void *", self._number)
        self._is_mapping = True
        lib.wgpuBufferMapAsync(
            self._readable._internal, lib.WGPUMapMode_Read, 0, _BYTES, when_done[0]
        )
