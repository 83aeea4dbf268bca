"""Finds an order statistic of more numbers than memory holds, exactly."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DIGIT_BITS = 16
_SIGN = np.uint64(1 << 63)


def nth_smallest(chunks: Callable[[], Iterable[NDArray[Any]]], index: int) -> int | float:
    """Radix selection, which goes through the chunks four times. `index` counts from 0.

    The numbers are all of one type of 64 bits, and none is NaN.
    """
    found_digits = 0
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        counts = np.zeros(1 << _DIGIT_BITS, np.int64)
        examples: NDArray[Any] | None = None
        for numbers in chunks():
            leading = _as_keys(numbers) >> np.uint64(shift)
            is_candidate = leading >> np.uint64(_DIGIT_BITS) == found_digits
            digits = leading[is_candidate].astype(np.uint16)
            counts += np.bincount(digits, minlength=len(counts))
            if examples is None:
                examples = np.zeros(len(counts), numbers.dtype)
            examples[digits] = numbers[is_candidate]
        counts_through = np.cumsum(counts)
        digit = int(np.searchsorted(counts_through, index, "right"))
        index -= int(counts_through[digit] - counts[digit])
        found_digits = found_digits << _DIGIT_BITS | digit
    assert examples is not None
    # All the numbers that have every digit of the key are the same.
    number: int | float = examples[digit].item()
    return number


def _as_keys(numbers: NDArray[Any]) -> NDArray[np.uint64]:
    """Unsigned integers that are in the same order as the numbers."""
    bits = numbers.view(np.uint64)
    if numbers.dtype.kind == "u":
        return bits
    if numbers.dtype.kind == "i":
        return bits ^ _SIGN
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)
