"""Chooses the few calls to draw beside a call or in a frame, from those that overlap it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

# A call that overlaps a close-up. `name` numbers the names of zones alike in all processes, and
# `is_own` says that it is in the close-up's own process.
CANDIDATE = np.dtype(
    [(name, "<i8") for name in ("close_up", "is_own", "name", "score", "process", "id")]
)

_MOST_OF_OTHER_PROCESSES = 8


def most_telling(candidates: NDArray[np.void], most_own: NDArray[np.int64]) -> NDArray[np.void]:
    """The best for each close-up, with at most so many of its own process.

    The zones take turns, so that a rank which is at work is not lost among the many that wait.
    """
    side = 2 * candidates["close_up"] + candidates["is_own"]
    best_first = -candidates["score"]
    turn = places_within(
        side * (candidates["name"].max(initial=0) + 1) + candidates["name"], best_first
    )
    place = places_within(side, turn, best_first)
    most = np.where(
        candidates["is_own"], most_own[candidates["close_up"]], _MOST_OF_OTHER_PROCESSES
    )
    return candidates[place < most]


def places_within(groups: NDArray[Any], *keys: NDArray[Any]) -> NDArray[np.intp]:
    """Each item's place from 0 among those of its group, in the order of those keys."""
    order = np.lexsort((*reversed(keys), groups))
    in_order = groups[order]
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return places
