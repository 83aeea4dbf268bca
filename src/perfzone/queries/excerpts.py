"""Narrows a recording to a range of time or of frames, or to a zone's slowest calls."""

import array
import bisect
import heapq
import re
from collections.abc import Sequence
from dataclasses import replace

from perfzone import _replay
from perfzone._base.text import parse_time
from perfzone.analysis.naming import find_zone
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import END_OF_TIME, Source, ignore_progress, read_again
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.names import zones_named
from perfzone.recording.process import Process

_NOTHING = 0, 0, -1, -1, b""
_MOST_CALLS = 10**7


def by_time(source: Source, processes: Sequence[Process], text: str) -> Source:
    """FROM:TO counts from the start of the recording. Either may be left out."""
    from_text, colon, to_text = text.partition(":")
    from_ns = parse_time(from_text.strip() or "0", "s")
    to_ns = parse_time(to_text, "s") if to_text.strip() else END_OF_TIME // 4
    if not colon or from_ns is None or to_ns is None or from_ns >= to_ns:
        raise ValueError(
            f"{text!r} is not a range of time; give one such as 1.5s:2s, 500ms: or :1min"
        )
    shifts = shifts_to_one_clock(processes, source.from_ns)
    excerpts = {
        process.file: (max(from_ns - shift, 0), max(to_ns - shift, 0), -1, -1, b"")
        for process, shift in zip(processes, shifts, strict=True)
    }
    return replace(source, excerpts=excerpts)


def by_frames(source: Source, processes: Sequence[Process], text: str) -> Source:
    """FIRST:LAST includes both. A process with no frames gives what it did during the others'."""
    parts = re.fullmatch(r"\s*(\d{0,18})\s*(?:([-:])\s*(\d{0,18}))?\s*", text)
    first = int(parts[1] or 0) if parts else 0
    last = int(parts[3] or 2**62) if parts and parts[2] else first
    if not parts or not text.strip() or last < first:
        raise ValueError(f"{text!r} is not a range of frames; give one such as 100:120, 100: or 7")

    shifts = shifts_to_one_clock(processes, source.from_ns)
    starts = [read_frame_starts(source, process.file) for process in processes]
    spans = [_span_of(each, first, last) for each in starts]
    found = [(span[0] + s, span[1] + s) for span, s in zip(spans, shifts, strict=True) if span]
    if not found:
        indices = [each[at] for each in starts if len(each) for at in (0, -3)]
        has = (
            f"frames {min(indices)} to {max(indices)}" if indices else "none; pz.frame() marks them"
        )
        raise ValueError(f"no frame is in the range {text.strip()}; the recording has {has}")
    from_ns, to_ns = min(span[0] for span in found), max(span[1] for span in found)
    excerpts = {
        process.file: (*span, first, last, b"")
        if span
        else _NOTHING
        if len(frames)
        else (max(from_ns - shift, 0), max(to_ns - shift, 0), -1, -1, b"")
        for process, frames, span, shift in zip(processes, starts, spans, shifts, strict=True)
    }
    return replace(source, excerpts=excerpts)


def _span_of(frames: memoryview, first: int, last: int) -> tuple[int, int] | None:
    indices, starts = frames[0::3], frames[1::3]
    low, high = bisect.bisect_left(indices, first), bisect.bisect_right(indices, last)
    if low == high:
        return None
    return starts[low], starts[high] if high < len(starts) else END_OF_TIME // 4


def by_slowest(source: Source, processes: Sequence[Process], name: str, count: int) -> Source:
    """With the calls inside them, and the GPU work that they launched."""
    if not 1 <= count <= _MOST_CALLS:
        raise ValueError(
            f"--slowest takes a number of calls from 1 to {_MOST_CALLS:,}, not {count}"
        )
    zone = find_zone(name, [zone for process in processes for zone in process.zones.values()])
    wanted = zones_named({zone.name}, zone.gpu)

    def ranked(process: Process) -> memoryview:
        reading = source.reading(process.file, ignore_progress)
        _, calls = read_again(process.file, lambda: _replay.rank(reading, wanted, count))
        return memoryview(calls).cast("Q")

    candidates = (
        (duration_ns, number, call)
        for number, calls in enumerate(map(ranked, processes))
        for duration_ns, call in zip(calls[0::2], calls[1::2], strict=True)
    )
    ids = [array.array("Q") for _ in processes]
    for _, number, call in heapq.nlargest(count, candidates):
        ids[number].append(call)
    excerpts = {
        process.file: (0, 0, -1, -1, calls.tobytes())
        for process, calls in zip(processes, ids, strict=True)
    }
    return replace(source, excerpts=excerpts)
