"""Registers native/annotations/pytorch.c with PyTorch, as a callback of its RecordFunction."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

from perfzone import _marks
from perfzone.integrations.pytorch import headers
from perfzone.integrations.pytorch.layout import Layout, find_layout

_LIBRARY = os.path.join(os.path.dirname(_marks.__file__), "lib", "libperfzone_annotations.so")

# A mangled name also fixes the types of the function's parameters.
_FUNCTIONS = {
    "add_global_callback": "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE",
    "add_thread_local_callback": "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE",
    "name": "_ZNK2at14RecordFunction4nameEv",
    "is_async": "_ZNK2at14RecordFunction7isAsyncEv",
}
_REMOVE_CALLBACK = "_ZN2at14removeCallbackEm"
_UNDEFINED_TENSOR = "_ZN3c1019UndefinedTensorImpl10_singletonE"

_Inspector = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _Interface(ctypes.Structure):
    """pytorch.c's struct interface"""

    _fields_ = [*((name, ctypes.c_void_p) for name in _FUNCTIONS), ("scopes", ctypes.c_size_t)]


class Observer:
    """Making one raises OSError or ValueError, unless this PyTorch's interface is the known one."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        scopes = headers.count_scopes(os.path.join(torch.__path__[0], "include"))
        # A symbol that is looked up in PyTorch's extension is also found in its libraries.
        self._theirs = ctypes.CDLL(torch._C.__file__)
        self._interface = _Interface(*map(self._address, _FUNCTIONS.values()), scopes)
        self._remove = ctypes.CFUNCTYPE(None, ctypes.c_uint64)(self._address(_REMOVE_CALLBACK))
        self._ours = ctypes.CDLL(_LIBRARY)

    def find_layout(self) -> Layout:
        return find_layout(self._torch, self._inspect, self._address(_UNDEFINED_TENSOR))

    def start(self, layout: Layout | None) -> Callable[[], None]:
        """With a layout, shapes are recorded too. Returns the function that stops."""
        handle = self._add("pz_private_observe_torch", layout and ctypes.byref(layout))
        return lambda: self._remove(handle)

    def _address(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._theirs, symbol))

    def _add(self, function_name: str, argument: object) -> int:
        function = self._ours[function_name]
        function.restype = ctypes.c_uint64
        return int(function(ctypes.byref(self._interface), argument))

    def _inspect(self, look: Callable[[int], None], run: Callable[[], object]) -> None:
        inspector = _Inspector(look)
        handle = self._add("pz_private_inspect_torch", inspector)
        try:
            run()
        finally:
            self._remove(handle)
