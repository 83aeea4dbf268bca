"""Calls as DynoGraph's lines: one JSON object for each, with sorted keys.

If the recording has DynoGraph's own regions, these are the lines that they wrote. Otherwise every
zone is taken for a region of one thread.
"""

import collections
import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow.compute as pc

from perfzone.recording.calls import Calls

_OWN, _EDGES = "tag.region.", "num_traversed_edges"

_Line = dict[str, Any]


def write_regions(calls: Calls, file: BinaryIO, pretty: bool) -> None:
    ranks = max(
        (max(p.ranks, p.rank + 1) for p in calls.processes if p.rank is not None), default=0
    )
    lines = _by_rank(_lines(calls), ranks) if ranks > 1 else (line for _, line in _lines(calls))
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    for line in lines:
        text = json.dumps(line, sort_keys=True, ensure_ascii=False, allow_nan=False, **layout)
        file.write(text.replace("</", "<\\/").encode() + b"\n")


def _lines(calls: Calls) -> Iterator[tuple[int | None, _Line]]:
    """In the order in which the calls ended."""
    table = calls.table
    if f"{_OWN}time_ms" in table.column_names:
        table, events = table.filter(table[f"{_OWN}time_ms"].is_valid()), []
    else:
        table = table.filter(
            pc.and_(table["duration_ns"].is_valid(), pc.invert(table["automatic"]))
        )
        events = list(dict.fromkeys(event.name for p in calls.processes for event in p.events))
    ends = pc.add(table["start_ns"], table["duration_ns"])
    for batch in table.take(pc.sort_indices(ends)).to_batches(4096):
        for call in batch.to_pylist():
            yield call["rank"], _line(call, events)


def _line(call: dict[str, Any], events: Sequence[str]) -> _Line:
    tags = {
        key: value for key, value in call.items() if key.startswith("tag.") and value is not None
    }
    line = {
        key.removeprefix("tag."): None
        if isinstance(value, float) and not math.isfinite(value)
        else value
        for key, value in tags.items()
        if not key.startswith(_OWN)
    }
    if isinstance(edges := line.get(_EDGES), int | float):
        del line[_EDGES]
        line |= {_EDGES: [edges]} if edges > 0 else {}
    line |= {event: [call[event]] for event in events}
    if events and not call["queue"]:
        line["MUX"] = any(call.get(f"coverage.{event}") not in (None, 1) for event in events)
    line |= {"region_name": call["name"], "time_ms": call["duration_ns"] / 1e6}
    for key in (key for key in tags if key.startswith(_OWN)):
        line[key.removeprefix(_OWN)] = None  # if it was cut short
        with contextlib.suppress(ValueError, TypeError):
            line[key.removeprefix(_OWN)] = json.loads(tags[key], parse_constant=lambda _: None)
    return line


def _by_rank(lines: Iterator[tuple[int | None, _Line]], ranks: int) -> Iterator[_Line]:
    """The nth call of a name on one rank goes with the nth on the others."""
    seen: collections.Counter[tuple[int, str]] = collections.Counter()
    merged: dict[tuple[str, int], _Line] = {}
    for rank, line in lines:
        if rank is not None:
            seen[rank, line["region_name"]] += 1
            arrays = merged.setdefault((line["region_name"], seen[rank, line["region_name"]]), {})
            for key, value in line.items():
                if key not in arrays:
                    arrays[key] = [None] * ranks
                arrays[key][rank] = value
    return iter(merged.values())
