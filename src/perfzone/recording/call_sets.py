"""Sets of call ids, packed as `_replay` takes and gives them: a bitmap for each block of a file."""

import numpy as np
from numpy.typing import NDArray

# struct pz_ids_of_block in native/replay/ids.h.
IDS_IN_A_BLOCK = 8192
_BLOCK = np.dtype([("serial", "<i8"), ("bits", "u1", IDS_IN_A_BLOCK // 8)])

_BLOCKS_AT_A_TIME = 1024  # While it is being packed, each id of a block takes a byte.


def pack(ids: NDArray[np.int64]) -> bytes:
    serials, places = np.divmod(ids, IDS_IN_A_BLOCK)
    distinct = np.unique(serials)
    numbers = np.searchsorted(distinct, serials)
    blocks = np.empty(len(distinct), _BLOCK)
    blocks["serial"] = distinct
    for first in range(0, len(distinct), _BLOCKS_AT_A_TIME):
        some = blocks[first : first + _BLOCKS_AT_A_TIME]
        is_here = (numbers >= first) & (numbers < first + len(some))
        is_member = np.zeros((len(some), IDS_IN_A_BLOCK), bool)
        is_member[numbers[is_here] - first, places[is_here]] = True
        some["bits"] = np.packbits(is_member, axis=1, bitorder="little")
    return blocks.tobytes()


def contains(packed: bytes, ids: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each of the ids is in the set."""
    blocks = np.frombuffer(packed, _BLOCK)
    if not len(blocks):
        return np.zeros(len(ids), bool)
    serials, places = np.divmod(ids, IDS_IN_A_BLOCK)
    order = np.argsort(blocks["serial"])
    at = order[np.searchsorted(blocks["serial"][order], serials).clip(max=len(blocks) - 1)]
    is_set = (blocks["bits"][at, places // 8] >> (places % 8)) & 1
    is_member: NDArray[np.bool_] = (blocks["serial"][at] == serials) & (is_set == 1)
    return is_member
