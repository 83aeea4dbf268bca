"""Says how a service's history has changed between two readings, by reading only new segments."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from perfzone._base.wall_times import Span
from perfzone.recording.folders import File, Folder
from perfzone.recording.history import StoredSegment
from perfzone.recording.history_reading import no_tags
from perfzone.recording.period_totals import ENDED, LOSSES, Numbering, Period, add_up


class HeldSegment(NamedTuple):
    file: File  # It can still be read after the compactor has removed it.
    is_readable: bool
    has_losses: bool

    @staticmethod
    def of(file: File) -> HeldSegment:
        try:
            facts = add_up(StoredSegment(file).periods(), Numbering(no_tags)).facts
        except (OSError, ValueError):
            return HeldSegment(file, False, False)
        return HeldSegment(file, True, bool(facts[LOSSES]))


class HistoryChange:
    """The compactor replaces segments by others, which have new calls and lack expired ones."""

    def __init__(self, folder: Folder, before: Mapping[str, HeldSegment]) -> None:
        self.segments: dict[str, HeldSegment] = {}
        self._added: list[HeldSegment] = []
        for name, file in folder.history_by_name().items():
            if name in before:
                self.segments[name] = before[name]
            elif file:
                self.segments[name] = HeldSegment.of(file)
                self._added.append(self.segments[name])
        self._removed = [each for name, each in before.items() if name not in self.segments]
        added = list(_periods(self._added, with_rows=False))
        self._has_survived = _lies_within_one_of({period.span for period in added})
        replaced = self.replaced(with_rows=False)
        self.ended_processes = _count_ended(added) - _count_ended(replaced)

    def added(self) -> Iterator[Period]:
        return _periods(self._added, with_rows=True)

    def replaced(self, *, with_rows: bool = True) -> Iterator[Period]:
        """The periods that are now a part of the added ones. Others that are gone have expired."""
        periods = _periods(self._removed, with_rows=with_rows)
        return (period for period in periods if self._has_survived(period.span))


def _periods(segments: Iterable[HeldSegment], *, with_rows: bool) -> Iterator[Period]:
    for each in segments:
        if each.is_readable:
            stored = StoredSegment(each.file)
            yield from stored.periods() if with_rows else stored.outline()


def _count_ended(periods: Iterable[Period]) -> int:
    return sum(period.facts.get(ENDED, 0) for period in periods)


def _lies_within_one_of(spans: Iterable[Span]) -> Callable[[Span], bool]:
    in_order = sorted(spans)
    starts_ns = [span.from_ns for span in in_order]
    latest_ends_ns = list(itertools.accumulate((span.to_ns for span in in_order), max))

    def lies_within(span: Span) -> bool:
        begun = bisect.bisect(starts_ns, span.from_ns)
        return begun > 0 and latest_ends_ns[begun - 1] >= span.to_ns

    return lies_within
