"""Finds the one call that `perfzone show` is asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS, ID, PUBLISH, REQUEST, STATUS, TASK, TRACE_ID
from perfzone._base.text import counted
from perfzone.analysis.choice import Choice, Condition, with_period
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.criteria import Chooser
from perfzone.analysis.model import Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.show.calls import Mask, elapsed_in
from perfzone.analysis.websockets import find_websockets
from perfzone.recording import call_sets
from perfzone.recording.directory import Progress, Source
from perfzone.recording.parts import Part
from perfzone.recording.process import Process
from perfzone.recording.stacks import read_stacks, stacks_of
from perfzone.recording.subjects import Ids
from perfzone.recording.summary import Summary
from perfzone.recording.walking import Leaders, is_of, only_calls, own_tags, walk


class Found(NamedTuple):
    file: Path
    call_id: int
    matches: int
    zones_beside: set[str] | None  # those whose calls are listed beside it, or None for all


class _Matches(NamedTuple):
    slowest: Leaders
    zones_beside: set[str] | None


class CallFinder:
    """`summary` and `profile` are those of the whole recording."""

    def __init__(self, source: Source, summary: Summary, profile: Profile) -> None:
        self._source = source
        self._summary = summary
        self._profile = profile
        places = {file: place for place, file in enumerate(source.files())}
        processes = (process for process, _ in summary.processes)
        self.processes = sorted(processes, key=lambda each: places.get(each.file, len(places)))
        self.ends_ns = _last_known_times_ns(source, self.processes)

    def find(self, zone: str | None, choice: Choice, nth: int, progress: Progress) -> Found:
        """The nth slowest of the calls that match. Raises ValueError if there is none."""
        if nth < 1:
            raise ValueError(f"--nth counts from 1, which is the slowest; got {nth}")
        if not self._profile.has_own_zones:
            raise ValueError(
                "the recording has no calls of your own zones to show; record with --requests or "
                "--auto"
            )
        slowest, zones_beside = self._matches(zone, choice, nth, progress)
        matches = slowest.counts.total()
        if not matches:
            raise ValueError(_describe_no_match(self._profile))
        if nth > matches:
            among = counted(matches, "matching call")
            raise ValueError(f"there is no --nth {nth} among only {among}")
        call = slowest.kept()[nth - 1]
        return Found(slowest.file_of(call), int(call["call_id"]), matches, zones_beside)

    def _matches(self, zone: str | None, choice: Choice, nth: int, progress: Progress) -> _Matches:
        """With no zone, a service's requests are tried first, and then its tasks."""
        profile = self._profile
        on_cpu = {node.name for node in profile.flat if not node.gpu}
        units = [name for name in (REQUEST, TASK) if name in on_cpu]
        if zone is not None:
            node = find_zone(zone, profile.flat, in_part=True)
            if node.gpu:
                raise ValueError(f"{node.name!r} is a GPU zone; show the call that launched it")
            zones = [node.name]
        elif units or choice:
            zones = units
        else:
            zones = [_usual_zone(profile)]

        choice = with_period(choice, self._source)
        if zones:
            beside = _zones_beside(profile, zones)
            try:
                return _Matches(self._first_matches(zones, beside, choice, nth, progress), beside)
            except ValueError:
                # A tag that these calls lack may be that of another zone.
                tags = Chooser(self._source, self._summary, among=beside).tags
                keys = {condition.comparison(tags).key for condition in choice.where}
                if zone is not None or all(key in tags for key in keys):
                    raise
        return _Matches(self._outermost_matches(choice, nth, progress), None)

    def _first_matches(
        self, zones: list[str], among: set[str], choice: Choice, nth: int, progress: Progress
    ) -> Leaders:
        """The chosen calls of the first of those zones that has any. Websockets come last."""
        for zone in zones:
            chooser = Chooser(self._source, self._summary, zone=zone, among=among)
            ids = _chosen_by_either_id(chooser, choice) if choice else None
            plain, websockets = Leaders(nth), Leaders(nth)
            for part in self._walk({zone}, ids, progress):
                is_match = is_of(part, zone)
                status = own_tags(part, {STATUS}).get(STATUS) if zone == REQUEST else None
                if status is not None:
                    is_websocket = find_websockets(status)
                    self._add(websockets, part, is_match & is_websocket)
                    is_match &= ~is_websocket
                self._add(plain, part, is_match)
            if plain.counts or websockets.counts:
                break
        return plain if plain.counts else websockets

    def _outermost_matches(self, choice: Choice, nth: int, progress: Progress) -> Leaders:
        """The chosen calls of any zone that are not inside a chosen one."""
        ids = Chooser(self._source, self._summary).choose(choice).all_ids()
        slowest = Leaders(nth)
        for part in self._walk(None, ids, progress):
            parents = part.rows["parent_id"]
            above = np.where(parents >= 0, parents, part.spawner_ids())
            self._add(slowest, part, ~call_sets.contains(ids[part.process.file], above))
        return slowest

    def _walk(self, names: set[str] | None, ids: Ids | None, progress: Progress) -> Iterator[Part]:
        if ids is None:
            return walk(self._source, self.processes, names, progress)
        processes = [each for each in self.processes if each.file in ids]
        return walk(only_calls(self._source, ids), processes, names, progress)

    def _add(self, slowest: Leaders, part: Part, is_match: Mask) -> None:
        slowest.add(part, np.flatnonzero(is_match), -elapsed_in(part, self.ends_ns)[is_match])


