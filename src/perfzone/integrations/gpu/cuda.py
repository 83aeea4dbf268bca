"""Times a CUDA stream with events, made through PyTorch or CuPy.

CUDA tells only the time between two events, as 32-bit milliseconds. So each is measured from a
recent one, whose time is already known.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Iterator
from typing import Any

from perfzone.integrations.gpu.zones import Target

_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED
_NEW_BASE_NS = 10**9  # up to which 32 bits resolve 60 ns


def target_of(on: Any) -> Target | None:
    if isinstance(on, str) and (on == "cupy" or not sys.modules.get("torch")):
        on = sys.modules["cupy"].cuda.get_current_stream()
    if hasattr(on, "is_capturing") and hasattr(on, "ptr"):
        device = on.device_id if on.device_id >= 0 else sys.modules["cupy"].cuda.runtime.getDevice()
        return Target(("cupy", device, on.ptr), lambda: _CuPyTimer(on, device))
    stream = _torch_stream(on)
    if stream is None:
        return None
    return Target(("torch", stream.device.index, stream.cuda_stream), lambda: _TorchTimer(stream))


def _torch_stream(on: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(on, torch.cuda.Stream):
        return on
    if torch and isinstance(on, torch.Stream):  # as from torch.accelerator
        if on.device.type == "cuda":
            return torch.cuda.Stream(
                stream_id=on.stream_id, device_index=on.device_index, device_type=on.device_type
            )
        on = on.device
    if not torch or not isinstance(on, str | torch.device | torch.Tensor):
        raise TypeError(
            f"a CUDA zone is timed on a stream or a device, not on a {type(on).__name__}"
        )
    device = (
        on.device if isinstance(on, torch.Tensor) else torch.device("cuda" if on == "torch" else on)
    )
    if device.type == "cpu":
        return None
    if device.type != "cuda" or not torch.cuda.is_available():
        raise ValueError(
            f"PyTorch has no CUDA device {str(device)!r} here; give the device that your tensors "
            "are on, and on 'cpu' the zone is an ordinary one"
        )
    return torch.cuda.current_stream(device)


@functools.cache
def _driver() -> Any:
    with contextlib.suppress(OSError):
        return ctypes.CDLL("libcuda.so.1")
    return None


@contextlib.contextmanager
def _despite_captures() -> Iterator[None]:
    """Asking about any event would otherwise spoil a graph that any thread is capturing."""
    exchange, mode = (
        getattr(_driver(), "cuThreadExchangeStreamCaptureMode", None),
        ctypes.c_int(_RELAXED),
    )
    exchanged = exchange and exchange(ctypes.byref(mode)) == 0
    try:
        yield
    finally:
        if exchange and exchanged:
            exchange(ctypes.byref(mode))


class _Timer:
    def __init__(self, device: int, address: int) -> None:
        self.name = f"CUDA {device}" + f" stream {address:#x}" * (address != 0)
        self._base: Any = None
        self._base_ns = 0

    def _is_capturing(self) -> bool:
        raise NotImplementedError

    def _record(self) -> Any:
        raise NotImplementedError

    def _ms_since(self, base: Any, event: Any) -> float | None:
        """None until the device has reached the event."""
        raise NotImplementedError

    def mark(self) -> Any:
        with _despite_captures():
            return None if self._is_capturing() else self._record()

    def read(self, event: Any) -> int | None:
        with _despite_captures():
            ms = self._ms_since(self._base or event, event)
        if ms is None:
            return None
        time_ns = self._base_ns + round(ms * 1e6)
        if not self._base or time_ns - self._base_ns > _NEW_BASE_NS:
            self._base, self._base_ns = event, time_ns
        return time_ns


class _TorchTimer(_Timer):
    def __init__(self, stream: Any) -> None:
        super().__init__(stream.device.index, stream.cuda_stream)
        self._cuda, self._stream = sys.modules["torch"].cuda, stream

    def _is_capturing(self) -> bool:
        # Asking about the default stream while another is being captured is itself an error.
        if self._cuda.is_current_stream_capturing():
            return True
        if self._cuda.current_stream() == self._stream:
            return False
        # Without the first, leaving the second would make a context on the device that is current.
        with self._cuda.device(self._stream.device), self._cuda.stream(self._stream):
            return bool(self._cuda.is_current_stream_capturing())

    def _record(self) -> Any:
        event = self._cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def _ms_since(self, base: Any, event: Any) -> float | None:
        return base.elapsed_time(event) if event.query() else None


class _CuPyTimer(_Timer):
    def __init__(self, stream: Any, device: int) -> None:
        super().__init__(device, stream.ptr)
        self._cuda, self._stream, self._device = sys.modules["cupy"].cuda, stream, device

    def _is_capturing(self) -> bool:
        return bool(self._cuda.get_current_stream().is_capturing() or self._stream.is_capturing())

    def _record(self) -> Any:
        with self._cuda.Device(self._device):  # an event belongs to the device that is current
            return self._stream.record()

    def _ms_since(self, base: Any, event: Any) -> float | None:
        return self._cuda.get_elapsed_time(base, event) if event.done else None
