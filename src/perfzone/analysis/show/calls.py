"""Describes single calls from their rows, and finds the calls that go with the one shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone._base.event_units import unit_of
from perfzone._base.service_names import (
    DETAIL_TAGS,
    ID,
    METHOD,
    PUBLISHED_ID,
    REQUEST,
    TASK,
    TRACE_ID,
)
from perfzone.analysis.show.model import Call, Count, Listing, Typical
from perfzone.recording.calls import STATUSES
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.labels import ProcessId
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.tags import text_column

Mask = NDArray[np.bool_]  # has an entry for each row

_FEWEST_TYPICAL_CALLS = 5
_SHARE_OF_LONG_COLLECTION = 0.05
_FIELDS = "zone", "status", "exception", "duration_ns", "active_ns", "thread", "task"


class CallReader:
    """`ends_ns` has, for each file, the last time at which its process is known to have lived."""

    def __init__(self, rows: Rows, ends_ns: Mapping[Path, int]) -> None:
        self.rows = rows
        self._ends_by_file_ns = ends_ns
        self._ends_ns = np.array([ends_ns[process.file] for process in rows.processes], np.int64)

    def of(self, rows: Rows) -> CallReader:
        """The same for other rows of the recording."""
        return CallReader(rows, self._ends_by_file_ns)

    def elapsed_ns(self, at: Positions) -> NDArray[np.int64]:
        """Each call's duration, or if it is unfinished, for how long it has been open at least."""
        durations_ns = self.rows.column("duration_ns", at)
        ages_ns = self._ends_ns[self.rows.process_numbers(at)] - self.rows.column("start_ns", at)
        return np.where(durations_ns >= 0, durations_ns, ages_ns.clip(0))

    def calls(self, positions: Positions | list[int]) -> list[Call]:
        rows, at = self.rows, np.asarray(positions, np.intp)
        columns = {name: rows.column(name, at).tolist() for name in _FIELDS}
        columns["process"] = rows.process_numbers(at).tolist()
        columns["timestamp_ns"] = rows.timestamps_ns(at).tolist()
        columns["elapsed_ns"] = self.elapsed_ns(at).tolist()
        values = {key: tag.take(at).to_pylist() for key, tag in rows.own_tags.items()}
        task_names = {
            number: text_column(rows.parts[number].tasks["name"], rows.parts[number].raw)
            for number in set(columns["process"])
        }
        calls = []
        for index in range(len(at)):
            row = {name: column[index] for name, column in columns.items()}
            tags = {key: each[index] for key, each in values.items() if each[index] is not None}
            task = task_names[row["process"]][row["task"]].as_py() if row["task"] >= 0 else None
            calls.append(self._call(row, tags, task or None))
        return calls

    def _call(self, row: dict[str, int], tags: dict[str, Any], task: str | None) -> Call:
        process = self.rows.processes[row["process"]]
        zone = process.zone(row["zone"]).name
        thread = process.threads.get(row["thread"])
        return Call(
            zone=zone,
            detail=" ".join(str(tags[key]) for key in detail_keys(zone) if key in tags) or None,
            tags=tags,
            status=STATUSES.get(row["status"], "unfinished"),
            error=process.strings.get(row["exception"]),
            timestamp_ns=row["timestamp_ns"],
            duration_ns=row["duration_ns"] if row["duration_ns"] >= 0 else None,
            elapsed_ns=row["elapsed_ns"],
            active_ns=row["active_ns"] if row["active_ns"] >= 0 else None,
            process=ProcessId(process.host, process.pid, process.rank),
            thread=process.thread_name(row["thread"]),
            tid=thread.tid if thread else None,
            task=task,
        )

    def listing(self, at: Positions, most: int) -> Listing:
        """Lists the first of those calls in order of time, and counts the others."""
        calls = sorted(self.calls(at[:most]), key=lambda call: call.timestamp_ns)
        rest = at[most:]
        zones = zip(self.rows.process_numbers(rest), self.rows.column("zone", rest), strict=True)
        more: Counter[str] = Counter()
        for (number, zone), count in Counter(zones).items():
            more[self.rows.processes[number].zone(zone).name] += count
        return Listing(tuple(calls), dict(more.most_common()))


def detail_keys(zone: str) -> tuple[str, ...]:
    """The tags that say which sort of call of the zone it is."""
    if zone not in DETAIL_TAGS:
        return ()
    return (METHOD, DETAIL_TAGS[zone]) if zone == REQUEST else (DETAIL_TAGS[zone],)


def ancestors_of(rows: Rows, position: int) -> list[int]:
    """The outermost comes first."""
    found = {position: None}  # A damaged file can have a cycle.
    while (position := int(rows.ancestors[position])) not in found:
        found[position] = None
    return list(found)[:0:-1]


