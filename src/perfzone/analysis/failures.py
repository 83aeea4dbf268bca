"""Defines which calls count as errors."""

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import STATUS
from perfzone.analysis.slicing import as_numbers, is_number
from perfzone.recording.rows import Positions, Rows

_RAISED = 1  # a row's status
_LEAST_SERVER_ERROR = 500


def has_failed(rows: Rows, at: Positions) -> NDArray[np.bool_]:
    """Whether each call raised an exception, or was answered with a server's error."""
    failed: NDArray[np.bool_] = rows.column("status", at) == _RAISED
    status = rows.own_tags.get(STATUS)
    if status is not None and is_number(status):
        failed |= as_numbers(status.take(at)) >= _LEAST_SERVER_ERROR
    return failed
