"""A *segment* of the history: some periods with one legend, as docs/format.md describes them."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from perfzone._base.wall_times import Span
from perfzone.recording import archive
from perfzone.recording.folders import File
from perfzone.recording.history_rows import process_with_events
from perfzone.recording.period_totals import (
    MINUTE_NS,
    Legend,
    Numbering,
    Period,
    RouteKey,
    Step,
    Subject,
    Tags,
    Totals,
    ZonePath,
    add_up,
    as_other_routes,
    as_other_values,
    hull,
)
from perfzone.recording.process import Zone

MAX_VALUES = 1000  # of the chosen tags in one period, and as many routes

_KEY, _VERSION = "history", 1
_NO_LEGEND = Legend([], [])


class Merged(NamedTuple):
    """A period that has each row once, with the parts of its legend that those use."""

    period: Period
    tags: set[int]
    subjects: set[int]


def merge_periods(periods: Iterable[Period], max_values: int | None = MAX_VALUES) -> list[Merged]:
    """Adds up those of the same length and time. The results are in order, and share a legend."""
    alike = collections.defaultdict(list)
    numbering = Numbering()
    for period in periods:
        length_ns = period.minutes * MINUTE_NS
        first, last = period.span.from_ns // length_ns, (period.span.to_ns - 1) // length_ns
        alike[first * length_ns, last * length_ns, length_ns].append(period)
    merged = []
    for key in sorted(alike):
        totals = add_up(alike[key], numbering)
        if max_values is not None and (bounded := _with_fewer_values(totals, max_values)):
            totals = add_up([bounded], numbering)
        merged.append(Merged(totals.period(), *totals.numbers_in_use()))
    return merged


def _with_fewer_values(totals: Totals, most: int) -> Period | None:
    """Those that took least time go into an overflow. None if there are not too many."""
    if max(map(len, totals.numbers_in_use())) <= most:
        return None
    of_tags: collections.Counter[Tags] = collections.Counter()
    of_routes: collections.Counter[RouteKey] = collections.Counter()
    for tags, subject, total_ns in totals.outline():
        of_tags[tags] += total_ns
        if isinstance(subject, RouteKey) and not subject.of_waits:
            of_routes[subject] += total_ns
    kept_tags = dict(of_tags.most_common(most))
    kept_routes = dict(of_routes.most_common(most))

    def bound_subject(subject: Subject) -> Subject:
        if isinstance(subject, ZonePath) or subject._replace(of_waits=False) in kept_routes:
            return subject
        return as_other_routes(subject)

    def bound_tags(tags: Tags) -> Tags:
        return tags if tags in kept_tags else as_other_values(tags)

    return add_up([totals.period()], Numbering(bound_tags, bound_subject)).period()


def encode_segment(periods: Iterable[Period]) -> bytes:
    """There must be at least one."""
    return encode_merged(merge_periods(periods))


def encode_merged(merged: Sequence[Merged]) -> bytes:
    """Takes some of the results of one call of `merge_periods`."""
    legend = merged[0].period.legend
    tags = {legend.tags[number] for number in set().union(*(each.tags for each in merged))}
    subjects = {legend.subjects[at] for at in set().union(*(each.subjects for each in merged))}
    numbering = Numbering(
        lambda each: each if each in tags else None, lambda each: each if each in subjects else None
    )
    periods = [add_up([each.period], numbering).period() for each in merged]
    table = [(*each.span, each.minutes, len(each.rows), each.facts) for each in periods]
    from_ns, to_ns = hull(period.span for period in periods)
    frames = [
        json.dumps(table).encode(),
        json.dumps(_legend_as_json(numbering.legend)).encode(),
        b"".join(period.rows for period in periods),
    ]
    keys = sorted({key for each in tags for key, _ in each})
    fields = {_KEY: _VERSION, "from_ns": from_ns, "to_ns": to_ns, "tags": keys}
    return archive.encode([(fields, [archive.compress(frame) for frame in frames])])


def _legend_as_json(legend: Legend) -> dict[str, Any]:
    events: dict[str, int] = {}
    steps: dict[Step, int] = {}

    def as_json(subject: Subject) -> dict[str, Any]:
        if isinstance(subject, RouteKey):
            return {"route": subject}
        numbers = [steps.setdefault(step, len(steps)) for step in subject.steps]
        return {"path": (events.setdefault(subject.events, len(events)), subject.queue, numbers)}

    return {
        "tags": legend.tags,
        "subjects": [as_json(subject) for subject in legend.subjects],
        "events": list(events),
        "steps": [(dataclasses.astuple(zone), *flags) for zone, *flags in steps],
    }


def _legend_of(data: dict[str, Any]) -> Legend:
    steps = [Step(Zone(*zone), *flags) for zone, *flags in data["steps"]]
    for events in data["events"]:
        process_with_events(events)  # Whatever is wrong with it is found here.

    def subject_of(item: dict[str, Any]) -> Subject:
        if "route" in item:
            return RouteKey(*item["route"])
        events, queue, numbers = item["path"]
        return ZonePath(data["events"][events], queue, tuple(steps[number] for number in numbers))

    tags = [tuple((key, value) for key, value in each) for each in data["tags"]]
    return Legend(tags, [subject_of(item) for item in data["subjects"]])


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (TypeError, LookupError, AttributeError, ValueError):
        raise ValueError("it is damaged") from None


class StoredSegment:
    """All its methods raise OSError, or ValueError if it is damaged or of a later version."""

    def __init__(self, file: File) -> None:
        entries, _ = archive.read_entries(file)
        with _as_damage():
            [(fields, frames)] = (entry for entry in entries if _KEY in entry.fields)
        if fields[_KEY] != _VERSION:
            raise ValueError("it has a later format; upgrade perfzone")
        with _as_damage():
            self._table, self._legend, self._rows = frames
            self.span = Span(int(fields["from_ns"]), int(fields["to_ns"]))
            self.keys = [str(key) for key in fields["tags"]]

    def outline(self) -> list[Period]:
        """Its periods without their rows."""
        return [period for period, _ in self._read_table()]

    def periods(self) -> list[Period]:
        with _as_damage():
            legend = _legend_of(json.loads(_data_of(self._legend)))
            rows = _data_of(self._rows)
        periods = []
        offset = 0
        for period, size in self._read_table():
            periods.append(period._replace(legend=legend, rows=rows[offset : offset + size]))
            offset += size
        return periods

    def rows_size(self) -> int:
        """In bytes that are not compressed."""
        return sum(size for _, size in self._read_table())

    def _read_table(self) -> list[tuple[Period, int]]:
        with _as_damage():
            return [
                (Period(Span(from_ns, to_ns), max(minutes, 1), _NO_LEGEND, b"", facts), size)
                for from_ns, to_ns, minutes, size, facts in json.loads(_data_of(self._table))
            ]


def _data_of(frame: archive.Frame) -> bytes:
    data = frame.data()
    if data is None:
        raise ValueError
    return data
