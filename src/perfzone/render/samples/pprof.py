"""Writes stack samples as pprof's gzipped Profile. The field numbers are those of profile.proto."""

import gzip
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from perfzone.queries.thread_samples import ThreadSamples
from perfzone.recording.stacks import Frame, State
from perfzone.render.samples.names import frames_of, function_name
from perfzone.render.samples.protobuf import integer, integers, message, text

# Profile
_SAMPLE_TYPE, _SAMPLE, _MAPPING, _LOCATION, _FUNCTION, _STRING_TABLE = range(1, 7)
# ValueType
_TYPE, _UNIT = 1, 2
# Sample, and a Label of one
_LOCATION_IDS, _VALUES, _LABEL = 1, 2, 3
_KEY, _LABEL_TEXT = 1, 2
# Mapping, Location and Function all begin with an id.
_ID = 1
# Mapping
_HAS_FUNCTIONS, _HAS_FILENAMES, _HAS_LINE_NUMBERS = 7, 8, 9
# Location, and a Line of one
_MAPPING_ID, _LINE = 2, 4
_FUNCTION_ID, _LINE_NUMBER = 1, 2
# Function. It gets no system name, or pprof would take <module> for a C++ template and strip it.
_NAME, _FILENAME = 2, 4

_ONLY_MAPPING = 1
# pprof shows the last of these unless it is told otherwise.
_SAMPLE_TYPES = (("samples", "count"), ("wall", "nanoseconds"))


def write_pprof(threads: Iterable[ThreadSamples], file: BinaryIO) -> None:
    # With no name or time in gzip's header, a recording always gives the same bytes.
    with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed:
        compressed.writelines(_Profile().fields(threads))


class _Profile:
    """Numbers the strings, functions and locations as the samples come to need them."""

    def __init__(self) -> None:
        self._strings = {"": 0}
        self._functions: dict[tuple[str, str], int] = {}
        self._locations: dict[Frame, int] = {}

    def fields(self, threads: Iterable[ThreadSamples]) -> Iterator[bytes]:
        for name, unit in _SAMPLE_TYPES:
            yield message(_SAMPLE_TYPE, self._string(_TYPE, name), self._string(_UNIT, unit))
        for thread in threads:
            for state, count, weight_ns in thread.totals():
                yield self._sample(thread, thread.states[state], count, weight_ns)

        # This says that the frames are named already, so that pprof looks for no executable.
        flags = (_HAS_FUNCTIONS, _HAS_FILENAMES, _HAS_LINE_NUMBERS)
        yield message(_MAPPING, integer(_ID, _ONLY_MAPPING), *(integer(flag, 1) for flag in flags))

        # Each of these tables adds to the next.
        for frame, number in self._locations.items():
            yield self._location(frame, number)
        for (name, file), number in self._functions.items():
            names = self._string(_NAME, name), self._string(_FILENAME, file)
            yield message(_FUNCTION, integer(_ID, number), *names)
        for string in self._strings:
            yield text(_STRING_TABLE, string)

    def _string(self, field: int, string: str) -> bytes:
        return integer(field, self._strings.setdefault(string, len(self._strings)))

    def _sample(self, thread: ThreadSamples, state: State, count: int, weight_ns: int) -> bytes:
        innermost_first = [
            self._locations.setdefault(frame, len(self._locations) + 1)
            for frame in reversed(frames_of(state))
        ]
        labels = {
            "host": thread.stacks.host,
            "pid": str(thread.stacks.pid),
            "thread": thread.name,
            "wait": state.waiting or "running",
            "on": state.on,
        }
        return message(
            _SAMPLE,
            integers(_LOCATION_IDS, innermost_first),
            integers(_VALUES, [count, weight_ns]),
            *(
                message(_LABEL, self._string(_KEY, key), self._string(_LABEL_TEXT, value))
                for key, value in labels.items()
                if value
            ),
        )

    def _location(self, frame: Frame, number: int) -> bytes:
        key = function_name(frame), frame.file
        function = self._functions.setdefault(key, len(self._functions) + 1)
        line = integer(_FUNCTION_ID, function), integer(_LINE_NUMBER, frame.line or 0)
        mapping = integer(_MAPPING_ID, _ONLY_MAPPING)
        return message(_LOCATION, integer(_ID, number), mapping, message(_LINE, *line))
