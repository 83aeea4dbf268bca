"""Takes a file's stack samples as *pieces*, and joins pieces into a file again.

A piece is a few sections that each define all the strings and stacks which they use. So any pieces
of one process, in order, can be read as its samples, and the time between them as not watched.
None of this needs NumPy.
"""

from __future__ import annotations

import bisect
import itertools
import struct
from array import array
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from perfzone.recording import archive
from perfzone.recording.folders import File, MemoryFile
from perfzone.recording.section_headers import Body, Section, list_sections, make_section
from perfzone.recording.stack_files import HEADER_BYTES, read_header_of, with_status

# These are those of native/format/samples.h.
_STRING = struct.Struct("<I20s")  # its length, and the rest
_STACK = struct.Struct("<4IQ")
_THREAD = struct.Struct("<II")
_SPAN = struct.Struct("<3q")
_SAMPLE = struct.Struct("<q40x")

# A sample's fields, as 32-bit words.
_SAMPLE_WORDS = _SAMPLE.size // 4
_TID, _STACK_ID, _ON, _HOLDER_TID, _HOLDER_STACK_ID = 4, 6, 7, 8, 9

_LONGEST_RUN_NS = 2 * 10**9  # A run spans a second at most, and stands for an interval more.


class Cursor(NamedTuple):
    """How far a file has been taken. The sampler rewrites its file at the size limit, so this
    holds the times of the last section, and not its place."""

    to_ns: int = 0
    from_ns: int = 0
    complete_ns: int = 0
    sections: int = 0  # how many have been made
    has_missed: bool = False  # The size limit removed some samples before they were taken.

    def is_before(self, section: Section) -> bool:
        return self[:3] < (section.to_ns, section.from_ns, section.complete_ns)


class Taken(NamedTuple):
    header: bytes  # the file's, as it applies to all the pieces so far
    piece: bytes  # empty if there is nothing new
    cursor: Cursor
    from_ns: int  # The piece has no sample that began or ended outside these times.
    to_ns: int
    is_last: bool  # Its sampler is gone.


def take_piece(file: File, path: Path, cursor: Cursor = Cursor()) -> Taken:  # noqa: B008
    """All that the file has after the cursor. Raises what `stack_files.open_samples` does.

    A file that the sampler has replaced can still be taken to its end, if it is open.
    """
    header, header_bytes = read_header_of(file, path)
    sections, _ = list_sections(file)
    timed = [section for section in sections if section.to_ns]
    new = [section for section in timed if cursor.is_before(section)]
    is_limited = bool(header.status and header.status.has_reached_limit)
    has_gap = is_limited and len(new) == len(timed) and not _starts_at(new, cursor.to_ns)

    made: list[bytes] = []
    for series in _new_series(file, sections, cursor, has_gap):
        made.append(make_section(cursor.sections + len(made), series.times, series.body()))
    moved = cursor._replace(sections=cursor.sections + len(made))
    if new:
        moved = Cursor(new[-1].to_ns, new[-1].from_ns, new[-1].complete_ns, *moved[3:])
    elif made and header.status:
        moved = moved._replace(to_ns=header.status.end_ns)
    moved = moved._replace(has_missed=cursor.has_missed or (has_gap and bool(made)))
    return Taken(
        with_status(header_bytes, has_reached_limit=moved.has_missed),
        b"".join(made),
        moved,
        from_ns=cursor.complete_ns,
        to_ns=moved.to_ns,
        is_last=not header.is_live,
    )


def _starts_at(sections: Sequence[Section], time_ns: int) -> bool:
    return bool(sections) and sections[0].from_ns == time_ns


def _new_series(
    file: File, sections: Sequence[Section], cursor: Cursor, has_gap: bool
) -> Iterator[_Series]:
    """After a gap, this includes what the size limit has kept of it for the slowest calls."""

    def is_new(section: Section) -> bool:
        return cursor.is_before(section) if section.to_ns else has_gap

    for _, group in itertools.groupby(sections, lambda section: section.generation):
        members = list(group)
        if not any(map(is_new, members)):
            continue
        definitions = _Definitions()
        found: list[_Series] = []
        for section in members:
            if not is_new(section) and not any(section.counts[:4]):
                continue
            body = section.read(file)
            if not body or not definitions.add(section, body):
                break  # The generation's later sections may need what this one defined.
            if not is_new(section):
                continue
            if not found or found[-1].times[1] != section.from_ns:
                found.append(_Series(definitions, section.from_ns))
            found[-1].add(section, body if section.to_ns else _after(body, cursor.to_ns))
        yield from found


