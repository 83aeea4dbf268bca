"""Groups the calls that `compare --by` compares, alike in all the recordings.

One reading adds up each group exactly. A second takes its calls, or a sample if they are very many.
"""

from __future__ import annotations

import bisect
import collections
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from perfzone._base.wall_times import Span
from perfzone.analysis.compare.by_tag.calls import Calls, Totals
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.runs import metric_of
from perfzone.analysis.failures import RAISED, server_errors
from perfzone.analysis.grouping import group_values
from perfzone.analysis.stats.subsamples import Indices, stratified_sample
from perfzone.queries.tagged_runs import TaggedRun
from perfzone.recording import call_sets
from perfzone.recording.clocks import shifts_to_one_clock, wall_origin_ns
from perfzone.recording.event_subjects import event_names_of, subject_of_event
from perfzone.recording.process import Process
from perfzone.recording.streams import Batch, exact_counts, stream_values
from perfzone.recording.subjects import Classifier, Scope, Subject

_MOST_VALUES = 200
MOST_CALLS = 1_000_000  # that are held, of all groups together
_SMALLEST_SAMPLE = 2000

_Key = tuple[int, str]  # a value's label, and a zone
_Reader = TypeVar("_Reader", bound="_ProcessReader")


class Group(NamedTuple):
    value: str
    zone: str
    calls: Pair[Calls]


class Grouped(NamedTuple):
    groups: list[Group]  # for each value and zone, with the costliest value first
    spans: Pair[list[Span | None]]  # from the start of each run's first call to that of its last


def group(runs: Pair[Sequence[TaggedRun]], by: str, metric: str) -> Grouped:
    surveys = [
        run.tags.survey(by, Scope(run.ids), is_of_own_values=True) for side in runs for run in side
    ]
    names, classifier = group_values(list(filter(None, surveys)), _MOST_VALUES)
    readers = Pair(*([_RunReader(run, classifier, metric) for run in side] for side in runs))
    counts = Pair(
        *(sum((each.counts() for each in side), collections.Counter()) for side in readers)
    )
    keys = sorted({*counts.base, *counts.head})
    if not keys:
        raise ValueError("no finished call is chosen in any of the recordings")

    most = _largest_sample([count for side in counts for count in side.values()])
    samples = [
        [reader.sample(number, side_counts, most) for number, reader in enumerate(side)]
        for side, side_counts in zip(readers, counts, strict=True)
    ]
    groups = []
    for key in keys:
        calls = (Calls.joined([run.pop(key) for run in side if key in run]) for side in samples)
        groups.append(Group(names[key[0]], key[1], Pair(*calls)))
    return Grouped(groups, Pair(*([each.span() for each in side] for side in readers)))


def _largest_sample(counts: Sequence[int]) -> int:
    """How many calls one side of a group may have. Small groups leave their room to large ones."""
    sizes = range(_SMALLEST_SAMPLE, MOST_CALLS)
    at = bisect.bisect(sizes, MOST_CALLS, key=lambda size: sum(min(size, each) for each in counts))
    return sizes.start + at


class _RunReader:
    """It adds the run's groups up as it is made."""

    def __init__(self, run: TaggedRun, classifier: Classifier, metric: str) -> None:
        self._run = run
        self._classifier = classifier
        labels = (label for label in event_names_of(run.summary) if metric_of(label) == metric)
        label = next(labels, None)
        self.event = subject_of_event(run.source, run.summary, label) if label else Subject()
        self.server_errors = server_errors(run.tags)
        shifts_ns = shifts_to_one_clock(run.processes, run.source.from_ns)
        files = [process.file for process in run.processes]
        self.shifts_ns = dict(zip(files, shifts_ns, strict=True))
        self.numbers = {file: number for number, file in enumerate(files)}

        self._totals: dict[_Key, Totals] = collections.defaultdict(Totals)
        self._calls_before: dict[Path, dict[_Key, int]] = {}  # in the processes before each
        self._starts_ns: list[int] = []
        for adder in self._read(lambda process: _Adder(self, process)):
            before = {key: self._totals[key].calls for key in adder.totals}
            self._calls_before[adder.process.file] = before
            for key, totals in adder.totals.items():
                self._totals[key] = self._totals[key].plus(totals)
            self._starts_ns += adder.starts_ns

    def _read(self, make_reader: Callable[[Process], _Reader]) -> Iterator[_Reader]:
        run, classifier = self._run, self._classifier
        return stream_values(
            run.source,
            run.processes,
            run.tag,
            make_reader,
            scope=Scope(run.ids),
            classifier=classifier,
        )

    def counts(self) -> collections.Counter[_Key]:
        return collections.Counter({key: totals.calls for key, totals in self._totals.items()})

    def span(self) -> Span | None:
        if not self._starts_ns:
            return None
        origin_ns = wall_origin_ns(self._run.processes, self._run.source.from_ns)
        return Span(origin_ns + min(self._starts_ns), origin_ns + max(self._starts_ns))

    def sample(
        self, number: int, side_counts: collections.Counter[_Key], most: int
    ) -> dict[_Key, Calls]:
        """The runs of one side give the same share of a group's calls, so that they can be pooled.

        Runs that have equally many calls give the same places in their order.
        """
        places = {}
        for key, totals in self._totals.items():
            size = totals.calls
            if side_counts[key] > most:  # A stratified sample may take twice its size.
                size = math.ceil(totals.calls * most / side_counts[key] / 2)
            places[key] = stratified_sample(totals.calls, size)

        def make_picker(process: Process) -> _Picker:
            return _Picker(self, process, places, self._calls_before.get(process.file, {}))

        pieces = collections.defaultdict(list)
        for picker in self._read(make_picker):
            for key, calls in picker.pieces:
                pieces[key].append(calls)
        return {
            key: Calls.joined(pieces.pop(key)).as_run(number, self._totals[key])
            for key in list(pieces)
        }


