"""Reads what a rule needs of one zone's calls, without holding a row for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from perfzone import _replay
from perfzone.analysis.measures import Breach, Measures
from perfzone.analysis.rules import Condition
from perfzone.recording.calls import stream_calls
from perfzone.recording.clocks import shifts_to_one_clock
from perfzone.recording.directory import Progress, Source
from perfzone.recording.event_subjects import subject_of_event
from perfzone.recording.events import DUMMY_VALUE
from perfzone.recording.names import Named, key_of
from perfzone.recording.process import Process, Zone
from perfzone.recording.spool import Spool
from perfzone.recording.streams import Batch, numbers_in, stream_values
from perfzone.recording.subjects import Subject, Time
from perfzone.recording.summary import Summary
from perfzone.recording.surveys import Tags

_IDS_IN_A_FILE = 1 << _replay.CALL_ID_BITS
_NumberType = type[np.number[Any]]


class ZoneValues:
    """The methods that measure take the finished calls that have an exact value."""

    def __init__(self, source: Source, summary: Summary, zone: Named, progress: Progress) -> None:
        """`summary` is that of the source."""
        self._source = source
        self._summary = summary
        self._zone = key_of(zone)
        self._name = zone.name
        self._progress = progress
        self._processes = [process for process, _ in summary.processes]
        self._tags = Tags(source, self._processes, self._is_of_zone)

    def _is_of_zone(self, zone: Zone) -> bool:
        return key_of(zone) == self._zone

    def numeric_tags(self) -> list[str]:
        return [key for key in self._tags if self.has_numeric_tag(key)]

    def has_numeric_tag(self, key: str) -> bool:
        survey = self._tags.own_values(key)
        return survey is not None and survey.is_number

    def measure_time(self, name: str, condition: Condition, keeps_values: bool) -> Measures:
        return self._measure(Time(f"{name}_ns"), np.int64, condition, keeps_values)

    def measure_tag(self, key: str, condition: Condition, keeps_values: bool) -> Measures:
        survey = self._tags.own_values(key)
        assert survey
        integer: _NumberType = np.uint64 if survey.is_unsigned else np.int64
        dtype = np.float64 if survey.type is float else integer
        return self._measure(survey.tag, dtype, condition, keeps_values)

    def measure_event(self, label: str, condition: Condition, keeps_values: bool) -> Measures:
        subject = subject_of_event(self._source, self._summary, label, self._name)
        events = (event for process in self._processes for event in process.events)
        is_dummy = any(event.is_dummy for event in events if event.name == label)
        return self._measure(subject, np.int64, condition, keeps_values, DUMMY_VALUE * is_dummy)

    def _measure(
        self,
        subject: Subject,
        dtype: _NumberType,
        condition: Condition,
        keeps_values: bool,
        offset: int = 0,
    ) -> Measures:
        spool = Spool() if keeps_values else None
        shifts_ns = shifts_to_one_clock(self._processes, self._source.from_ns)
        by_file = dict(zip((each.file for each in self._processes), shifts_ns, strict=True))

        class OfProcess(Measures):
            def __init__(self, process: Process) -> None:
                super().__init__(condition, spool)
                self.file = process.file
                # The clocks of a damaged file can be further apart than 63 bits hold.
                self.shift_ns = np.uint64(by_file[process.file] % 2**64)

            def take(self, batch: Batch) -> None:
                at, values = numbers_in(batch, dtype)
                at_ns = (batch["start_ns"][at].view(np.uint64) + self.shift_ns).view(np.int64)
                self.add(values + offset, self.file, batch["call_id"][at], at_ns)

        measures = Measures(condition, spool)
        subject = replace(subject, among=self._is_of_zone)
        for each in stream_values(
            self._source, self._processes, subject, OfProcess, progress=self._progress
        ):
            measures.merge(each)
        return measures

    def rows_of(self, breaches: Sequence[Breach]) -> dict[Breach, dict[str, Any]]:
        """As in the table of calls. A running program's size limit may have dropped some by now."""
        if not breaches:
            return {}
        by_file: dict[Path, list[int]] = {process.file: [] for process in self._processes}
        for breach in breaches:
            by_file[breach.file].append(breach.call_id)
        # An excerpt also has the tasks that those calls spawned, which may have given them tags.
        excerpts = {
            file: (0, 0, -1, -1, np.array(ids, "<i8").tobytes()) for file, ids in by_file.items()
        }
        only = replace(self._source, chosen=None, excerpts=excerpts).with_task_calls()
        wanted = [breach.call_id for breach in breaches]
        calls = (
            stream_calls(only, self._name, gpu=self._zone.gpu)
            .only(lambda table: np.isin(table["call_id"].to_numpy() % _IDS_IN_A_FILE, wanted))
            .read_all()
        )
        rows = {}
        for row in calls.table.to_pylist():
            number, call_id = divmod(row["call_id"], _IDS_IN_A_FILE)
            rows[calls.processes[number].file, call_id] = row
        found = ((each, rows.get((each.file, each.call_id))) for each in breaches)
        return {breach: row for breach, row in found if row}
