"""Keeps the segments of kept calls few, and within their share of the bound."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perfzone.compacting.history import Store
from perfzone.recording.folders import File, MemoryFile
from perfzone.recording.kept.bundles import Bundle, merge
from perfzone.recording.kept.segments import encode_segment, read_outline, read_segment
from perfzone.recording.kept.thinning import LEVELS_IN_A_HALVING, thin

_HOUR_NS = 3600 * 10**9

# A segment is read whole, into some fifty times its size. A reader holds all of them open.
_MOST_BYTES = 1 << 20
_MOST_BYTES_IN_ALL = 128 << 20
_FEWEST_FULL_SEGMENTS = 12
_SPARE_SEGMENTS = 16
_LEAST_MEAN_BYTES = 32 << 10  # A few KiB of each go on its columns and definitions.

_FEWEST_STEPS = LEVELS_IN_A_HALVING // 2
_MOST_STEPS = LEVELS_IN_A_HALVING * 4

# A segment is rewritten once it has calls that are too old by this part of --keep.
_OVERDUE_DIVISOR = 50
_LONG_AGO_NS = -(2**62)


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
    added: Sequence[bytes],
    store: Store,
    *,
    budget: int,
    now_ns: int,
    keep_ns: int | None,
) -> list[Segment]:
    """Adds what `keep_calls` has made, and rewrites a few of the others. It removes no file.

    Call it again with nothing to add for as long as the list changes and is over the budget.
    """
    budget = min(budget, _MOST_BYTES_IN_ALL)
    full_bytes = max(min(budget // _FEWEST_FULL_SEGMENTS, _MOST_BYTES), 1)
    oldest_ns = now_ns - keep_ns if keep_ns else _LONG_AGO_NS
    result = [each for each in segments if each.to_ns >= oldest_ns]

    def rewrite(old: Sequence[Segment], files: Iterable[File], share: float, room: int) -> None:
        bundle = _read(files, oldest_ns)
        made = _write(store, thin(bundle, share) if share < 1 and len(bundle) else bundle, room)
        result[:] = sorted({*result, *made}.difference(old), key=lambda each: (each.to_ns, each))

    def replace(old: Sequence[Segment], share: float = 1) -> None:
        room = min(sum(each.size for each in old) - (share < 1), _MOST_BYTES)
        rewrite(old, (store.open(each.name) for each in old), share, room)

    # If what is new is over the budget by itself, it is thinned before it is ever written.
    new_share = min(budget / max(sum(map(len, added)), 1), 1)
    for group in _in_groups([each for each in added if each], full_bytes):
        room = min(int(sum(map(len, group)) * new_share), _MOST_BYTES)
        rewrite([], map(MemoryFile, group), 1, room)

    overdue_ns = oldest_ns - (keep_ns or 0) // _OVERDUE_DIVISOR
    if overdue := [each for each in result if each.from_ns < overdue_ns]:
        replace(overdue[:1])
    elif (excess := sum(each.size for each in result) - budget) > 0:
        chosen, share = _choose_to_thin(result, now_ns)
        replace([chosen], max(share, 1 - (excess + full_bytes) / chosen.size))
    most_segments = min(2 * budget // full_bytes + _SPARE_SEGMENTS, budget // _LEAST_MEAN_BYTES + 1)
    while len(result) > most_segments:
        replace(_choose_to_merge(result, full_bytes))
    return result


def _in_groups(added: Sequence[bytes], most_bytes: int) -> Iterator[list[bytes]]:
    """Each group is of about one time."""
    group: list[bytes] = []
    size = 0
    for data in sorted(added, key=lambda each: describe_segment("", MemoryFile(each)).to_ns):
        if group and size + len(data) > most_bytes:
            yield group
            group, size = [], 0
        group.append(data)
        size += len(data)
    if group:
        yield group


def _choose_to_thin(segments: Sequence[Segment], now_ns: int) -> tuple[Segment, float]:
    """Calls that are four times as old get half the chance. The one that is furthest behind with
    that is thinned until it has caught up with most. Also returns the share of it to leave."""

    def progress(segment: Segment) -> float:
        age_ns = max(now_ns - (segment.from_ns + segment.to_ns) // 2, 0)
        return segment.thinned - LEVELS_IN_A_HALVING / 2 * math.log2(1 + age_ns / (6 * _HOUR_NS))

    in_order = sorted(segments, key=progress)
    sizes = list(itertools.accumulate(each.size for each in in_order))
    middle = next(each for each, size in zip(in_order, sizes, strict=True) if 2 * size >= sizes[-1])
    steps = min(max(progress(middle) - progress(in_order[0]), _FEWEST_STEPS), _MOST_STEPS)
    return in_order[0], 2 ** (-steps / LEVELS_IN_A_HALVING)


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


def _read(files: Iterable[File], oldest_ns: int) -> Bundle:
    bundles = []
    for file in files:
        with file:
            bundles.append(read_segment(file))
    bundle = merge([each for each in bundles if each])
    return bundle.select(bundle.wall_spans_ns()[0] >= oldest_ns)


def _write(store: Store, bundle: Bundle, most_bytes: int) -> list[Segment]:
    """Thins it as far as it takes to fit, which may be to nothing."""
    while len(bundle):
        data, outline = encode_segment(bundle)
        if len(data) <= most_bytes:
            return [Segment(store.write(data), len(data), *outline)]
        bundle = thin(bundle, 0.9 * most_bytes / len(data))
    return []
