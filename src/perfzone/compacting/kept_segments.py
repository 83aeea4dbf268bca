"""Keeps the segments of kept calls few, and within their share of the bound."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from perfzone.recording.folders import File
from perfzone.recording.kept.bundles import Bundle, merge
from perfzone.recording.kept.segments import encode_segment, read_outline, read_segment
from perfzone.recording.kept.thinning import LEVELS_IN_A_HALVING, thin

_HOUR_NS = 3600 * 10**9

# A segment is read whole, into some fifty times its size. A reader holds all of them open.
_MOST_BYTES = 1 << 20
_MOST_BYTES_IN_ALL = 128 << 20
_FEWEST_FULL_SEGMENTS = 12
_SPARE_SEGMENTS = 16

_FEWEST_STEPS = LEVELS_IN_A_HALVING // 2
_MOST_STEPS = LEVELS_IN_A_HALVING * 4
_SHARE_OVERDUE = 1 / 50  # of --keep: a segment is rewritten once it has calls that much too old


class Store(Protocol):
    def open(self, name: str) -> File: ...
    def write(self, data: bytes) -> str: ...


class Segment(NamedTuple):
    """The last three fields are its Outline."""

    name: str
    size: int
    from_ns: int
    to_ns: int
    thinned: int


def describe_segment(name: str, file: File) -> Segment:
    """A damaged one is given as older than any other."""
    return Segment(name, file.size(), *(read_outline(file) or (0, 0, 0)))


def update_kept(
    segments: Sequence[Segment],
    bundles: Sequence[Bundle],
    store: Store,
    *,
    budget: int,
    now_ns: int,
    keep_ns: int | None,
) -> list[Segment]:
    """Adds the bundles, and rewrites at most one segment's worth of the others. It removes no file.

    Call it again with no bundles for as long as the list changes and is over the budget.
    """
    budget = min(budget, _MOST_BYTES_IN_ALL)
    most_bytes = max(min(budget // _FEWEST_FULL_SEGMENTS, _MOST_BYTES), 1)
    oldest_ns = now_ns - keep_ns if keep_ns else None
    segments = [each for each in segments if oldest_ns is None or each.to_ns >= oldest_ns]
    if bundles:
        segments += _write(store, merge(bundles), most_bytes)
    segments.sort(key=lambda segment: segment.to_ns)

    overdue_ns = oldest_ns - int(keep_ns * _SHARE_OVERDUE) if keep_ns and oldest_ns else -math.inf
    share = 1.0
    if overdue := [each for each in segments if each.from_ns < overdue_ns]:
        chosen = overdue[:1]
    elif sum(each.size for each in segments) > budget:
        chosen, share = _choose_to_thin(segments, now_ns)
    elif len(segments) > 2 * budget // most_bytes + _SPARE_SEGMENTS:
        chosen = _choose_to_merge(segments, most_bytes)
    else:
        return segments
    bundle = _read(store, chosen, oldest_ns)
    room = min(int(sum(each.size for each in chosen) * share), most_bytes)
    made = _write(store, thin(bundle, share) if share < 1 and len(bundle) else bundle, room)
    return sorted(
        [*(each for each in segments if each not in chosen), *made], key=lambda each: each.to_ns
    )


def _choose_to_thin(segments: Sequence[Segment], now_ns: int) -> tuple[list[Segment], float]:
    """Calls that are four times as old get half the chance. The one that is furthest behind with
    that is thinned until it has caught up with most. Also returns the share of it to leave."""

    def progress(segment: Segment) -> float:
        age_ns = max(now_ns - (segment.from_ns + segment.to_ns) // 2, 0)
        return segment.thinned - LEVELS_IN_A_HALVING / 2 * math.log2(1 + age_ns / (6 * _HOUR_NS))

    in_order = sorted(segments, key=progress)
    sizes = list(itertools.accumulate(each.size for each in in_order))
    middle = next(each for each, size in zip(in_order, sizes, strict=True) if 2 * size >= sizes[-1])
    steps = min(max(progress(middle) - progress(in_order[0]), _FEWEST_STEPS), _MOST_STEPS)
    return in_order[:1], 2 ** (-steps / LEVELS_IN_A_HALVING)


def _choose_to_merge(segments: Sequence[Segment], most_bytes: int) -> list[Segment]:
    """The neighbours that fit in one segment, and cost the fewest bytes for each that is saved."""
    ends = [0, *itertools.accumulate(each.size for each in segments)]
    runs = (
        ((ends[last] - ends[first]) / (last - first - 1), first, last)
        for first in range(len(segments) - 1)
        for last in range(first + 2, len(segments) + 1)
        if ends[last] - ends[first] <= most_bytes or last == first + 2
    )
    _, first, last = min(runs)
    return list(segments[first:last])


def _read(store: Store, segments: Sequence[Segment], oldest_ns: int | None) -> Bundle:
    bundles = []
    for segment in segments:
        with store.open(segment.name) as file:
            bundles.append(read_segment(file))
    bundle = merge([each for each in bundles if each])
    return bundle if oldest_ns is None else bundle.select(bundle.wall_spans_ns()[0] >= oldest_ns)


def _write(store: Store, bundle: Bundle, most_bytes: int) -> list[Segment]:
    """Thins it as far as it takes to fit, which may be to nothing."""
    while len(bundle):
        data, outline = encode_segment(bundle)
        if len(data) <= most_bytes:
            return [Segment(store.write(data), len(data), *outline)]
        bundle = thin(bundle, 0.9 * most_bytes / len(data))
    return []
