"""Replays a process's blocks a few at a time, going on from one snapshot and ending in the next.

`advance` does only that, for one who reads a running program again and again. `fold` also turns the
blocks' calls into the history's periods. Its snapshot is a *checkpoint*, whose totals readers skip.
"""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _replay
from perfzone._base.service_names import DETAIL_TAGS, REQUEST, TASK
from perfzone._base.wall_times import Span
from perfzone.recording.contents import Block, Contents
from perfzone.recording.directory import WHOLE_RECORDING, Progress, ignore_progress
from perfzone.recording.history_rows import events_as_json
from perfzone.recording.names import decode
from perfzone.recording.period_totals import (
    ENDED,
    GAP_CALLS,
    KILLED,
    LOSSES,
    MINUTE_NS,
    OTHER_VALUES,
    Legend,
    Period,
    RouteKey,
    Step,
    Subject,
    ZonePath,
    as_other_routes,
    subtract,
)
from perfzone.recording.process import Process, describe

if TYPE_CHECKING:
    from perfzone._replay import RawFold, RawNode, RawProcess

DEFAULT_TAGS = DETAIL_TAGS[REQUEST], DETAIL_TAGS[TASK]

_BLOCKS_AT_A_TIME = 96  # The memory that a fold takes grows with this.
_BLOCKS_AHEAD = 24  # besides one for each thread

# These numbers are those of native/replay/lineage.h and fold.h.
_UNSET, _OTHER, _FIRST_LABEL = 0, 1, 3
_LABEL_BITS = 16
_UNITS = REQUEST, TASK


class Folded(NamedTuple):
    checkpoint: bytes  # nothing, if the process is over
    periods: list[Period]
    until_ns: int  # the last time in what has been folded, on the process's clock
    open_minutes: Sequence[int] = ()  # since the epoch, of the calls that outlast all the blocks


def advance(contents: Contents, through: int | None) -> Contents:
    """The same calls, with those of the blocks up to that ordinal added to the snapshot's totals.

    Those are the totals by path and by route since the process began, even if it had a checkpoint.
    With None it takes the unfilled blocks too, so the result is one that nothing can go on from.
    """
    taken, rest = (contents.blocks, []) if through is None else _split(contents.blocks, through)
    raw_process, raw = _replay.advance(contents.with_blocks(taken), through or 0)
    is_damaged = raw_process["damaged"]
    return contents._replace(snapshot=raw["snapshot"], blocks=tuple(rest), is_damaged=is_damaged)


def totals_of_snapshot(contents: Contents) -> Period:
    """Those since the process began, as a period whose times mean nothing."""
    raw_process, raw = _replay.cumulative(contents._replace(blocks=()))
    legend = _legend(raw_process, describe(Path(), raw_process), raw, DEFAULT_TAGS)
    return Period(Span(0, 0), 1, legend, b"".join(rows for _, rows in raw["minutes"]), {})


def paths_of_nodes(raw: RawProcess, process: Process, nodes: Sequence[RawNode]) -> list[ZonePath]:
    places = [
        (node["parent"], node["thread"], node["zone"], node["spawned"], node["repeats"])
        for node in nodes
    ]
    return _paths(raw, process, places)


def fold(contents: Contents, through: int | None, by: str | None = None) -> Folded:
    """Folds the blocks up to an ordinal. With None it folds all, and open calls are unfinished.

    The contents should have the later blocks too. The first few of those say which values the open
    calls will end with, and which of the folded calls have spawned work. `by` is the chosen tag.
    """
    parts = list(fold_in_parts(contents, through, DEFAULT_TAGS if by is None else (by,)))
    return parts[-1]._replace(periods=[period for part in parts for period in part.periods])


def fold_in_parts(
    contents: Contents,
    through: int | None,
    keys: Sequence[str],
    progress: Progress = ignore_progress,
) -> Iterator[Folded]:
    """The same in flat memory, by one or two tags. Only the last checkpoint is of any use."""
    ordinals = sorted(block.ordinal for block in contents.blocks if block.ordinal)
    if through is not None:
        del ordinals[bisect.bisect(ordinals, through) :]
    ahead = _count_ahead(contents)
    waiting = collections.deque(contents.blocks)
    for ordinal in ordinals[_BLOCKS_AT_A_TIME - 1 : -1 : _BLOCKS_AT_A_TIME]:
        # A thread has one block at a time, so those that are due are among the first few.
        first = [waiting.popleft() for _ in range(min(len(waiting), _BLOCKS_AT_A_TIME + ahead))]
        folded = _fold_part(contents.with_blocks(first), ordinal, keys)
        yield folded
        progress(1 - len(waiting) / len(contents.blocks))
        waiting.extendleft(reversed(_split(first, ordinal)[1]))
        contents = contents._replace(snapshot=folded.checkpoint)
    if through is not None:
        taken, rest = _split(waiting, through)
        waiting = collections.deque([*taken, *rest[:ahead]])
    yield _fold_part(contents.with_blocks(waiting), through, keys)


def begun_by(contents: Contents, wall_ns: int) -> Contents:
    """The same with only the blocks that began before that time, and a few more."""
    raw, _ = _replay.describe((contents, WHOLE_RECORDING, None, ignore_progress, False, None))
    until_ns = wall_ns - raw["start_wall_ns"] + raw["start_ns"]
    earlier = (at for at, block in enumerate(contents.blocks) if 0 < block.begin_ns < until_ns)
    count = max(earlier, default=0) + 1 + _count_ahead(contents)
    return contents._replace(blocks=contents.blocks[:count])


def _count_ahead(contents: Contents) -> int:
    return len({block.home for block in contents.blocks}) + _BLOCKS_AHEAD


