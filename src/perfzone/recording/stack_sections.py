"""Reads the sections of a file of stack samples into chunks, leaving out whatever is damaged."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.folders import File
from perfzone.recording.sample_chunks import LAST_NS, RUNS_IN_A_CHUNK, Chunk, Records, join_records
from perfzone.recording.section_headers import Section, Sections
from perfzone.recording.spool import Spool
from perfzone.recording.stack_files import HEADER_BYTES

# These are those of native/format/samples.h.
_STRING = np.dtype([("bytes", "<u4"), ("is_file", "<u4"), ("size", "<i8"), ("modified_ns", "<i8")])
_THREAD = np.dtype([("tid", "<u4"), ("name", "<u4")])
SPAN = np.dtype([("from_ns", "<i8"), ("to_ns", "<i8"), ("tid", "<i8")])
STACK = np.dtype(
    [("caller", "<u4"), ("function", "<u4"), ("file", "<u4"), ("line", "<u4"), ("offset", "<u8")]
)
SAMPLE = np.dtype(
    [
        ("from_ns", "<i8"),
        *((name, "<u4") for name in ("span_ns", "weight_ns", "tid", "task", "stack", "on")),
        *((name, "<u4") for name in ("holder_tid", "holder_stack", "displaced_ns")),
        ("count", "<u2"),
        ("waiting", "u1"),
        ("loop_depth", "u1"),
    ]
)

EVERY_THREAD = 0  # the tid of a span in which all threads were watched
_LOST = -1
_SECTIONS_AT_A_TIME = 4096
_MOST_FRAMES_REMEMBERED = 200_000  # to tell that a later generation repeats them

_Integers = NDArray[np.int64]
_Mask = NDArray[np.bool_]


class Text(NamedTuple):
    data: bytes
    stamp: tuple[int, int] | None = None  # the size and modification time of the file that it names


@dataclass
class Contents:
    """The ids of all generations are renumbered, to index `strings` and `stacks`."""

    strings: list[Text] = field(default_factory=lambda: [Text(b"")])
    stacks: Records = field(default_factory=lambda: np.zeros(1, STACK))
    chunks: list[Chunk] = field(default_factory=list)  # of samples
    thread_names: dict[int, int] = field(default_factory=dict)
    watched: list[tuple[int, int, int]] = field(default_factory=list)  # each as a SPAN
    has_coroutines: bool = False
    is_damaged: bool = False


def is_in_coroutine(samples: Records) -> NDArray[np.bool_]:
    """See pz_task_number() in native/format/task_table.h."""
    is_odd: NDArray[np.bool_] = samples["task"] % 2 == 1
    return is_odd


def read_sections(
    file: File, is_finished: bool, last_ns: int | None = None, spool: Spool | None = None
) -> Contents:
    """With `last_ns`, the samples from longer than that before the end may be left out.

    A file that is not finished may end in part of a section, which is no damage.
    """
    start = _Start() if last_ns is None else _find_start(file, last_ns)
    reading = _Reading(spool or Spool(), start)
    sections = Sections(file, start.generation_offset)
    for number, (_, members) in enumerate(
        itertools.groupby(sections, lambda each: each.generation)
    ):
        generation = _Generation(reading, may_repeat=number > 0)
        for section in members:
            section.is_whole = section.header_offset >= start.offset
            generation.read(file, section)
        generation.renumber()
    contents = reading.finish()
    contents.is_damaged |= sections.is_cut and is_finished
    return contents


class _Start(NamedTuple):
    """Where the wanted sections begin."""

    offset: int = HEADER_BYTES
    generation_offset: int = HEADER_BYTES  # The definitions that they use are from there on.
    has_met_damage: bool = False


def _find_start(file: File, last_ns: int) -> _Start:
    candidates: collections.deque[tuple[int, int, int]] = collections.deque()
    has_met_damage = False
    for _, members in itertools.groupby(Sections(file), lambda each: each.generation):
        generation_offset = 0
        for section in members:
            generation_offset = generation_offset or section.header_offset
            has_met_damage |= section.follows_damage
            candidates.append((section.to_ns, section.header_offset, generation_offset))
            while candidates[0][0] < section.to_ns - last_ns:
                candidates.popleft()
    return _Start(*candidates[0][1:], has_met_damage) if candidates else _Start()


class _Reading:
    """Gathers what the generations have. Each string is kept once, and so is nearly each frame."""

    def __init__(self, spool: Spool, start: _Start) -> None:
        self.contents = Contents(is_damaged=start.has_met_damage)
        self._spool = spool
        self._string_numbers: dict[Text, int] = {}
        self._stacks = [self.contents.stacks]
        self._stack_count = 1
        self._stack_numbers: dict[tuple[int, ...], int] = {}
        self._samples: list[Records] = []
        self._sample_count = 0
        self._has_lost_any = start.generation_offset > HEADER_BYTES
        # The first and the last of the latest sections that are whole, and follow on each other.
        self._series: tuple[Section, Section] | None = None

    def add_string(self, text: Text) -> int:
        if text not in self._string_numbers:
            self._string_numbers[text] = len(self.contents.strings)
            self.contents.strings.append(text)
        return self._string_numbers[text]

    def add_stacks(self, stacks: Records, is_relative: _Mask, *, may_repeat: bool) -> _Integers:
        """Returns their numbers. A caller that `is_relative` is an index into these stacks."""
        if may_repeat:
            return self._add_new_stacks(stacks, is_relative)
        stacks["caller"][is_relative] += self._stack_count
        self._stacks.append(stacks)
        self._stack_count += len(stacks)
        return np.arange(self._stack_count - len(stacks), self._stack_count)

    def _add_new_stacks(self, stacks: Records, is_relative: _Mask) -> _Integers:
        known = self._stack_numbers
        if len(known) > _MOST_FRAMES_REMEMBERED:
            known.clear()
        numbers: list[int] = []
        added = []
        for (caller, *rest), is_index in zip(stacks.tolist(), is_relative.tolist(), strict=True):
            frame = numbers[caller] if is_index else caller, *rest
            if frame not in known:
                known[frame] = self._stack_count
                self._stack_count += 1
                added.append(frame)
            numbers.append(known[frame])
        self._stacks.append(np.array(added, STACK))
        return np.array(numbers, np.int64)

    def add_samples(self, samples: Records) -> None:
        self.contents.has_coroutines |= bool(is_in_coroutine(samples).any())
        self._samples.append(samples)
        self._sample_count += len(samples)
        if self._sample_count >= RUNS_IN_A_CHUNK:
            self._end_chunk()

    def _end_chunk(self) -> None:
        samples = join_records(self._samples, SAMPLE)
        self._samples, self._sample_count = [], 0
        # One section can have any number of them.
        for part in np.array_split(samples, max(len(samples) // RUNS_IN_A_CHUNK, 1)):
            if len(part):
                self.contents.chunks.append(Chunk.of(part, self._spool))

    def add_section(self, section: Section) -> None:
        """Notes the spans that have all their samples. They may overlap."""
        self.contents.is_damaged |= section.follows_damage
        is_after_loss = section.follows_damage or not section.is_whole
        self._has_lost_any |= is_after_loss
        # The samples of a span that the size limit kept may be in any section up to its own.
        if not self._has_lost_any:
            self.contents.watched += section.spans
        if self._series and (is_after_loss or section.from_ns != self._series[1].to_ns):
            self._end_series()
        if section.is_whole:
            self._series = self._series[0] if self._series else section, section

    def _end_series(self) -> None:
        if self._series:
            first, last = self._series
            self.contents.watched.append((first.from_ns, last.complete_ns, EVERY_THREAD))
        self._series = None

    def finish(self) -> Contents:
        self._end_chunk()
        self._end_series()
        self.contents.stacks = join_records(self._stacks, STACK)
        return self.contents


class _Ids:
    """The ids that a generation has defined, which damage may leave gaps in, and their numbers."""

    def __init__(self) -> None:
        self._firsts = [0]  # of each range of ids
        self._counts = [1]
        self.numbers: _Integers = np.zeros(1, np.int64)  # of the first ids; some may be _LOST

    def can_add(self, first: int, count: int) -> bool:
        return not count or first >= self._firsts[-1] + self._counts[-1]

    def add(self, first: int, count: int) -> None:
        if first == self._firsts[-1] + self._counts[-1]:
            self._counts[-1] += count
        elif count:
            self._firsts.append(first)
            self._counts.append(count)

    def places(self, ids: NDArray[Any]) -> _Integers:
        """Where each is among those that are defined, of which the first is 0, or else _LOST."""
        firsts, counts = np.array(self._firsts), np.array(self._counts)
        at = np.searchsorted(firsts, ids, "right") - 1
        offsets = ids - firsts[at]
        return np.where(offsets < counts[at], (np.cumsum(counts) - counts)[at] + offsets, _LOST)

    def renumber(self, ids: NDArray[Any]) -> _Integers:
        """0 stays 0, and an id that is not defined becomes _LOST."""
        places = self.places(ids)
        return np.where(places == _LOST, _LOST, self.numbers[places])


class _Generation:
    """Reads a series of sections that share their ids, and renumbers them a batch at a time."""

    def __init__(self, reading: _Reading, *, may_repeat: bool) -> None:
        self._reading = reading
        self._may_repeat = may_repeat
        self._string_ids = _Ids()
        self._stack_ids = _Ids()
        self._begin_batch()

    def _begin_batch(self) -> None:
        self._strings: list[int] = []
        self._stacks: list[memoryview] = []
        self._threads: list[memoryview] = []
        self._sections: list[Section] = []
        self._samples: list[memoryview] = []  # for each section
        self._bytes = 0

    def read(self, file: File, section: Section) -> None:
        self._sections.append(section)
        self._samples.append(self._take_definitions(file, section))
        self._bytes += sum(section.sizes)
        is_large = self._bytes >= RUNS_IN_A_CHUNK * SAMPLE.itemsize
        if is_large or len(self._sections) == _SECTIONS_AT_A_TIME:
            self.renumber()

    def _take_definitions(self, file: File, section: Section) -> memoryview:
        """Returns the samples, if they are wanted."""
        string_count, _, stack_count, thread_count, *_ = section.counts
        if not (section.is_whole or string_count or stack_count or thread_count):
            return memoryview(b"")
        body = section.read(file)
        if not (
            body
            and self._string_ids.can_add(section.first_string, string_count)
            and self._stack_ids.can_add(section.first_stack, stack_count)
        ):
            section.follows_damage = True
            section.is_whole = False
            return memoryview(b"")
        strings, text, stacks, threads, spans, samples = (memoryview(each) for each in body)
        self._string_ids.add(section.first_string, string_count)
        self._stack_ids.add(section.first_stack, stack_count)
        if strings:
            self._strings += map(self._reading.add_string, _split_text(strings, text))
        self._stacks.append(stacks)
        self._threads.append(threads)
        if spans:
            section.spans = np.frombuffer(spans, SPAN).tolist()
        return samples if section.is_whole else memoryview(b"")

    def renumber(self) -> None:
        """Hands over all that has been read."""
        strings = np.array(self._strings, np.int64)
        self._string_ids.numbers = np.append(self._string_ids.numbers, strings)
        threads = join_records(self._threads, _THREAD)
        names = self._string_ids.renumber(threads["name"])
        self._reading.contents.thread_names.update(
            zip(threads["tid"][names > 0].tolist(), names[names > 0].tolist(), strict=True)
        )
        if any(self._stacks):
            self._stack_ids.numbers = np.append(self._stack_ids.numbers, self._add_stacks())
        self._reading.add_samples(self._renumbered_samples())
        for section in self._sections:
            self._reading.add_section(section)
        self._begin_batch()

    def _add_stacks(self) -> _Integers:
        """Returns their numbers. A stack is lost if any of its frames is."""
        stacks = join_records(self._stacks, STACK)
        earlier = self._stack_ids.numbers
        places = self._stack_ids.places(stacks["caller"])
        is_relative = places >= len(earlier)
        callers = np.where(is_relative, places - len(earlier), earlier.take(places, mode="clip"))
        functions = self._string_ids.renumber(stacks["function"])
        files = self._string_ids.renumber(stacks["file"])
        # A caller comes before its callee, so there is no cycle.
        is_lost = is_relative & (callers >= np.arange(len(stacks)))
        for column in (places, callers, functions, files):
            is_lost |= column == _LOST
        if is_lost.any():
            for at in np.flatnonzero(is_relative & ~is_lost).tolist():
                is_lost[at] = is_lost[callers[at]]
        for name, column in (("caller", callers), ("function", functions), ("file", files)):
            stacks[name] = np.where(is_lost, 0, column)
        is_relative &= ~is_lost
        numbers = self._reading.add_stacks(stacks, is_relative, may_repeat=self._may_repeat)
        return np.where(is_lost, _LOST, numbers)

    def _renumbered_samples(self) -> Records:
        samples = join_records(self._samples, SAMPLE)
        is_lost = (samples["from_ns"] < 0) | (samples["from_ns"] >= LAST_NS)
        is_lost |= samples["count"] == 0
        for name in ("on", "stack", "holder_stack"):
            ids = self._string_ids if name == "on" else self._stack_ids
            numbers = ids.renumber(samples[name])
            is_lost |= numbers == _LOST
            samples[name] = numbers
        if not is_lost.any():
            return samples

        self._reading.contents.is_damaged = True
        ends = np.cumsum([len(part) // SAMPLE.itemsize for part in self._samples])
        for at in np.unique(np.searchsorted(ends, np.flatnonzero(is_lost), "right")):
            self._sections[at].is_whole = False
        return samples[~is_lost]


def _split_text(records: memoryview, text: memoryview) -> Iterator[Text]:
    start = 0
    for length, is_file, size, modified_ns in np.frombuffer(records, _STRING).tolist():
        yield Text(bytes(text[start : start + length]), (size, modified_ns) if is_file else None)
        start += length
