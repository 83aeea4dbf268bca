"""Reads the sections of a file of stack samples into arrays, leaving out whatever is damaged."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.folders import File
from perfzone.recording.section_headers import Section, list_sections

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
_MAX_TIME_NS = 2**62  # No sum of two times below this overflows.

Records = NDArray[np.void]


class Text(NamedTuple):
    data: bytes
    stamp: tuple[int, int] | None = None  # the size and modification time of the file that it names


@dataclass
class Contents:
    """The ids of all generations are renumbered, to index `strings` and `stacks`."""

    strings: list[Text] = field(default_factory=lambda: [Text(b"")])
    stacks: Records = field(default_factory=lambda: np.zeros(1, STACK))
    samples: Records = field(default_factory=lambda: np.zeros(0, SAMPLE))
    thread_names: dict[int, int] = field(default_factory=dict)
    watched: list[tuple[int, int, int]] = field(default_factory=list)  # each as a SPAN
    is_damaged: bool = False


def read_sections(file: File, is_finished: bool, last_ns: int | None = None) -> Contents:
    """With `last_ns`, the samples from longer than that before the end may be left out.

    A file that is not finished may end in part of a section, which is no damage.
    """
    sections, is_cut = list_sections(file)
    first_wanted = 0
    if last_ns is not None and sections:
        from_ns = max(section.to_ns for section in sections) - last_ns
        first_wanted = next(at for at, each in enumerate(sections) if each.to_ns >= from_ns)
    for section in sections[:first_wanted]:
        section.is_whole = False

    contents = Contents(is_damaged=is_cut and is_finished)
    stacks, samples = [contents.stacks], [contents.samples]
    stacks_so_far = 1
    for _, group in itertools.groupby(sections, lambda section: section.generation):
        members = list(group)
        if not members[-1].is_whole:
            continue
        generation = _Generation(contents, stacks_so_far)
        for section in members:
            generation.read(file, section)
        stacks.append(generation.renumbered_stacks())
        samples.append(generation.renumbered_samples())
        stacks_so_far += len(stacks[-1])
    contents.stacks, contents.samples = _join(stacks, STACK), _join(samples, SAMPLE)
    contents.is_damaged |= any(section.follows_damage for section in sections)
    contents.watched = list(_watched_spans(sections))
    return contents


def _join(parts: Sequence[Records | memoryview], kind: np.dtype[np.void]) -> Records:
    """Like np.concatenate, which is slow for many small arrays of records."""
    return np.frombuffer(bytearray().join(part for part in parts), kind)  # type: ignore[misc]


class _Ids:
    """The ids that a generation has defined, which damage may leave gaps in."""

    def __init__(self, first_number: int) -> None:
        self._first_number = first_number
        self._firsts = [0]
        self._counts = [1]

    def can_add(self, first: int, count: int) -> bool:
        return not count or first >= self._firsts[-1] + self._counts[-1]

    def add(self, first: int, count: int) -> None:
        if count:
            self._firsts.append(first)
            self._counts.append(count)

    def renumber(self, ids: NDArray[Any]) -> NDArray[np.int64]:
        """0 stays 0, and an id that is not defined becomes _LOST."""
        firsts, counts = np.array(self._firsts), np.array(self._counts)
        numbers = np.cumsum(counts) - counts + self._first_number - 1
        numbers[0] = 0
        at = np.searchsorted(firsts, ids, "right") - 1
        offsets = ids - firsts[at]
        return np.where(offsets < counts[at], numbers[at] + offsets, _LOST)


class _Generation:
    """Gathers a series of sections that share their ids."""

    def __init__(self, contents: Contents, first_stack: int) -> None:
        self._contents = contents
        self._first_stack = first_stack
        self._string_ids = _Ids(len(contents.strings))
        self._stack_ids = _Ids(first_stack)
        self._stacks: list[memoryview] = []
        self._threads: list[memoryview] = []
        self._samples: list[memoryview] = []
        self._sections: list[Section] = []  # one for each part of `_samples`
        self._is_stack_lost = np.zeros(0, bool)

    def read(self, file: File, section: Section) -> None:
        string_count, _, stack_count, thread_count, *_ = section.counts
        if not (section.is_whole or string_count or stack_count or thread_count):
            return
        body = section.read(file)
        if not (
            body
            and self._string_ids.can_add(section.first_string, string_count)
            and self._stack_ids.can_add(section.first_stack, stack_count)
        ):
            self._contents.is_damaged = section.follows_damage = True
            section.is_whole = False
            return
        strings, text, stacks, threads, spans, samples = (memoryview(each) for each in body)
        self._string_ids.add(section.first_string, string_count)
        self._stack_ids.add(section.first_stack, stack_count)
        if strings:
            self._contents.strings += _split_text(strings, text)
        self._stacks.append(stacks)
        self._threads.append(threads)
        if spans:
            section.spans = np.frombuffer(spans, SPAN).tolist()
        if section.is_whole:
            self._samples.append(samples)
            self._sections.append(section)

    def renumbered_stacks(self) -> Records:
        """Also finds the threads' names. A stack is lost if any of its frames is."""
        threads = _join(self._threads, _THREAD)
        names = self._string_ids.renumber(threads["name"])
        self._contents.thread_names.update(
            zip(threads["tid"][names > 0].tolist(), names[names > 0].tolist(), strict=True)
        )

        stacks = _join(self._stacks, STACK)
        callers = self._stack_ids.renumber(stacks["caller"])
        functions = self._string_ids.renumber(stacks["function"])
        files = self._string_ids.renumber(stacks["file"])
        # A caller comes before its callee, so there is no cycle.
        is_lost = callers >= self._first_stack + np.arange(len(stacks))
        is_lost |= (callers == _LOST) | (functions == _LOST) | (files == _LOST)
        if is_lost.any():
            for at, caller in enumerate(callers.tolist()):
                if not is_lost[at] and caller:
                    is_lost[at] = is_lost[caller - self._first_stack]
        for name, column in (("caller", callers), ("function", functions), ("file", files)):
            stacks[name] = np.where(is_lost, 0, column)
        self._is_stack_lost = is_lost
        return stacks

    def renumbered_samples(self) -> Records:
        samples = _join(self._samples, SAMPLE)
        is_lost = (samples["from_ns"] < 0) | (samples["from_ns"] >= _MAX_TIME_NS)
        is_lost |= samples["count"] == 0
        on = self._string_ids.renumber(samples["on"])
        is_lost |= on == _LOST
        samples["on"] = on
        lost_stacks = np.append(self._first_stack + np.flatnonzero(self._is_stack_lost), _LOST)
        for name in ("stack", "holder_stack"):
            stacks = self._stack_ids.renumber(samples[name])
            is_lost |= np.isin(stacks, lost_stacks)
            samples[name] = stacks
        if not is_lost.any():
            return samples

        self._contents.is_damaged = True
        ends = np.cumsum([len(part) // SAMPLE.itemsize for part in self._samples])
        for at in np.unique(np.searchsorted(ends, np.flatnonzero(is_lost), "right")):
            self._sections[at].is_whole = False
        return samples[~is_lost]


def _split_text(records: memoryview, text: memoryview) -> Iterator[Text]:
    start = 0
    for length, is_file, size, modified_ns in np.frombuffer(records, _STRING).tolist():
        yield Text(bytes(text[start : start + length]), (size, modified_ns) if is_file else None)
        start += length


def _watched_spans(sections: Sequence[Section]) -> Iterator[tuple[int, int, int]]:
    """The spans that have all their samples. They may overlap."""
    has_lost_any = False
    series: list[Section] = []  # of sections that are whole, and follow on from each other
    for section in sections:
        is_after_loss = section.follows_damage or not section.is_whole
        has_lost_any |= is_after_loss
        # The samples of a span that the size limit kept may be in any section up to its own.
        if not has_lost_any:
            yield from section.spans
        if series and (is_after_loss or section.from_ns != series[-1].to_ns):
            yield series[0].from_ns, series[-1].complete_ns, EVERY_THREAD
            series = []
        if section.is_whole:
            series.append(section)
    if series:
        yield series[0].from_ns, series[-1].complete_ns, EVERY_THREAD
