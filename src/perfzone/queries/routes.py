"""Adds the tables of routes and of tasks to the report of a service."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from perfzone._base.service_names import DETAIL_TAGS, QUERY, REQUEST, TASK, UNMATCHED_ROUTE
from perfzone._base.text import counted
from perfzone.analysis.model import Profile
from perfzone.analysis.routes import RouteTable, build_route_table, overflow_name
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.routes import read_routes

if TYPE_CHECKING:
    from perfzone._replay import RawRoute


def with_routes(
    source: Source,
    profile: Profile,
    progress: Progress = ignore_progress,
) -> Profile:
    """Nothing is read for a program that has neither requests nor tasks."""
    calls = _calls_by_zone(profile)
    zones = [zone for zone in (REQUEST, TASK) if calls.get(zone)]
    return with_route_tables(profile, {zone: read_routes(source, zone, progress) for zone in zones})


def _calls_by_zone(profile: Profile) -> dict[str, int]:
    return {node.name: node.calls for node in profile.flat if not node.gpu}


def with_route_tables(profile: Profile, routes: Mapping[str, Sequence[RawRoute]]) -> Profile:
    """`routes` are those of requests and of tasks."""
    calls = _calls_by_zone(profile)
    tables = []
    notes = []
    for zone, raws in routes.items():
        table = build_route_table(zone, raws, QUERY in calls)
        if not table:
            continue
        tables.append(table)
        if _lacks_a_router(table):
            notes.append(
                "No request has a route. If the framework is not Django, Flask or Starlette, "
                "give perfzone's middleware a function that finds it, as route=..."
            )
        if profile.retained_calls < profile.calls and table.calls < calls.get(zone, 0):
            notes.append(
                f"The table of {DETAIL_TAGS[zone]}s covers only the newest {table.calls:,} of "
                f"{counted(calls[zone], zone)}, as the size limit has dropped the others' tags."
            )
        overflow = overflow_name(zone)
        if overflowed := sum(
            each.durations.calls for each in table.routes if each.name == overflow
        ):
            notes.append(
                f"There were too many {DETAIL_TAGS[zone]}s to keep apart, so {overflowed:,} calls "
                f"are in {overflow}, and the other rows may lack some of theirs."
            )
        queried = sum(route.queried_calls for route in table.routes)
        if QUERY in calls and not queried:
            notes.append(
                f"The queries of each {DETAIL_TAGS[zone]} are not known, as a size limit has "
                "dropped some of them."
            )
        elif QUERY in calls and queried < table.calls:
            notes.append(
                f"The queries of each {DETAIL_TAGS[zone]} are those of {queried:,} of "
                f"{counted(table.calls, zone)}, as a size limit has dropped the others'."
            )
    return replace(profile, route_tables=tuple(tables), notes=(*profile.notes, *notes))


def _lacks_a_router(table: RouteTable) -> bool:
    """Whether requests were answered, and yet none matched a route."""
    refused = sum((route.client_errors or 0) + route.errors for route in table.routes)
    return refused < table.calls and all(route.name == UNMATCHED_ROUTE for route in table.routes)
