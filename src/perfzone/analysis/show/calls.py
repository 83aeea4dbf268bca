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
from perfzone.analysis.show.model import Call, Count, Listing
from perfzone.recording.calls import STATUSES
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.labels import ProcessId
from perfzone.recording.parts import Part
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.tags import text_column

Mask = NDArray[np.bool_]  # has an entry for each row

FEWEST_TYPICAL_CALLS = 5

_FIELDS = "zone", "status", "exception", "duration_ns", "active_ns", "thread", "task"


class CallReader:
    """`ends_ns` has, for each file, the last time at which its process is known to have lived."""

    def __init__(self, rows: Rows, ends_ns: Mapping[Path, int]) -> None:
        self.rows = rows
        self._ends_by_file_ns = ends_ns
        self._ends_ns = np.array(
            [ends_ns.get(each.file, each.end_ns) for each in rows.processes], np.int64
        )

    def of(self, rows: Rows) -> CallReader:
        """The same for other rows of the recording."""
        return CallReader(rows, self._ends_by_file_ns)

    def elapsed_ns(self, at: Positions) -> NDArray[np.int64]:
        """Each call's duration, or if it is unfinished, for how long it has been open at least."""
        rows = self.rows
        ends_ns = self._ends_ns[rows.process_numbers(at)]
        return _elapsed_ns(rows.column("start_ns", at), rows.column("duration_ns", at), ends_ns)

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

    def listing(self, at: Positions, most: int | None, unread: Counter[str]) -> Listing:
        """Lists the first of those calls in order of time, and counts the others and `unread`."""
        calls = sorted(self.calls(at[:most]), key=lambda call: call.timestamp_ns)
        rest = at[len(calls) :]
        zones = zip(self.rows.process_numbers(rest), self.rows.column("zone", rest), strict=True)
        more: Counter[str] = Counter()
        for (number, zone), count in Counter(zones).items():
            more[self.rows.processes[number].zone(zone).name] += count
        return Listing(tuple(calls), dict((more + unread).most_common()))


def elapsed_in(part: Part, ends_ns: Mapping[Path, int]) -> NDArray[np.int64]:
    """As `CallReader.elapsed_ns`, for all the calls of a batch."""
    return _elapsed_ns(part.rows["start_ns"], part.rows["duration_ns"], ends_ns[part.process.file])


def _elapsed_ns(starts_ns: NDArray[Any], durations_ns: NDArray[Any], end_ns: Any) -> NDArray[Any]:
    return np.where(durations_ns >= 0, durations_ns, (end_ns - starts_ns).clip(0))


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


def named_events(rows: Rows) -> list[str]:
    """The labels of the events that the user asked for."""
    events = rows.events.items()
    return [label for label, event in events if label not in DEFAULT_EVENTS and not event.is_dummy]


def named_counts(rows: Rows, position: int, alike: Rows | None) -> Iterator[Count]:
    """`alike` has the calls of its sort, if there are enough."""
    for label in named_events(rows):
        value = int(rows.counts(label, np.array([position]))[0])
        counts = alike.counts(label) if alike else np.empty(0, np.int64)
        counts = counts[counts >= 0]
        p50 = None
        if len(counts) >= FEWEST_TYPICAL_CALLS:
            p50 = int(np.percentile(counts, 50, method="inverted_cdf"))
        yield Count(label, unit_of(rows.event_names[label]), value if value >= 0 else None, p50)


def find_same_trace(rows: Rows, position: int, call: Call) -> Mask:
    """The requests and tasks of any process that have the call's trace id. A program that sends no
    trace along still links a task, by its id, to the request or task that published it."""
    is_unit = rows.is_of(REQUEST) | rows.is_of(TASK)
    is_linked = np.zeros(len(rows), bool)
    if TRACE_ID in call.tags:
        traces = rows.own_tags[TRACE_ID]
        is_linked |= pc.is_in(traces, traces[position : position + 1]).to_numpy(
            zero_copy_only=False
        )
    if PUBLISHED_ID in rows.own_tags and ID in rows.own_tags:
        published, ids = (rows.own_tags[key].cast(pa.large_string()) for key in (PUBLISHED_ID, ID))
        units = rows.nearest(is_unit)
        own = published.filter(pa.array(units == position)).drop_null()
        is_linked |= pc.is_in(ids, own).to_numpy(zero_copy_only=False)
        is_its_own = pc.is_in(published, ids[position : position + 1].drop_null())
        is_linked[units[is_its_own.to_numpy(zero_copy_only=False)]] = True
    return is_linked & is_unit
