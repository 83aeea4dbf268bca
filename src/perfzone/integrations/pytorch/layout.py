"""Finds where the running PyTorch keeps an operator's inputs and a tensor's sizes.

It makes tensors whose values it knows, and looks for those in memory. The result is for
native/annotations/tensor_shapes.c, so all that this file assumes is tried here first.
"""

import ctypes
import os
import struct
from collections.abc import Callable
from typing import Any

# Runs its second argument, and calls the first with the address of each RecordFunction meanwhile.
Inspect = Callable[[Callable[[int], None], Callable[[], object]], None]

_WORD = 8
_SEARCHED_BYTES = 512  # of a RecordFunction or a TensorImpl
_IVALUE = struct.Struct("QI4x")
_SIZES = (2, 3, 5, 7, 11, 13)  # The last is one more than a tensor holds in itself.
_SIZES_AND_STRIDES_BYTES = 11 * _WORD
_WORDS_WITH_FLAGS = 4  # They are in one of the words that follow the sizes and strides.


class Layout(ctypes.Structure):
    """struct pz_torch_layout"""

    _fields_ = [
        ("inputs_offset", ctypes.c_uint64),
        ("tensor_tag", ctypes.c_uint64),
        ("undefined_tensor", ctypes.c_uint64),
        ("sizes_offset", ctypes.c_uint64),
        ("flags_offset", ctypes.c_uint64),
        ("custom_sizes", ctypes.c_uint64),
    ]


def find_layout(torch: Any, inspect: Inspect, undefined_tensor: int) -> Layout:
    """Raises ValueError if anything is not as expected."""
    inputs_offset, tensor_tag = _find_inputs(torch, inspect)
    sizes_offset = _find_sizes(torch)
    flags = _find_flags(torch, sizes_offset + _SIZES_AND_STRIDES_BYTES)
    return Layout(inputs_offset, tensor_tag, undefined_tensor, sizes_offset, *flags)


def _read(address: int, size: int) -> bytes:
    """Returns b"" for a bad address, which the kernel refuses to write from."""
    reader, writer = os.pipe()
    try:
        os.write(writer, (ctypes.c_char * size).from_address(address))
        return os.read(reader, size)
    except OSError:
        return b""
    finally:
        os.close(reader)
        os.close(writer)


def _packed(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *numbers)


def _find_inputs(torch: Any, inspect: Inspect) -> tuple[int, int]:
    """Two operators must agree, as the stack also has copies that are left from other calls."""
    first, second, third = (torch.empty(0, dtype=torch.bool, device="cpu") for _ in range(3))
    of_two = _places_of_inputs(inspect, torch.Tensor.expand_as, second, third)
    of_three = _places_of_inputs(inspect, torch.where, first, second, third)
    if not of_two & of_three:
        raise ValueError("an operator's inputs were not found")
    return min(of_two & of_three)


def _places_of_inputs(
    inspect: Inspect, operator: Callable[..., object], *tensors: Any
) -> set[tuple[int, int]]:
    """The offsets in a RecordFunction that lead to these tensors, each with the tensors' tag."""
    places = set()

    def search(record_function: int) -> None:
        memory = _read(record_function, _SEARCHED_BYTES)
        for offset in range(0, len(memory) - _WORD, _WORD):
            address, count = struct.unpack_from("QQ", memory, offset)
            inputs = _read(address, count * _IVALUE.size) if count == len(tensors) else b""
            values = list(_IVALUE.iter_unpack(inputs))
            if values and values == [(tensor._cdata, values[0][1]) for tensor in tensors]:
                places.add((offset, values[0][1]))

    inspect(search, lambda: operator(*tensors))
    return places


def _find_sizes(torch: Any) -> int:
    """The number of dimensions comes first, and then the sizes, or a pointer to them."""
    small, large = (torch.empty(sizes, device="cpu") for sizes in (_SIZES[:-1], _SIZES))
    offset = _read(small._cdata, _SEARCHED_BYTES).find(_packed(small.dim(), *small.shape))
    if offset >= 0:
        dimensions, address = struct.unpack("QQ", _read(large._cdata + offset, 2 * _WORD))
        if dimensions == len(_SIZES) and _read(address, dimensions * _WORD) == _packed(*_SIZES):
            return offset
    raise ValueError("a tensor's sizes were not found")


def _find_flags(torch: Any, start: int) -> tuple[int, int]:
    """The offset and the bits in which two tensors differ, if only one computes its own sizes."""
    subclass = type("Probe", (torch.Tensor,), {"__torch_dispatch__": classmethod(_refuse)})
    plain, custom = (
        torch.Tensor._make_wrapper_subclass(subclass, [1], device="cpu", **options)
        for options in ({}, {"dispatch_sizes_strides_policy": "sizes"})
    )
    for offset in range(start, start + _WORDS_WITH_FLAGS * _WORD, _WORD):
        without, with_flags = (
            int.from_bytes(_read(each._cdata + offset, _WORD), "little") for each in (plain, custom)
        )
        if with_flags & ~without:
            return offset, with_flags & ~without
    raise ValueError("a tensor's flags were not found")


def _refuse(*arguments: object, **keywords: object) -> Any:
    return NotImplemented
