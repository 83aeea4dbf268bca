"""Events with exact answers on any machine: breakpoints on memory that only `poke` writes."""

import ctypes

_BYTES = bytearray(128)
_START = ctypes.addressof(ctypes.c_char.from_buffer(_BYTES))


def watch(number=0):
    return f"mem:{_START + 8 * number:#x}/1:w"


def poke(times, number=0):
    for _ in range(times):
        _BYTES[8 * number] = 1
