"""Finds the *whole* zones of a period, whose calls are taken or left with all that is inside them.

They are a service's requests and tasks. In another program they are the zones that repeat, and are
always shorter than half the span: a zone around the whole program, or around a worker's loop, is
not. That depends on the whole recording, but a *glance* at some of its blocks mostly settles it. A
chunk lists the calls that are open, so blocks at regular intervals show every long one.
"""

from __future__ import annotations

import array
import collections
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _replay
from perfzone._base.service_names import REQUEST, TASK, TASK_CALL
from perfzone.recording.boots import Boot
from perfzone.recording.contents import BLOCK_BYTES
from perfzone.recording.directory import (
    WHOLE_RECORDING,
    Progress,
    Source,
    ignore_progress,
    read_again,
    read_each,
    read_with_retries,
)
from perfzone.recording.names import rename_collector
from perfzone.recording.parallel import read_in_parallel
from perfzone.recording.process import Process, describe
from perfzone.recording.summary import zones_called

if TYPE_CHECKING:
    from perfzone._replay import RawNode

_UNITS = frozenset({REQUEST, TASK})  # of a service's work

_Spans = Sequence[tuple[int, int]]


class Glance(NamedTuple):
    """A summary of some of a file's blocks, among which are each thread's first and last."""

    process: Process
    nodes: list[RawNode]
    is_partial: bool  # If so, the counts and the longest times are lower bounds.


class Guess(NamedTuple):
    whole: set[str]
    doubtful: set[str]  # These may be whole too.


def glance_at_ends(source: Source) -> list[Glance]:
    """In the order in which the processes started."""

    def read(file: Path, progress: Progress) -> Glance:
        reading = source.reading(file, progress)
        raw, (nodes, is_partial) = read_with_retries(lambda: _replay.glance(reading, b""))
        return Glance(describe(file, raw), nodes, is_partial)

    glances, _ = read_each(source, read)
    return sorted(glances, key=lambda glance: glance.process.start_wall_ns)


def guess_whole_zones(
    source: Source, at_ends: list[Glance], windows: Mapping[Boot, tuple[int, int]], span_ns: int
) -> Iterator[Guess]:
    """Each guess reads more than the one before, and the last has no doubts."""
    if not _has_units(at_ends):
        spans = {
            each.process.file: _spans_to_see(source, each.process, windows, span_ns)
            for each in at_ends
        }
        at_ends = _glance_again(source, at_ends, spans)
        if not _may_have_units(at_ends):
            yield _guess(at_ends, span_ns)
    if not _has_units(at_ends):
        everything = {each.process.file: [WHOLE_RECORDING] for each in at_ends}
        at_ends = _glance_again(source, at_ends, everything)
    yield _guess(at_ends, span_ns)


def _spans_to_see(
    source: Source, process: Process, windows: Mapping[Boot, tuple[int, int]], span_ns: int
) -> _Spans:
    """The period itself, and an instant in every quarter of its length outside it."""
    instants = range(max(process.start_ns, 0), process.end_ns, max(span_ns // 4, 1))
    if instants[source.size_of(process.file) // BLOCK_BYTES :]:  # There are more than blocks.
        return [WHOLE_RECORDING]
    from_ns, to_ns = windows[process.boot]
    return sorted([(from_ns, to_ns), *((ns, ns) for ns in instants if not from_ns <= ns <= to_ns)])


def _glance_again(
    source: Source, glances: list[Glance], spans: Mapping[Path, _Spans]
) -> list[Glance]:
    earlier = {glance.process.file: glance for glance in glances}

    def read(file: Path, progress: Progress) -> Glance:
        if not earlier[file].is_partial:
            return earlier[file]
        reading = source.reading(file, progress)
        packed = array.array("Q", [ns for span in spans[file] for ns in span]).tobytes()
        raw, (nodes, is_partial) = read_again(file, lambda: _replay.glance(reading, packed))
        return Glance(describe(file, raw), nodes, is_partial)

    return read_in_parallel(list(earlier), read, source.size_of, ignore_progress, None)


def _named_nodes(glance: Glance) -> Iterator[tuple[str, RawNode]]:
    for node in glance.nodes:
        if node["parent"] >= 0:
            yield glance.process.zone(node["zone"]).name, node


def _has_units(glances: list[Glance]) -> bool:
    return any(name in _UNITS for glance in glances for name, _ in _named_nodes(glance))


def _may_have_units(glances: list[Glance]) -> bool:
    partial = [glance.process for glance in glances if glance.is_partial]
    return any(zone.name in _UNITS for process in partial for zone in process.zones.values())


def _guess(glances: list[Glance], span_ns: int) -> Guess:
    if _has_units(glances):
        return Guess(set(_UNITS), set())
    rename_collector([(glance.process, zones_called(glance.nodes)) for glance in glances])
    repeating, may_repeat, long, may_be_long = set(), set(), set(), set()
    for glance in glances:
        calls: collections.Counter[str] = collections.Counter()
        for name, node in _named_nodes(glance):
            calls[name] += node["calls"]
            is_long = node["unfinished"] > node["calls"] or node["max_ns"] > span_ns / 2
            if glance.is_partial and _is_ever_suspended(node):
                may_be_long.add(name)
            elif is_long:
                long.add(name)
            elif glance.is_partial and node["max_ns"] > span_ns / 4:
                may_be_long.add(name)  # It can have gone on for as long again, unseen.
        repeating |= {name for name, count in calls.items() if count > 1}
        if glance.is_partial:
            # A zone that was not seen at all can still have spawned a task.
            names = {zone.name for zone in glance.process.zones.values()}
            may_repeat |= names - {TASK_CALL} if TASK_CALL in names else set(calls)
    whole = repeating - long - may_be_long
    return Guess(whole, (repeating | may_repeat) - long - whole)


def _is_ever_suspended(node: RawNode) -> bool:
    """No chunk lists a call while it is suspended, so a glance cannot tell how long it lasted."""
    return node["active_ns"] != node["total_ns"] or node["broken"] > 0
