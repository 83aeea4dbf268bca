"""Finds what a tag is like in a whole recording, in bounded memory: its type and its values.

This is the Python side of native/slices/survey.h.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.labelled import own_labels
from perfzone.recording.names import COLLECTOR, COLLECTOR_KEYS, decode
from perfzone.recording.process import Process
from perfzone.recording.subjects import (
    EVERYWHERE,
    KEYS_OF_TASKS,
    TAKEN,
    Classifier,
    Recorded,
    Scope,
    Tag,
    ZoneTest,
    replay_each,
)

if TYPE_CHECKING:
    from perfzone._replay import RawProcess, Reading

Value = bool | int | float | str  # as a user sees it

# What a survey has seen. These are bits of native/support/value_type.h and of survey.h.
_BOOL, _INT, _UINT, _FLOAT, _TEXT = (1 << number for number in range(1, 6))
_NEGATIVE, _LARGE = 1 << 8, 1 << 9
# Who has set a key, as in tracker.h.
_OF_PROGRAM, _OF_COLLECTOR, _OF_GIFT = 1, 2, 4


class Weighed(NamedTuple):
    """One value, or if there are very many numbers, those from `recorded` to `highest`."""

    recorded: Recorded
    highest: float
    calls: int
    ns: int
    first: int  # Values are in the order of this when they are in that in which they were set.


@dataclass(frozen=True)
class Survey:
    tag: Tag
    traits: int
    values: list[Weighed]  # in the order in which they were first set
    has_ranges: bool  # in place of single numbers
    has_forgotten: bool  # some of the cheapest values

    @functools.cached_property
    def type(self) -> type[Value]:
        """Mixed numbers take a type that holds them all exactly. Any other mix becomes text."""
        types = self.traits & (_BOOL | _INT | _UINT | _FLOAT | _TEXT)
        if types == _BOOL:
            return bool
        if types & (_BOOL | _TEXT):
            return str
        if types & _FLOAT:
            return str if self.traits & _LARGE else float
        return str if types == _INT | _UINT and self.traits & _NEGATIVE else int

    @property
    def is_number(self) -> bool:
        return self.type in (int, float)

    @property
    def is_unsigned(self) -> bool:
        return bool(self.traits & _UINT)

    @property
    def is_complete(self) -> bool:
        return not self.has_ranges and not self.has_forgotten

    def value_of(self, recorded: Recorded) -> Value:
        return decode(recorded) if isinstance(recorded, bytes) else self.type(recorded)


class TagNames(Protocol):
    def __contains__(self, name: object, /) -> bool: ...
    def __iter__(self) -> Iterator[str]: ...


class Tags:
    """The tags of some processes. It replays them only for what it is asked."""

    def __init__(
        self,
        source: Source,
        processes: Sequence[Process],
        among: ZoneTest | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        """With `among`, the calls of other zones are taken to have no tags."""
        self.source = source
        self.processes = processes
        self._blank = Tag("", among=among) if among else Tag("")
        self._progress = progress
        self._surveys: dict[str, Survey | None] = {}
        self._setters: dict[str, int] | None = None  # who has set each key

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.own_values(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._tags_by_name())

    def own_values(self, name: str) -> Survey | None:
        """Each value weighs the calls that set it, and their time. It is None if no call has it."""
        if name not in self._surveys:
            self._surveys[name] = self.survey(name, EVERYWHERE, is_of_own_values=True)
        return self._surveys[name]

    def survey(self, name: str, scope: Scope, *, is_of_own_values: bool) -> Survey | None:
        """Unless it is of own values, each weighs the calls that inherit it too, by self time."""
        if name.rpartition(f"{COLLECTOR}.")[2] in COLLECTOR_KEYS:
            tag = self._tags_by_name().get(name)
        else:
            tag = replace(self._blank, key=name)
        if not tag or all(tag.number_in(process) is None for process in self.processes):
            return None
        survey = self._survey(tag, scope, is_of_own_values, keeps_numbers_apart=False)
        if survey.has_ranges and not survey.is_number:
            survey = self._survey(tag, scope, is_of_own_values, keeps_numbers_apart=True)
        return survey if survey.traits else None

    def has_taken(self, survey: Survey, classifier: Classifier) -> bool:
        """Whether any value has the label TAKEN. The survey must be from `own_values`."""
        if not survey.has_ranges and any(
            classifier.ask(each.recorded) == TAKEN for each in survey.values
        ):
            return True
        if survey.is_complete:
            return False
        return TAKEN in own_labels(self.source, self.processes, survey.tag, classifier)

    def _tags_by_name(self) -> dict[str, Tag]:
        """The collector's have longer names if the program uses their keys too."""
        if self._setters is None:
            self._survey(self._blank, EVERYWHERE, True, keeps_numbers_apart=False)
        tags = {}
        collectors = []
        for key, setters in (self._setters or {}).items():
            if key in COLLECTOR_KEYS and setters & _OF_COLLECTOR:
                collectors.append(replace(self._blank, key=key, of_program=False))
                setters &= ~_OF_COLLECTOR
            if setters and not (setters == _OF_GIFT and key in KEYS_OF_TASKS):
                tags[key] = replace(self._blank, key=key, of_collector=key not in COLLECTOR_KEYS)
        for tag in collectors:
            name = tag.key
            while name in tags:
                name = f"{COLLECTOR}.{name}"
            tags[name] = tag
        return tags

    def _survey(
        self, tag: Tag, scope: Scope, is_of_own_values: bool, *, keeps_numbers_apart: bool
    ) -> Survey:
        files_with_gifts: set[Path] = set()
        tag = replace(tag, files_with_gifts=files_with_gifts)

        def replay(process: Process, reading: Reading) -> tuple[RawProcess, _replay.RawSurvey]:
            arguments = scope.raw(process), is_of_own_values, keeps_numbers_apart
            raw, found = _replay.survey(reading, tag.raw(process), *arguments)
            if process.file in files_with_gifts or not _has_gifts(tag, process, found[0]):
                return raw, found
            files_with_gifts.add(process.file)
            return _replay.survey(reading, tag.raw(process), *arguments)

        tally = _replay.Tally()
        all_traits = 0
        setters: dict[str, int] = {}
        for process, _, found in replay_each(self.source, self.processes, replay, self._progress):
            keys, traits, file_tally = found
            tally.absorb(file_tally)
            all_traits |= traits
            for number, flags in enumerate(keys):
                if flags and (key := process.strings.get(number)) is not None:
                    setters[key] = setters.get(key, 0) | flags
        self._setters = setters
        entries, has_ranges, has_forgotten = tally.contents()
        values = sorted(map(Weighed._make, entries), key=lambda each: each.first)
        return Survey(tag, all_traits, values, has_ranges, has_forgotten)


def _has_gifts(tag: Tag, process: Process, keys: bytes) -> bool:
    number = tag.number_in(process)
    if number is None or number >= len(keys) or tag.key in KEYS_OF_TASKS:
        return False
    return bool(keys[number] & _OF_GIFT)
