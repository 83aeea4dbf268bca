"""Writes calls in DynoGraph's format: one JSON object for each, with sorted keys.

If the program used DynoGraph's hooks, these are the lines that its regions wrote. Otherwise every
zone is taken for a region of one thread.
"""

import collections
import itertools
import json
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from perfzone.analysis.event_names import spell_event
from perfzone.recording.call_columns import public_schema
from perfzone.recording.calls import CallStream
from perfzone.recording.directory import Progress
from perfzone.recording.names import FIXED_COLUMNS
from perfzone.recording.sorting import Sorter, sorted_tables
from perfzone.recording.tables import integers, numbered

# DynoGraph's hooks record each field of a region's line as a tag with this prefix, in JSON.
_OWN_KEYS = "region_name", "time_ms", "MUX"
_REGION_TAG = "tag.region."
_REGION_TIME = f"{_REGION_TAG}time_ms"
_EDGES_KEY = "num_traversed_edges"
_BATCH_ROWS = 4096

_USED_COLUMNS = "name", "rank", "queue", "at_ns", "duration_ns"  # of the fixed ones
# The keys for sorting take the names of unused columns, which no event can have.
_END, _PLACE = "timestamp", "call_id"

_Line = dict[str, Any]
_Keyed = tuple[tuple[int, ...], bytes]


def write_regions(calls: CallStream, file: BinaryIO, pretty: bool, progress: Progress) -> int:
    """Returns how many calls it read."""
    layout: dict[str, Any] = {"indent": 2} if pretty else {"separators": (",", ":")}
    encoder = json.JSONEncoder(sort_keys=True, ensure_ascii=False, allow_nan=False, **layout)
    total = 0

    def encode(line: _Line) -> bytes:
        # Escaping "</" keeps a name from closing a script element, if the line is put in HTML.
        return encoder.encode(line).replace("</", "<\\/").encode() + b"\n"

    def counted_tables() -> Iterator[pa.Table]:
        nonlocal total
        for table in calls.tables(progress):
            total += len(table)
            yield table

    lines = _ranks_and_lines(calls, counted_tables())
    rank_count = _rank_count(calls)
    if rank_count > 1:
        file.writelines(_merge_ranks(lines, rank_count, encode))
    else:
        file.writelines(encode(line) for _, line in lines)
    return total


def _rank_count(calls: CallStream) -> int:
    """The size of the job, or 0 if no process has a rank."""
    count = 0
    for process in calls.processes:
        if process.rank is not None:
            count = max(count, process.ranks, process.rank + 1)
    return count


def _ranks_and_lines(
    calls: CallStream, tables: Iterator[pa.Table]
) -> Iterator[tuple[int | None, _Line]]:
    """Each region's rank and line, in the order in which the regions ended."""
    if _REGION_TIME in calls.schema.names:
        regions = (table.filter(table[_REGION_TIME].is_valid()) for table in tables)
        events = []  # A region's own fields have its counts.
    else:
        regions = (
            table.filter(pc.and_(table["duration_ns"].is_valid(), pc.invert(table["automatic"])))
            for table in tables
        )
        names = (event.name for process in calls.processes for event in process.events)
        events = list(dict.fromkeys(names))
    unused = [name for name in FIXED_COLUMNS if name not in _USED_COLUMNS]
    for table in _in_end_order(table.drop_columns(unused) for table in regions):
        for call in _as_dicts(table):
            yield call["rank"], _line(call, events)


def _in_end_order(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Takes calls in the order of their starts. Any that never ended come last."""
    sorter = Sorter(_END, _PLACE)
    for table in numbered(filter(len, tables), _PLACE):
        yield from sorter.take_before((table["at_ns"][0].as_py(),))
        ends_ns = integers(table["at_ns"]) + integers(table["duration_ns"])
        ends_ns[table["duration_ns"].is_null().to_numpy()] = 2**63 - 1
        sorter.add(table.append_column(_END, pa.array(ends_ns)))
    yield from sorter.take_all()


def _as_dicts(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.cast(public_schema(table.schema)).to_batches(_BATCH_ROWS):
        yield from batch.to_pylist()


def _line(call: dict[str, Any], events: Sequence[str]) -> _Line:
    """Makes a line from a row of the table of calls. Per-thread values are lists of one."""
    line: _Line = {}
    region_fields: _Line = {}
    is_of_hooks = call.get(_REGION_TIME) is not None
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


def _merge_ranks(
    lines: Iterator[tuple[int | None, _Line]], rank_count: int, encode: Callable[[_Line], bytes]
) -> Iterator[bytes]:
    """Merges the nth call of a name on every rank into one line, whose values are lists by rank.

    The lines are in the order of their first calls. One rank can be any way ahead of another, so
    sorting brings a line's calls together.
    """

    def keyed_calls() -> Iterator[_Keyed]:
        calls_seen: collections.Counter[tuple[int, str]] = collections.Counter()
        name_numbers: dict[str, int] = {}
        for place, (rank, line) in enumerate(lines):
            if rank is not None:
                name = line["region_name"]
                calls_seen[rank, name] += 1
                number = name_numbers.setdefault(name, len(name_numbers))
                yield (calls_seen[rank, name], number, place, rank), pickle.dumps(line)

    def keyed_lines() -> Iterator[_Keyed]:
        for _, group in itertools.groupby(_sorted(keyed_calls(), 4), lambda call: call[0][:2]):
            merged: _Line = collections.defaultdict(lambda: [None] * rank_count)
            places = []
            for (_, _, place, rank), line in group:
                places.append(place)
                for key, value in pickle.loads(line).items():
                    merged[key][rank] = value
            yield (places[0],), encode(merged)

    return (text for _, text in _sorted(keyed_lines(), 1))


def _sorted(items: Iterator[_Keyed], key_size: int) -> Iterator[_Keyed]:
    names = [f"key{number}" for number in range(key_size)]

    def tables() -> Iterator[pa.Table]:
        while some := list(itertools.islice(items, _BATCH_ROWS)):
            keys, values = zip(*some, strict=True)
            columns = [*map(pa.array, zip(*keys, strict=True)), pa.array(values, pa.large_binary())]
            yield pa.table(columns, names=[*names, "value"])

    for table in sorted_tables(tables(), *names):
        for *key, value in map(dict.values, _as_dicts(table)):
            yield tuple(key), value
