"""Finds the calls that meet a Choice, as sets of ids. Replay does that without a row for any."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.event_units import unit_of
from perfzone._base.service_names import REQUEST, TASK
from perfzone.analysis.choice import Choice, Comparison, Condition
from perfzone.analysis.conditions import (
    AbsentValueError,
    Column,
    Test,
    count_test,
    describe_absent,
    duration_test,
    value_test,
)
from perfzone.analysis.event_names import find_event
from perfzone.analysis.history_notes import describe_cut
from perfzone.analysis.notes import describe_dropped
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.event_subjects import event_names_of, subject_of_event
from perfzone.recording.labelled import TAKE_ALL, Labelling, Taken, find_taken
from perfzone.recording.process import Process, Zone
from perfzone.recording.subjects import (
    ASK,
    REJECTED,
    TAKEN,
    Classifier,
    Ids,
    Scope,
    Subject,
    Time,
    part_of,
)
from perfzone.recording.summary import Summary, read_history, read_without_history
from perfzone.recording.surveys import Survey, Tags

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from perfzone.recording.rows import Rows

_DURATION = "duration"
_PROCESS_FIELDS = {"pid": int, "rank": int, "host": str}
_FIELDS = (_DURATION, *_PROCESS_FIELDS)  # A tag of the same name takes a field's place.


class Criterion(NamedTuple):
    """One part of a choice."""

    ids: Ids  # of the calls that meet it
    description_of_rest: str  # as in "without route=/a"

    def is_met(self, rows: Rows) -> NDArray[np.bool_]:
        return rows.is_among(self.ids)


class Chooser:
    """Applies conditions to one recording.

    Its methods raise ValueError for a tag or an exact value that no call has.
    """

    def __init__(
        self,
        source: Source,
        summary: Summary | None = None,
        *,
        zone: str | None = None,
        among: Set[str] | None = None,
    ) -> None:
        """`summary` is that of the source, and `zone` the one that the command is about, if any.

        With `among`, only the calls of those zones are taken to have tags.
        """
        self.source = source
        self.summary = summary or read_without_history(source, False, ignore_progress)
        places = {file: place for place, file in enumerate(source.files())}
        processes = (process for process, _ in self.summary.processes)
        self.processes = sorted(processes, key=lambda each: places.get(each.file, len(places)))
        self.event_names = event_names_of(self.summary)
        self.tags = Tags(
            source, self.processes, None if among is None else lambda each: each.name in among
        )
        self._units = (zone,) if zone else (REQUEST, TASK)

    def criteria(self, where: Sequence[Condition]) -> Iterator[Criterion]:
        for condition in where:
            taken = self._meeting(condition, Scope(), ignore_progress)
            yield Criterion(taken.all_ids(), f"without {condition.text}")

    def choose(self, choice: Choice, progress: Progress = ignore_progress) -> Taken:
        """The calls that meet the whole choice, which must have its period if it has times."""
        scope = Scope(choice.period.ids if choice.period else None)
        if not choice.where:
            return find_taken(self.source, self.processes, TAKE_ALL, scope, progress)
        for number, condition in enumerate(choice.where):
            shown = part_of(progress, number / len(choice.where), (number + 1) / len(choice.where))
            taken = self._meeting(condition, scope, shown)
            scope = Scope(taken.all_ids())
        return taken

    def __contains__(self, key: object) -> bool:
        """Whether a condition can be about that."""
        return key in _FIELDS or key in self.event_names or key in self.tags

    def _meeting(self, condition: Condition, scope: Scope, progress: Progress) -> Taken:
        comparison = condition.comparison(self)
        key = comparison.key
        processes = self.processes
        if key in _PROCESS_FIELDS and key not in self.tags:
            processes = self._processes_meeting(comparison, condition.exact is not None)
            return find_taken(self.source, processes, TAKE_ALL, scope, progress)
        try:
            labelling = self._labelling(comparison, condition.exact is not None)
        except AbsentValueError as error:
            dropped = describe_cut(read_history(self.source), None) or describe_dropped(processes)
            if not dropped or key in _FIELDS:
                raise
            raise AbsentValueError(
                f"the calls with {condition.text} may have been dropped: {dropped}. "
                f"Of those that remain, {error}"
            ) from None
        return find_taken(self.source, processes, labelling, scope, progress)

    def _processes_meeting(self, comparison: Comparison, is_exact: bool) -> list[Process]:
        pairs = [
            (process, value)
            for process, nodes in self.summary.processes
            if (value := getattr(process, comparison.key)) is not None
            and (process.snapshot or any(node["parent"] >= 0 for node in nodes))
        ]
        values = [value for _, value in pairs]
        column = Column(
            _PROCESS_FIELDS[comparison.key], values, lambda test: any(map(test.is_met, values))
        )
        test = value_test(column, comparison, is_exact)
        return [process for process, value in pairs if test.is_met(value)]

    def _labelling(self, comparison: Comparison, is_exact: bool) -> Labelling:
        key = comparison.key
        if survey := self.tags.own_values(key):
            test = value_test(self._column(survey), comparison, is_exact)
            return Labelling(survey.tag, _classifier(test, survey))
        if key == _DURATION:
            return self._by_unit_of_work(Time("duration_ns"), duration_test(comparison))
        if event := find_event(key, self.event_names):
            test = count_test(comparison, unit_of(self.event_names[event]))
            return self._by_unit_of_work(subject_of_event(self.source, self.summary, event), test)
        raise AbsentValueError(describe_absent(key, self.tags))

    def _column(self, survey: Survey) -> Column:
        return Column(
            survey.type,
            [survey.value_of(each.recorded) for each in survey.values],
            lambda test: self.tags.has_taken(survey, _classifier(test, survey)),
        )

    def _by_unit_of_work(self, subject: Subject, test: Test) -> Labelling:
        """A call is judged by the call of the command's zone that it is in, or else by its request
        or task, or else by itself."""

        def is_unit(zone: Zone) -> bool:
            return zone.name in self._units

        return Labelling(replace(subject, passes_on=is_unit), _classifier(test), REJECTED)


def _classifier(test: Test, survey: Survey | None = None) -> Classifier:
    """The values are the survey's, or else integers."""

    def label(value: object) -> int:
        return TAKEN if test.is_met(value) else REJECTED

    classifier = Classifier(lambda value: label(survey.value_of(value) if survey else value))
    point, text = test.turning_point, test.only_text
    if point is not None:
        return classifier._replace(
            bounds=[point, math.nextafter(point, math.inf)],
            number_labels=[label(-math.inf), ASK, label(math.inf)],
        )
    # A backslash may stand for a byte that is not UTF-8.
    if text is not None and "\\" not in text:
        return classifier._replace(
            listed=[(text.encode(), label(text))], text_label=label(f"not {text}")
        )
    return classifier
