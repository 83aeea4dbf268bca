"""Writes calls in DynoGraph's format: one JSON object for each, with sorted keys.

If the program used DynoGraph's hooks, these are the lines that its regions wrote. Otherwise every
zone is taken for a region of one thread.
"""

import collections
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow.compute as pc

from perfzone.analysis.event_names import spell_event
from perfzone.recording.calls import Calls

# DynoGraph's hooks record each field of a region's line as a tag with this prefix, in JSON.
_OWN_KEYS = "region_name", "time_ms", "MUX"
_REGION_TAG = "tag.region."
_EDGES_KEY = "num_traversed_edges"
_BATCH_ROWS = 4096

_Line = dict[str, Any]


def write_regions(calls: Calls, file: BinaryIO, pretty: bool) -> None:
    rank_count = _rank_count(calls)
    if rank_count > 1:
        lines = _merge_ranks(_ranks_and_lines(calls), rank_count)
    else:
        lines = (line for _, line in _ranks_and_lines(calls))
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    for line in lines:
        text = json.dumps(line, sort_keys=True, ensure_ascii=False, allow_nan=False, **layout)
        # Escaping "</" keeps a name from closing a script element, if the line is put in HTML.
        file.write(text.replace("</", "<\\/").encode() + b"\n")


def _rank_count(calls: Calls) -> int:
    """The size of the job, or 0 if no process has a rank."""
    count = 0
    for process in calls.processes:
        if process.rank is not None:
            count = max(count, process.ranks, process.rank + 1)
    return count


def _ranks_and_lines(calls: Calls) -> Iterator[tuple[int | None, _Line]]:
    """Each region's rank and line, in the order in which the regions ended."""
    table = calls.table
    region_time = f"{_REGION_TAG}time_ms"
    if region_time in table.column_names:
        table = table.filter(table[region_time].is_valid())
        events = []  # A region's own fields have its counts.
    else:
        is_finished = table["duration_ns"].is_valid()
        table = table.filter(pc.and_(is_finished, pc.invert(table["automatic"])))
        names = (event.name for process in calls.processes for event in process.events)
        events = list(dict.fromkeys(names))
    ends_ns = pc.add(table["at_ns"], table["duration_ns"])
    for batch in table.take(pc.sort_indices(ends_ns)).to_batches(_BATCH_ROWS):
        for call in batch.to_pylist():
            yield call["rank"], _line(call, events)


def _line(call: dict[str, Any], events: Sequence[str]) -> _Line:
    """Makes a line from a row of the table of calls. Per-thread values are lists of one."""
    line: _Line = {}
    region_fields: _Line = {}
    is_of_hooks = call.get(f"{_REGION_TAG}time_ms") is not None
    for column, value in call.items():
        if value is None or not column.startswith("tag."):
            continue
        if is_of_hooks and column.startswith(_REGION_TAG):
            region_fields[column.removeprefix(_REGION_TAG)] = _parse_region_field(value)
        elif isinstance(value, float) and not math.isfinite(value):
            line[column.removeprefix("tag.")] = None
        else:
            line[column.removeprefix("tag.")] = value

    edges = line.get(_EDGES_KEY)
    if isinstance(edges, int | float):
        if edges > 0:
            line[_EDGES_KEY] = [edges]
        else:
            del line[_EDGES_KEY]

    if not is_of_hooks:
        # A tag that is named like one of the line's own keys stays, under the name of its column.
        for key in {*_OWN_KEYS, *events} & line.keys():
            line[f"tag.{key}"] = line.pop(key)
    for event in events:
        line[spell_event(event, _OWN_KEYS)] = [call[event]]
    if events and not call["queue"]:
        # MUX says whether any counter was multiplexed.
        line["MUX"] = any(call.get(f"coverage.{event}") not in (None, 1) for event in events)
    line["region_name"] = call["name"]
    line["time_ms"] = call["duration_ns"] / 1e6
    line.update(region_fields)
    return line


def _parse_region_field(text: Any) -> Any:
    """The value of a JSON text, with None for NaN and infinities. None if it was cut short."""
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, TypeError):
        return None


def _merge_ranks(lines: Iterator[tuple[int | None, _Line]], rank_count: int) -> Iterator[_Line]:
    """Merges the nth call of a name on every rank into one line, whose values are lists by rank."""
    calls_seen: collections.Counter[tuple[int, str]] = collections.Counter()
    merged: dict[tuple[str, int], _Line] = {}
    for rank, line in lines:
        if rank is None:
            continue
        name = line["region_name"]
        calls_seen[rank, name] += 1
        merged_line = merged.setdefault((name, calls_seen[rank, name]), {})
        for key, value in line.items():
            if key not in merged_line:
                merged_line[key] = [None] * rank_count
            merged_line[key][rank] = value
    return iter(merged.values())