class _ProcessReader:
    def __init__(self, run: _RunReader, process: Process) -> None:
        self.run = run
        self.process = process

    def take(self, batch: Batch) -> None:
        calls = self._calls_in(batch)
        names = {each: self.process.zone(each).name for each in np.unique(batch["zone"]).tolist()}
        for name in set(names.values()):
            is_of_zone = np.isin(batch["zone"], [each for each in names if names[each] == name])
            at = np.flatnonzero(is_of_zone)
            at = at[np.argsort(batch["label"][at].astype(np.uint8), kind="stable")]
            labels, firsts = np.unique(batch["label"][at], return_index=True)
            for label, indices in zip(labels.tolist(), np.split(at, firsts[1:]), strict=True):
                self.take_group((label, name), calls, indices)

    def take_group(self, key: _Key, calls: Calls, indices: Indices) -> None:
        raise NotImplementedError

    def _calls_in(self, batch: Batch) -> Calls:
        file, ids = self.process.file, batch["call_id"]
        counts = exact_counts(self.run.event, self.process, batch)
        is_server_error = call_sets.contains(self.run.server_errors.get(file, b""), ids)
        # The clocks of a damaged file can be further apart than 63 bits hold.
        starts_ns = batch["start_ns"].view(np.uint64) + np.uint64(self.run.shifts_ns[file] % 2**64)
        return Calls(
            runs=np.zeros(len(batch), np.intp),
            processes=np.full(len(batch), self.run.numbers[file]),
            ids=ids,
            starts_ns=starts_ns.view(np.int64).clip(0),
            # A duration of 0 would have no logarithm.
            durations_ns=batch["duration_ns"].astype(float).clip(1),
            counts=np.where(counts < 0, np.nan, counts),
            has_failed=is_server_error | (batch["status"] == RAISED),
        )


class _Adder(_ProcessReader):
    def __init__(self, run: _RunReader, process: Process) -> None:
        super().__init__(run, process)
        self.totals: dict[_Key, Totals] = collections.defaultdict(Totals)
        self.starts_ns: list[int] = []  # the first and the last

    def take_group(self, key: _Key, calls: Calls, indices: Indices) -> None:
        calls = calls.take(indices)
        self.totals[key] = self.totals[key].plus(calls.total())
        starts_ns = [*self.starts_ns, int(calls.starts_ns.min()), int(calls.starts_ns.max())]
        self.starts_ns = [min(starts_ns), max(starts_ns)]


class _Picker(_ProcessReader):
    """Takes the calls that have the given places among those of their group."""

    def __init__(
        self,
        run: _RunReader,
        process: Process,
        places: dict[_Key, Indices],
        calls_before: dict[_Key, int],
    ) -> None:
        super().__init__(run, process)
        self.pieces: list[tuple[_Key, Calls]] = []
        self._places = places
        self._calls_before = dict(calls_before)

    def take_group(self, key: _Key, calls: Calls, indices: Indices) -> None:
        if key not in self._calls_before:  # A running program's file has changed.
            return
        first = self._calls_before[key]
        self._calls_before[key] += len(indices)
        places = self._places[key]
        start, end = np.searchsorted(places, [first, first + len(indices)])
        if start < end:
            self.pieces.append((key, calls.take(indices[places[start:end] - first])))
