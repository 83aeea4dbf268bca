"""Halves a full file of notes, by joining the periods whose detail is worth least."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from perfzone.recording.machine import Period, joined
from perfzone.recording.machine_files import Start, decode, encode

_TROUBLE_SHARE = 0.1  # of one CPU
# What it costs to join two periods, for their length and age, by how many of them had trouble.
_WEIGHTS = (1, 100, 10)
_WEIGHT_OF_A_BREAK = 1000  # Time is missing between them, or a limit has changed.
_JOINS_IN_A_STEP = 4


class _Outline(NamedTuple):
    line: bytes
    start_ns: int
    end_ns: int
    limits: tuple[float | None, float | None]
    has_trouble: bool


def _has_trouble(period: Period) -> bool:
    if period.throttled_ns or period.memory_limit_hits or period.swapped_in_bytes:
        return True
    withheld_ns = (
        sum(each.cpu_ns for each in period.processes or () if not each.is_own),
        sum((period.stolen_ns or {}).values()),
        period.unseen_ns or 0,
        period.io_stall_ns or 0,
        period.memory_stall_ns or 0,
    )
    return max(withheld_ns) > _TROUBLE_SHARE * period.length_ns


def thin(lines: list[bytes], limit_bytes: int) -> Iterator[bytes]:
    """Yield the lines to keep. The work comes in small steps, some of which yield nothing."""
    start = b""
    others, outlines = [], []
    for line in lines:
        record = decode(line)
        if isinstance(record, Period):
            limits = record.cpu_limit, record.memory_limit_bytes
            outlines.append(_Outline(line, *record[:2], limits, _has_trouble(record)))
        elif isinstance(record, Start):
            start = line
        elif record:
            others.append(line)
        yield b""
    # The launchers' lines are the oldest, and the kills that matter most are the newest.
    while sum(map(len, others)) > limit_bytes // 4:
        del others[len(others) // 4 : len(others) * 3 // 4 + 1]
    yield b"".join(b"\n" + line for line in [start, *others])

    ends = list(range(1, len(outlines) + 1))
    yield from _join_cheapest(outlines, ends, len(outlines) // 2)
    at = 0
    while at < len(outlines):
        if ends[at] == at + 1:
            yield b"\n" + outlines[at].line
        else:
            periods = []
            for outline in outlines[at : ends[at]]:
                periods.append(decode(outline.line))
                yield b""
            yield encode(joined([each for each in periods if isinstance(each, Period)]))
        at = ends[at]


def _join_cheapest(outlines: list[_Outline], ends: list[int], joins: int) -> Iterator[bytes]:
    """Join runs of periods. A run is known by its first period, for which `ends` has its end."""
    troubles = [outline.has_trouble for outline in outlines]
    previous = list(range(-1, len(outlines)))
    heap: list[tuple[float, int, int, int]] = []

    def offer(first: int) -> None:
        if first < 0 or ends[first] == len(outlines):
            return
        second = ends[first]
        before, after, last = outlines[second - 1], outlines[second], outlines[ends[second] - 1]
        weight = _WEIGHTS[troubles[first] + troubles[second]]
        if before.end_ns != after.start_ns or before.limits != after.limits:
            weight = _WEIGHT_OF_A_BREAK
        length_ns = last.end_ns - outlines[first].start_ns
        age_ns = max(outlines[-1].end_ns - last.end_ns, 1)
        heapq.heappush(heap, (weight * length_ns / age_ns, first, second, ends[second]))

    for at in range(len(outlines)):
        offer(at)
        if at % _JOINS_IN_A_STEP == 0:
            yield b""
    while joins and heap:
        _, first, second, end = heapq.heappop(heap)
        if ends[first] != second or ends[second] != end:
            continue  # One of the two has been joined to another since.
        ends[first], ends[second] = end, 0
        previous[end] = first
        troubles[first] |= troubles[second]
        offer(previous[first])
        offer(first)
        joins -= 1
        yield b""