def _usual_zone(profile: Profile) -> str:
    """That with the costliest tail, or else the one with the most time."""
    node = costliest_node(profile)
    if not node or node.gpu:
        node = max(
            profile.flat, key=lambda each: (not each.gpu, not each.automatic, each.total_ns or 0)
        )
    return node.name


def _zones_beside(profile: Profile, zones: list[str]) -> set[str]:
    """Those, the zones whose tags they inherit, and those that are listed beside a call."""
    around = {name for zone in (*zones, PUBLISH) for name in zones_around(zone, profile)}
    # A few queries are outside any request, and are not worth reading all the others for.
    outermost = {node.name for node in profile.zones} - DETAIL_TAGS.keys()
    automatic = {node.name for node in profile.flat if node.automatic}
    return {*zones, *around, *outermost, *automatic, REQUEST, TASK, PUBLISH}


def _chosen_by_either_id(chooser: Chooser, choice: Choice) -> Ids:
    """An id that no call has as its own may be that of a trace."""
    try:
        return chooser.choose(choice).all_ids()
    except AbsentValueError:
        by_trace = replace(choice, where=tuple(map(_with_trace_id, choice.where)))
        with contextlib.suppress(ValueError):
            return chooser.choose(by_trace).all_ids()
        raise


def _with_trace_id(condition: Condition) -> Condition:
    key, operator, value = condition.comparison({ID})
    return Condition(f"{TRACE_ID}={value}") if (key, operator) == (ID, "=") else condition


def _describe_no_match(profile: Profile) -> str:
    problem = "no call matches all of that"
    if profile.history:
        problem += ", among the recent ones and the few that the history has kept"
    elif profile.retained_calls < profile.calls:
        problem += ", among the newest and the slowest, which are all that the size limit has kept"
    return f"{problem}; leave out a condition, or name another zone with --slowest ZONE"


def _last_known_times_ns(source: Source, processes: Sequence[Process]) -> dict[Path, int]:
    """A process that hangs writes no record, so it is its samples that say how long it lived."""
    ends_ns = {process.file: process.end_ns for process in processes}
    unclosed = [process for process in processes if process.state != "closed"]
    stacks, _ = read_stacks(source, {(each.host, each.pid) for each in unclosed}, last_ns=1)
    for process in unclosed:
        if sampled := stacks_of(stacks, process):
            ends_ns[process.file] = max(process.end_ns, sampled.end_ns)
        elif process.state == "running":
            now_ns = source.now_ns() - process.start_wall_ns + process.start_ns
            ends_ns[process.file] = max(process.end_ns, now_ns)
    return ends_ns
