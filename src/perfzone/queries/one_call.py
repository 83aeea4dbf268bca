"""Finds the one call that `perfzone show` is asked for."""

from __future__ import annotations

import contextlib
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfzone._base.service_names import DETAIL_TAGS, ID, PUBLISH, REQUEST, STATUS, TASK, TRACE_ID
from perfzone._base.text import counted
from perfzone.analysis.choice import Choice, Condition
from perfzone.analysis.choosing import chosen_rows
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.model import Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.nesting import zones_around
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.show.calls import CallReader, Mask
from perfzone.analysis.websockets import find_websockets
from perfzone.recording.directory import Progress, Source
from perfzone.recording.rows import Rows
from perfzone.recording.stacks import read_stacks, stacks_of


class Found(NamedTuple):
    reader: CallReader  # Its rows also have the calls around this one, and those beside it.
    position: int
    matches: int


def find_call(
    source: Source, profile: Profile, zone: str | None, choice: Choice, nth: int, progress: Progress
) -> Found:
    """The nth slowest of the calls that match. Raises ValueError if there is none."""
    if nth < 1:
        raise ValueError(f"--nth counts from 1, which is the slowest; got {nth}")
    if not profile.has_own_zones:
        raise ValueError(
            "the recording has no calls of your own zones to show; record with --requests or --auto"
        )
    rows, is_match = _find_matches(source, profile, zone, choice, progress)
    at = np.flatnonzero(is_match)
    if not len(at):
        raise ValueError(_describe_no_match(profile))
    if nth > len(at):
        raise ValueError(f"there is no --nth {nth} among only {counted(len(at), 'matching call')}")
    reader = CallReader(rows, _last_known_times_ns(source, rows))
    slowest_first = np.argsort(-reader.elapsed_ns(at), kind="stable")
    return Found(reader, int(at[slowest_first[nth - 1]]), len(at))


def _find_matches(
    source: Source, profile: Profile, zone: str | None, choice: Choice, progress: Progress
) -> tuple[Rows, Mask]:
    """With no zone, a service's requests are tried first, and then its tasks."""
    on_cpu = {node.name for node in profile.flat if not node.gpu}
    units = [name for name in (REQUEST, TASK) if name in on_cpu]
    if zone is not None:
        node = find_zone(zone, profile.flat)
        if node.gpu:
            raise ValueError(f"{node.name!r} is a GPU zone; show the call that launched it")
        zones = [node.name]
    elif units or choice:
        zones = units
    else:
        zones = [_usual_zone(profile)]

    if zones:
        rows = Rows(source, _zones_to_read(profile, zones), progress, gpu=False)
        try:
            return rows, _first_matches(rows, zones, choice)
        except ValueError:
            # A tag that these calls lack may be that of a zone which has not been read.
            keys = {condition.comparison(rows.own_tags).key for condition in choice.where}
            if zone is not None or keys <= rows.own_tags.keys():
                raise
    rows = Rows(source, None, progress, gpu=False)
    is_chosen = chosen_rows(rows, choice)
    is_outermost = rows.ancestors == np.arange(len(rows))
    return rows, is_chosen & (is_outermost | ~is_chosen[rows.ancestors])


def _usual_zone(profile: Profile) -> str:
    """That with the costliest tail, or else the one with the most time."""
    node = costliest_node(profile)
    if not node or node.gpu:
        node = max(
            profile.flat, key=lambda each: (not each.gpu, not each.automatic, each.total_ns or 0)
        )
    return node.name


def _zones_to_read(profile: Profile, zones: list[str]) -> set[str]:
    """Those, the zones whose tags they inherit, and those that are listed beside a call."""
    around = {name for zone in (*zones, PUBLISH) for name in zones_around(zone, profile)}
    # A few queries are outside any request, and are not worth reading all the others for.
    outermost = {node.name for node in profile.zones} - DETAIL_TAGS.keys()
    automatic = {node.name for node in profile.flat if node.automatic}
    return {*zones, *around, *outermost, *automatic, REQUEST, TASK, PUBLISH}


def _first_matches(rows: Rows, zones: list[str], choice: Choice) -> Mask:
    """The chosen calls of the first of those zones that has any. Websockets come last."""
    for zone in zones:
        is_match = _chosen_by_either_id(rows, choice, zone) & rows.is_of(zone)
        if is_match.any():
            break
    if zone == REQUEST and STATUS in rows.own_tags:
        is_plain = is_match & ~find_websockets(rows.own_tags[STATUS])
        return is_plain if is_plain.any() else is_match
    return is_match


def _chosen_by_either_id(rows: Rows, choice: Choice, zone: str) -> Mask:
    """An id that no call has as its own may be that of a trace."""
    try:
        return chosen_rows(rows, choice, zone)
    except AbsentValueError:
        by_trace = replace(choice, where=tuple(map(_with_trace_id, choice.where)))
        with contextlib.suppress(ValueError):
            return chosen_rows(rows, by_trace, zone)
        raise


def _with_trace_id(condition: Condition) -> Condition:
    key, operator, value = condition.comparison({ID})
    return Condition(f"{TRACE_ID}={value}") if (key, operator) == (ID, "=") else condition


def _describe_no_match(profile: Profile) -> str:
    problem = "no call matches all of that"
    if profile.retained_calls < profile.calls:
        problem += ", among the newest and the slowest, which are all that the size limit has kept"
    return f"{problem}; leave out a condition, or name another zone with --slowest ZONE"


def _last_known_times_ns(source: Source, rows: Rows) -> dict[Path, int]:
    """A process that hangs writes no record, so it is its samples that say how long it lived."""
    ends_ns = {process.file: process.end_ns for process in rows.processes}
    unclosed = [process for process in rows.processes if process.state != "closed"]
    stacks, _ = read_stacks(source, {(each.host, each.pid) for each in unclosed}, last_ns=1)
    for process in unclosed:
        if sampled := stacks_of(stacks, process):
            ends_ns[process.file] = max(process.end_ns, sampled.end_ns)
        elif process.state == "running":
            now_ns = time.time_ns() - process.start_wall_ns + process.start_ns
            ends_ns[process.file] = max(process.end_ns, now_ns)
    return ends_ns
