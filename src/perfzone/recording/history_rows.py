"""Turns the history's rows back into what replay gives, so that reports take them as they are."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from perfzone.recording.events import EVENT_DEFINITIONS
from perfzone.recording.period_totals import PATH_SUMS, ROUTE_SUMS, RouteKey, Row, Step, ZonePath
from perfzone.recording.process import Process, Queue, Zone, describe

if TYPE_CHECKING:
    from perfzone._replay import RawDurations, RawNode, RawProcess, RawRoute

_NO_DURATIONS: RawDurations = (0, 2**64 - 1, 0, {})
_SUMS_OF_EVENT = 3

# The nodes of all the processes that counted the same events, with one that stands for them.
Tree = tuple[Process, list["RawNode"]]


def events_as_json(raw: RawProcess) -> str:
    """All that a report needs to know of the counts in a process's rows."""
    definitions = [
        (kind, slot, fields, text.decode("latin-1"))
        for kind, slot, fields, text in raw["definitions"]
        if kind in EVENT_DEFINITIONS
    ]
    sources = {tuple(thread["sources"]) for thread in raw["threads"] if any(thread["sources"])}
    return json.dumps([raw["events"], definitions, sorted(sources)], separators=(",", ":"))


def process_with_events(events: str) -> Process:
    """One that has nothing but the events of `events_as_json`."""
    slots, definitions, sources = json.loads(events)
    raw: dict[str, Any] = collections.defaultdict(int, events=slots, waiting_calls=[])
    raw["definitions"] = [(*numbers, text.encode("latin-1")) for *numbers, text in definitions]
    raw["threads"] = [
        {"index": 0, "tid": 0, "name": b"", "exited": True, "open_calls": [], "sources": each}
        for each in sources
    ]
    return replace(describe(Path(), cast("RawProcess", raw)), threads={})


def as_trees(rows: Iterable[Row]) -> list[Tree]:
    """No two of the rows may be of the same path. Those of routes are skipped."""
    builders: dict[str, _TreeBuilder] = {}
    for row in rows:
        if isinstance(row.subject, ZonePath):
            events = row.subject.events
            if events not in builders:
                builders[events] = _TreeBuilder(process_with_events(events))
            builders[events].add(row.subject, row)
    return [(builder.process, builder.nodes) for builder in builders.values()]


class _TreeBuilder:
    def __init__(self, process: Process) -> None:
        self.process = process
        self.nodes: list[RawNode] = []
        self._roots: dict[str | None, int] = {}
        self._children: dict[tuple[int, Step], int] = {}
        self._zones: dict[Zone, int] = {}

    def add(self, path: ZonePath, row: Row) -> None:
        index = self._root(path.queue)
        for step in path.steps:
            index = self._child(index, step)
        self.nodes[index] |= self._figures(row.sums, row.durations)

    def _root(self, queue: str | None) -> int:
        if queue not in self._roots:
            thread = 0 if queue is None else self.process.add_queue(Queue(queue, None))
            self._roots[queue] = self._add_node(parent=-1, thread=thread)
        return self._roots[queue]

    def _child(self, parent: int, step: Step) -> int:
        if (parent, step) not in self._children:
            zone = self._zones.setdefault(step.zone, len(self._zones) + 1)
            self.process.zones[zone] = step.zone
            self._children[parent, step] = self._add_node(
                parent=parent, zone=zone, spawned=step.spawned, repeats=step.repeats
            )
        return self._children[parent, step]

    def _add_node(self, **place: int) -> int:
        node = {"thread": 0, "zone": 0, "spawned": False, "repeats": False, **place}
        self.nodes.append(cast("RawNode", node | self._figures([], _NO_DURATIONS)))
        return len(self.nodes) - 1

    def _figures(self, sums: list[int], durations: RawDurations) -> RawNode:
        width = len(PATH_SUMS) + _SUMS_OF_EVENT * self.process.slots
        sums = sums + [0] * (width - len(sums))
        figures: dict[str, Any] = dict(zip(PATH_SUMS, sums, strict=False))
        figures |= zip(("total_ns", "min_ns", "max_ns", "histogram"), durations, strict=True)
        figures["events"] = [
            tuple(sums[at : at + _SUMS_OF_EVENT])
            for at in range(len(PATH_SUMS), width, _SUMS_OF_EVENT)
        ]
        return cast("RawNode", figures)


def as_routes(rows: Iterable[Row], zone: str) -> list[RawRoute]:
    """Those of requests, or of tasks. No two of the rows may be of the same subject."""
    by_key = {row.subject: row for row in rows if isinstance(row.subject, RouteKey)}
    routes = []
    for key, row in by_key.items():
        if key.zone != zone or key.of_waits:
            continue
        waits = by_key.get(key._replace(of_waits=True))
        route = dict.fromkeys(ROUTE_SUMS, 0) | dict(zip(ROUTE_SUMS, row.sums, strict=False))
        labels = {"name": (key.name or "").encode(), "method": key.method.encode()}
        times = {"durations": row.durations, "waits": waits.durations if waits else _NO_DURATIONS}
        routes.append(
            cast("RawRoute", {**route, **labels, **times, "is_overflow": key.name is None})
        )
    return routes