def bridge(contents: Contents, snapshot: bytes) -> Folded:
    """Goes over a *gap*, from the contents' checkpoint to the recorder's own later snapshot.

    The calls between the two make one period, in which only the routes have tags.
    """
    _, before = _replay.cumulative(contents._replace(blocks=()))
    raw_process, after = _replay.cumulative(contents._replace(snapshot=snapshot, blocks=()))
    process = describe(Path(), raw_process)
    span = _span_of_gap(process, before, after)
    minutes = -(-span.length_ns // MINUTE_NS)

    def as_period(raw: RawFold) -> Period:
        rows = b"".join(rows for _, rows in raw["minutes"])
        return Period(span, minutes, _legend(raw_process, process, raw, DEFAULT_TAGS), rows, {})

    totals = subtract(as_period(after), as_period(before))
    totals.facts[GAP_CALLS] = sum(
        row.sums[0] for row in totals.rows() if isinstance(row.subject, ZonePath)
    )
    return Folded(after["snapshot"], [totals.period()], after["until_ns"])


def _split(blocks: Sequence[Block], through: int) -> tuple[list[Block], list[Block]]:
    """The blocks up to an ordinal, and the others."""
    taken = [block for block in blocks if 0 < block.ordinal <= through]
    return taken, [block for block in blocks if not 0 < block.ordinal <= through]


def _read_once(block: Block) -> Block:
    records = block.read()
    return block._replace(read=lambda: records)


def _fold_part(contents: Contents, through: int | None, keys: Sequence[str]) -> Folded:
    first, last = (key.encode("utf-8", "surrogateescape") for key in (keys[0], keys[-1]))
    contents = contents._replace(blocks=tuple(map(_read_once, contents.blocks)))
    raw_process, raw = _replay.fold(contents, through or 0, through is None, (first, last))
    process = describe(Path(), raw_process)
    legend = _legend(raw_process, process, raw, keys)
    end_ns = max(raw["until_ns"], process.start_ns if through is not None else process.end_ns)
    life = _on_wall_clock(process, process.start_ns, end_ns)

    def period(minute: int, rows: bytes, facts: dict[str, int]) -> Period:
        whole = Span(minute * MINUTE_NS, (minute + 1) * MINUTE_NS)
        lived = Span(max(whole.from_ns, life.from_ns), min(whole.to_ns, life.to_ns))
        return Period(lived if lived.length_ns > 0 else whole, 1, legend, rows, facts)

    periods = [period(minute, rows, {}) for minute, rows in sorted(raw["minutes"])]
    if facts := _facts(process, is_over=through is None):
        periods.append(period((life.to_ns - 1) // MINUTE_NS, b"", facts))
    return Folded(raw["snapshot"], periods, raw["until_ns"], raw["open_minutes"])


def _facts(process: Process, *, is_over: bool) -> dict[str, int]:
    is_killed = is_over and process.state == "ended"
    has_dropped = is_over and bool(process.dropped or process.failure)
    has_losses = process.damaged or has_dropped or (is_killed and process.buffered)
    facts = {ENDED: is_over, KILLED: is_killed, LOSSES: has_losses}
    return {name: 1 for name, is_so in facts.items() if is_so}


def _on_wall_clock(process: Process, first_ns: int, last_ns: int) -> Span:
    shift_ns = process.start_wall_ns - process.start_ns
    return Span(first_ns + shift_ns, max(first_ns, last_ns) + shift_ns + 1)


def _span_of_gap(process: Process, before: RawFold, after: RawFold) -> Span:
    """A quiet thread's part of the gap goes back to its last block."""
    earlier_ns = dict(before["clocks"])
    moved_from_ns = [
        earlier_ns[thread]
        for thread, now_ns in after["clocks"]
        if thread in earlier_ns and earlier_ns[thread] != now_ns and thread in process.threads
    ]
    first_ns = max(min([before["until_ns"], *moved_from_ns]), process.start_ns)
    return _on_wall_clock(process, first_ns, after["until_ns"])


def _legend(raw_process: RawProcess, process: Process, raw: RawFold, keys: Sequence[str]) -> Legend:
    texts = {_UNSET: None, _OTHER: OTHER_VALUES}
    for label, value in enumerate(raw["labels"], _FIRST_LABEL):
        texts[label] = decode(value) if isinstance(value, bytes) else str(value)

    def field(key: int, place: int) -> int:
        return key >> place * _LABEL_BITS & (1 << _LABEL_BITS) - 1

    tags = [
        tuple(
            (key, texts[field(group, at)])
            for at, key in enumerate(keys)
            if field(group, at) in texts
        )
        for group in raw["groups"]
    ]
    subjects: list[Subject] = [*_paths(raw_process, process, raw["paths"])]
    for key in raw["routes"]:
        method, name, unit = (field(key, place) for place in range(3))
        route = RouteKey(_UNITS[unit], texts.get(name) or "", texts.get(method) or "", False)
        if _OTHER in (name, method):
            route = as_other_routes(route)
        subjects += route, route._replace(of_waits=True)
    return Legend(tags, subjects)


def _paths(
    raw_process: RawProcess, process: Process, places: Sequence[tuple[int, int, int, bool, bool]]
) -> list[ZonePath]:
    events = events_as_json(raw_process)
    paths: list[ZonePath] = []
    for parent, thread, zone, spawned, repeats in places:
        if parent < 0:
            paths.append(ZonePath(events, process.queue_name(thread), ()))
        else:
            step = Step(process.zone(zone), spawned, repeats)
            paths.append(paths[parent]._replace(steps=(*paths[parent].steps, step)))
    return paths