def find_alike(rows: Rows, call: Call, is_recent: Mask | None) -> Positions:
    """The finished calls of its sort, less the old ones that the size limit kept for being slow."""
    is_alike = rows.is_of(call.zone) & (rows.column("duration_ns") >= 0)
    if is_recent is not None:
        is_alike &= is_recent
    for key in detail_keys(call.zone):
        if key in rows.own_tags:
            is_alike &= _has_value(rows, key, call.tags.get(key))
    return np.flatnonzero(is_alike)


def find_typical(rows: Rows, call: Call, alike: Positions, *, are_newest: bool) -> Typical | None:
    durations_ns = rows.column("duration_ns", alike)
    if len(durations_ns) < _FEWEST_TYPICAL_CALLS:
        return None
    p50_ns, p99_ns = np.percentile(durations_ns, [50, 99], method="inverted_cdf")
    slower_calls = int(np.count_nonzero(durations_ns > call.elapsed_ns))
    return Typical(len(durations_ns), slower_calls, int(p50_ns), int(p99_ns), are_newest)


def named_counts(rows: Rows, position: int, alike: Positions) -> Iterator[Count]:
    for label, event in rows.events.items():
        if label in DEFAULT_EVENTS or event.is_dummy:
            continue
        value = int(rows.counts(label, np.array([position]))[0])
        counts = rows.counts(label, alike)
        counts = counts[counts >= 0]
        p50 = None
        if len(counts) >= _FEWEST_TYPICAL_CALLS:
            p50 = int(np.percentile(counts, 50, method="inverted_cdf"))
        yield Count(label, unit_of(event.full_name), value if value >= 0 else None, p50)


def find_same_trace(rows: Rows, position: int, call: Call) -> Mask:
    """The requests and tasks of any process that have the call's trace id. A program that sends no
    trace along still links a task, by its id, to the request or task that published it."""
    is_unit = rows.is_of(REQUEST) | rows.is_of(TASK)
    is_linked = np.zeros(len(rows), bool)
    if TRACE_ID in call.tags:
        is_linked |= _has_value(rows, TRACE_ID, call.tags[TRACE_ID])
    if PUBLISHED_ID in rows.own_tags and ID in rows.own_tags:
        published, ids = (rows.own_tags[key].cast(pa.large_string()) for key in (PUBLISHED_ID, ID))
        units = rows.nearest(is_unit)
        own = published.filter(pa.array(units == position)).drop_null()
        is_linked |= pc.is_in(ids, own).to_numpy(zero_copy_only=False)
        is_its_own = pc.is_in(published, ids[position : position + 1].drop_null())
        is_linked[units[is_its_own.to_numpy(zero_copy_only=False)]] = True
    return is_linked & is_unit


def _has_value(rows: Rows, key: str, value: Any) -> Mask:
    tag = rows.own_tags[key]
    has_it = tag.is_null() if value is None else pc.equal(tag, value).fill_null(False)
    return has_it.to_numpy(zero_copy_only=False)


def find_meanwhile(reader: CallReader, position: int, zone: str, is_other: Mask) -> Positions:
    """The requests, tasks, collections, outermost calls and calls of its own zone that overlap a
    call in its process.

    A long collection comes first, since it stops every thread. The others go by how long they can
    have run during the call, since one that only waited tells least.
    """
    rows, shown = reader.rows, np.array([position])
    (number,) = rows.process_numbers(shown)
    part = rows.parts[number]
    at = np.flatnonzero(rows.process_numbers(np.arange(len(rows))) == number)
    zones = part.process.zones
    automatic = [key for key, each in zones.items() if each.automatic]
    named = [key for key, each in zones.items() if each.name in (zone, REQUEST, TASK)]
    is_outermost = (part.rows["depth"] == 0) & (part.spawner_ids() < 0)
    at = at[is_other[at] & (is_outermost | np.isin(part.rows["zone"], [*named, *automatic]))]

    starts_ns, from_ns = rows.column("start_ns", at), rows.column("start_ns", shown)
    length_ns = reader.elapsed_ns(shown)
    ends_ns = np.minimum(starts_ns + reader.elapsed_ns(at), from_ns + length_ns)
    overlaps_ns = ends_ns - np.maximum(starts_ns, from_ns)
    at, overlaps_ns = at[overlaps_ns > 0], overlaps_ns[overlaps_ns > 0]

    active_ns = rows.column("active_ns", at)
    running_ns = np.where(active_ns >= 0, np.minimum(active_ns, overlaps_ns), overlaps_ns)
    is_long = overlaps_ns >= _SHARE_OF_LONG_COLLECTION * length_ns
    goes_first = is_long & np.isin(rows.column("zone", at), automatic)
    in_order: Positions = at[np.lexsort((-running_ns, ~goes_first))]
    return in_order
