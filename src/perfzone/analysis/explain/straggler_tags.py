"""Finds a tag that marks a straggler's slow calls.

Those calls were picked for being slow, and the others for being usual. So the test is valid, but
nothing can be said of the zone's calls as a whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from perfzone._base.service_names import ID, TRACE_ID
from perfzone.analysis.explain.phrases import number, short
from perfzone.analysis.grouping import UNSET
from perfzone.analysis.lines.shares import Mask
from perfzone.analysis.slicing import as_levels, as_numbers, is_number
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact

_MOST_OF_SLOW = 0.8
_FEW_OF_USUAL = 0.2
_TIMES_AS_LARGE = 1.5  # A counter of steps differs between any two sets of calls, but by less.


class Mark(NamedTuple):
    key: str
    is_marked: Mask
    words: str


def marking_tag(tags: Mapping[str, pa.Array[Any]], is_slow: Mask) -> Mark | None:
    marks = [
        mark
        for key, tag in tags.items()
        if key not in (ID, TRACE_ID)
        for mark in _marks(key, tag, is_slow)
    ]

    def p_value(mark: Mark) -> float:
        marked = mark.is_marked
        if marked[is_slow].mean() < _MOST_OF_SLOW or marked[~is_slow].mean() > _FEW_OF_USUAL:
            return 1
        hits, slow = int((marked & is_slow).sum()), int(is_slow.sum())
        return fisher_exact(hits, slow, int(marked.sum()), len(marked))

    best = min(marks, key=p_value, default=None)
    return best if best and p_value(best) < bonferroni(FAMILY_ALPHA, len(marks)) else None


def _marks(key: str, tag: pa.Array[Any], is_slow: Mask) -> Iterator[Mark]:
    """The slow calls' commonest value, and for a number, being larger than nearly all others."""
    name = short(key)
    codes, levels = as_levels(tag)
    commonest = np.bincount(codes[is_slow]).argmax()
    if levels[commonest] != UNSET:
        has_it = codes == commonest
        of_slow, of_usual = (_how_many(has_it[group].mean()) for group in (is_slow, ~is_slow))
        words = (
            f"{of_slow.capitalize()} of that zone's slow calls have "
            f"{name}={short(levels[commonest])}, and {of_usual} of its usual ones."
        )
        yield Mark(key, has_it, words)
    if not is_number(tag):
        return
    numbers = as_numbers(tag)
    slow, usual = (numbers[group & ~np.isnan(numbers)] for group in (is_slow, ~is_slow))
    if len(slow) and len(usual) and np.median(slow) > _TIMES_AS_LARGE * abs(np.median(usual)):
        medians = number(np.median(slow)), number(np.median(usual))
        words = (
            f"In that zone's slow calls, {name} is about {medians[0]}, where {medians[1]} is "
            "typical."
        )
        yield Mark(key, numbers > np.quantile(usual, 1 - _FEW_OF_USUAL / 2), words)


def _how_many(share: float) -> str:
    return {0.0: "none", 1.0: "all"}.get(share, f"{share:.0%}")
