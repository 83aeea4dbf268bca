"""Finds what a recording has for a zone, so that `explain` advises only what would add to it."""

from __future__ import annotations

from collections.abc import Sequence

from perfzone._base.service_names import REQUEST, ROUTE, STATUS, TASK, TASK_NAME
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.suggestions import Measured
from perfzone.analysis.model import Node
from perfzone.analysis.pytorch_zones import is_collective, is_operator
from perfzone.queries.insides import Insides
from perfzone.recording.critical_path import CLIENT_ZONES
from perfzone.recording.machine import Machine
from perfzone.recording.process import Process


def what_was_measured(
    zone: Node, calls: ZoneCalls, insides: Insides, machines: Sequence[Machine]
) -> Measured:
    profile = insides.background.profile
    events = calls.rows.events.values()
    return Measured(
        is_gpu=zone.gpu,
        is_automatic=zone.automatic,
        is_native=_is_native(zone.name, calls.rows.processes),
        is_operator=is_operator(zone.name),
        is_collective=is_collective(zone.name),
        used_auto=any(map(_used_auto, calls.rows.processes)),
        has_children=bool(insides.zones_inside),
        has_tags=bool(calls.tags),
        events=frozenset(event.full_name for event in events),
        has_hardware_counters=any(
            event.group or event.full_name == "instructions" for event in events
        ),
        has_other_threads=profile.thread_count > len(profile.processes),
        has_other_processes=max(len(profile.processes), len(insides.stacks)) > 1,
        has_samples=bool(insides.stacks),
        has_notes=bool(machines),
        is_served=_is_served(zone.name, calls),
        used_otel=any(each.name in CLIENT_ZONES for each in profile.flat)
        or any("otel" in dict(process.notes) for process in calls.rows.processes),
    )


def _is_served(zone: str, calls: ZoneCalls) -> bool:
    """Whether it is a service's requests or a worker's tasks, and not just a zone of that name."""
    if zone == REQUEST:
        return ROUTE in calls.tags and STATUS in calls.tags
    return zone == TASK and TASK_NAME in calls.tags


def _is_native(name: str, processes: Sequence[Process]) -> bool:
    """Whether every zone of that name was marked in C or C++."""
    zones = (zone for process in processes for zone in process.zones.values())
    return all(zone.native for zone in zones if zone.name == name)


def _used_auto(process: Process) -> bool:
    """An older recording has no such note, but only --auto omits zones."""
    return "auto" in dict(process.notes) or bool(process.omitted_zones)