def _after(body: Body, time_ns: int) -> Body:
    """A run that was open at that time may have been taken, and so is left out with its spans."""
    records = (
        body.samples[at : at + _SAMPLE.size] for at in range(0, len(body.samples), _SAMPLE.size)
    )
    spans = (span for span in _SPAN.iter_unpack(body.spans) if span[0] > time_ns + _LONGEST_RUN_NS)
    return body._replace(
        samples=b"".join(each for each in records if _SAMPLE.unpack(each)[0] > time_ns),
        spans=b"".join(_SPAN.pack(*span) for span in spans),
    )


class _Definitions:
    """The strings, stacks and names of threads of one generation, by id."""

    def __init__(self) -> None:
        self.strings: dict[int, tuple[bytes, bytes]] = {}  # the record, and the text
        self.stacks: dict[int, tuple[int, ...]] = {}
        self.names: dict[int, int] = {}

    def add(self, section: Section, body: Body) -> bool:
        """Returns False if the section uses an id that is not defined."""
        start = 0
        for number, (length, rest) in enumerate(_STRING.iter_unpack(body.strings)):
            text = bytes(body.text[start : start + length])
            self.strings[section.first_string + number] = _STRING.pack(len(text), rest), text
            start += length
        for number, stack in enumerate(_STACK.iter_unpack(body.stacks), section.first_stack):
            caller, function, file, *_ = stack
            if number in self.stacks or not self._has({caller}, {function, file}):
                return False
            self.stacks[number] = stack
        names = dict(_THREAD.iter_unpack(body.threads))
        self.names |= names
        words = array("I", bytes(body.samples))
        stacks = _values_of(words, _STACK_ID, _HOLDER_STACK_ID)
        return self._has(stacks, _values_of(words, _ON) | set(names.values()))

    def _has(self, stacks: set[int], strings: set[int]) -> bool:
        return self.stacks.keys() >= stacks - {0} and self.strings.keys() >= strings - {0}


def _values_of(samples: array[int], *fields: int) -> set[int]:
    return set().union(*(samples[field::_SAMPLE_WORDS] for field in fields))


class _Series:
    """Sections that each begin where the last ended, and which become one."""

    def __init__(self, definitions: _Definitions, from_ns: int) -> None:
        self._definitions = definitions
        self.times = from_ns, from_ns, from_ns
        self._samples = array("I")
        self._spans = bytearray()

    def add(self, section: Section, body: Body) -> None:
        self.times = self.times[0], section.to_ns, section.complete_ns
        self._samples.frombytes(body.samples)
        self._spans += body.spans

    def body(self) -> Body:
        """Has only the definitions that the samples need."""
        known, samples = self._definitions, self._samples[:]
        used = {0}
        for stack in _values_of(samples, _STACK_ID, _HOLDER_STACK_ID):
            while stack not in used:
                used.add(stack)
                stack = known.stacks[stack][0]
        # A caller is defined before its callee, so this order keeps it first.
        stacks = {number: stack for number, stack in known.stacks.items() if number in used}
        tids = _values_of(samples, _TID, _HOLDER_TID)
        names = {tid: name for tid, name in known.names.items() if tid in tids}
        texts = {each for stack in stacks.values() for each in stack[1:3]}
        strings = sorted((texts | _values_of(samples, _ON) | set(names.values())) - {0})

        string_ids = {old: new for new, old in enumerate([0, *strings])}
        stack_ids = {old: new for new, old in enumerate([0, *stacks])}
        for field, ids in (_STACK_ID, stack_ids), (_HOLDER_STACK_ID, stack_ids), (_ON, string_ids):
            column = slice(field, None, _SAMPLE_WORDS)
            samples[column] = array("I", map(ids.__getitem__, samples[column]))
        return Body(
            strings=b"".join(known.strings[number][0] for number in strings),
            text=b"".join(known.strings[number][1] for number in strings),
            stacks=b"".join(
                _STACK.pack(stack_ids[caller], string_ids[function], string_ids[file], *place)
                for caller, function, file, *place in stacks.values()
            ),
            threads=b"".join(_THREAD.pack(tid, string_ids[name]) for tid, name in names.items()),
            spans=bytes(self._spans),
            samples=samples.tobytes(),
        )


