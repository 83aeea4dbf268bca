"""Narrows a recording to a range of time or of frames, or to a zone's slowest calls.

Each `by_...` function returns an Extract, with a copy of the source that has an excerpt for each
file. Whatever reads that source then sees only the calls in the excerpts.
"""

import array
import bisect
import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from perfzone import _replay
from perfzone._base.units import SECOND_NS, parse_time
from perfzone.analysis.naming import find_zone
from perfzone.analysis.profile import build_profile
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import END_OF_TIME, Source, ignore_progress, read_again
from perfzone.recording.frames import read_frame_starts
from perfzone.recording.names import key_of, zones_with_keys
from perfzone.recording.process import Process
from perfzone.recording.summary import read_summary

_MAX_SLOWEST_CALLS = 10**7
# These stand for a range with no end. The time is small enough to survive a shift between clocks.
_OPEN_END_NS = END_OF_TIME // 4
_OPEN_END_FRAME = 2**62


class _Excerpt(NamedTuple):
    """A RawExcerpt with names for its fields. With all the defaults, it holds no call."""

    from_ns: int = 0
    to_ns: int = 0
    # If these are given, they choose the GPU zones in place of the span of time.
    first_frame: int = -1
    last_frame: int = -1
    call_ids: bytes = b""  # used if there is no span


class _Span(NamedTuple):
    from_ns: int
    to_ns: int


class Extract(NamedTuple):
    """A part of a recording. By default it is the whole."""

    source: Source
    # The time that it covers, counted from the start of the recording, or None if it is made of
    # chosen calls. This is all that a process without zones has to go by.
    span: _Span | None = _Span(-_OPEN_END_NS, _OPEN_END_NS)
    zone: str | None = None  # the name of the zone whose slowest calls it is made of


class _FrameStarts(NamedTuple):
    """The frames of one process, in order."""

    indices: Sequence[int]
    starts_ns: Sequence[int]

    def span_of(self, first: int, last: int) -> _Span | None:
        """The time that a range of frames covers, or None if the process has none of them."""
        begin = bisect.bisect_left(self.indices, first)
        end = bisect.bisect_right(self.indices, last)
        if begin == end:
            return None
        to_ns = self.starts_ns[end] if end < len(self.starts_ns) else _OPEN_END_NS
        return _Span(self.starts_ns[begin], to_ns)


def by_time(source: Source, processes: Sequence[Process], text: str) -> Extract:
    """Narrow to FROM:TO, counted from the start of the recording. Either may be left out."""
    from_text, colon, to_text = text.partition(":")
    from_ns = parse_time(from_text.strip() or "0", SECOND_NS)
    to_ns = parse_time(to_text, SECOND_NS) if to_text.strip() else _OPEN_END_NS
    if not colon or from_ns is None or to_ns is None or from_ns >= to_ns:
        raise ValueError(
            f"{text!r} is not a range of time; give one such as 1.5s:2s, 500ms: or :1min"
        )
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    excerpts = {
        process.file: _excerpt_of_span(_Span(from_ns, to_ns), shift_ns)
        for process, shift_ns in zip(processes, shifts_ns, strict=True)
    }
    return Extract(replace(source, excerpts=excerpts), _Span(from_ns, to_ns))


def _excerpt_of_span(span: _Span, shift_ns: int) -> _Excerpt:
    """Move a span from the clock that all processes share to one process's own."""
    return _Excerpt(max(span.from_ns - shift_ns, 0), max(span.to_ns - shift_ns, 0))


def by_frames(source: Source, processes: Sequence[Process], text: str) -> Extract:
    """Narrow to the frames FIRST:LAST, both included.

    A process that has no frames at all gives what it did during those frames of the others.
    """
    first, last = _parse_frame_range(text)
    shifts_ns = shifts_to_one_clock(processes, source.from_ns)
    all_frames = [_read_frames(source, process) for process in processes]
    spans = [frames.span_of(first, last) for frames in all_frames]
    shifted_spans = [
        _Span(span.from_ns + shift_ns, span.to_ns + shift_ns)
        for span, shift_ns in zip(spans, shifts_ns, strict=True)
        if span
    ]
    if not shifted_spans:
        has = _describe_frames(all_frames)
        raise ValueError(f"no frame is in the range {text.strip()}; the recording has {has}")
    overall = _Span(
        min(span.from_ns for span in shifted_spans), max(span.to_ns for span in shifted_spans)
    )

    excerpts = {}
    for process, frames, span, shift_ns in zip(
        processes, all_frames, spans, shifts_ns, strict=True
    ):
        if span:
            excerpts[process.file] = _Excerpt(span.from_ns, span.to_ns, first, last)
        elif frames.indices:  # it has frames, but none in the range
            excerpts[process.file] = _Excerpt()
        else:
            excerpts[process.file] = _excerpt_of_span(overall, shift_ns)
    return Extract(replace(source, excerpts=excerpts), overall)


def _parse_frame_range(text: str) -> tuple[int, int]:
    """The first and the last frame of N, or of FIRST:LAST in which either may be left out."""
    match = re.fullmatch(r"\s*(\d{0,18})\s*(?:([-:])\s*(\d{0,18}))?\s*", text)
    if match and text.strip():
        first_text, separator, last_text = match.groups()
        first = int(first_text or 0)
        last = int(last_text or _OPEN_END_FRAME) if separator else first
        if first <= last:
            return first, last
    raise ValueError(f"{text!r} is not a range of frames; give one such as 100:120, 100: or 7")


def _read_frames(source: Source, process: Process) -> _FrameStarts:
    # There are three numbers for each frame: its index, its start and its thread.
    numbers = read_frame_starts(source, process.file)
    return _FrameStarts(indices=numbers[0::3], starts_ns=numbers[1::3])


def _describe_frames(all_frames: list[_FrameStarts]) -> str:
    ends = []
    for frames in all_frames:
        if frames.indices:
            ends += [frames.indices[0], frames.indices[-1]]
    if not ends:
        return "none; pz.frame() marks them"
    return f"frames {min(ends)} to {max(ends)}"


def by_slowest(source: Source, processes: Sequence[Process], name: str, count: int) -> Extract:
    """Narrow to a zone's slowest calls, the calls inside them, and the GPU work they launched."""
    if not 1 <= count <= _MAX_SLOWEST_CALLS:
        raise ValueError(
            f"--slowest takes a number of calls from 1 to {_MAX_SLOWEST_CALLS:,}, not {count}"
        )
    zone = find_zone(
        name, build_profile(read_summary(replace(source, chosen=None), by_thread=False)).flat
    )
    wanted = zones_with_keys({key_of(zone)})

    def slowest_in(process: Process) -> Iterator[tuple[int, int]]:
        """The duration and the id of the process's `count` slowest calls, and of some others."""
        reading = source.reading(process.file, ignore_progress)
        _, calls = read_again(process.file, lambda: _replay.rank(reading, wanted, count))
        numbers = memoryview(calls).cast("Q")
        return zip(numbers[0::2], numbers[1::2], strict=True)

    candidates = (
        (duration_ns, process_number, call_id)
        for process_number, process in enumerate(processes)
        for duration_ns, call_id in slowest_in(process)
    )
    ids_by_process = [array.array("Q") for _ in processes]
    for _, process_number, call_id in heapq.nlargest(count, candidates):
        ids_by_process[process_number].append(call_id)
    excerpts = {
        process.file: _Excerpt(call_ids=ids.tobytes())
        for process, ids in zip(processes, ids_by_process, strict=True)
    }
    return Extract(replace(source, excerpts=excerpts), None, zone.name)
