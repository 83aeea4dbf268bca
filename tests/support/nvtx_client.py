"""A small NVTX client, for the tests that must run without NVIDIA's packages."""

import ctypes
import os

_CORE, _START_A, _END, _PUSH_A, _POP = 1, 5, 7, 9, 11
_PLACES = 16


class Client:
    """Each is one more copy of the loader. It keeps the GIL as the nvtx package does, or releases
    it as PyTorch does."""

    def __init__(self, keeps_gil=True):
        functions = (ctypes.c_void_p * _PLACES)()
        first = ctypes.addressof(functions)
        table = (ctypes.c_void_p * _PLACES)(*range(first, first + 8 * _PLACES, 8))

        @ctypes.CFUNCTYPE(
            ctypes.c_int,
            ctypes.c_int,
            ctypes.POINTER(ctypes.c_void_p),
            ctypes.POINTER(ctypes.c_uint),
        )
        def get_table(module, found, count):
            found[0], count[0] = ctypes.addressof(table), _PLACES
            return module == _CORE

        callbacks = (ctypes.c_void_p * 2)(16, ctypes.cast(get_table, ctypes.c_void_p))

        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)
        def get_interface(number):
            return ctypes.addressof(callbacks) if number == 1 else None

        tool = ctypes.CDLL(os.environ["NVTX_INJECTION64_PATH"])
        assert tool.InitializeInjectionNvtx2(get_interface)
        function = ctypes.PYFUNCTYPE if keeps_gil else ctypes.CFUNCTYPE
        self.push = function(ctypes.c_int, ctypes.c_char_p)(functions[_PUSH_A])
        self.pop = function(ctypes.c_int)(functions[_POP])
        self.start = function(ctypes.c_uint64, ctypes.c_char_p)(functions[_START_A])
        self.end = function(None, ctypes.c_uint64)(functions[_END])

    def range(self, name):
        return _Range(self, name.encode())


class _Range:
    def __init__(self, client, name):
        self.client, self.name = client, name

    def __enter__(self):
        self.client.push(self.name)

    def __exit__(self, *_):
        self.client.pop()