def compress_piece(piece: bytes) -> bytes:
    """Makes a frame, in which the same byte of every sample comes together."""
    return archive.compress(b"".join(piece[at :: _SAMPLE.size] for at in range(_SAMPLE.size)))


class StoredPiece(NamedTuple):
    from_ns: int
    to_ns: int
    size: int
    read: Callable[[], bytes | None]  # gives None if it is damaged

    @staticmethod
    def of_frame(from_ns: int, to_ns: int, size: int, frame: archive.Frame) -> StoredPiece:
        """The frame is what `compress_piece` made."""

        def read() -> bytes | None:
            data = frame.data()
            if data is None:
                return None
            piece, start = bytearray(len(data)), 0
            for at in range(_SAMPLE.size):
                end = start + len(range(at, len(data), _SAMPLE.size))
                piece[at :: _SAMPLE.size] = data[start:end]
                start = end
            return bytes(piece)

        return StoredPiece(from_ns, to_ns, size, read)

    @staticmethod
    def of_bytes(from_ns: int, to_ns: int, piece: bytes) -> StoredPiece:
        return StoredPiece(from_ns, to_ns, len(piece), lambda: piece)


def _cut(piece: StoredPiece, time_ns: int) -> StoredPiece:
    """Only the part of a piece that comes after that time."""
    file = MemoryFile(bytes(HEADER_BYTES) + (piece.read() or b""))
    made = []
    for section in list_sections(file)[0]:
        if body := section.read(file):
            # The watch resumes once every run that has been left out is over.
            from_ns = max(section.from_ns, time_ns + _LONGEST_RUN_NS)
            times = from_ns, section.to_ns, section.complete_ns
            made.append(make_section(section.generation, times, _after(body, time_ns)))
    return StoredPiece.of_bytes(time_ns, piece.to_ns, b"".join(made))


class JoinedSamples(File):
    """A file of samples that is made of pieces. It keeps one of them in memory at a time."""

    def __init__(self, header: bytes, is_live: bool, pieces: Sequence[StoredPiece]) -> None:
        self.pieces_joined = [piece for piece in pieces if piece.size]
        self._is_live = is_live
        sizes = (piece.size for piece in self.pieces_joined)
        self._starts = [0, *itertools.accumulate(sizes, initial=HEADER_BYTES)]
        self._header = with_status(header, size=self.size())
        self._latest = 0, self._header

    def between(self, from_ns: int, to_ns: int) -> JoinedSamples:
        """The same with only the pieces that can have samples from that time."""
        pieces = self.pieces_joined
        wanted = [piece for piece in pieces if piece.to_ns >= from_ns and piece.from_ns <= to_ns]
        return JoinedSamples(self._header, self._is_live, wanted)

    def with_earlier(self, piece: bytes, to_ns: int) -> JoinedSamples:
        """Puts a piece first, in place of all the samples that began by that time."""
        later = (each for each in self.pieces_joined if each.to_ns > to_ns)
        pieces = [each if each.from_ns > to_ns else _cut(each, to_ns) for each in later]
        first = StoredPiece.of_bytes(0, to_ns, piece)
        return JoinedSamples(self._header, self._is_live, [first, *pieces])

    def size(self) -> int:
        return self._starts[-1]

    def has_writer(self) -> bool:
        return self._is_live

    def read(self, offset: int, size: int) -> bytes:
        parts = []
        end = min(offset + size, self.size())
        while offset < end:
            number = bisect.bisect_right(self._starts, offset) - 1
            start = self._starts[number]
            parts.append(self._part(number)[offset - start : end - start])
            offset = self._starts[number + 1]
        return b"".join(parts)

    def _part(self, number: int) -> bytes:
        """The header is part 0. A damaged piece reads as zeros, which a reader reports."""
        if not number:
            return self._header
        latest, data = self._latest
        if number != latest:
            piece = self.pieces_joined[number - 1]
            data = (piece.read() or b"")[: piece.size].ljust(piece.size, b"\0")
            self._latest = number, data
        return data
