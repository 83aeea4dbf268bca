"""Times a CUDA stream with events, made through PyTorch or CuPy.

CUDA tells only the time between two events, as 32-bit milliseconds. So each is measured from a
recent one, whose time is already known. PyTorch for ROCm has the same interface, over HIP.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from perfzone.integrations.gpu.zones import Target

# CUDA and HIP agree on these numbers.
_SUCCESS = 0
_CAPTURE_MODE_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED and hipStreamCaptureModeRelaxed

# How long one event serves as the base for later ones. Over this time, 32 bits resolve 60 ns.
_NEW_BASE_NS = 10**9


def target_of(on: Any) -> Target | None:
    """The stream that a name, stream, device or tensor means, or None for PyTorch's CPU device."""
    if isinstance(on, str) and (on == "cupy" or not sys.modules.get("torch")):
        on = sys.modules["cupy"].cuda.get_current_stream()
    is_cupy_stream = hasattr(on, "is_capturing") and hasattr(on, "ptr")
    if is_cupy_stream:
        device = on.device_id if on.device_id >= 0 else sys.modules["cupy"].cuda.runtime.getDevice()
        return Target(("cupy", device, on.ptr), lambda: _CuPyTimer(on, device))
    stream = _torch_stream(on)
    if stream is None:
        return None
    return Target(("torch", stream.device.index, stream.cuda_stream), lambda: _TorchTimer(stream))


def _torch_stream(on: Any) -> Any:
    """The torch.cuda.Stream that `on` means, or None for the CPU device."""
    torch = sys.modules.get("torch")
    if torch and isinstance(on, torch.cuda.Stream):
        return on
    if torch and isinstance(on, torch.Stream):  # torch.accelerator gives these.
        if on.device.type == "cuda":
            return torch.cuda.Stream(
                stream_id=on.stream_id, device_index=on.device_index, device_type=on.device_type
            )
        on = on.device
    if not torch or not isinstance(on, str | torch.device | torch.Tensor):
        raise TypeError(
            f"a CUDA zone is timed on a stream or a device, not on a {type(on).__name__}"
        )
    if isinstance(on, torch.Tensor):
        device = on.device
    elif on == "torch":
        device = torch.device("cuda")
    else:
        device = torch.device(on)
    if device.type == "cpu":
        return None
    if device.type != "cuda" or not torch.cuda.is_available():
        raise ValueError(
            f"PyTorch has no CUDA device {str(device)!r} here; give the device that your tensors "
            "are on, and on 'cpu' the zone is an ordinary one"
        )
    return torch.cuda.current_stream(device)


def _cuda_exchange() -> Any:
    return getattr(_driver(), "cuThreadExchangeStreamCaptureMode", None)


@functools.cache
def _driver() -> Any:
    """The CUDA driver's library, or None if it cannot be loaded."""
    with contextlib.suppress(OSError):
        return ctypes.CDLL("libcuda.so.1")
    return None


def _hip_runtime(torch: Any) -> Any:
    """A handle that has HIP's functions, or None if it cannot be had.

    PyTorch may bring its own copy of HIP. A symbol that is looked up in PyTorch's extension is
    found in the libraries that it is linked to, and so in the right copy.
    """
    with contextlib.suppress(OSError):
        return ctypes.CDLL(torch._C.__file__)
    return None


@contextlib.contextmanager
def _relaxed_capture_mode(exchange: Callable[[object], int] | None) -> Iterator[None]:
    """Relax this thread's stream capture mode for a while, if there is a function for that.

    Asking about any event would otherwise spoil a graph that any thread is capturing.
    """
    if not exchange:
        yield
        return
    mode = ctypes.c_int(_CAPTURE_MODE_RELAXED)
    status = exchange(ctypes.byref(mode))  # This leaves the previous mode in `mode`.
    try:
        yield
    finally:
        if status == _SUCCESS:
            exchange(ctypes.byref(mode))


class _Timer:
    """A collector.Timer whose marks are CUDA events. It has a subclass for each library."""

    def __init__(self, device: int, address: int, exchange: Callable[[object], int] | None) -> None:
        """`exchange` sets the thread's stream capture mode."""
        self._exchange = exchange
        self.name = f"CUDA {device}"
        if address != 0:
            self.name += f" stream {address:#x}"
        # The event from which others are measured, and its time since the first event of all.
        self._base: Any = None
        self._base_ns = 0

    def _is_capturing(self) -> bool:
        """Whether work is being captured into a graph, so that no event may be recorded."""
        raise NotImplementedError

    def _record(self) -> Any:
        """Put a new event in the stream, and return it."""
        raise NotImplementedError

    def _ms_since(self, base: Any, event: Any) -> float | None:
        """The time from `base` to `event`, or None until the device has reached the event."""
        raise NotImplementedError

    def mark(self) -> Any:
        with _relaxed_capture_mode(self._exchange):
            return None if self._is_capturing() else self._record()

    def read(self, event: Any) -> int | None:
        with _relaxed_capture_mode(self._exchange):
            ms = self._ms_since(self._base or event, event)
        if ms is None:
            return None
        time_ns = self._base_ns + round(ms * 1e6)
        if not self._base or time_ns - self._base_ns > _NEW_BASE_NS:
            self._base = event
            self._base_ns = time_ns
        return time_ns


class _TorchTimer(_Timer):
    def __init__(self, stream: Any) -> None:
        torch = sys.modules["torch"]
        self._is_hip = bool(getattr(getattr(torch, "version", None), "hip", None))
        if self._is_hip:
            exchange = getattr(_hip_runtime(torch), "hipThreadExchangeStreamCaptureMode", None)
        else:
            exchange = _cuda_exchange()
        super().__init__(stream.device.index, stream.cuda_stream, exchange)
        self._cuda = torch.cuda
        self._stream = stream

    def _is_capturing(self) -> bool:
        # Asking about the default stream while another is being captured is itself an error.
        if self._cuda.is_current_stream_capturing():
            return True
        if self._cuda.current_stream() == self._stream:
            return False
        # Without device(), leaving stream() would make a CUDA context on the current device.
        with self._cuda.device(self._stream.device), self._cuda.stream(self._stream):
            return bool(self._cuda.is_current_stream_capturing())

    def _record(self) -> Any:
        event = self._cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    def _ms_since(self, base: Any, event: Any) -> float | None:
        # In any mode, HIP spoils a capture if it is asked about an event of the capturing stream,
        # even one that was recorded before (ihipEventQuery in ROCm's hip_event.cpp).
        if self._is_hip and self._is_capturing():
            return None
        return base.elapsed_time(event) if event.query() else None


class _CuPyTimer(_Timer):
    def __init__(self, stream: Any, device: int) -> None:
        super().__init__(device, stream.ptr, _cuda_exchange())
        self._cuda = sys.modules["cupy"].cuda
        self._stream = stream
        self._device = device

    def _is_capturing(self) -> bool:
        return bool(self._cuda.get_current_stream().is_capturing() or self._stream.is_capturing())

    def _record(self) -> Any:
        with self._cuda.Device(self._device):  # An event belongs to the device that is current.
            return self._stream.record()

    def _ms_since(self, base: Any, event: Any) -> float | None:
        return self._cuda.get_elapsed_time(base, event) if event.done else None
