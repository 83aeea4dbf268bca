"""Finds the requests that are websockets, which are long without being slow."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

SWITCHING_PROTOCOLS = "101"  # the status of a websocket's request


def find_websockets(status: pa.Array[Any]) -> NDArray[np.bool_]:
    """Such a request lasts for as long as its client stays."""
    is_websocket = pc.equal(status.cast(pa.large_string()), pa.scalar(SWITCHING_PROTOCOLS))
    found: NDArray[np.bool_] = is_websocket.fill_null(False).to_numpy(zero_copy_only=False)
    return found
